package azure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/identity"
	"github.com/lazuli-k8s/lazuli/pkg/provider/config"
	"github.com/lazuli-k8s/lazuli/pkg/retry"
)

// client reaches any resource by its ID, with the SDK's pipeline, pollers and models.
type client struct {
	manager *azarm.Client
	retries *retry.Policy
	cloud   identity.Cloud
	login   *config.Config
	// transport is also for the blob service.
	transport policy.Transporter
}

// header is what all resources have.
type header struct {
	ID         string   `json:"id"`
	Name       string   `json:"name"`
	Type       string   `json:"type"`
	ETag       string   `json:"etag"`
	Tags       arm.Tags `json:"tags"`
	ManagedBy  string   `json:"managedBy"`
	Properties struct {
		ProvisioningState string `json:"provisioningState"`
		// Metadata is a DNS record's tags.
		Metadata arm.Tags `json:"metadata"`
	} `json:"properties"`
}

func (h *header) tag(name string) string {
	value, _ := arm.Tag(h.Tags, name)
	return value
}

func (h *header) is(state string) bool {
	return strings.EqualFold(h.Properties.ProvisioningState, state)
}
func (h *header) failed() bool   { return h.is("Failed") || h.is("Canceled") }
func (h *header) deleting() bool { return h.is("Deleting") }
func (h *header) settled() bool  { return h.is("") || h.is("Succeeded") || h.failed() }

// resource is one as it was read.
type resource[T any] struct {
	header
	body *T
}

// unread stands for the body of a resource whose header is all that matters.
type unread struct{}

var errEmptyAnswer = errors.New("the answer from Azure was empty, as it can be for a moment after a change; run the command again")

func (r *resource[T]) UnmarshalJSON(data []byte) error {
	r.body = new(T)
	return errors.Join(json.Unmarshal(data, &r.header), json.Unmarshal(data, r.body))
}

func (c *client) address(path, version string) string {
	target := url.URL{Path: path, RawQuery: url.Values{"api-version": {version}}.Encode()}
	return strings.TrimSuffix(c.manager.Endpoint(), "/") + target.String()
}

// call returns every refusal as an error, which retry.Policy has made of it.
func (c *client) call(ctx context.Context, method, address string, condition http.Header, body document) (*http.Response, error) {
	req, err := runtime.NewRequest(ctx, method, address)
	if err != nil {
		return nil, err
	}
	req.Raw().Header.Set("Accept", "application/json")
	maps.Copy(req.Raw().Header, condition)
	if body != nil {
		if err := runtime.MarshalAsJSON(req, body); err != nil {
			return nil, err
		}
	}
	return c.manager.Pipeline().Do(req)
}

func fetch[T any](ctx context.Context, c *client, method, address string) (*T, error) {
	resp, err := c.call(ctx, method, address, nil, nil) //nolint:bodyclose // The pipeline has read and closed it.
	if err != nil {
		return nil, err
	}
	answer := new(T)
	return answer, runtime.UnmarshalAsJSON(resp, answer)
}

// write follows the operation to its end.
func (c *client) write(ctx context.Context, method, id string, condition http.Header, body document) error {
	k := kindOf(id)
	if !k.conditional {
		condition = nil
	}
	send := func(ctx context.Context) (*http.Response, error) {
		return c.call(ctx, method, c.address(id, k.version), condition, body)
	}
	if k.version == authorizationVersion {
		// The SDK's poller would take a 201 without a state for the start of an operation.
		_, err := send(ctx) //nolint:bodyclose // As above.
		return err
	}
	_, err := retry.Await(ctx, c.retries, func(ctx context.Context) (*runtime.Poller[unread], error) {
		resp, err := send(ctx) //nolint:bodyclose // As above.
		if err != nil {
			return nil, err
		}
		return runtime.NewPoller[unread](resp, c.manager.Pipeline(), nil)
	})
	return err
}

// unchangedSince is the condition that a resource is as it was read, or with nil that it is still absent.
func unchangedSince(read *header) http.Header {
	switch {
	case read == nil:
		return http.Header{"If-None-Match": {"*"}}
	case read.ETag != "":
		return http.Header{"If-Match": {read.ETag}}
	}
	return nil
}

// get returns nil for a resource that does not exist.
func get[T any](ctx context.Context, s *session, id string) (*resource[T], error) {
	found, err := fetch[resource[T]](ctx, s.client, http.MethodGet, s.client.address(id, kindOf(id).version))
	switch {
	case s.saysAbsent(id, err):
		return nil, nil
	case err == nil && found.ID == "":
		err = errEmptyAnswer
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", describe(id), err)
	}
	return found, nil
}

// list returns nothing if what would hold the list does not exist.
func list[T any](ctx context.Context, s *session, path string) ([]*resource[T], error) {
	type page struct {
		Value    []*resource[T] `json:"value"`
		NextLink string         `json:"nextLink"`
	}
	var all []*resource[T]
	for link := s.client.address(path, kindOf(path).version); link != ""; {
		next, err := fetch[page](ctx, s.client, http.MethodGet, link)
		switch {
		case s.saysAbsent(path, err):
			return nil, nil
		case err == nil && next.Value == nil:
			err = errEmptyAnswer
		}
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", path, err)
		}
		for _, item := range next.Value {
			if item == nil {
				return nil, fmt.Errorf("listing %s: %w", path, errEmptyAnswer)
			}
		}
		all, link = append(all, next.Value...), next.NextLink
	}
	return all, nil
}

// saysAbsent does not believe that the cluster's group is missing once it has been seen: a lagging replica says that too.
func (s *session) saysAbsent(path string, err error) bool {
	answer, ok := retry.AsError(err)
	if !ok || answer.StatusCode != http.StatusNotFound || answer.HasCode("SubscriptionNotFound") {
		return false
	}
	return !answer.HasCode("ResourceGroupNotFound") || !within(path, s.groupID()) || !s.groupExists.Load()
}

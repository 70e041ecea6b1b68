package addon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// briefPatience is for what comes soon or never, such as a kind that may be misspelt.
const briefPatience = 2 * time.Minute

var (
	errUnknownKind = errors.New("the cluster serves no such kind; check apiVersion and kind, and put its CRD in this add-on or an earlier one")
	errTerminating = errors.New("it is still being deleted; see to its finalizers")
)

// server is the API server.
type server struct {
	http      *http.Client
	objects   dynamic.Interface
	discovery rest.Interface
	resources map[schema.GroupVersionKind]metav1.APIResource
	waiting   spec.Validation
	log       *report.Log
	warned    sync.Map
}

func connect(config *rest.Config, waiting spec.Validation, log *report.Log) (*server, error) {
	s := &server{resources: map[schema.GroupVersionKind]metav1.APIResource{}, waiting: waiting, log: log}
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	config.WarningHandler, config.WarningHandlerWithContext = nil, s
	var err error
	if s.http, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	if s.objects, err = dynamic.NewForConfigAndClient(config, s.http); err != nil {
		return nil, err
	}
	client, err := discovery.NewDiscoveryClientForConfigAndClient(config, s.http)
	if err != nil {
		return nil, err
	}
	s.discovery = client.RESTClient()
	return s, nil
}

func (s *server) close() { utilnet.CloseIdleConnectionsFor(s.http.Transport) }

// HandleWarningHeaderWithContext shows each of the API server's warnings once.
func (s *server) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	if _, repeated := s.warned.LoadOrStore(text, true); !repeated {
		s.log.Warn(where, "%s", text)
	}
}

// discover asks about one group alone, so that another whose server is down is no obstacle.
func (s *server) discover(ctx context.Context, at string, into any) error {
	body, err := s.discovery.Get().AbsPath(at).SetHeader("Accept", "application/json").Do(ctx).Raw()
	if apierrors.IsNotFound(err) {
		return errUnknownKind
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// resource returns the client of a kind's objects in a namespace, and whether the kind has namespaces.
func (s *server) resource(ctx context.Context, kind schema.GroupVersionKind, namespace string) (dynamic.ResourceInterface, bool, error) {
	if _, known := s.resources[kind]; !known {
		at := path.Join("/apis", kind.Group, kind.Version)
		if kind.Group == "" {
			at = path.Join("/api", kind.Version)
		}
		var list metav1.APIResourceList
		if err := s.discover(ctx, at, &list); err != nil {
			return nil, false, err
		}
		for _, resource := range list.APIResources {
			if !strings.Contains(resource.Name, "/") {
				s.resources[kind.GroupVersion().WithKind(resource.Kind)] = resource
			}
		}
	}
	resource, known := s.resources[kind]
	if !known {
		return nil, false, errUnknownKind
	}
	client := s.objects.Resource(kind.GroupVersion().WithResource(resource.Name))
	if resource.Namespaced {
		return client.Namespace(namespace), true, nil
	}
	return client, false, nil
}

// resourceOf is the same in any version, since the one that was applied may be gone.
func (s *server) resourceOf(ctx context.Context, r reference) (dynamic.ResourceInterface, error) {
	group := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	if r.Group != "" {
		if err := s.discover(ctx, path.Join("/apis", r.Group), &group); err != nil {
			return nil, err
		}
	}
	for _, version := range group.Versions {
		if client, _, err := s.resource(ctx, r.groupKind().WithVersion(version.Version), r.Namespace); !errors.Is(err, errUnknownKind) {
			return client, err
		}
	}
	return nil, errUnknownKind
}

// persist repeats a call while its error may pass. A webhook's pod, for one, starts after its manifest is applied.
func (s *server) persist(ctx context.Context, what string, call func() error) error {
	start, told := time.Now(), false
	for {
		err := call()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || time.Since(start) >= patience(err, s.waiting.Timeout.Duration) {
			return fmt.Errorf("%s: %w", what, err)
		}
		if !told && time.Since(start) > 5*time.Second {
			told = true
			s.log.Step(where, "still %s: %v", what, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", what, errors.Join(err, context.Cause(ctx)))
		case <-time.After(min(s.waiting.PollInterval.Duration, time.Second)):
		}
	}
}

// patience is how long an error may take to pass.
func patience(err error, timeout time.Duration) time.Duration {
	var status apierrors.APIStatus
	var transport *url.Error
	switch {
	case errors.Is(err, errUnknownKind), errors.Is(err, errTerminating), apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
		return min(timeout, briefPatience)
	case apierrors.IsForbidden(err):
		// A new Namespace gets its service account, and a new cluster its administrators' binding, a moment later.
		return min(timeout, 15*time.Second)
	case errors.As(err, &transport), apierrors.IsTooManyRequests(err), apierrors.IsConflict(err):
		return timeout
	case errors.As(err, &status) && status.Status().Code >= http.StatusInternalServerError && !breaksSchema(status.Status()):
		return timeout
	}
	return 0
}

// breaksSchema recognises a misspelt or mistyped field, which server-side apply reports as a 500 with no reason.
func breaksSchema(status metav1.Status) bool {
	return strings.Contains(status.Message, "failed to create typed patch object")
}

// withoutValues keeps of a refusal only the names of the fields, as its message may quote their values.
func withoutValues(err error) error {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) || apierrors.IsNotFound(err) {
		return err
	}
	status := refusal.Status()
	status.Message = cmp.Or(string(status.Reason), http.StatusText(int(status.Code)))
	if breaksSchema(refusal.Status()) {
		status.Code, status.Message = http.StatusBadRequest, "a field is unknown or has the wrong type"
	}
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if cause.Field != "" {
				status.Message += ", at " + cause.Field
			}
		}
	}
	status.Message += "; the API server's words may quote a secret, and kubectl apply --server-side --dry-run=server shows them"
	return &apierrors.StatusError{ErrStatus: status}
}

package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"k8s.io/klog/v2"
)

const (
	callTimeout = time.Minute
	maxBodySize = 1 << 20

	firstDelay = 250 * time.Millisecond
	maxDelay   = 10 * time.Second
	// retryPeriod covers an update of the service, which answers 410 for up to 70 seconds.
	retryPeriod = 70 * time.Second
)

// statusError is an answer other than 200.
type statusError struct {
	status     int
	body       []byte
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("status %d %s: %.200q", e.status, http.StatusText(e.status), e.body)
}

func (e *statusError) temporary() bool {
	return e.status == http.StatusGone || e.status == http.StatusTooManyRequests || e.status >= http.StatusInternalServerError
}

func asJSON(apiVersion string) url.Values {
	return url.Values{"api-version": {apiVersion}, "format": {"json"}}
}

// get reads one document of the service, and retries while that is busy.
func get[T Instance | loadBalancerAnswer | attestedAnswer](ctx context.Context, c *Client, document string, query url.Values) (*T, error) {
	address := c.endpoint.JoinPath("metadata", document)
	address.RawQuery = query.Encode()

	giveUp := time.Now().Add(retryPeriod)
	for delay := firstDelay; ; delay = min(2*delay, maxDelay) {
		body, err := c.call(ctx, address.String(), callTimeout)
		if err == nil {
			answer := new(T)
			if err := json.Unmarshal(body, answer); err != nil {
				return nil, fmt.Errorf("the answer is not the expected JSON: %w", err)
			}
			return answer, nil
		}
		refusal, ok := errors.AsType[*statusError](err)
		if !ok || !refusal.temporary() || time.Now().After(giveUp) {
			return nil, err
		}

		// A caller that stops waiting sees only its context's error, so log the cause.
		klog.FromContext(ctx).V(2).Info("Retrying instance metadata", "document", document, "err", err)
		select {
		case <-time.After(max(delay-rand.N(delay/4), refusal.retryAfter)):
		case <-ctx.Done():
			return nil, errors.Join(err, ctx.Err())
		}
	}
}

func (c *Client) call(ctx context.Context, address string, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Metadata", "true")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodySize+1))
	switch {
	case response.StatusCode != http.StatusOK:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		return nil, &statusError{status: response.StatusCode, body: body, retryAfter: min(time.Duration(seconds)*time.Second, maxDelay)}
	case err != nil:
		return nil, fmt.Errorf("read the answer: %w", err)
	case len(body) > maxBodySize:
		return nil, errors.New("the answer is larger than 1 MiB")
	}
	return body, nil
}

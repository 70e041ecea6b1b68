package operator

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

const (
	webhookQueue    = 1024
	webhookAttempts = 4
	webhookTimeout  = 10 * time.Second
	shortestKey     = 16
)

// notice is the body of a webhook.
type notice struct {
	Version int `json:"version"`
	// ID is the same in each attempt.
	ID        string             `json:"id"`
	Time      time.Time          `json:"time"`
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	UID       types.UID          `json:"uid"`
	Deleted   bool               `json:"deleted"`
	Status    spec.ClusterStatus `json:"status"`
}

// webhook posts notices, in order, from a queue of its own.
type webhook struct {
	url, keyFile string
	client       *http.Client
	queue        chan notice
	// pause is the wait before the second attempt, and doubles.
	pause time.Duration
}

func newWebhook(address, keyFile string) (*webhook, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, errors.New("--webhook-url must be an https:// or http:// URL")
	}
	w := &webhook{url: address, keyFile: keyFile, queue: make(chan notice, webhookQueue), pause: time.Second, client: &http.Client{
		Timeout: webhookTimeout,
		// Notices go only where the administrator said.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	_, err := w.key()
	return w, err
}

// key is read for each attempt, so that a new one needs no restart.
func (w *webhook) key() ([]byte, error) {
	file, err := os.Open(w.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--webhook-key-file must name the file with the key that signs notices: %w", err)
	}
	defer file.Close()
	key, err := userfile.Read(file)
	if err == nil {
		key, err = userfile.Text(key)
	}
	if key = bytes.TrimSpace(key); err != nil || len(key) < shortestKey {
		return nil, fmt.Errorf("%s must hold a key of at least %d characters; make one with openssl rand -hex 32", w.keyFile, shortestKey)
	}
	return key, nil
}

// send makes room in a full queue by dropping the oldest notice, since each tells the whole status.
func (w *webhook) send(ctx context.Context, n notice) {
	n.ID = uuid.NewString()
	for {
		select {
		case w.queue <- n:
			return
		default:
		}
		select {
		case old := <-w.queue:
			noticesEnded.WithLabelValues("dropped").Inc()
			klog.FromContext(ctx).Info("The webhook's queue is full, so a notice is dropped", "about", klog.KRef(old.Namespace, old.Name))
		default:
		}
	}
}

// Start delivers until ctx ends.
func (w *webhook) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case n := <-w.queue:
			result := "delivered"
			if err := w.deliver(ctx, n); err != nil {
				result = "failed"
				klog.FromContext(ctx).Error(err, "A notice was not delivered", "about", klog.KRef(n.Namespace, n.Name))
			}
			noticesEnded.WithLabelValues(result).Inc()
		}
	}
}

func (w *webhook) deliver(ctx context.Context, n notice) error {
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		again, err := w.post(ctx, body)
		if !again || attempt == webhookAttempts {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(w.pause << (attempt - 1)):
		}
	}
}

// post also reports whether another attempt may do better.
func (w *webhook) post(ctx context.Context, body []byte) (again bool, err error) {
	key, err := w.key()
	if err != nil {
		return true, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	signature := hmac.New(sha256.New, key)
	fmt.Fprintf(signature, "%s.%s", now, body)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Lazuli-Timestamp", now)
	request.Header.Set("Lazuli-Signature", fmt.Sprintf("sha256=%x", signature.Sum(nil)))
	response, err := w.client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // The URL may hold a token.
	}
	if err != nil {
		return true, err
	}
	defer response.Body.Close()
	code := response.StatusCode
	if code/100 == 2 {
		return false, nil
	}
	return code/100 == 5 || code == http.StatusTooManyRequests, fmt.Errorf("the receiver answered %d", code)
}

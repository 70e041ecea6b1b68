package operator

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/klog/v2"
)

const signingKey = "0123456789abcdef0123456789abcdef"

func keyFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	succeed(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestNoticesAreSignedAndHoldNothingUp(t *testing.T) {
	t.Parallel()
	answer, notices := make(chan struct{}), make(chan notice, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body := must(io.ReadAll(request.Body))
		mac := hmac.New(sha256.New, []byte(signingKey))
		mac.Write([]byte(request.Header.Get("Lazuli-Timestamp") + "." + string(body)))
		wantEqual(t, request.Header.Get("Lazuli-Signature"), "sha256="+hex.EncodeToString(mac.Sum(nil)))
		sent := time.Unix(must(strconv.ParseInt(request.Header.Get("Lazuli-Timestamp"), 10, 64)), 0)
		wantEqual(t, time.Since(sent).Round(time.Hour), 0)
		var n notice
		wantEqual(t, json.Unmarshal(body, &n), nil)
		select {
		case <-answer:
			notices <- n
		case <-request.Context().Done():
		}
	}))
	t.Cleanup(receiver.Close)
	r := newRig(t)
	r.options.WebhookURL, r.options.WebhookKeyFile = receiver.URL, keyFile(t, "\ufeff"+signingKey+"\r\n")
	r.start()
	r.create(demo)
	r.awaitJob().succeed()
	r.await(reasonReady)
	r.deleteCluster()
	r.awaitJob().succeed()
	eventually(t, "the Cluster to go", func() bool { return r.cluster() == nil })

	close(answer)
	var told []string
	eventually(t, "the last notice", func() bool {
		if len(notices) == 0 {
			return false
		}
		n := <-notices
		wantEqual(t, owner{Namespace: n.Namespace, Name: n.Name}, r.owner)
		told = append(told, meta.FindStatusCondition(n.Status.Conditions, "Ready").Reason)
		return n.Deleted
	})
	wantText(t, strings.Join(told, " "), "Applying", "Ready Destroying Destroyed")
}

func TestWhichAnswersAreRetried(t *testing.T) {
	t.Parallel()
	for code, want := range map[int]int32{204: 1, 307: 1, 400: 1, 429: webhookAttempts, 503: webhookAttempts} {
		var calls atomic.Int32
		receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(code)
		}))
		w := must(newWebhook(receiver.URL+"/?token=hidden", keyFile(t, signingKey)))
		w.pause = 0
		if err := w.deliver(t.Context(), notice{}); calls.Load() != want || (err == nil) != (code == 204) {
			t.Errorf("%d: %d calls and the error %v, want %d calls", code, calls.Load(), err, want)
		}
		receiver.Close()
		if err := w.deliver(t.Context(), notice{}); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("with no receiver the error is %v", err)
		}
	}
}

func TestAFullQueueDropsItsOldest(t *testing.T) {
	t.Parallel()
	w := must(newWebhook("http://127.0.0.1", keyFile(t, signingKey)))
	for i := range webhookQueue + 2 {
		w.send(klog.NewContext(t.Context(), klog.Logger{}), notice{Name: strconv.Itoa(i)})
	}
	wantEqual(t, (<-w.queue).Name, "2")
}

func TestAWebhookNeedsAURLAndAKey(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{"example.com/hook", keyFile(t, signingKey), "--webhook-url"},
		{"http://127.0.0.1", "", "--webhook-key-file"},
		{"http://127.0.0.1", keyFile(t, "short"), "at least 16"},
	} {
		if _, err := newWebhook(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("got %v, want an error with %q", err, c[2])
		}
	}
}

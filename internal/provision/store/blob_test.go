package store

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/google/uuid"

	"github.com/lazuli-k8s/lazuli/internal/testbed/blobbed"
)

var accountKey = base64.StdEncoding.EncodeToString([]byte("a made-up key"))

// startContainer returns a client of a new container, and a signature for it.
func startContainer(t *testing.T) (_ *container.Client, signature string) {
	t.Helper()
	base := blobbed.StartAzurite(t, map[string]string{"account": accountKey})
	client := must(container.NewClientWithSharedKeyCredential(base+"/account/state", must(container.NewSharedKeyCredential("account", accountKey)), nil))
	must(client.Create(t.Context(), nil))
	signed := must(client.GetSASURL(sas.ContainerPermissions{Read: true, Write: true, Delete: true, List: true}, time.Now().Add(time.Hour), nil))
	return client, must(url.Parse(signed)).RawQuery
}

func over(l *link) azcore.ClientOptions {
	l.next = http.DefaultTransport
	return azcore.ClientOptions{Transport: &http.Client{Transport: l}, Retry: policy.RetryOptions{MaxRetries: -1}}
}

func TestBlobs(t *testing.T) {
	t.Parallel()
	client, signature := startContainer(t)
	testRemote(t, func(t *testing.T) remote {
		t.Helper()
		prefix := "teams/" + uuid.NewString()
		return remote{
			openOver: func(l *link, lease time.Duration) *Store {
				return must(Open(t.Context(), client.URL()+"/"+prefix+"?"+signature, Options{Azure: over(l), Lease: lease}))
			},
			put: func(name, text string) {
				must(client.NewBlockBlobClient(prefix+"/"+name+recordSuffix).UploadBuffer(t.Context(), []byte(text), nil))
			},
		}
	})
}

type fixedToken string

func (f fixedToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(f), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestBlobLogins(t *testing.T) {
	client, signature := startContainer(t)
	lock := func(location string, options Options) error {
		session, err := must(Open(t.Context(), location, options)).Lock(t.Context(), "demo")
		if err != nil {
			return err
		}
		return session.Close()
	}
	t.Setenv(sasVariable, "")
	t.Setenv(keyVariable, accountKey)
	succeed(t, lock(client.URL(), Options{}))
	wantError(t, lock(client.URL()+"s", Options{}), "the container does not exist")
	t.Setenv(keyVariable, "d3Jvbmc=")
	wantError(t, lock(client.URL(), Options{}), "refuses this login")
	t.Setenv(sasVariable, "?"+signature)
	succeed(t, lock(client.URL(), Options{}))

	// Azurite takes tokens only over TLS, so this front checks the token and signs in its place.
	front := httptest.NewTLSServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: must(url.Parse(client.URL())).Host})
		if r.In.Header.Get("Authorization") == "Bearer good" {
			r.Out.URL.RawQuery += "&" + signature
		}
		r.Out.Header.Del("Authorization")
	}})
	defer front.Close()
	transport := azcore.ClientOptions{Transport: front.Client()}
	succeed(t, lock(front.URL+"/account/state", Options{Credential: fixedToken("good"), Azure: transport}))
	wantError(t, lock(front.URL+"/account/state", Options{Credential: fixedToken("bad"), Azure: transport}), "Storage Blob Data Contributor")

	cut := &link{}
	cut.down.Store(true)
	if err := lock(client.URL()+"?"+signature, Options{Azure: over(cut)}); err == nil || strings.Contains(err.Error(), "sig=") {
		t.Errorf("got %v, want an error without the signature", err)
	}
	wantEqual(t, len(must(client.NewListBlobsFlatPager(nil).NextPage(t.Context())).Segment.BlobItems), 0)
}

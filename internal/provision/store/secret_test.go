package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

func TestSecret(t *testing.T) {
	t.Parallel()
	cp := must(testbed.StartControlPlane(t.Context()))
	t.Cleanup(func() { succeed(t, cp.Stop()) })
	secrets, rbac := cp.Client.CoreV1().Secrets("default"), cp.Client.RbacV1()

	// Each Secret has a user who may get and update it, and do nothing else.
	newRemote := func(t *testing.T) remote {
		t.Helper()
		ctx, meta := t.Context(), metav1.ObjectMeta{Name: uuid.NewString()}
		must(secrets.Create(ctx, &corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"theirs": "kept"}}, metav1.CreateOptions{}))
		must(rbac.Roles("default").Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{meta.Name}, Verbs: []string{"get", "update"}},
		}}, metav1.CreateOptions{}))
		must(rbac.RoleBindings("default").Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: meta.Name}},
		}, metav1.CreateOptions{}))
		t.Cleanup(func() {
			wantEqual(t, string(must(secrets.Get(context.WithoutCancel(ctx), meta.Name, metav1.GetOptions{})).Data["theirs"]), "kept")
		})
		r := remote{
			openOver: func(l *link, lease time.Duration) *Store {
				config := rest.CopyConfig(cp.Config)
				config.Impersonate.UserName = meta.Name
				config.Wrap(func(next http.RoundTripper) http.RoundTripper { l.next = next; return l })
				return must(Open(ctx, "secret://default/"+meta.Name, Options{Kubernetes: config, Lease: lease}))
			},
			put: func(name, text string) {
				patch := must(json.Marshal(corev1.Secret{Data: map[string][]byte{name + packedSuffix: pack(append([]byte{}, text...))}}))
				must(secrets.Patch(ctx, meta.Name, types.MergePatchType, patch, metav1.PatchOptions{}))
			},
		}
		succeed(t, wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := r.place().open().List(ctx)
			return err == nil, nil
		}))
		return r
	}
	testRemote(t, newRemote)

	t.Run("a record that does not fit leaves the last one", func(t *testing.T) {
		p := newRemote(t).place()
		session := p.lock(t, "demo")
		succeed(t, session.Update(t.Context(), func(r *Record) { r.Module = make([]byte, 2<<20) }))
		wantError(t, session.Update(t.Context(), func(r *Record) { must(rand.Read(r.Module)) }), "1 MiB of a Secret")
		wantEqual(t, bytes.Count(must(p.open().Get(t.Context(), "demo")).Module, []byte{0}), 2<<20)
	})

	t.Run("a missing Secret is not a missing cluster", func(t *testing.T) {
		_, err := must(Open(t.Context(), "secret://default/none", Options{Kubernetes: cp.Config})).Get(t.Context(), "demo")
		wantError(t, err, "the Secret does not exist")
	})
}

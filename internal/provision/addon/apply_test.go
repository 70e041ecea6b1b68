package addon

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const configMaps = "/api/v1/namespaces/default/configmaps/"

const widgets = `
{apiVersion: example.com/v1, kind: Widget, metadata: {name: one, namespace: shop}, spec: {size: 9007199254740993}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: shop}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com, creationTimestamp: null}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
status: {}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, namespace: stray}}
`

func TestDefinitionsComeFirstAndWhatHoldsDataStays(t *testing.T) {
	r := newRig(t)
	shown := r.want(newCluster(widgets), "create Namespace shop", "create CustomResourceDefinition widgets.example.com",
		"create Widget shop/one", "create PersistentVolumeClaim shop/data")
	if !strings.Contains(shown, "+  size: 9007199254740993") {
		t.Errorf("no diff in\n%s", shown)
	}
	r.want(newCluster(), "stop managing PersistentVolumeClaim shop/data", "delete Widget shop/one",
		"stop managing CustomResourceDefinition widgets.example.com", "stop managing Namespace shop")
	if !r.exists("/api/v1/namespaces/shop/persistentvolumeclaims/data") || r.exists("/apis/example.com/v1/namespaces/shop/widgets/one") {
		t.Error("the claim has gone, or the widget has not")
	}
}

func TestOnlyWhatWeMadeAndHasLeftIsDeleted(t *testing.T) {
	r := newRig(t)
	client := r.client.CoreV1().ConfigMaps("default")
	create := func(name string, labels map[string]string) {
		_, err := client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}, metav1.CreateOptions{})
		r.must(err)
	}
	create("earlier", nil)
	create("copy", map[string]string{Label: "addon0"})
	r.apply(newCluster(configMap("earlier", "") + configMap("moves", "") + configMap("leaves", "") + configMap("remade", "") + configMap("stays", "")))
	r.must(client.Delete(t.Context(), "remade", metav1.DeleteOptions{}))
	create("remade", map[string]string{Label: "addon0"})

	r.want(newCluster(configMap("stays", ""), configMap("moves", "")+configMap("stays", "")),
		"update ConfigMap default/moves", "delete ConfigMap default/leaves", "stop managing ConfigMap default/earlier")
	for _, name := range []string{"earlier", "copy", "moves", "remade", "stays", "leaves"} {
		if got := r.exists(configMaps + name); got != (name != "leaves") {
			t.Errorf("%s exists: %v", name, got)
		}
	}
	stored, err := r.client.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "lazuli-addons", metav1.GetOptions{})
	r.must(err)
	want := `{"format":1,"objects":[{"kind":"ConfigMap","namespace":"default","name":"stays"},{"kind":"ConfigMap","namespace":"default","name":"moves"}]}`
	if stored.Data["inventory.json"] != want {
		t.Errorf("the inventory is %v, want %s", stored.Data, want)
	}
}

func TestAnObjectUnderAnotherReferenceIsNotDeleted(t *testing.T) {
	r := newRig(t)
	role := "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader, namespace: %s}}"
	r.apply(newCluster(fmt.Sprintf(role, "one")))
	r.want(newCluster(fmt.Sprintf(role, "another")))
}

func TestDriftIsUndoneAndOthersFieldsStay(t *testing.T) {
	r := newRig(t)
	cluster := newCluster(configMap("drifts", "ours"))
	r.apply(cluster)
	client := r.client.CoreV1().ConfigMaps("default")
	_, err := client.Patch(t.Context(), "drifts", types.MergePatchType, []byte(`{"data":{"key":"edited","more":"theirs"}}`), metav1.PatchOptions{})
	r.must(err)
	shown := r.want(cluster, "update ConfigMap default/drifts")
	got, err := client.Get(t.Context(), "drifts", metav1.GetOptions{})
	if r.must(err); got.Data["key"] != "ours" || got.Data["more"] != "theirs" || !strings.Contains(shown, "-  key: edited\n+  key: ours") {
		t.Errorf("it has %v, after\n%s", got.Data, shown)
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	r := newRig(t)
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {%s: " + password + "}}"
	first := newCluster(fmt.Sprintf(secret, "old"), configMap("private", password))
	first.Spec.Addons[1].Manifest.Sensitive = true
	_, shown := r.apply(first)
	shown += r.want(newCluster(fmt.Sprintf(secret, "new"), configMap("private", "public")), "update Secret default/login", "update ConfigMap default/private")
	if strings.Contains(shown, password) || strings.Contains(shown, base64.StdEncoding.EncodeToString([]byte(password))) {
		t.Errorf("a secret is in\n%s", shown)
	}
	got, err := r.client.CoreV1().Secrets("default").Get(t.Context(), "login", metav1.GetOptions{})
	if r.must(err); len(got.Data) != 1 || string(got.Data["new"]) != password {
		t.Errorf("the Secret has %q", got.Data)
	}

	wantError(t, r.try(newCluster("{apiVersion: v1, kind: Secret, metadata: {name: bad}, data: {key: ["+password+"]}}"), false), "Secret bad", "wrong type")
	refused := newCluster("{apiVersion: v1, kind: ConfigMap, metadata: {name: bad, labels: {key: '!" + password + "'}}}")
	refused.Spec.Addons[0].Manifest.Sensitive = true
	wantError(t, r.try(refused, true), "Invalid, at metadata.labels")
}

func TestARefusalNamesTheObjectAndDeletesNothing(t *testing.T) {
	r := newRig(t)
	r.apply(newCluster(configMap("kept", "")))
	for _, dryRun := range []bool{true, false} {
		wantError(t, r.try(newCluster("{apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, dtaa: {}}"), dryRun), "ConfigMap typo of spec.addons[0].manifest", ".dtaa")
		if r.writes > 2 {
			t.Errorf("a misspelt field was tried %d times", r.writes)
		}
		unknown := newCluster("{apiVersion: apps/v1, kind: Deploymnet, metadata: {name: typo}}")
		unknown.Spec.Validation.Timeout.Duration = 50 * time.Millisecond
		wantError(t, r.try(unknown, dryRun), "Deploymnet typo", "no such kind")
	}
	if !r.exists(configMaps + "kept") {
		t.Error("a failed apply has pruned")
	}
}

func TestAnAPIServerThatIsNotUpYetIsWaitedFor(t *testing.T) {
	r := newRig(t)
	dial, dials := r.config.Dial, 0
	r.config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if dials++; dials < 4 {
			return nil, errors.New("refused")
		}
		return dial(ctx, network, address)
	}
	if r.must(r.try(newCluster(configMap("late", "")), false)); !r.exists(configMaps + "late") {
		t.Error("it was not applied")
	}
}

func TestNothingIsForgottenAfterAnInterruption(t *testing.T) {
	r := newRig(t)
	for last := 1; last <= 5; last++ {
		r.must(r.try(newCluster(configMap("a", "")), false))
		ctx, kill := context.WithCancel(t.Context())
		r.writes, r.onWrite = 0, func() {
			if r.writes == last {
				kill()
			}
		}
		err := Apply(ctx, r.config, newCluster(configMap("b", "")+configMap("c", "")), Options{Log: r.log})
		if r.onWrite = func() {}; ctx.Err() == nil {
			t.Fatalf("write %d was never made: %v", last, err)
		}
		kill()
		r.must(r.try(newCluster(), false))
		if i := slices.IndexFunc([]string{"a", "b", "c"}, func(name string) bool { return r.exists(configMaps + name) }); i >= 0 {
			t.Fatalf("after an interruption at write %d, object %d is left", last, i)
		}
	}
}

func TestTheChartComesFirstAndFollowsTheProxy(t *testing.T) {
	r := newRig(t)
	cluster := withChart("")
	cluster.Spec.Addons = newCluster(configMap("last", "")).Spec.Addons
	cluster.Spec.Network.Manifest = &spec.Source{Inline: configMap("network", "")}
	cluster.Spec.Proxy = &spec.Proxy{URL: spec.Source{Inline: "http://user:" + password + "@proxy.example.com:3128\n"}}
	changes, shown := r.apply(cluster)
	if want := []string{"create DaemonSet kube-system/cloud-node-manager", "create ConfigMap default/network", "create ConfigMap default/last"}; !slices.Equal(changes[len(changes)-3:], want) {
		t.Errorf("the changes are %q", changes)
	}
	offline := report.New(&r.output)
	if r.must(Apply(t.Context(), nil, cluster, Options{ControlPlanes: 3, DryRun: true, Log: offline})); len(offline.Changes()) != len(changes) {
		t.Errorf("a preview without a cluster has %d changes of %d", len(offline.Changes()), len(changes))
	}

	cluster.Spec.Proxy.URL.Inline = "http://user:another-" + password + "@proxy.example.com:3128"
	shown += r.want(cluster, "update Secret kube-system/lazuli-proxy",
		"update Deployment kube-system/cloud-controller-manager", "update DaemonSet kube-system/cloud-node-manager")
	if shown += fmt.Sprint(offline.Changes()); strings.Contains(shown, password) {
		t.Errorf("the proxy's password is in\n%s", shown)
	}
}

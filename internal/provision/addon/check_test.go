package addon

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func TestCheckReportsEveryFault(t *testing.T) {
	cluster := withChart("cloudControllerManager: {replica: 3}")
	cluster.Spec.Addons = newCluster(
		"# nothing\n",
		"a: b\n---\n{apiVersion: v1, kind: Pod, metadata: {generateName: x}}",
		"kind: Secret\ndata: *"+password,
		"kind: Secret\n data: x",
		"{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: 1234}}",
		"{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {on: true}}}",
		configMap("twice", "a"), configMap("twice", "b"),
		strings.Repeat(" ", maxManifestSize+1),
	).Spec.Addons
	wantError(t, Check(cluster),
		"'replica'",
		"addons[0].manifest holds no object",
		"addons[1].manifest, document 1: it is not a Kubernetes object", "addons[1].manifest, document 2: the Pod has no name",
		"addons[2].manifest, document 1: it is neither YAML nor JSON", "addons[3].manifest, document 1: it is neither YAML nor JSON at its line 2",
		"Secret s has stringData that is not text", "Pod p has labels that are not text",
		"addons[7].manifest: ConfigMap twice is in spec.addons[6].manifest already",
		"addons[8].manifest is larger than 16 MiB")
	wantError(t, Check(withChart("cloudControllerManager: {cloudConfig: ''}")), "spec.cloudProvider.values", "there is no cloud config")
	wantError(t, Check(withChart("- "+password)), "spec.cloudProvider.values must be keys and values")
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	a, b := `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}`
	for name, manifest := range map[string]string{
		"Windows":         "\ufeff---\r\n" + a + "\r\n---\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata:\r\n  name: b\r\n  labels:\r\n",
		"JSON with tabs":  strings.ReplaceAll(a+b, " ", "\n\t"),
		"JSON with ---":   a + "\n---\n" + b + "\n",
		"a List":          `{"apiVersion": "v1", "kind": "List", "items": [` + a + "," + b + "]}",
		"empty documents": "---\n# one\n---\n" + a + "\n--- # two\n" + b + "\n---\n",
	} {
		if objects, err := wanted(newCluster(manifest), 0); err != nil || len(objects) != 2 || objects[1].GetLabels()[Label] != "addon0" {
			t.Errorf("%s: %d objects and %v", name, len(objects), err)
		}
	}
}

// rendered returns the chart's workloads and budget by kind. A DaemonSet has the fields that are read here too.
func rendered(t *testing.T, cluster *spec.Cluster, controlPlanes int) map[string]appsv1.DeploymentSpec {
	t.Helper()
	objects, err := wanted(cluster, controlPlanes)
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]appsv1.DeploymentSpec{}
	for _, o := range objects {
		var d appsv1.Deployment
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &d); err != nil {
			t.Fatal(err)
		}
		if d.Spec.Selector != nil {
			all[o.GetKind()] = d.Spec
		}
	}
	return all
}

func wantArgs(t *testing.T, workload appsv1.DeploymentSpec, want ...string) {
	t.Helper()
	for _, arg := range want {
		if args := workload.Template.Spec.Containers[0].Args; !slices.Contains(args, arg) {
			t.Errorf("%s is not in %q", arg, args)
		}
	}
}

func TestValuesFollowFromTheSpec(t *testing.T) {
	cluster := withChart("")
	cluster.Spec.Images.Remap = []spec.Remap{{From: "registry.example.com:5000", To: "mirror.example.com/copy"}}
	all := rendered(t, cluster, 5)
	wantArgs(t, all["Deployment"], "--cluster-name=demo", "--cloud-config=/etc/kubernetes/azure.json", "--allocate-node-cidrs=false", "--configure-cloud-routes=true", "--cluster-cidr=10.244.0.0/16")
	wantArgs(t, all["DaemonSet"], "--wait-routes=true")
	if image := all["DaemonSet"].Template.Spec.Containers[0].Image; image != "mirror.example.com/copy/lazuli:v1" || *all["Deployment"].Replicas != 2 || len(all) != 3 {
		t.Errorf("the image is %s, with %d replicas and %d kinds", image, *all["Deployment"].Replicas, len(all))
	}

	digest := "@sha256:" + strings.Repeat("0", 64)
	cluster.Spec.Network.Routes, cluster.Spec.CloudProvider.Image = spec.RoutesStatic, "localhost:5000/lazuli"+digest
	cluster.Spec.InstanceGroups = []spec.Group{{GroupSpec: spec.GroupSpec{Role: spec.RoleControlPlane, Hosts: make([]spec.Host, 1)}}}
	all = rendered(t, cluster, 0)
	wantArgs(t, all["Deployment"], "--configure-cloud-routes=false")
	wantArgs(t, all["DaemonSet"], "--wait-routes=false")
	controller := all["Deployment"].Template.Spec.Containers[0]
	// A budget would keep the only replica's node from being drained.
	if _, budget := all["PodDisruptionBudget"]; budget || *all["Deployment"].Replicas != 1 || !strings.HasSuffix(controller.Image, digest) || strings.Contains(strings.Join(controller.Args, " "), "cluster-cidr") {
		t.Errorf("budget: %v, %d replicas, %s %q", budget, *all["Deployment"].Replicas, controller.Image, controller.Args)
	}
}

func TestTheUsersListsAddToWhatTheProgramsNeedToStart(t *testing.T) {
	cluster := withChart(`
cloudNodeManager:
cloudControllerManager:
  logVerbosity: 4
  env: [{name: NO_PROXY, value: mine}]
  tolerations: [{key: mine, operator: Exists}]`)
	cluster.Spec.Azure = &spec.Azure{Network: spec.AzureNetwork{CIDRs: []string{"10.0.0.0/16"}}}
	cluster.Spec.CloudProvider.MetadataEndpoint = "http://127.0.0.2:8080/$(HOME)"
	cluster.Spec.Proxy = &spec.Proxy{URL: spec.Source{Inline: "http://proxy.example.com"}, Except: []string{".corp"}}
	cluster.Spec.InstanceGroups = []spec.Group{{GroupSpec: spec.GroupSpec{Role: spec.RoleControlPlane, Taints: []spec.Taint{{Key: "dedicated"}}}}}
	all := rendered(t, cluster, 1)
	wantArgs(t, all["Deployment"], "--v=4")
	for kind, direct := range map[string]string{"Deployment": "mine", "DaemonSet": "localhost,127.0.0.1,169.254.169.254,api.demo.lazuli.internal,127.0.0.2,10.0.0.0/16,.corp"} {
		got := map[string]string{}
		for _, variable := range all[kind].Template.Spec.Containers[0].Env {
			if variable.ValueFrom == nil && variable.Name != "SSL_CERT_DIR" {
				got[variable.Name] += variable.Value
			}
		}
		want := map[string]string{
			"KUBERNETES_SERVICE_HOST": "api.demo.lazuli.internal", "KUBERNETES_SERVICE_PORT": "6443", "NO_PROXY": direct,
			"LAZULI_INSTANCE_METADATA_ENDPOINT": "http://127.0.0.2:8080/$$(HOME)",
		}
		if diff := cmp.Diff(want, got); diff != "" || !all[kind].Template.Spec.HostNetwork {
			t.Errorf("%s (-want +got):\n%s", kind, diff)
		}
	}
	for _, key := range []string{"mine", "dedicated", "node.cloudprovider.kubernetes.io/uninitialized", corev1.TaintNodeNetworkUnavailable, corev1.TaintNodeNotReady} {
		if !slices.ContainsFunc(all["Deployment"].Template.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == key }) {
			t.Errorf("the controller does not tolerate %s", key)
		}
	}
}

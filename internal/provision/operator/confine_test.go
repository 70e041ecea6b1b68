package operator

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	onModule = `apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  kubernetesVersion: 1.34.3
  ssh: {privateKey: {secretRef: {name: ssh, key: id}}}
  instanceGroups: [{name: control, role: ControlPlane}]
  openTofu:
    module: %q
`
	onAzure = `apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  kubernetesVersion: 1.34.3
  cloudProvider: {image: "example.com/lazuli:v1"}
  instanceGroups: [{name: control, role: ControlPlane, machines: {size: Standard_D2s_v5}}]
  azure:
    subscriptionID: 11111111-2222-3333-4444-555555555555
    location: westeurope
    adminKey: {secretRef: {name: azure, key: admin}}
`
)

func wantRefused(t *testing.T, text string, parts ...string) {
	t.Helper()
	if err := applyTarget(parseObject(text), nil).err; err == nil {
		t.Errorf("this is not refused:\n%s", text)
	} else {
		wantText(t, err.Error(), parts...)
	}
}

func TestWhatWouldComeFromTheJobIsRefused(t *testing.T) {
	t.Parallel()
	key := "privateKey: {secretRef: {name: ssh, key: id}}"
	sum := strings.Repeat("0", 64)
	for text, message := range map[string]string{
		strings.Replace(demo, key, "privateKey: {file: id}", 1):                                                 "spec.ssh.privateKey.file: would be a file",
		strings.Replace(demo, key, "privateKey: {env: KEY}", 1):                                                 "spec.ssh.privateKey.env: would be a variable",
		strings.Replace(demo, key, fmt.Sprintf("privateKey: {inline: %q}", sshKey()), 1):                        "spec.ssh.privateKey.inline: is a secret",
		strings.Replace(demo, key, "user: root", 1):                                                             "spec.ssh.privateKey: is missing",
		demo + "  assets: {folder: assets}\n":                                                                   "spec.assets.folder: would be a folder",
		demo + "  images: {archives: [{url: 'https://example.com/a', sha256: '" + sum + "'}, {file: a.tar}]}\n": "spec.images.archives[1].file: would be a file",
		demo + "  proxy: {url: {inline: 'http://me:word@proxy.example.com'}}\n":                                 "spec.proxy.url.inline: is a secret",
		demo + "  node: {files: [{path: /a, content: {inline: x, sensitive: true}}]}\n":                         "spec.node.files[0].content.inline: is a secret",
		demo + "  node: {files: [{path: /a, content: {inline: x}, secret: true}]}\n":                            "spec.node.files[0].content.inline: is a secret",
		demo + "  cloudProvider: {image: 'example.com/lazuli:v1', config: {inline: 'aadclientsecret: x'}}\n":    "spec.cloudProvider.config.inline: is a secret",
		demo + "  node: {containerd: {registries: [{name: a.io, username: u, password: {inline: x}}]}}\n":       "password.inline: is a secret",
		fmt.Sprintf(onModule, "a/b/c") + "    secrets: [{name: token, value: {inline: x}}]\n":                   "spec.openTofu.secrets[0].value.inline: is a secret",
		onAzure: "spec.azure.login: is missing",
	} {
		wantRefused(t, text, message)
	}
	group := parseObject(strings.Replace(workerGroup, "role: Worker", "role: Worker, node: {files: [{path: /a, content: {file: /b}}]}", 1))
	wantText(t, fmt.Sprint(applyTarget(parseObject(demo), []unstructured.Unstructured{*group}).err), `group "workers": node.files[0].content.file`)
	wantRefused(t, demo+"  node: {files: [{path: /a, content: {inline: "+strings.Repeat("x", 1<<20)+"}}]}\n", "larger than 1 MiB")
}

func TestAModuleMustBeRemote(t *testing.T) {
	t.Parallel()
	for _, module := range []string{"./aws", "../aws", "aws", "/srv/aws", "~/aws", "file:///srv/aws", "file::/srv/aws", "git::/srv/aws", "git::./aws", "git::file:///srv/aws", "git::srv/aws/x"} {
		wantRefused(t, fmt.Sprintf(onModule, module), "would be a folder")
	}
	wantRefused(t, fmt.Sprintf(onModule, "git::https://me:word@example.com/infra.git"), "holds a login")
	for _, module := range []string{
		"git::https://example.com/infra.git//aws?ref=v1", "https://example.com/aws.zip", "git@example.com:acme/infra.git", "git::ssh://git@example.com/infra.git",
		"github.com/acme/infra//aws", "acme/hosts/aws", "registry.example.com/acme/hosts/aws", "s3::https://s3.example.com/bucket/aws.zip", "oci://example.com/aws",
	} {
		if err := applyTarget(parseObject(fmt.Sprintf(onModule, module)), nil).err; err != nil {
			t.Errorf("%s: %v", module, err)
		}
	}
}

func TestAzureIsReachedOnlyWithAClientSecret(t *testing.T) {
	t.Parallel()
	const client = `"tenantId": "11111111-2222-3333-4444-555555555555", "aadClientId": "c"`
	target := applyTarget(parseObject(onAzure+"    login: {secretRef: {name: azure, key: login}}\n"), nil)
	succeed(t, target.err)
	for login, allowed := range map[string]bool{
		`{` + client + `, "aadClientSecret": "hidden"}`:                                                      true,
		`{` + client + `, "aadClientSecret": "hidden", "useManagedIdentityExtension": true}`:                 false,
		`{` + client + `, "aadClientCertPath": "/cert.pem"}`:                                                 false,
		`{` + client + `, "useFederatedWorkloadIdentityExtension": true, "aadFederatedTokenFile": "/token"}`: false,
		`{}`:     false,
		`hidden`: false,
	} {
		o := &observed{target: target, credentials: map[string]*corev1.Secret{"azure": {Data: map[string][]byte{"admin": nil, "login": []byte(login)}}}}
		if h := o.checkCredentials(); (h == nil) != allowed || h != nil && strings.Contains(h.message, "hidden") {
			t.Errorf("%s: got %+v", login, h)
		}
	}
}

// A release that changed any of these would lose track of clusters, or run a Job for each.
func TestStoredNamesAndDigestsStayAsTheyAre(t *testing.T) {
	t.Parallel()
	o := &observed{
		owner: owner{Namespace: "team", Name: "demo"}, cluster: &spec.Cluster{}, target: applyTarget(parseObject(demo), nil),
		state: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "s"}}, credentials: map[string]*corev1.Secret{"ssh": {Data: map[string][]byte{"id": []byte("key")}}},
	}
	wantEqual(t, []string{o.stateName(), o.kubeconfigName(), o.accountName(), o.jobName("u", 7), o.labels().String(), clusterFinalizer, stateFinalizer, jobAnnotation, frozenLabel, o.inputs()}, []string{
		"demo-state", "demo-kubeconfig", "demo-lazuli-job", "demo-0bfe93-7",
		"app.kubernetes.io/managed-by=lazuli-operator,cluster.lazuli.io/cluster=demo,cluster.lazuli.io/namespace=team",
		"cluster.lazuli.io/destroy", "cluster.lazuli.io/holds-cluster-keys", "cluster.lazuli.io/job", "cluster.lazuli.io/frozen-spec", "9858237d8f3c7360",
	})
}

func TestTheManualsExampleIsAccepted(t *testing.T) {
	t.Parallel()
	_, example, _ := strings.Cut(string(must(os.ReadFile("../../../docs/operator.md"))), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	cluster, group, _ := strings.Cut(example, "---\n")
	succeed(t, applyTarget(parseObject(cluster), []unstructured.Unstructured{*parseObject(group)}).err)
}

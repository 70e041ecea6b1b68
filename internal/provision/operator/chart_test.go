package operator

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// rightsOf lists what a user may do in the namespace, beyond what every user may.
func (r *rig) rightsOf(user string) []authorizationv1.ResourceRule {
	config := rest.CopyConfig(management.plane.Config)
	config.Impersonate.UserName = user
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: r.Namespace}}
	succeed(r.t, must(client.New(config, client.Options{})).Create(r.t.Context(), review))
	return slices.DeleteFunc(review.Status.ResourceRules, func(rule authorizationv1.ResourceRule) bool {
		return strings.HasPrefix(rule.Resources[0], "selfsubject") || rule.Resources[0] == "clustertrustbundles"
	})
}

func TestAJobMayUseOnlyItsOwnState(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.putSecret("ssh", "unused", "hidden")
	r.create(demo)
	r.settle()
	job := r.takeJob()
	job.work()
	wantEqual(t, r.rightsOf(accountUser(r.Namespace, job.pod.Spec.ServiceAccountName)), []authorizationv1.ResourceRule{
		{Verbs: []string{"get", "update"}, APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"demo-state"}},
	})
	sources := job.pod.Spec.Volumes[0].Projected.Sources
	wantEqual(t, len(sources), 2)
	wantEqual(t, sources[1].Secret.Items, []corev1.KeyToPath{{Key: "id", Path: "secrets/ssh/id"}})
	if grace := *job.pod.Spec.TerminationGracePeriodSeconds; grace < 180 {
		t.Errorf("a Job has %d seconds to stop, too few for tofu to save its state", grace)
	}

	// Rights that were widened are put back.
	role, binding := &rbacv1.Role{ObjectMeta: r.meta("demo-lazuli-job")}, &rbacv1.RoleBinding{ObjectMeta: r.meta("demo-lazuli-job")}
	r.patch(role, `rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]`)
	r.patch(binding, "subjects: [{kind: User, name: someone}]")
	r.settle()
	o := must((&reconciler{client: r.admin}).observe(t.Context(), r.owner))
	wantEqual(t, o.role.Rules[0].ResourceNames, []string{"demo-state"})
	wantEqual(t, o.binding.Subjects, []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: r.Namespace, Name: "demo-lazuli-job"}})
}

// That its rights suffice shows in every other test.
func TestTheOperatorCannotRaiseItsRights(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, right := range []string{
		"escalate roles.rbac.authorization.k8s.io", "bind clusterroles.rbac.authorization.k8s.io", "create clusterrolebindings.rbac.authorization.k8s.io",
		"impersonate serviceaccounts", "delete clusters.cluster.lazuli.io", "create pods", "delete namespaces", "update leases.coordination.k8s.io",
	} {
		if verb, resource, _ := strings.Cut(right, " "); r.may(r.user, r.Namespace, verb, resource, "") {
			t.Errorf("the operator may %s", right)
		}
	}
}

func TestTheCRDsValidateAndPrint(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for text, mistake := range map[string]string{
		strings.Replace(demo, "demo", "a.b", 1):                                                     "lower-case letters",
		strings.Replace(demo, "1.34.3", "latest", 1):                                                "spec.kubernetesVersion",
		strings.Replace(demo, "ControlPlane", "Master", 1):                                          "role",
		demo + "    - {name: control, role: Worker}\n":                                              "Duplicate",
		demo + "  validation: {timeout: 1d}\n":                                                      "spec.validation.timeout",
		demo + "  api: {port: 70000}\n":                                                             "spec.api.port",
		strings.Replace(workerGroup, "cluster: demo", `cluster: ""`, 1):                             "spec.cluster",
		demo + "  openTofu: {module: m}\n  azure: {subscriptionID: s, location: l, adminKey: {}}\n": "not both",
	} {
		if err := r.admin.Create(t.Context(), parseObject(text)); err == nil || !strings.Contains(err.Error(), mistake) {
			t.Errorf("got %v, want an error with %q, for\n%s", err, mistake, text)
		}
	}
	r.create(workerGroup)
	r.build()
	kubectl := exec.CommandContext(t.Context(), management.plane.KubectlPath,
		"get", "lazuli", "--output=wide", "--namespace", r.Namespace, "--kubeconfig", management.plane.Kubeconfig, "--cache-dir", t.TempDir())
	wantText(t, strings.Join(strings.Fields(string(must(kubectl.Output()))), " "), "demo 1.34.3 True Ready", demoServer, "workers demo Worker")
}

func TestChartValuesReachTheOperator(t *testing.T) {
	t.Parallel()
	text, err := helm(t, "template", "--show-only", "templates/deployment.yaml", "--set", "namespaces={a,b}", "--set", "job.image=example.com/with-tofu:1", "--set", "image.tag=20260101",
		"--set", "webhook.url=https://example.com/$(HOME)", "--set", "webhook.secretName=hook", "--set", "job.pod.env[0].name=HTTPS_PROXY")
	succeed(t, err)
	var deployment appsv1.Deployment
	succeed(t, yaml.UnmarshalStrict([]byte(text), &deployment))
	container := deployment.Spec.Template.Spec.Containers[0]
	wantEqual(t, container.Image, "example.com/lazuli:20260101")
	wantEqual(t, deployment.Spec.Template.Spec.Volumes[0].Secret.SecretName, "hook")
	wantText(t, strings.Join(container.Args, " "), "--namespaces=a,b", "--job-image=example.com/with-tofu:1", "--webhook-url=https://example.com/$$(HOME)", "--webhook-key-file=/webhook/key")
	var pod JobPod
	for _, arg := range container.Args {
		if settings, found := strings.CutPrefix(arg, "--job-pod="); found {
			succeed(t, yaml.UnmarshalStrict([]byte(settings), &pod))
		}
	}
	wantEqual(t, pod.Env, []corev1.EnvVar{{Name: "HTTPS_PROXY"}})

	for value, mistake := range map[string]string{"webhook.url=https://example.com": "webhook.secretName", "job.timeout=1d": "timeout", "namespace=a": "namespace"} {
		if _, err := helm(t, "template", "--set", value); err == nil || !strings.Contains(err.Error(), mistake) {
			t.Errorf("with %s: got %v, want an error about %s", value, err, mistake)
		}
	}
}

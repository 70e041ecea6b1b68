package operator

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func TestChecklist(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(demo)
	r.create(workerGroup)
	r.create(strings.NewReplacer("cluster: demo", "cluster: other", "name: workers", "name: theirs").Replace(workerGroup))
	r.settle()
	for _, s := range applySteps[:3] {
		r.want(s, reasonDone)
	}
	r.want(stepApply, reasonApplying)
	r.want(stepValidate, reasonNotReached)

	job := r.takeJob()
	wantEqual(t, job.command(), "cluster apply --yes --roll --no-validate")
	wantEqual(t, job.groups(), []string{"control", "workers"})
	wantText(t, string(r.secret(job.job.Annotations[frozenAnnotation]).Data[frozenKey]), `"podCIDR":"10.244.0.0/16"`)
	wantEqual(t, r.cluster().Generation, 1)
	job.work()
	job.exit("", 0)
	r.settle()
	r.want(stepApply, reasonDone, job.job.Name)
	r.want(stepValidate, reasonValidating)

	job.complete()
	r.settle()
	r.want(stepValidate, reasonDone)
	r.want(stepReady, reasonReady)
	status := r.cluster().Status
	access := must(pki.ParseAccess(r.secret(status.KubeconfigSecret).Data["value"]))
	wantEqual(t, []string{status.Server, access.Server}, []string{demoServer, demoServer})

	// Neither the switches nor the loss of a Job that has ended call for another.
	r.edit("spec: {deletionProtection: true}")
	r.remove(job.job, client.PropagationPolicy(metav1.DeletePropagationBackground))
	r.settle()
	r.want(stepReady, reasonReady)
	wantEqual(t, r.count("POST jobs"), 1)
}

func TestChangesMadeMeanwhileRunNext(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(demo)
	r.settle()
	first := r.takeJob()
	r.edit("spec: {kubernetesVersion: 1.34.4}")
	r.settle()
	r.edit("spec: {kubernetesVersion: 1.34.5}")
	r.settle()
	r.want(stepApply, reasonWaiting, first.job.Name)
	wantEqual(t, first.spec().Spec.KubernetesVersion, "1.34.3")

	first.succeed()
	r.settle()
	r.want(stepApply, reasonApplying)
	second := r.takeJob()
	wantEqual(t, second.spec().Spec.KubernetesVersion, "1.34.5")
	second.succeed()
	r.settle()
	r.want(stepReady, reasonReady)
	wantEqual(t, r.count("POST jobs"), 2)
	wantEqual(t, r.cluster().Status.LastJob.Generation, 3)
}

func TestAChangeStandsBeforeItsJobStarts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Settle = time.Hour
	r.create(demo)
	wantEqual(t, r.settle().Round(time.Hour), time.Hour)
	r.want(stepApply, reasonWaiting)
	r.wantNoJob()
}

func TestOldJobsAndSpecsAreCleanedUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	for patch := 4; patch < 9; patch++ {
		r.edit(fmt.Sprintf("spec: {kubernetesVersion: 1.34.%d}", patch))
		r.settle()
		r.takeJob().succeed()
	}
	r.settle()
	var numbers []string
	for _, job := range r.jobs() {
		numbers = append(numbers, job.Name[len(job.Name)-1:])
	}
	wantEqual(t, numbers, []string{"4", "5", "6"})
	var frozen corev1.SecretList
	succeed(t, r.admin.List(t.Context(), &frozen, client.HasLabels{frozenLabel}))
	wantEqual(t, len(frozen.Items), 3)
}

func TestAFailedJobShowsItsCauseAndIsRetried(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(demo)
	for attempt, hours := range []int{1, 2, 4, 8, 16, 32, 64, 64} {
		r.options.RetryAfter = 0
		r.settle()
		r.options.RetryAfter = time.Hour
		r.takeJob().fail("cp1: connection refused\x1b[2J", 1)
		wantEqual(t, r.settle().Round(time.Hour), time.Duration(hours)*time.Hour)
		r.want(stepApply, reasonJobFailed, "cp1: connection refused", fmt.Sprint("attempt ", attempt+1))
		r.wantNoJob()
	}
	if failure := r.cluster().Status.LastJob.Failure; strings.Contains(failure, "\x1b") {
		t.Errorf("the cause has a control character: %q", failure)
	}

	// A mended Secret does not wait for the backoff.
	r.putSecret("ssh", "id", sshKey())
	r.settle()
	job := r.takeJob()
	job.work()
	job.fail("the node w1 is not ready", 0, 2)
	r.settle()
	r.want(stepApply, reasonDone)
	r.want(stepValidate, reasonJobFailed, "the node w1 is not ready", "attempt 1")

	r.edit("metadata: {annotations: {cluster.lazuli.io/rerun: now}}")
	r.settle()
	r.takeJob().succeed()
	r.settle()
	r.want(stepReady, reasonReady)
}

func TestAJobThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(demo)
	r.settle()
	job := r.takeJob()
	job.setPod(corev1.PodStatus{Phase: corev1.PodPending, InitContainerStatuses: []corev1.ContainerStatus{{
		Name: applyContainer, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "no such image"}},
	}}})
	r.settle()
	r.want(stepApply, reasonJobStuck, "ErrImagePull: no such image")

	// The next Job waits for the pod, which outlives a Job that is deleted.
	r.options.RetryAfter = 0
	r.remove(job.job, client.PropagationPolicy(metav1.DeletePropagationBackground))
	r.settle()
	r.want(stepApply, reasonWaiting, job.pod.Name)
	r.wantNoJob()
	r.remove(job.pod)
	r.settle()
	wantEqual(t, r.cluster().Status.LastJob.Attempt, 2)
}

func TestSecretsThatAreMissingOrRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	succeed(t, r.admin.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "token", Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"}}, Type: corev1.SecretTypeServiceAccountToken,
	}))
	succeed(t, r.admin.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "join"}, Type: corev1.SecretTypeBootstrapToken}))
	newRig(t).putSecret("elsewhere", "id", sshKey())
	for _, c := range []struct {
		ref  string
		why  reason
		text string
	}{
		{"{name: elsewhere, key: id}", reasonSecretMissing, "The Secret elsewhere does not exist"},
		{"{name: ssh, key: other}", reasonSecretMissing, "has no key other"},
		{"{name: demo-state, key: demo.json.gz}", reasonSecretRefused, "a cluster's own keys"},
		{"{name: token, key: token}", reasonSecretRefused, "token of the management cluster"},
		{"{name: join, key: token-secret}", reasonSecretRefused, "token of the management cluster"},
	} {
		r.edit("spec: {ssh: {privateKey: {secretRef: " + c.ref + "}}}")
		r.settle()
		r.want(stepPrerequisites, c.why, c.text)
		r.want(stepApply, reasonNotReached)
		r.wantNoJob()
	}
}

func TestAnInvalidSpecStartsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(demo)
	r.create(strings.Replace(workerGroup, "192.0.2.2", "nowhere", 1))
	r.settle()
	r.want(stepDefaults, reasonInvalidSpec, `InstanceGroup "workers": spec.hosts[0].address`)

	// This passes the CRD's pattern, but not Go's decoder.
	r.edit("spec: {validation: {timeout: 99999999999h}}")
	r.settle()
	r.want(stepDefaults, reasonInvalidSpec, "spec.validation.timeout")
	r.deleteCluster()
	r.settle()
	r.wantGone()
	wantEqual(t, r.count("POST"), 0)
}

func TestPause(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(demo + "  paused: true\n")
	r.settle()
	r.want(stepPrerequisites, reasonPaused)
	wantEqual(t, r.count("POST"), 0)

	r.edit("spec: {paused: false}")
	r.settle()
	job := r.takeJob()
	r.edit("spec: {paused: true}")
	r.settle()
	job.succeed()
	r.settle()
	r.want(stepReady, reasonReady)

	r.edit("spec: {kubernetesVersion: 1.34.4}")
	r.settle()
	r.want(stepApply, reasonPaused)
	r.deleteCluster()
	r.settle()
	r.want(stepDestroy, reasonPaused)
	r.wantNoJob()

	r.edit("spec: {paused: false}")
	r.settle()
	r.want(stepDestroy, reasonDestroying)
}

func TestTheKubeconfigIsRenewed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	end := func() time.Time {
		return must(must(pki.ParseAccess(r.secret("demo-kubeconfig").Data["value"])).Client.Certificate()).NotAfter
	}
	wantEqual(t, r.settle().Round(time.Hour), 12*time.Hour)
	wantEqual(t, time.Until(end()).Round(time.Hour), 24*time.Hour)

	// Less than half of this is left, and a pause must not let it expire.
	r.options.KubeconfigValidity = 50 * time.Hour
	r.edit("spec: {paused: true}")
	r.settle()
	wantEqual(t, time.Until(end()).Round(time.Hour), 50*time.Hour)

	r.putSecret("demo-kubeconfig", "value", "damaged")
	r.settle()
	r.remove(r.secret("demo-kubeconfig"))
	r.settle()
	wantEqual(t, time.Until(end()).Round(time.Hour), 50*time.Hour)
}

func TestObjectsOfOurNamesAreLeftAlone(t *testing.T) {
	t.Parallel()
	named := func(name string) metav1.ObjectMeta {
		// These are the labels of a copy from another namespace.
		return metav1.ObjectMeta{Name: name, Labels: owner{Namespace: "other", Name: "demo"}.labels()}
	}
	for _, c := range []struct {
		kind   string
		object client.Object
		step   step
	}{
		{"Secret", &corev1.Secret{ObjectMeta: named("demo-state")}, stepPrerequisites},
		{"Secret", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "demo-kubeconfig"}}, stepPrerequisites},
		{"ServiceAccount", &corev1.ServiceAccount{ObjectMeta: named("demo-lazuli-job")}, stepRBAC},
		{"Role", &rbacv1.Role{ObjectMeta: named("demo-lazuli-job")}, stepRBAC},
		{"RoleBinding", &rbacv1.RoleBinding{ObjectMeta: named("demo-lazuli-job"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "x"}}, stepRBAC},
	} {
		name := c.kind + " " + c.object.GetName()
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			succeed(t, r.admin.Create(t.Context(), c.object))
			version := c.object.GetResourceVersion()
			r.create(demo)
			wantEqual(t, r.settle(), lookAgain)
			r.want(c.step, reasonNameTaken, name)
			r.deleteCluster()
			r.settle()
			r.wantGone(name)
			succeed(t, r.admin.Get(t.Context(), client.ObjectKeyFromObject(c.object), c.object))
			wantEqual(t, c.object.GetResourceVersion(), version)
		})
	}
}

func TestALostStateStopsEveryJob(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	backup := r.secret("demo-state")
	r.remove(backup)
	r.edit("spec: {kubernetesVersion: 1.34.4}")
	r.settle()
	r.want(stepPrerequisites, reasonStateDeleted, "Copy it")

	r.patch(r.secret("demo-state"), "metadata: {finalizers: null}")
	r.settle()
	r.want(stepPrerequisites, reasonStateLost, "is gone")
	r.deleteCluster()
	r.settle()
	r.want(stepDestroy, reasonStateLost, "is gone")

	succeed(t, r.admin.Create(t.Context(), &corev1.Secret{ObjectMeta: r.meta("demo-state")}))
	r.settle()
	r.want(stepDestroy, reasonStateLost, "no longer holds")
	r.putSecret("demo-state", "demo.json.gz", "damaged")
	r.settle()
	r.want(stepDestroy, reasonStateLost, "damaged")
	wantEqual(t, r.count("POST jobs"), 1)

	restored := r.secret("demo-state")
	restored.Data = backup.Data
	succeed(t, r.admin.Update(t.Context(), restored))
	r.settle()
	r.takeJob().succeed()
	r.settle()
	r.wantGone()
}

func TestAWriteThatFailsIsShown(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(demo)
	r.setIntercept(func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/roles") {
			return nil, errKilled
		}
		return send()
	})
	if _, err := r.reconcileOnce(); err == nil {
		t.Error("the reconcile is not tried again")
	}
	r.want(stepRBAC, reasonWriteFailed, "the Role demo-lazuli-job", errKilled.Error())
	r.want(stepApply, reasonNotReached)
	wantEqual(t, r.count("POST rolebindings", "POST jobs"), 0)
}

// Each operator lives for only so many writes, and never learns how the last one went.
func TestARestartAtEachStep(t *testing.T) {
	t.Parallel()
	for life := 1; life <= 3; life++ {
		t.Run(fmt.Sprint("after each ", life), func(t *testing.T) {
			r := newRig(t)
			deaths := r.dieAfter(life)
			r.build()
			r.edit("spec: {kubernetesVersion: 1.34.4}")
			r.settle()
			r.takeJob().succeed()
			r.deleteCluster()
			r.settle()
			r.takeJob().succeed()
			r.settle()
			r.wantGone()
			wantEqual(t, r.count("POST jobs"), 3)
			if *deaths < r.writes()/life/2 {
				t.Errorf("only %d operators died in %d writes", *deaths, r.writes())
			}
		})
	}
}

func (r *rig) dieAfter(writes int) (deaths *int) {
	deaths, left := new(0), writes
	r.setIntercept(func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if request.Method == http.MethodGet {
			// A reconcile reads before it writes, so this is the next operator.
			left = writes
			return send()
		}
		if left--; left > 0 {
			return send()
		}
		if left == 0 {
			*deaths++
			must(send()).Body.Close()
		}
		return nil, errKilled
	})
	return deaths
}

// A leader that has lost its lease may still carry out a plan that it made before.
func TestAPlanFromStaleFactsStartsNoSecondJob(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	r.edit("spec: {kubernetesVersion: 1.34.4}")
	deposed := &reconciler{client: r.stepper, options: &r.options}
	stale := must(deposed.observe(t.Context(), r.owner))
	r.edit("spec: {kubernetesVersion: 1.34.5}")
	r.settle()

	p := decide(stale, &r.options)
	if err := deposed.carryOut(t.Context(), stale, &p); err == nil {
		t.Error("the stale plan went through")
	}
	wantEqual(t, r.count("POST jobs"), 3)
	r.settle()
	wantEqual(t, r.takeJob().spec().Spec.KubernetesVersion, "1.34.5")
}

func TestTheLongestNameWorks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Name = strings.Repeat("a", 39) + "-" + strings.Repeat("b", 23)
	r.create(strings.Replace(demo, "demo", r.Name, 1))
	r.settle()
	r.takeJob().succeed()
	r.settle()
	r.want(stepReady, reasonReady)
	wantEqual(t, r.cluster().Status.LastJob.Action, spec.JobApply)
}

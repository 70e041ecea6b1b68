package operator

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

func TestTheFinalizerGoesOnlyOnceDestroyingSucceeds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(workerGroup)
	r.build()
	// All goes at once, as with kubectl delete -f, after an edit that never ran.
	r.edit("spec: {network: {podCIDR: nonsense}, ssh: {privateKey: {secretRef: {name: renamed}}}}")
	r.remove(r.object(spec.KindInstanceGroup, "workers"))
	r.deleteCluster()
	r.settle()
	r.want(stepDestroy, reasonSecretMissing, "renamed")

	r.putSecret("renamed", "id", sshKey())
	r.settle()
	r.want(stepDestroy, reasonDestroying)
	job := r.takeJob()
	wantEqual(t, job.command(), "cluster delete --yes")
	wantEqual(t, job.groups(), []string{"control", "workers"})
	job.fail("w1 does not answer", 1)
	r.settle()
	r.want(stepDestroy, reasonJobFailed, "w1 does not answer")

	r.edit(`metadata: {annotations: {cluster.lazuli.io/skip-unreachable: "true"}}`)
	r.settle()
	job = r.takeJob()
	wantEqual(t, job.command(), "cluster delete --yes --skip-unreachable")
	job.complete()
	r.settle()
	r.want(stepDestroy, reasonJobFailed, "the state still holds the cluster")

	r.options.RetryAfter = 0
	r.settle()
	r.takeJob().succeed()
	r.settle()
	r.wantGone("Secret renamed")
}

func TestAFailedDestroyWithAnEmptyStateKeepsTheFinalizer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	r.deleteCluster()
	r.settle()
	r.takeJob().fail("cp1 does not answer", 1)
	r.settle()
	r.patch(r.secret("demo-state"), "data: null")
	r.settle()
	r.want(stepDestroy, reasonStateLost, "no longer holds", "Orphan")

	r.edit("spec: {deletionPolicy: Orphan}")
	r.settle()
	r.wantGone()
}

func TestSecondThoughtsStopTheDestroyJob(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"deletionProtection: true", "deletionPolicy: Orphan"} {
		t.Run(change, func(t *testing.T) {
			r := newRig(t)
			r.build()
			r.deleteCluster()
			r.settle()
			destroy := r.takeJob()
			r.edit("spec: {" + change + "}")
			r.settle()
			if r.openJobs()[0].DeletionTimestamp == nil {
				t.Fatal("the destroy Job goes on")
			}
			r.want(stepDestroy, reasonWaiting, destroy.job.Name)

			r.patch(destroy.job, "metadata: {finalizers: null}")
			r.remove(destroy.pod)
			r.edit("spec: {deletionProtection: false, deletionPolicy: Orphan}")
			wantText(t, r.nextCheck().message, "What the Job "+destroy.job.Name+" did not destroy")
			r.settle()
			r.wantGone("Secret demo-state")
		})
	}
}

func TestOrphaningTooLateSaysThatTheClusterIsDestroyed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	r.deleteCluster()
	r.settle()
	r.takeJob().succeed()
	r.edit("spec: {deletionPolicy: Orphan}")
	wantEqual(t, r.nextCheck().reason, reasonDestroyed)
	r.settle()
	r.wantGone()
}

// nextCheck is where the next reconcile's checklist ends, which a Cluster that then goes cannot show.
func (r *rig) nextCheck() check {
	l := decide(must((&reconciler{client: r.admin}).observe(r.t.Context(), r.owner)), &r.options).checklist
	return l[len(l)-1]
}

func TestARecordUnderAnotherKeyIsNeitherIgnoredNorDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	succeed(t, r.admin.Create(t.Context(), &corev1.Secret{ObjectMeta: r.meta("demo-state"), StringData: map[string]string{"demo.json": "the only copy"}}))
	r.create(demo)
	r.settle()
	r.want(stepPrerequisites, reasonStateLost, "has demo.json,", "demo.json.gz")
	r.wantNoJob()
	r.deleteCluster()
	r.settle()
	r.wantGone("Secret demo-state")
	wantEqual(t, len(r.secret("demo-state").Finalizers), 0)
}

func TestDestroyingLeavesWhatElseTheStatesSecretHolds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	r.putSecret("demo-state", "other.json.gz", "another cluster's keys")
	r.deleteCluster()
	r.settle()
	r.takeJob().succeed()
	r.settle()
	r.wantGone("Secret demo-state")
}

func TestDeletionDuringApply(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(demo)
	r.settle()
	apply := r.takeJob()
	r.deleteCluster()
	r.settle()
	r.want(stepDestroy, reasonWaiting, apply.job.Name)
	if r.openJobs()[0].DeletionTimestamp == nil {
		t.Fatal("the apply was not stopped")
	}

	// It stores what it has made only as it stops.
	r.patch(apply.job, "metadata: {finalizers: null}")
	r.settle()
	r.want(stepDestroy, reasonWaiting, apply.pod.Name)
	r.wantNoJob()
	apply.work()
	r.remove(apply.pod)
	r.settle()
	destroy := r.takeJob()
	wantEqual(t, destroy.command(), "cluster delete --yes")
	destroy.succeed()
	r.settle()
	r.wantGone()
}

func TestDeletionProtection(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(workerGroup)
	r.create(demo + "  deletionProtection: true\n")
	r.settle()
	apply := r.takeJob()
	r.deleteCluster()
	r.remove(r.object(spec.KindInstanceGroup, "workers"))
	r.settle()
	wantEqual(t, r.count("DELETE"), 0)
	apply.succeed()
	r.settle()
	r.want(stepDestroy, reasonProtected)
	r.wantNoJob()

	r.edit("spec: {deletionProtection: false}")
	r.settle()
	destroy := r.takeJob()
	wantEqual(t, destroy.spec().Spec.DeletionProtection, false)
	destroy.succeed()
	r.settle()
	r.wantGone()
}

func TestAnOrphansStateSurvivesAndIsTakenUpAgain(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*rig){
		"by policy":                     func(r *rig) { r.edit("spec: {deletionPolicy: Orphan}") },
		"as the finalizer is taken off": func(r *rig) { r.edit("metadata: {finalizers: null}") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.build()
			id := r.cluster().Status.StateID
			leave(r)
			r.deleteCluster()
			r.settle()
			r.wantGone("Secret demo-state")
			state := r.secret("demo-state")
			wantEqual(t, must(store.InSecret(state, "demo")).UID, id)
			wantEqual(t, len(state.Finalizers), 0)
			wantEqual(t, r.count("POST jobs"), 1)

			r.build()
			wantEqual(t, r.cluster().Status.StateID, id)
			wantEqual(t, r.secret("demo-state").Finalizers, []string{stateFinalizer})
		})
	}
}

// The garbage collector, which this API server lacks, would delete all that names the Cluster as its owner.
func TestDeletionInTheForeground(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	r.deleteCluster(client.PropagationPolicy(metav1.DeletePropagationForeground))
	r.settle()
	job := r.takeJob()
	o := must((&reconciler{client: r.admin}).observe(t.Context(), r.owner))
	for _, object := range []client.Object{o.state, o.account, o.role, o.binding, job.job, r.secret(job.job.Annotations[frozenAnnotation])} {
		if len(object.GetOwnerReferences()) > 0 {
			t.Errorf("%s would be collected", object.GetName())
		}
	}
	job.succeed()
	r.settle()
	wantEqual(t, r.cluster().Finalizers, []string{metav1.FinalizerDeleteDependents})
	r.edit("metadata: {finalizers: null}")
	r.wantGone()
}

// endNamespace does what the namespace controller would.
func (r *rig) endNamespace() {
	succeed(r.t, management.admin.Delete(r.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace}}))
	r.deleteCluster()
	for _, kind := range append(labelledKinds(), &corev1.Secret{}) {
		succeed(r.t, r.admin.DeleteAllOf(r.t.Context(), kind, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
}

func TestDeletingTheNamespaceKeepsTheStateAndSaysSo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.build()
	r.endNamespace()
	r.settle()
	r.want(stepDestroy, reasonNamespaceEnding, "Copy the Secret demo-state")

	r.edit("spec: {deletionPolicy: Orphan}")
	r.settle()
	r.want(stepDestroy, reasonStateDeleted, stateFinalizer)
	state := r.secret("demo-state")
	wantEqual(t, must(store.InSecret(state, "demo")).Founded, true)

	r.patch(state, "metadata: {finalizers: null}")
	r.settle()
	r.wantGone()
}

func TestDeletingTheNamespaceThatHoldsTheOperatorsRights(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.confineOperator()
	r.build()
	r.endNamespace()
	r.mayBeRefused = true
	eventually(t, "the rights to go", func() bool { return !r.may(r.user, r.Namespace, "list", "secrets", "") })
	if _, err := r.reconcileOnce(); err == nil {
		t.Error("the reconcile is not tried again")
	}
	r.want(stepReady, reasonForbidden, "copy the Secret demo-state")
	wantEqual(t, must(store.InSecret(r.secret("demo-state"), "demo")).Founded, true)
}

func TestDeletingTheNamespaceOfAClusterThatWasNeverMade(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(demo)
	r.settle()
	r.endNamespace()
	r.settle()
	r.wantGone()
}

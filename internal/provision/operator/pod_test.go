package operator

import (
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

const demoServer = "https://192.0.2.1:6443"

func sshKey() string {
	_, key, _ := ed25519.GenerateKey(nil)
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))))
}

// playedJob plays the Job controller, the kubelet and lazuli. It reads the pod's real volume, and
// keeps the real state with the pod's own rights, but reaches no host.
type playedJob struct {
	*rig
	job *batchv1.Job
	pod *corev1.Pod
}

// takeJob gives the one open Job its pod.
func (r *rig) takeJob() *playedJob {
	r.t.Helper()
	open := r.openJobs()
	if len(open) != 1 {
		r.t.Fatalf("%d Jobs are open, want 1; the status is %+v", len(open), r.cluster().Status)
	}
	return r.play(&open[0])
}

func (r *rig) awaitJob() *playedJob {
	r.t.Helper()
	eventually(r.t, "a Job", func() bool { return len(r.openJobs()) > 0 })
	return r.takeJob()
}

func (r *rig) play(job *batchv1.Job) *playedJob {
	r.t.Helper()
	template := job.Spec.Template.DeepCopy()
	j := &playedJob{r, job, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}}
	j.pod.GenerateName = job.Name + "-"
	succeed(r.t, r.admin.Create(r.t.Context(), j.pod))
	return j
}

func (j *playedJob) containers() []corev1.Container {
	return slices.Concat(j.pod.Spec.InitContainers, j.pod.Spec.Containers)
}

// command is the first container's, without the flags that say where things are.
func (j *playedJob) command() string {
	return strings.Join(slices.DeleteFunc(slices.Clone(j.containers()[0].Args), func(arg string) bool { return strings.Contains(arg, "=") }), " ")
}

func (j *playedJob) flag(name string) string {
	for _, arg := range j.containers()[0].Args {
		if value, found := strings.CutPrefix(arg, "--"+name+"="); found {
			return value
		}
	}
	panic("the Job has no --" + name)
}

// spec loads what the pod is given, as lazuli would, and checks that its Secrets are at hand.
func (j *playedJob) spec() *spec.Cluster {
	root := j.t.TempDir()
	for _, source := range j.pod.Spec.Volumes[0].Projected.Sources {
		for _, item := range source.Secret.Items {
			path := filepath.Join(root, j.containers()[0].VolumeMounts[0].MountPath, item.Path)
			succeed(j.t, os.MkdirAll(filepath.Dir(path), 0o700))
			succeed(j.t, os.WriteFile(path, j.secret(source.Secret.Name).Data[item.Key], 0o600))
		}
	}
	cluster := must(spec.Load([]string{filepath.Join(root, j.flag("filename"))}, nil))
	must(cluster.Resolve(filepath.Join(root, j.flag("secrets-dir"))))
	return cluster
}

func (j *playedJob) groups() (names []string) {
	for _, group := range j.spec().Spec.InstanceGroups {
		names = append(names, group.Name)
	}
	return names
}

// work does to the state what the command would.
func (j *playedJob) work() {
	j.t.Helper()
	ctx, cluster := j.t.Context(), j.spec()
	config := rest.CopyConfig(management.plane.Config)
	config.Impersonate.UserName = accountUser(j.Namespace, j.pod.Spec.ServiceAccountName)
	j.awaitRight(config.Impersonate.UserName, "update", "secrets", cluster.Name+"-state")
	session := must(must(store.Open(ctx, j.flag("state"), store.Options{Kubernetes: config})).Lock(ctx, cluster.Name))
	defer func() { succeed(j.t, session.Close()) }()
	if strings.HasPrefix(j.command(), "cluster delete") {
		succeed(j.t, session.Delete(ctx))
		return
	}
	succeed(j.t, session.Update(ctx, func(record *store.Record) {
		if record.Authorities == nil {
			record.Authorities = must(pki.NewAuthorities(1000 * time.Hour))
		}
		record.Cluster, record.Server, record.Founded = cluster, demoServer, true
	}))
}

// exit ends the pod's containers in turn. The message is that of the last.
func (j *playedJob) exit(message string, codes ...int32) {
	j.t.Helper()
	status := corev1.PodStatus{Phase: corev1.PodRunning}
	for i, code := range codes {
		ended := corev1.ContainerStatus{Name: j.containers()[i].Name, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}}
		switch {
		case code != 0:
			status.Phase, ended.State.Terminated.Message = corev1.PodFailed, message
		case i == len(j.containers())-1:
			status.Phase = corev1.PodSucceeded
		}
		if i < len(j.pod.Spec.InitContainers) {
			status.InitContainerStatuses = append(status.InitContainerStatuses, ended)
		} else {
			status.ContainerStatuses = append(status.ContainerStatuses, ended)
		}
	}
	j.setPod(status)
}

func (j *playedJob) setPod(status corev1.PodStatus) {
	j.t.Helper()
	status.QOSClass = j.pod.Status.QOSClass
	j.pod.Status = status
	succeed(j.t, j.admin.Status().Update(j.t.Context(), j.pod))
}

func (j *playedJob) end(conditions ...batchv1.JobConditionType) {
	j.t.Helper()
	now := metav1.Now()
	j.job.ResourceVersion, j.job.Status = "", batchv1.JobStatus{StartTime: &now}
	for _, kind := range conditions {
		j.job.Status.Conditions = append(j.job.Status.Conditions, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue})
		if kind == batchv1.JobComplete {
			j.job.Status.CompletionTime = &now
		}
	}
	succeed(j.t, j.admin.Status().Update(j.t.Context(), j.job))
}

func (j *playedJob) complete() {
	j.t.Helper()
	j.exit("", make([]int32, len(j.containers()))...)
	j.end(batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
}

func (j *playedJob) succeed() {
	j.t.Helper()
	j.work()
	j.complete()
}

func (j *playedJob) fail(message string, codes ...int32) {
	j.t.Helper()
	j.exit(message, codes...)
	j.end(batchv1.JobFailureTarget, batchv1.JobFailed)
}

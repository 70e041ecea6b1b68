package operator

import (
	"encoding/json"
	"maps"
	"path"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	applyContainer    = "apply"
	validateContainer = "validate"
	destroyContainer  = "destroy"

	inputsDir  = "/inputs"
	secretsDir = "secrets"
	scratchDir = "/tmp"

	// jobGraceSeconds gives tofu its two minutes to write its state, and lazuli one more to store it.
	jobGraceSeconds = 200
	jobUser         = 65532
)

// JobPod is what the operator's administrator may set of every Job's pod.
type JobPod struct {
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
	// ImagePullSecrets are looked for in each Cluster's namespace.
	ImagePullSecrets  []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	Resources         corev1.ResourceRequirements   `json:"resources,omitzero"`
	Env               []corev1.EnvVar               `json:"env,omitempty"`
	NodeSelector      map[string]string             `json:"nodeSelector,omitempty"`
	Tolerations       []corev1.Toleration           `json:"tolerations,omitempty"`
	PriorityClassName string                        `json:"priorityClassName,omitempty"`
	Labels            map[string]string             `json:"labels,omitempty"`
	Annotations       map[string]string             `json:"annotations,omitempty"`
}

// frozenSecret is named for its content, so a Job can only ever get the spec that it was made for.
func (o *observed) frozenSecret() *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: o.meta(o.frozenName(o.target.frozen)), Immutable: new(true), Data: map[string][]byte{frozenKey: o.target.frozen}}
	secret.Labels[frozenLabel] = "true"
	return secret
}

func (d *decider) job(status spec.JobStatus, frozen string) *batchv1.Job {
	settings := d.options.JobPod
	pod := corev1.PodSpec{
		ServiceAccountName:            d.accountName(),
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(jobGraceSeconds)),
		EnableServiceLinks:            new(false),
		ImagePullSecrets:              slices.Clone(settings.ImagePullSecrets),
		NodeSelector:                  maps.Clone(settings.NodeSelector),
		Tolerations:                   slices.Clone(settings.Tolerations),
		PriorityClassName:             settings.PriorityClassName,
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(jobUser)), RunAsGroup: new(int64(jobUser)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Volumes: []corev1.Volume{
			{Name: "inputs", VolumeSource: corev1.VolumeSource{Projected: d.inputsVolume(frozen)}},
			{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		},
	}
	switch {
	case status.Action == spec.JobApply:
		// With a container for each, the pod's status tells the two steps apart.
		pod.InitContainers = d.container(applyContainer, "apply", "--yes", "--roll", "--no-validate")
		pod.Containers = d.container(validateContainer, "validate")
	case d.skipsUnreachable():
		pod.Containers = d.container(destroyContainer, "delete", "--yes", "--skip-unreachable")
	default:
		pod.Containers = d.container(destroyContainer, "delete", "--yes")
	}
	started, _ := json.Marshal(status) // Text and numbers always encode.
	job := &batchv1.Job{ObjectMeta: d.meta(status.Name), Spec: batchv1.JobSpec{
		// The operator retries, with the spec as it is by then.
		BackoffLimit:          new(int32(0)),
		PodReplacementPolicy:  new(batchv1.Failed),
		ActiveDeadlineSeconds: new(int64(d.options.JobTimeout.Seconds())),
		Template: corev1.PodTemplateSpec{Spec: pod, ObjectMeta: metav1.ObjectMeta{
			Labels:      labels.Merge(settings.Labels, d.labels()),
			Annotations: labels.Merge(labels.Set{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}, settings.Annotations),
		}},
	}}
	job.Annotations = map[string]string{jobAnnotation: string(started), frozenAnnotation: frozen}
	return job
}

func (d *decider) container(name string, args ...string) []corev1.Container {
	settings := d.options.JobPod
	return []corev1.Container{{
		Name: name, Image: d.options.JobImage, ImagePullPolicy: settings.ImagePullPolicy,
		Command: []string{"lazuli", "operator", "report-to", corev1.TerminationMessagePathDefault},
		Args: slices.Concat([]string{"cluster"}, args, []string{
			"--filename=" + path.Join(inputsDir, frozenKey), "--secrets-dir=" + path.Join(inputsDir, secretsDir),
			"--state=secret://" + d.Namespace + "/" + d.stateName(),
		}),
		Env:                      append([]corev1.EnvVar{{Name: "HOME", Value: scratchDir}}, settings.Env...),
		Resources:                *settings.Resources.DeepCopy(),
		WorkingDir:               scratchDir,
		VolumeMounts:             []corev1.VolumeMount{{Name: "inputs", MountPath: inputsDir, ReadOnly: true}, {Name: "scratch", MountPath: scratchDir}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}}
}

// inputsVolume has the spec, and only those keys that it refers to. All is optional, so that a Secret
// which has just gone makes the Job fail with its name, and not wait for ever.
func (o *observed) inputsVolume(frozen string) *corev1.ProjectedVolumeSource {
	volume := &corev1.ProjectedVolumeSource{}
	add := func(secret, dir string, keys ...string) {
		source := &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Optional: new(true)}
		for _, key := range keys {
			source.Items = append(source.Items, corev1.KeyToPath{Key: key, Path: path.Join(dir, key)})
		}
		volume.Sources = append(volume.Sources, corev1.VolumeProjection{Secret: source})
	}
	add(frozen, "", frozenKey)
	keys := o.target.keys()
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		add(name, path.Join(secretsDir, name), keys[name]...)
	}
	return volume
}

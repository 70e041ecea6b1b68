package operator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// started returns what a Job says of itself, or nil if it belongs to an earlier Cluster of this name.
func (o *observed) started(job *batchv1.Job) *spec.JobStatus {
	var status spec.JobStatus
	if json.Unmarshal([]byte(job.Annotations[jobAnnotation]), &status) != nil || job.Name != o.jobName(o.cluster.UID, status.Number) {
		return nil
	}
	return &status
}

// lastJob returns the newest Job's status, or nil. The Jobs count as well as the Cluster's
// status, since the operator may have stopped between starting one and saying so.
func (o *observed) lastJob() *spec.JobStatus {
	last := o.cluster.Status.LastJob.DeepCopy()
	for i := range o.jobs {
		if status := o.started(&o.jobs[i]); status != nil && (last == nil || status.Number > last.Number) {
			last = status
		}
	}
	if last == nil || last.Finished != nil {
		return last
	}
	containers := o.containersOf(last.Name)
	last.Applied = last.Applied || slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool {
		return c.Name == applyContainer && c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
	})
	i := slices.IndexFunc(o.jobs, func(job batchv1.Job) bool { return job.Name == last.Name })
	if i < 0 {
		last.Finished, last.Failure = new(stamp(o.now)), "it was deleted before its end was seen"
		return last
	}
	switch end := endOf(&o.jobs[i]); {
	case end == nil:
	case end.Type == batchv1.JobComplete:
		last.Finished, last.Applied = new(stamp(o.now)), last.Action == spec.JobApply
	default:
		last.Finished, last.Failure = new(stamp(o.now)), o.causeOf(last.Name, end)
	}
	return last
}

func endOf(job *batchv1.Job) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

func (o *observed) podsOf(job string) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(o.pods), func(pod corev1.Pod) bool { return pod.Labels[batchv1.JobNameLabel] != job })
}

func (o *observed) containersOf(job string) (containers []corev1.ContainerStatus) {
	for _, pod := range o.podsOf(job) {
		containers = slices.Concat(containers, pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	}
	return containers
}

// causeOf says why a Job failed: what was done to it, and then what it said itself.
func (o *observed) causeOf(job string, end *batchv1.JobCondition) string {
	var causes []string
	if end.Reason == batchv1.JobReasonDeadlineExceeded {
		causes = append(causes, "it ran past the operator's --job-timeout")
	}
	for _, pod := range o.podsOf(job) {
		if pod.Status.Message != "" {
			causes = append(causes, pod.Status.Message)
		}
	}
	for _, c := range o.containersOf(job) {
		switch ended := c.State.Terminated; {
		case ended == nil || ended.ExitCode == 0:
		case ended.Reason == "OOMKilled":
			causes = append(causes, "it ran out of memory; raise the limit of the operator's Jobs")
		default:
			causes = append(causes, cmp.Or(strings.TrimSpace(ended.Message), fmt.Sprintf("it exited with %d", ended.ExitCode)))
		}
	}
	return clip(report.Printable(cmp.Or(strings.Join(causes, ": "), "its pod is gone, and left no message")), maxMessage)
}

// running names a Job or pod of this cluster's that may still be at work, or returns "". A pod outlives a Job that is deleted.
func (o *observed) running() string {
	for i := range o.jobs {
		if endOf(&o.jobs[i]) == nil {
			return "the Job " + o.jobs[i].Name
		}
	}
	for _, pod := range o.pods {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			return "the pod " + pod.Name
		}
	}
	return ""
}

// stuck returns why a Job's pod cannot start, if it cannot.
func (o *observed) stuck(job string) *hold {
	because := func(reason, message string) *hold {
		return &hold{reasonJobStuck, fmt.Sprintf("The Job %s cannot start: %s: %s. If that needs other settings of the operator, change them and delete the Job.", job, reason, strings.TrimSuffix(message, "."))}
	}
	pods := o.podsOf(job)
	for _, pod := range pods {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
				return because(c.Reason, c.Message)
			}
		}
	}
	for _, c := range o.containersOf(job) {
		if waiting := c.State.Waiting; waiting != nil && waiting.Message != "" {
			return because(waiting.Reason, waiting.Message)
		}
	}
	for _, j := range o.jobs {
		if j.Name == job && len(pods) == 0 && o.now.Sub(j.CreationTimestamp.Time) >= lookAgain {
			return because("it has no pod", "kubectl describe job says why, such as a quota")
		}
	}
	return nil
}

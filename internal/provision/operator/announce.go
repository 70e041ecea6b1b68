package operator

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// maxNote is the most that an event may say.
const maxNote = 1024

// announcer tells of a status that has been stored. It never waits.
type announcer struct {
	events events.EventRecorder
	// webhook may be nil.
	webhook *webhook
}

func (a *announcer) announce(ctx context.Context, o *observed, status *spec.ClusterStatus) {
	news := changed(o.cluster.Status.Conditions, status.Conditions)
	for _, c := range news {
		// Ready repeats the step that holds it back, and a step's end shows in the next one's start.
		repeats := c.Type == string(stepReady) && slices.ContainsFunc(news, func(other metav1.Condition) bool { return other.Type != c.Type && other.Reason == c.Reason })
		if repeats || c.Reason == string(reasonDone) || c.Reason == string(reasonNotReached) {
			continue
		}
		kind := corev1.EventTypeWarning
		if slices.Contains(calmReasons, reason(c.Reason)) {
			kind = corev1.EventTypeNormal
		}
		a.events.Eventf(o.object, nil, kind, c.Reason, c.Type, "%s", clip(c.Message, maxNote))
		klog.FromContext(ctx).Info(c.Reason, "message", c.Message)
	}
	if a.webhook != nil && len(news) > 0 {
		a.webhook.send(ctx, notice{
			Version: 1, Time: o.now.UTC(), Namespace: o.Namespace, Name: o.Name, UID: o.cluster.UID,
			Deleted: meta.IsStatusConditionTrue(status.Conditions, string(stepDestroy)), Status: *status.DeepCopy(),
		})
	}
}

func changed(was, is []metav1.Condition) []metav1.Condition {
	return slices.DeleteFunc(slices.Clone(is), func(c metav1.Condition) bool {
		old := meta.FindStatusCondition(was, c.Type)
		return old != nil && old.Status == c.Status && old.Reason == c.Reason && old.Message == c.Message
	})
}

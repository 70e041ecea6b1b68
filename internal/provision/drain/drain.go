// Package drain moves the pods off a node, as kubectl does.
package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	kubectl "k8s.io/kubectl/pkg/drain"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
)

// deadPodPatience is how many seconds a pod of a dead node is waited for. No kubelet will confirm its end.
const deadPodPatience = 1

// Node cordons a node and evicts its pods, but for static pods and those of DaemonSets. It honours
// disruption budgets. A timeout of 0 is none. The node stays cordoned, also after an error.
func Node(ctx context.Context, client kubernetes.Interface, name string, timeout time.Duration, log *report.Log) error {
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	if timeout > 0 {
		limited, cancel = context.WithTimeout(limited, timeout)
		defer cancel()
	}
	pause := 2 * time.Second
	if timeout > 0 {
		pause = min(pause, timeout/10)
	}

	d := &drainer{client: client, node: name, pause: pause, log: log, known: map[types.UID]bool{}}
	var cause error
	for {
		empty, err := d.evict(limited)
		switch {
		case empty:
			return nil
		case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
			return fmt.Errorf("draining %s: %w", name, err)
		case err == nil:
			continue
		case limited.Err() == nil:
			cause = err
		}
		select {
		case <-time.After(pause):
		case <-limited.Done():
			if ctx.Err() != nil {
				return fmt.Errorf("draining %s: %w", name, context.Cause(ctx))
			}
			return explain(ctx, client, name, timeout, cause)
		}
	}
}

// drainer is the draining of one node.
type drainer struct {
	client kubernetes.Interface
	node   string
	pause  time.Duration
	log    *report.Log
	// known holds the pods of the first listings.
	known    map[types.UID]bool
	listings int
}

// evict makes one attempt, and reports whether it found nothing left to evict.
func (d *drainer) evict(ctx context.Context) (empty bool, err error) {
	node, err := d.client.CoreV1().Nodes().Get(ctx, d.node, metav1.GetOptions{})
	if err != nil {
		return apierrors.IsNotFound(err), err
	}
	// The library waits for as long as it is let, and the node may die meanwhile.
	attempt, cancel := context.WithTimeout(ctx, 15*d.pause)
	defer cancel()
	helper := newHelper(attempt, d.client)
	helper.EvictErrorRetryDelay = d.pause
	if err := kubectl.RunCordonOrUncordon(helper, node, true); err != nil {
		return false, err
	}
	list, errs := helper.GetPodsForDeletion(d.node)
	if len(errs) > 0 {
		return false, errors.Join(errs...)
	}
	pods := d.withoutLatecomers(list.Pods())
	if isDead(node) {
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		// The library would count a pod's whole grace period before its patience.
		helper.GracePeriodSeconds = 1
		helper.SkipWaitForDeleteTimeoutSeconds = deadPodPatience
	}
	if len(pods) == 0 {
		return true, nil
	}
	if d.listings == 1 {
		d.log.Step(d.node, "evicting %d pods", len(pods))
		if names := unmanaged(pods); len(names) > 0 {
			d.log.Warn(d.node, "no controller will make these pods again: %s", strings.Join(names, ", "))
		}
	}
	if err := helper.DeleteOrEvictPods(pods); err != nil && (attempt.Err() == nil || ctx.Err() != nil) {
		return false, err
	}
	return false, nil
}

// withoutLatecomers lets a drain end though a controller puts its pod back, cordon or not.
// The second listing still counts, for a pod that the scheduler was binding at the time of the cordon.
func (d *drainer) withoutLatecomers(pods []corev1.Pod) []corev1.Pod {
	if d.listings++; d.listings <= 2 {
		for i := range pods {
			d.known[pods[i].UID] = true
		}
	}
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !d.known[pod.UID] })
}

func newHelper(ctx context.Context, client kubernetes.Interface) *kubectl.Helper {
	return &kubectl.Helper{
		Ctx: ctx, Client: client, Out: io.Discard, ErrOut: io.Discard, ChunkSize: 500,
		Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, GracePeriodSeconds: -1,
	}
}

// isDead reports whether the kubelet has fallen silent. One that says it is not ready still ends pods.
func isDead(node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionUnknown
	})
}

func unmanaged(pods []corev1.Pod) (names []string) {
	for i := range pods {
		if pod := &pods[i]; metav1.GetControllerOf(pod) == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}

// Uncordon lets pods onto a node again. An absent one is no error.
func Uncordon(ctx context.Context, client kubernetes.Interface, name string) error {
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		err = kubectl.RunCordonOrUncordon(newHelper(ctx, client), node, false)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("uncordoning %s: %w", name, err)
	}
	return nil
}

package drain

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
)

// explain names each pod that is left at the time-out, and what holds it. cause is the last error, if any.
func explain(ctx context.Context, client kubernetes.Interface, name string, timeout time.Duration, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	list, errs := newHelper(ctx, client).GetPodsForDeletion(name)
	budgets, err := client.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if err := errors.Join(append(errs, err)...); err != nil {
		return fmt.Errorf("%s was not drained within %s, and its pods cannot be listed: %w", name, timeout, err)
	}
	var lines strings.Builder
	for _, pod := range list.Pods() {
		fmt.Fprintf(&lines, "\n  pod %s/%s %s", pod.Namespace, pod.Name, whyLeft(&pod, budgets.Items))
	}
	if cause != nil {
		fmt.Fprintf(&lines, "\n  the last error was: %v", cause)
	}
	return fmt.Errorf("%s was not drained within %s, and stays cordoned; see to what holds it or raise rollingUpdate.drainTimeout, and run this again:%s", name, timeout, &lines)
}

func whyLeft(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) string {
	if pod.DeletionTimestamp != nil {
		if len(pod.Finalizers) > 0 {
			return "is evicted, and waits for the finalizers " + strings.Join(pod.Finalizers, ", ")
		}
		return "is evicted, and has not stopped yet"
	}
	var holding []string
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels)) {
			holding = append(holding, fmt.Sprintf("%s/%s (%d pods are healthy, %d must be)", budget.Namespace, budget.Name, budget.Status.CurrentHealthy, budget.Status.DesiredHealthy))
		}
	}
	switch len(holding) {
	case 0:
		return "was not evicted, though no disruption budget covers it"
	case 1:
		return "is held by the disruption budget " + holding[0]
	default:
		return "cannot be evicted while more than one disruption budget covers it: " + strings.Join(holding, ", ")
	}
}

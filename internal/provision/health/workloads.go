package health

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/lazuli-k8s/lazuli/internal/provision/addon"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// judgeWorkloads judges the system's DaemonSets, Deployments and pods. counted holds the Nodes that
// count, and known the problems that are reported already.
func judgeWorkloads(cluster *spec.Cluster, f facts, counted map[string]bool, known []Problem) []Problem {
	problems := missingWorkloads(cluster, f)
	selectors := map[string][]labels.Selector{}
	add := func(kind string, workload *metav1.ObjectMeta, selector *metav1.LabelSelector, fault string) {
		if fault != "" {
			problems = append(problems, Problem{Subject: fmt.Sprintf("%s %s/%s", kind, workload.Namespace, workload.Name), Message: fault})
		}
		if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil {
			selectors[workload.Namespace] = append(selectors[workload.Namespace], parsed)
		}
	}
	uncounted := uncountedNodes(f, counted)
	for _, d := range f.daemonSets {
		add("DaemonSet", &d.ObjectMeta, d.Spec.Selector, daemonSetFault(&d, uncounted))
	}
	for _, d := range f.deployments {
		add("Deployment", &d.ObjectMeta, d.Spec.Selector, deploymentFault(&d))
	}
	for _, pod := range f.pods {
		selected := slices.ContainsFunc(selectors[pod.Namespace], func(s labels.Selector) bool { return s.Matches(labels.Set(pod.Labels)) })
		if !selected && !isCritical(&pod.Spec) || isOver(&pod) {
			continue
		}
		if node := nodeOf(&pod); node != "" && !counted[node] {
			continue
		}
		subject, fault := "pod "+pod.Namespace+"/"+pod.Name, podFault(&pod)
		if fault == "" || slices.ContainsFunc(known, func(p Problem) bool { return p.Subject == subject }) {
			continue
		}
		if pod.Spec.NodeName != "" {
			fault = "on " + pod.Spec.NodeName + " " + fault
		}
		problems = append(problems, Problem{Subject: subject, Message: fault})
	}
	return problems
}

// uncountedNodes includes deleted ones that still have pods. A DaemonSet's status counts those until the pods are collected.
func uncountedNodes(f facts, counted map[string]bool) int32 {
	names := sets.New[string]()
	for i := range f.nodes {
		names.Insert(f.nodes[i].Name)
	}
	for i := range f.pods {
		names.Insert(f.pods[i].Spec.NodeName)
	}
	return int32(names.Delete("").Len() - len(counted))
}

func isOver(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// nodeOf returns the node that a pod is on, or that a DaemonSet has made it for.
func nodeOf(pod *corev1.Pod) string {
	if a := pod.Spec.Affinity; pod.Spec.NodeName == "" && a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
					return field.Values[0]
				}
			}
		}
	}
	return pod.Spec.NodeName
}

func missingWorkloads(cluster *spec.Cluster, f facts) (problems []Problem) {
	present := map[string]bool{}
	for _, d := range f.daemonSets {
		present["DaemonSet "+d.Namespace+"/"+d.Name] = true
	}
	for _, d := range f.deployments {
		present["Deployment "+d.Namespace+"/"+d.Name] = true
	}
	require := func(needed bool, subject string) {
		if needed && !present[subject] {
			problems = append(problems, Problem{Subject: subject, Message: "is missing"})
		}
	}
	controller, nodeManager := addon.Programs(cluster)
	require(nodeManager, "DaemonSet kube-system/cloud-node-manager")
	require(controller, "Deployment kube-system/cloud-controller-manager")
	require(cluster.Spec.KubeProxy.Mode != spec.ProxyNone, "DaemonSet kube-system/kube-proxy")
	require(!cluster.Spec.DNS.Disabled, "Deployment kube-system/coredns")
	return problems
}

const unobserved = "has changed, and kube-controller-manager has not acted on that yet"

// daemonSetFault allows a pod to be missing for each of the Nodes that do not count.
func daemonSetFault(d *appsv1.DaemonSet, uncounted int32) string {
	switch s := d.Status; {
	case s.ObservedGeneration < d.Generation:
		return unobserved
	case s.NumberReady < s.DesiredNumberScheduled-uncounted:
		return fmt.Sprintf("has %d of its %d pods ready", s.NumberReady, s.DesiredNumberScheduled)
	// Pods that are down use up an update's allowance, so on Nodes that do not count they may halt it for good.
	case s.UpdatedNumberScheduled < s.DesiredNumberScheduled && d.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType && (uncounted == 0 || s.NumberUnavailable == 0):
		return fmt.Sprintf("has %d of its %d pods up to date", s.UpdatedNumberScheduled, s.DesiredNumberScheduled)
	}
	return ""
}

func deploymentFault(d *appsv1.Deployment) string {
	switch s, replicas := d.Status, ptr.Deref(d.Spec.Replicas, 1); {
	case s.ObservedGeneration < d.Generation:
		return unobserved
	case s.AvailableReplicas < replicas:
		fault := fmt.Sprintf("has %d of its %d pods available", s.AvailableReplicas, replicas)
		if i := slices.IndexFunc(s.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentReplicaFailure }); i >= 0 {
			return because(fault, s.Conditions[i].Message)
		}
		return fault
	case s.UpdatedReplicas < replicas && !d.Spec.Paused:
		return fmt.Sprintf("has %d of its %d pods up to date", s.UpdatedReplicas, replicas)
	}
	return ""
}

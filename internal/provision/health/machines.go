package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// judge returns the problems, causes before their effects. It is never nil.
func judge(expected Expected, f facts) []Problem {
	nodes, pods := map[string]*corev1.Node{}, map[string]*corev1.Pod{}
	for i := range f.nodes {
		nodes[f.nodes[i].Name] = &f.nodes[i]
	}
	for i := range f.pods {
		if f.pods[i].Namespace == metav1.NamespaceSystem {
			pods[f.pods[i].Name] = &f.pods[i]
		}
	}
	problems := judgeGroups(expected)
	counted := map[string]bool{}
	for _, machine := range expected.Machines {
		if machine.Role != spec.RoleControlPlane && machine.Role != spec.RoleWorker {
			continue
		}
		node := nodes[machine.Name]
		for _, fault := range nodeFaults(node, machine, expected.Cluster) {
			problems = append(problems, Problem{"node " + machine.Name, fault, machine.Name})
		}
		if node == nil {
			continue
		}
		counted[machine.Name] = true
		for _, name := range staticPods(machine, expected.Cluster) {
			if fault := podFault(pods[name]); fault != "" {
				problems = append(problems, Problem{"pod kube-system/" + name, fault, machine.Name})
			}
		}
	}
	return append(problems, judgeWorkloads(expected.Cluster, f, counted, problems)...)
}

func judgeGroups(expected Expected) []Problem {
	problems, sizes := []Problem{}, map[string]int{}
	for _, machine := range expected.Machines {
		sizes[machine.Group]++
	}
	for _, group := range slices.Sorted(maps.Keys(expected.Minimum)) {
		if least := expected.Minimum[group]; sizes[group] < least {
			problems = append(problems, Problem{Subject: "group " + group, Message: fmt.Sprintf("has %d of its %d machines", sizes[group], least)})
		}
	}
	return problems
}

func nodeFaults(node *corev1.Node, machine Machine, cluster *spec.Cluster) (faults []string) {
	if node == nil {
		return []string{"of group " + machine.Group + " has not joined"}
	}
	ready := corev1.NodeCondition{Message: "its kubelet has not reported yet"}
	for _, condition := range node.Status.Conditions {
		switch {
		case condition.Type == corev1.NodeReady:
			ready = condition
		case condition.Type == corev1.NodeNetworkUnavailable && condition.Status == corev1.ConditionTrue:
			faults = append(faults, because("has no pod network", condition.Reason, condition.Message))
		}
	}
	if ready.Status != corev1.ConditionTrue {
		faults = append(faults, because("is not ready", ready.Reason, ready.Message))
	}
	if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == cloudapi.TaintExternalCloudProvider }) {
		fault := "is not initialised; see the log of its cloud-node-manager pod"
		if cluster.Spec.CloudProvider == nil {
			fault = "is not initialised, and the spec has no cloudProvider that would do it"
		}
		faults = append(faults, fault)
	}
	return faults
}

func staticPods(machine Machine, cluster *spec.Cluster) (names []string) {
	if machine.Role != spec.RoleControlPlane {
		return nil
	}
	for _, program := range []spec.PatchTarget{spec.TargetEtcd, spec.TargetAPIServer, spec.TargetControllerManager, spec.TargetScheduler} {
		if program != spec.TargetEtcd || !cluster.DedicatedEtcd() {
			names = append(names, string(program)+"-"+machine.Name)
		}
	}
	return names
}

// podFault says why a pod is not ready, or returns "".
func podFault(pod *corev1.Pod) string {
	if pod == nil {
		return "is missing"
	}
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue:
			return ""
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			return because("has no node", condition.Message)
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			return because("is not ready", "container "+container.Name, waiting.Reason, waiting.Message)
		}
		if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return fmt.Sprintf("is not ready: container %s exited with %d", container.Name, ended.ExitCode)
		}
	}
	if pod.Status.Phase == corev1.PodRunning {
		return "runs, and is not ready"
	}
	return because("is not ready", string(pod.Status.Phase), pod.Status.Message)
}

func because(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

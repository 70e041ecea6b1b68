package listed

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// These list what Lazuli has set on a Node, so that it takes away nothing else.
	labelsAnnotation = "cluster.lazuli.io/labels"
	taintsAnnotation = "cluster.lazuli.io/taints"

	glanceTimeout = 15 * time.Second
	nodeTimeout   = 3 * time.Minute
)

func (s *Site) nodes(ctx context.Context) (map[string]*corev1.Node, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	list, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("the API server does not answer: %w", err)
	}
	nodes := map[string]*corev1.Node{}
	for i := range list.Items {
		nodes[list.Items[i].Name] = &list.Items[i]
	}
	return nodes, nil
}

// learnRanges reads the range of each Node's pods, and waits for those of some.
func (s *Site) learnRanges(ctx context.Context, awaited seats) error {
	if s.Cluster.Spec.Network.Routes != spec.RoutesStatic {
		return nil
	}
	look := func(ctx context.Context) error {
		nodes, err := s.nodes(ctx)
		if err != nil {
			return err
		}
		s.ranges = map[string]string{}
		for name, n := range nodes {
			s.ranges[name] = n.Spec.PodCIDR
		}
		for _, target := range awaited {
			switch {
			case nodes[target.Name] == nil:
				return fmt.Errorf("there is no Node %s; if it was deleted, restart the kubelet on that host", target.Name)
			case s.ranges[target.Name] == "":
				return fmt.Errorf("the Node %s has no range for its pods; see whether kube-controller-manager runs, and network.podCIDR has room", target.Name)
			}
		}
		return nil
	}
	if len(awaited) == 0 {
		return look(ctx)
	}
	return bootstrap.Await(ctx, nodeTimeout, look)
}

// mark gives each member's Node its group's labels and taints.
func (s *Site) mark(ctx context.Context) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	nodes, err := s.nodes(ctx)
	if err != nil {
		return err
	}
	return together(s.seats.listed().joined().where((*seat).isNode), func(target *seat) error {
		if n := nodes[target.Name]; n != nil && !markNode(n, target.Group) {
			return nil
		}
		s.Log.Change(report.Change{Where: target.Name, What: "set its Node's labels and taints"})
		if s.DryRun {
			return nil
		}
		err := bootstrap.Await(ctx, glanceTimeout, func(ctx context.Context) error {
			return retry.RetryOnConflict(retry.DefaultRetry, func() error {
				n, err := client.CoreV1().Nodes().Get(ctx, target.Name, metav1.GetOptions{})
				if err == nil && markNode(n, target.Group) {
					_, err = client.CoreV1().Nodes().Update(ctx, n, metav1.UpdateOptions{})
				}
				return err
			})
		})
		if err != nil {
			return fmt.Errorf("%s: setting its Node's labels and taints: %w", target.Name, err)
		}
		return nil
	})
}

// markNode edits a Node, and reports whether that changed it.
func markNode(n *corev1.Node, group *spec.Group) bool {
	before := n.DeepCopy()
	for key := range strings.SplitSeq(n.Annotations[labelsAnnotation], ",") {
		delete(n.Labels, key)
	}
	for key, value := range group.Labels {
		metav1.SetMetaDataLabel(&n.ObjectMeta, key, value)
	}
	if _, asked := group.Labels[corev1.LabelNodeExcludeBalancers]; group.Schedulable && !asked {
		delete(n.Labels, corev1.LabelNodeExcludeBalancers) // kubeadm sets it on every control plane.
	}
	annotate(n, labelsAnnotation, slices.Sorted(maps.Keys(group.Labels)))

	idOf := func(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }
	var ours []string
	for _, taint := range kubeadm.Taints(group) {
		want := corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}
		ours = append(ours, idOf(want))
		if i := slices.IndexFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&want) }); i >= 0 {
			n.Spec.Taints[i].Value = want.Value
		} else {
			n.Spec.Taints = append(n.Spec.Taints, want)
		}
	}
	were := strings.Split(n.Annotations[taintsAnnotation], ",")
	n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(were, idOf(t)) && !slices.Contains(ours, idOf(t)) })
	annotate(n, taintsAnnotation, ours)
	return !apiequality.Semantic.DeepEqual(before, n)
}

func annotate(n *corev1.Node, key string, values []string) {
	if len(values) == 0 {
		delete(n.Annotations, key)
		return
	}
	metav1.SetMetaDataAnnotation(&n.ObjectMeta, key, strings.Join(values, ","))
}

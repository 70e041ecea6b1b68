package join

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// labelledAnnotation names the group whose labels a Node was given. That happens once: other labels mean other machines.
	labelledAnnotation = spec.APIGroup + "/labelled-as"
	labelWorkers       = 8
)

// labelNodes gives each new Node its group's labels, some of which a kubelet may not set itself.
// Every control plane does so, and they all write the same.
func (s *server) labelNodes(ctx context.Context) {
	for ctx.Err() == nil {
		term, cancel := context.WithTimeout(ctx, ownRenewal)
		if client, err := s.kubernetes.get(term); err == nil {
			s.watchNodes(term, client)
		} else if term.Err() == nil {
			s.log.Warn(where, "cannot label Nodes: %v", err)
		}
		<-term.Done()
		cancel()
	}
}

func (s *server) watchNodes(ctx context.Context, client kubernetes.Interface) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Minute))
	informer := informers.NewNodeInformer(client, 0, nil)
	enqueue := func(object any) {
		if node, ok := object.(*corev1.Node); ok && node.Annotations[labelledAnnotation] == "" {
			queue.Add(node.Name)
		}
	}
	// Both fail only on an informer that has run.
	_ = informer.SetTransform(withoutStatus)
	_, _ = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(old, next any) {
		// After a broken watch, a Node that was deleted and made again arrives as an update.
		if before, ok := old.(*corev1.Node); ok && before.Annotations[labelledAnnotation] != "" {
			enqueue(next)
		}
	}})

	var workers sync.WaitGroup
	for range labelWorkers {
		workers.Go(func() {
			for name, closed := queue.Get(); !closed; name, closed = queue.Get() {
				if err := s.label(ctx, client, name); err != nil && ctx.Err() == nil {
					s.log.Warn(where, "labelling %s: %v", name, err)
					queue.AddRateLimited(name)
				} else {
					queue.Forget(name)
				}
				queue.Done(name)
			}
		})
	}
	informer.RunWithContext(ctx)
	queue.ShutDown()
	workers.Wait()
}

// withoutStatus keeps the watch of a large cluster small.
func withoutStatus(object any) (any, error) {
	if node, ok := object.(*corev1.Node); ok {
		node.Status, node.ManagedFields = corev1.NodeStatus{}, nil
	}
	return object, nil
}

// label asks Azure for the Node's group. What a Node says of itself could earn it another group's pods.
func (s *server) label(ctx context.Context, client kubernetes.Interface, name string) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	bundle, err := s.bundle.get(ctx)
	if err != nil {
		return err
	}
	groups := slices.DeleteFunc(slices.Clone(bundle.Groups), func(g Group) bool {
		settings := bundle.Cluster.Group(g.Name)
		return settings == nil || settings.Role == spec.RoleBastion
	})
	if !slices.ContainsFunc(groups, func(g Group) bool { return len(bundle.Cluster.Group(g.Name).Labels) > 0 }) {
		return nil
	}
	group, _, err := s.directory.find(ctx, groups, func(m member) bool { return m.name == name })
	if group == nil {
		return err
	}
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	patch.Metadata.Labels, patch.Metadata.Annotations = bundle.Cluster.Group(group.Name).Labels, map[string]string{labelledAnnotation: group.Name}
	content, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, content, metav1.PatchOptions{FieldManager: "lazuli"})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

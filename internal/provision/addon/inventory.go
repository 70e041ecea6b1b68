package addon

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

const (
	inventoryName   = "lazuli-addons"
	inventoryKey    = "inventory.json"
	inventoryFormat = 1
)

// inventory lists what may have been applied, in order.
type inventory struct {
	Format  int         `json:"format"`
	Objects []reference `json:"objects"`
}

func (s *server) configMaps() dynamic.ResourceInterface {
	return s.objects.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(metav1.NamespaceSystem)
}

func (s *server) readInventory(ctx context.Context) ([]reference, error) {
	var stored *unstructured.Unstructured
	err := s.persist(ctx, "reading the list of add-ons", func() (err error) {
		if stored, err = s.configMaps().Get(ctx, inventoryName, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	if err != nil || stored == nil {
		return nil, err
	}
	text, _, _ := unstructured.NestedString(stored.Object, "data", inventoryKey)
	var list inventory
	if err := json.Unmarshal([]byte(text), &list); err != nil || list.Format != inventoryFormat {
		return nil, fmt.Errorf("the ConfigMap kube-system/%s is damaged or from a newer lazuli; upgrade lazuli, or delete it to forget what was applied", inventoryName)
	}
	return list.Objects, nil
}

func (a *applier) writeInventory(ctx context.Context, old, objects []reference) error {
	if a.dryRun || slices.Equal(old, objects) {
		return nil
	}
	text, err := json.Marshal(inventory{inventoryFormat, objects})
	if err != nil {
		return err
	}
	stored := &unstructured.Unstructured{Object: table{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": table{"name": inventoryName, "namespace": metav1.NamespaceSystem},
		"data":     table{inventoryKey: string(text)},
	}}
	return a.persist(ctx, "recording the list of add-ons", func() error {
		_, err := send(ctx, a.configMaps(), stored, false)
		return err
	})
}

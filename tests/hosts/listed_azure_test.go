//go:build hosts && linux

package hosts

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab/azurelab"
)

func TestListedHostsThatAreAzureVMs(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	cloud := azurelab.New(t, l, azsim.Options{})
	l.Must(cloud.AddCluster(azsim.Cluster{}))
	for _, name := range []string{"cp1", "w1"} {
		_, err := cloud.AddVM(azsim.VM{Name: name})
		l.Must(err)
	}
	control, worker := cloud.Host("cp1"), cloud.Host("w1")
	r := newListedRig(t, l, lab.Group("control", spec.RoleControlPlane, control), lab.Group("workers", spec.RoleWorker, worker))
	image, err := l.PackImage(t.Context(), "cloud-controller-manager", "cloud-node-manager")
	l.Must(err)
	r.spec.Images.Archives = append(r.spec.Images.Archives, spec.ImageArchive{File: image})
	r.spec.CloudProvider = &spec.CloudProvider{Image: lab.ImageRepository + ":" + lab.ImageTag, MetadataEndpoint: cloud.MetadataURL(), Config: &spec.Source{Env: "AZURE_JSON"}}
	r.cluster.Env = []string{"AZURE_JSON=" + string(cloud.CloudConfig().JSON())}

	if strings.Contains(r.cluster.Try("apply", "--diff").Output+r.apply().Output, cloud.CloudConfig().AADClientSecret) {
		t.Error("the cloud config's secret was printed")
	}
	for _, n := range r.nodes() {
		vm, err := cloud.Node(n.Name)
		if err != nil || n.Spec.ProviderID != vm.ProviderID || n.Labels[corev1.LabelTopologyRegion] != azsim.Location {
			t.Errorf("%s has the provider ID %q and the labels %v: %v", n.Name, n.Spec.ProviderID, n.Labels, err)
		}
	}
	wantPrinted(t, worker, "ls /etc/kubernetes | grep -c azure.json || true; ip route | grep -c '10.244.* via' || true", "0\n0")
	r.wantPodsToMeet("cp1", "w1")
	r.Must(r.admin.Apply(t.Context(), lab.Workload("web", 1, corev1.ServiceTypeLoadBalancer)))
	r.Eventually("the Service to answer at its address", func(ctx context.Context) error {
		service, err := r.admin.CoreV1().Services("default").Get(ctx, "web", metav1.GetOptions{})
		if err != nil || len(service.Status.LoadBalancer.Ingress) == 0 {
			return errors.Join(err, errors.New("it has no address"))
		}
		_, err = lab.Get(ctx, "http://"+service.Status.LoadBalancer.Ingress[0].IP)
		return err
	})
	r.wantNothingToChange()
}

package join

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// nodeValidity is for joining. The kubelet then gets a certificate of its own.
	nodeValidity = time.Hour
	// controlPlaneLabel is kubeadm's. No kubelet may set it.
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
)

// admit makes the cheap checks first, so that only a VM of our subscription can cause a call to Resource Manager.
func (s *server) admit(ctx context.Context, from caller, asked application) (*grant, error) {
	vmID, err := s.authenticate(ctx, from, asked)
	if err != nil {
		return nil, err
	}
	bundle, err := s.bundle.get(ctx)
	if err != nil {
		return nil, err
	}
	machines, group := bundle.group(asked.Group)
	if group == nil || group.Role != spec.RoleWorker && group.Role != spec.RoleBastion {
		return nil, outsider(vmID, asked.Group)
	}
	_, found, err := s.directory.find(ctx, []Group{*machines}, func(m member) bool {
		return strings.EqualFold(m.vmID, vmID) && len(m.addresses) > 0
	})
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return nil, outsider(vmID, asked.Group)
	case !slices.Contains(found.addresses, from.address):
		return nil, refuse(http.StatusForbidden, "the request comes from %s, which is not the VM's own address; nothing between a machine and the internal load balancer may translate addresses", from.address)
	}

	granted := &grant{Name: found.name, Settings: settingsOf(bundle.Cluster, group)}
	if group.Role == spec.RoleWorker {
		if granted, err = s.admitWorker(ctx, bundle, group.Name, found.name, from); err != nil {
			return nil, err
		}
	}
	s.log.Step(where, "admitted %s of group %s, VM %s at %s", found.name, group.Name, vmID, from.address)
	return granted, nil
}

// outsider is the same whether or not the group exists.
func outsider(vmID, group string) error {
	return refuse(http.StatusForbidden, "VM %.40s is not one of the cluster's workers or bastions in group %.63q", vmID, group)
}

// authenticate returns the ID of the VM that the caller runs on.
func (s *server) authenticate(ctx context.Context, from caller, asked application) (string, error) {
	attested, err := parseDocument(asked.Document)
	if err != nil {
		return "", refuse(http.StatusBadRequest, "%v", err)
	}
	now := s.now()
	if !s.nonces.accepts(attested.Nonce, from, now) {
		return "", refuse(http.StatusForbidden, "the attested document was made for another key or address, or too long ago")
	}
	if len(asked.Issuers) > maxIssuers {
		return "", refuse(http.StatusBadRequest, "a request may hold %d intermediate certificates", maxIssuers)
	}
	issuers, err := x509.ParseCertificates(slices.Concat(asked.Issuers...))
	if err != nil {
		return "", refuse(http.StatusBadRequest, "an intermediate certificate is damaged")
	}
	known, err := s.issuers.get(ctx)
	if err != nil {
		return "", err
	}
	if err := attested.checkSigner(s.signerDomain, append(issuers, known...), s.roots, now); err != nil {
		return "", err
	}
	return attested.VMID, attested.check(s.subscription, now)
}

func (s *server) admitWorker(ctx context.Context, bundle *stored, groupName, name string, from caller) (*grant, error) {
	client, err := s.kubernetes.get(ctx)
	if err != nil {
		return nil, err
	}
	// Any pod can get its machine's attested document, and may share its address. Pods come only after the Node.
	switch node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return nil, fmt.Errorf("looking for the Node %s: %w", name, err)
	case isLive(node):
		return nil, refuse(statusRegistered, "the Node %s has registered and its kubelet is reporting; a reimaged machine is admitted once the Node's status is Unknown", name)
	}
	controlPlanes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: controlPlaneLabel})
	if err != nil {
		return nil, fmt.Errorf("listing the control planes: %w", err)
	}

	cluster := bundle.clusterFor(oldestVersion(controlPlanes.Items))
	granted := &grant{Name: name, Settings: settingsOf(cluster, cluster.Group(groupName))}
	if machines, _ := bundle.group(groupName); arm.Value(granted.Settings.Spec.Node.Kubelet.ACRLogin) {
		granted.CloudConfig = machines.CloudConfig
	}
	key, err := x509.ParsePKIXPublicKey(from.key)
	if err != nil {
		return nil, err
	}
	granted.Certificate, err = s.authority.Sign(pki.Node(name), key, nodeValidity)
	return granted, err
}

// isLive is true until the node controller has given up on the kubelet. A Node that is not Ready may still run pods.
func isLive(node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}

// oldestVersion relies on a control plane's kubelet and API server being of one release. It is empty if there is none.
func oldestVersion(controlPlanes []corev1.Node) string {
	oldest := ""
	for _, node := range controlPlanes {
		if version := strings.TrimPrefix(node.Status.NodeInfo.KubeletVersion, "v"); oldest == "" || isNewer(oldest, version) {
			oldest = version
		}
	}
	return oldest
}

package operator

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
)

// keepKubeconfig has one issued once the cluster has answered, and again when half its life is over.
func (d *decider) keepKubeconfig() {
	if d.record == nil || !d.record.Founded || d.record.Authorities == nil || d.checkState() != nil || taken(d.owner, "Secret", d.kubeconfig) != nil {
		return
	}
	d.status.KubeconfigSecret = d.kubeconfigName()
	half := d.options.KubeconfigValidity / 2
	if left := d.kubeconfigEnd().Add(-half).Sub(d.now); left > 0 {
		d.wake(left)
		return
	}
	d.issueKubeconfig = true
	d.wake(half)
}

// kubeconfigEnd is when the present kubeconfig stops working, which is long ago if it does not work now.
func (o *observed) kubeconfigEnd() time.Time {
	if o.kubeconfig == nil {
		return time.Time{}
	}
	access, err := pki.ParseAccess(o.kubeconfig.Data[kubeconfigKey])
	if err != nil || access.Server != o.record.Server || access.Authority != o.record.Authorities.Kubernetes.Cert {
		return time.Time{}
	}
	certificate, err := access.Client.Certificate()
	if err != nil {
		return time.Time{}
	}
	return certificate.NotAfter
}

// kubeconfigWrite makes a new key, and so is no part of deciding.
func (o *observed) kubeconfigWrite(validity time.Duration) (write, error) {
	access, err := o.record.Access(validity)
	if err != nil {
		return write{}, err
	}
	secret, v := &corev1.Secret{ObjectMeta: o.meta(o.kubeconfigName())}, create
	if o.kubeconfig != nil {
		secret, v = o.kubeconfig.DeepCopy(), update
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[kubeconfigKey], err = access.Kubeconfig()
	return write{stepReady, v, secret}, err
}

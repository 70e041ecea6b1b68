package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Record is all that is kept of one cluster.
type Record struct {
	// Format is the version of this layout.
	Format int `json:"format"`
	// UID is random and made once, so it tells this cluster from another of the same name.
	UID string `json:"uid"`
	// Cluster is the spec as last applied. It is not resolved.
	Cluster     *spec.Cluster    `json:"cluster,omitempty"`
	Authorities *pki.Authorities `json:"authorities,omitempty"`
	// Server is the API server's URL for users.
	Server string `json:"server,omitempty"`
	// Founded is set once the first control plane has answered.
	Founded bool `json:"founded,omitempty"`
	// HostKeys maps address:port to a key in the form of authorized_keys. A Session never leaves it nil.
	HostKeys map[string]string `json:"hostKeys,omitempty"`
	// Hosts is every listed host that was ever touched and is not yet reset.
	Hosts []Host `json:"hosts,omitempty"`
	// Module is OpenTofu's state.
	Module []byte `json:"module,omitempty"`
	Azure  *Azure `json:"azure,omitempty"`
}

// Host is a listed host and its place in the cluster.
type Host struct {
	spec.Host `json:",inline"`
	Group     string    `json:"group"`
	Role      spec.Role `json:"role"`
}

// String keeps the keys out of messages.
func (r Record) String() string { return "(record " + r.UID + ")" }

// GoString does the same for %#v.
func (r Record) GoString() string { return r.String() }

// Access issues an administrator's credentials for Server.
func (r *Record) Access(validity time.Duration) (pki.Access, error) {
	if r.Cluster == nil || r.Authorities == nil || r.Server == "" {
		return pki.Access{}, errors.New("the cluster has no API server yet; run lazuli cluster apply --yes")
	}
	client, err := r.Authorities.Kubernetes.Issue(pki.Admin(), validity)
	if err != nil {
		return pki.Access{}, fmt.Errorf("issuing credentials for %s: %w", r.Cluster.Name, err)
	}
	return pki.Access{
		Cluster: r.Cluster.Name, Server: r.Server, ServerName: r.Cluster.InternalAPIName(),
		Authority: r.Authorities.Kubernetes.Cert, Client: client,
	}, nil
}

// Public is the part of a Record that may be printed.
type Public struct {
	UID string `json:"uid"`
	// Cluster is redacted.
	Cluster *spec.Cluster `json:"cluster,omitempty"`
	// Authority is the certificate of the cluster's authority.
	Authority string            `json:"authority,omitempty"`
	Server    string            `json:"server,omitempty"`
	Founded   bool              `json:"founded"`
	HostKeys  map[string]string `json:"hostKeys,omitempty"`
	Hosts     []Host            `json:"hosts,omitempty"`
}

// Public leaves out the keys, OpenTofu's state, and inline text that may be a secret.
func (r *Record) Public() Public {
	public := Public{UID: r.UID, Cluster: r.Cluster.Redacted(), Server: r.Server, Founded: r.Founded, HostKeys: r.HostKeys, Hosts: r.Hosts}
	if r.Authorities != nil {
		public.Authority = r.Authorities.Kubernetes.Cert
	}
	return public
}

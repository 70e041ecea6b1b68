package join

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/identity"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// bundleFormat rises only with a change that control planes of an older lazuli would misread.
	bundleFormat  = 1
	maxBundleSize = 32 << 20
)

// Bundle is all that a control plane needs. It is one blob, which only the control planes' identity may read.
type Bundle struct {
	// Cluster is resolved.
	Cluster     *spec.Cluster    `json:"cluster"`
	Authorities *pki.Authorities `json:"authorities"`
	// Cloud needs only ResourceManager and Audience.
	Cloud identity.Cloud `json:"cloud"`
	// SANs are more names for the API server's certificate.
	SANs []string `json:"sans,omitempty"`
	// APIAddress is the internal load balancer's IP address.
	APIAddress string `json:"apiAddress"`
	// Founder is the name of the VM that starts the cluster, and empty once it has.
	Founder string  `json:"founder,omitempty"`
	Groups  []Group `json:"groups"`
}

// Group says which machines belong to a group of the spec. They need not exist yet.
type Group struct {
	Name string `json:"name"`
	// ScaleSetID is the resource ID of a uniform scale set, and VMIDs those of single VMs.
	ScaleSetID string   `json:"scaleSetID,omitempty"`
	VMIDs      []string `json:"vmIDs,omitempty"`
	// CloudConfig is its machines' /etc/kubernetes/azure.json. Workers get theirs only with acrLogin.
	CloudConfig []byte `json:"cloudConfig,omitempty"`
}

// stored is a bundle as the blob holds it.
type stored struct {
	Format int `json:"format"`
	Bundle
	// Earlier is for workers that start before the control planes have been replaced. The newest is first.
	Earlier []release `json:"earlier,omitempty"`
}

// Encode returns the blob's content, given its present one, or nil if there is none. What that says of
// earlier Kubernetes versions is carried over. If nothing has changed, the result equals present.
func (b *Bundle) Encode(present []byte) ([]byte, error) {
	next := stored{Format: bundleFormat, Bundle: *b}
	next.Cluster = withoutOperatorSettings(b.Cluster)
	if previous, err := decodeBundle(present); err == nil {
		next.Earlier = earlierReleases(previous, b.Cluster.Spec.KubernetesVersion)
	}
	content, err := json.Marshal(next)
	if err == nil && len(content) > maxBundleSize {
		return nil, fmt.Errorf("the machines' settings are %d MiB, and the limit is %d; shorten node.files", len(content)>>20, maxBundleSize>>20)
	}
	return content, err
}

// withoutOperatorSettings drops what only the place where lazuli runs has use for, above all its logins.
func withoutOperatorSettings(c *spec.Cluster) *spec.Cluster {
	trimmed := &spec.Cluster{TypeMeta: c.TypeMeta, Spec: c.Spec}
	trimmed.Name = c.Name
	trimmed.Spec.SSH, trimmed.Spec.Addons = spec.SSH{}, nil
	if c.Spec.Azure != nil {
		azure := *c.Spec.Azure
		azure.Login = nil
		trimmed.Spec.Azure = &azure
	}
	return trimmed
}

func decodeBundle(content []byte) (*stored, error) {
	var bundle stored
	// The parser's error may quote the blob.
	switch err := json.Unmarshal(content, &bundle); {
	case bundle.Format > bundleFormat:
		return nil, fmt.Errorf("the bundle has format %d, and this lazuli reads up to %d; replace the control planes with `lazuli cluster rolling-update`", bundle.Format, bundleFormat)
	case err != nil || bundle.Cluster == nil || bundle.Cluster.Spec.Azure == nil || bundle.Authorities == nil:
		return nil, fmt.Errorf("the bundle, of %d bytes, is damaged; `lazuli cluster apply` writes it again", len(content))
	}
	return &bundle, nil
}

// group returns both halves of a group, or nils.
func (b *Bundle) group(name string) (*Group, *spec.Group) {
	i := slices.IndexFunc(b.Groups, func(g Group) bool { return g.Name == name })
	if settings := b.Cluster.Group(name); i >= 0 && settings != nil {
		return &b.Groups[i], settings
	}
	return nil, nil
}

package spec

import "errors"

// Infrastructure is where a cluster's machines come from.
type Infrastructure string

// The kinds of infrastructure.
const (
	OnAzure    Infrastructure = "azure"
	OnHosts    Infrastructure = "hosts"
	OnOpenTofu Infrastructure = "opentofu"
)

// Starter returns a commented spec to fill in.
func Starter(_ string, _ Infrastructure) ([]byte, error) {
	return nil, errors.New("there are no starter specs yet")
}

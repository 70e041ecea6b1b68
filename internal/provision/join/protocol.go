package join

import (
	"fmt"
	"net/http"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// A machine makes two calls, each with the same self-signed TLS client certificate, which proves that it holds
// the key that it wants certified. Machines and control planes of different ages meet here, so only add fields.
const (
	noncePath = "/v1/nonce"
	joinPath  = "/v1/join"

	maxRequestSize = 64 << 10

	// statusRegistered says that the machine's Node is live, and statusNeedsIssuers that the signer's chain has a gap.
	statusRegistered   = http.StatusConflict
	statusNeedsIssuers = http.StatusFailedDependency
)

// serverName is in the join service's certificate, and in no DNS.
func serverName(cluster string) string { return "join." + cluster + ".lazuli.internal" }

type challenge struct {
	Nonce string `json:"nonce"`
}

type application struct {
	// Group only says where to look for the machine.
	Group string `json:"group"`
	// Document is the attested document, and Issuers are intermediate certificates in DER.
	Document []byte   `json:"document"`
	Issuers  [][]byte `json:"issuers,omitempty"`
}

// grant is all that a worker or a bastion is told.
type grant struct {
	Name string `json:"name"`
	// Settings is a cluster of one group.
	Settings    *spec.Cluster `json:"settings"`
	CloudConfig []byte        `json:"cloudConfig,omitempty"`
	// Certificate is in PEM. A bastion gets none.
	Certificate string `json:"certificate,omitempty"`
}

// refusalError is an error that the one who asked may read.
type refusalError struct {
	status int
	reason string
}

func (r *refusalError) Error() string { return r.reason }

func refuse(status int, format string, values ...any) error {
	return &refusalError{status: status, reason: fmt.Sprintf(format, values...)}
}

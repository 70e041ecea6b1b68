package operator

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lazuli-k8s/lazuli/pkg/provider/config"
)

// checkCredentials returns what is wrong with the Secrets that the target refers to.
func (o *observed) checkCredentials() *hold {
	var missing, refused []string
	keys := o.target.keys()
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		secret := o.credentials[name]
		switch {
		case secret == nil:
			missing = append(missing, fmt.Sprintf("The Secret %s does not exist; make it in this namespace, with the keys %s.", name, strings.Join(keys[name], ", ")))
		case secret.Labels[managerLabel] == operatorName:
			refused = append(refused, fmt.Sprintf("The Secret %s holds a cluster's own keys, which no spec may refer to; name another.", name))
		case secret.Type == corev1.SecretTypeServiceAccountToken || secret.Type == corev1.SecretTypeBootstrapToken:
			refused = append(refused, fmt.Sprintf("The Secret %s is a token of the management cluster, which no spec may refer to; name another.", name))
		default:
			for _, key := range keys[name] {
				if _, found := secret.Data[key]; !found {
					missing = append(missing, fmt.Sprintf("The Secret %s has no key %s; add it, or correct the secretRef.", name, key))
				}
			}
		}
	}
	switch {
	case len(refused) > 0:
		return &hold{reasonSecretRefused, strings.Join(append(refused, missing...), " ")}
	case len(missing) > 0:
		return &hold{reasonSecretMissing, strings.Join(missing, " ")}
	}
	return o.checkAzureLogin()
}

// checkAzureLogin allows only a client secret. Every other login reads a file of the Job's, or borrows its node's identity.
func (o *observed) checkAzureLogin() *hold {
	azure := o.target.cluster.Spec.Azure
	if azure == nil || azure.Login.SecretRef == nil {
		return nil
	}
	ref := azure.Login.SecretRef
	login, err := config.ParseLogin(bytes.NewReader(o.credentials[ref.Name].Data[ref.Key]))
	if err == nil && login.LoginMethod() == config.LoginClientSecret {
		return nil
	}
	// The parser's error is left out, as it may quote the Secret.
	return &hold{reasonSecretRefused, fmt.Sprintf("The key %s of the Secret %s must be a valid cloud config that logs in with tenantId, aadClientId and aadClientSecret. "+
		"A managed identity, a workload identity or a certificate's file would be the Job's own.", ref.Key, ref.Name)}
}

// inputs is a digest of all that a Job's outcome follows from. Its key is known only to those who
// may read the state, so that no one else can test guesses at a password against it.
func (o *observed) inputs() string {
	digest := hmac.New(sha256.New, []byte(o.state.UID))
	fmt.Fprintf(digest, "%q %q %t", o.target.written, o.cluster.Annotations[rerunAnnotation], o.deleting() && o.skipsUnreachable())
	keys := o.target.keys()
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		for _, key := range keys[name] {
			fmt.Fprintf(digest, " %q", o.credentials[name].Data[key])
		}
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

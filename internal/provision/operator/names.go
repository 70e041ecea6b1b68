package operator

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// These are stored in clusters, and so never change.
const (
	operatorName = "lazuli-operator"

	clusterFinalizer = spec.APIGroup + "/destroy"
	stateFinalizer   = spec.APIGroup + "/holds-cluster-keys"

	managerLabel = "app.kubernetes.io/managed-by"
	clusterLabel = spec.APIGroup + "/cluster"
	// namespaceLabel keeps a copy that was made in another namespace from counting as ours.
	namespaceLabel = spec.APIGroup + "/namespace"
	// frozenLabel marks the Secrets that hold a Job's spec.
	frozenLabel = spec.APIGroup + "/frozen-spec"

	// jobAnnotation holds a Job's spec.JobStatus as it started, and frozenAnnotation the name of its spec's Secret.
	jobAnnotation    = spec.APIGroup + "/job"
	frozenAnnotation = frozenLabel

	// Users set these on a Cluster.
	rerunAnnotation           = spec.APIGroup + "/rerun"
	skipUnreachableAnnotation = spec.APIGroup + "/skip-unreachable"

	// kubeconfigKey is where Flux and Cluster API look.
	kubeconfigKey = "value"
	frozenKey     = "cluster.json"
)

// owner names a Cluster, and with it all that is made for it.
//
// Labels mark those objects, and no owner reference does: a deletion in the foreground would have
// the garbage collector take the state, and the destroy Job itself, before the cluster is destroyed.
type owner types.NamespacedName

func (o owner) stateName() string      { return o.Name + "-state" }
func (o owner) kubeconfigName() string { return o.Name + "-kubeconfig" }

// accountName is that of the Jobs' ServiceAccount, Role and RoleBinding.
func (o owner) accountName() string { return o.Name + "-lazuli-job" }

func (o owner) frozenName(text []byte) string { return o.Name + "-spec-" + shortHash(text) }

// jobName follows from the number alone, so that two operators who both start the next Job make only one.
func (o owner) jobName(uid types.UID, number int64) string {
	// A Job's name becomes a label's value, of at most 63 characters.
	stem := strings.TrimRight(o.Name[:min(len(o.Name), 40)], "-")
	return fmt.Sprintf("%s-%.6s-%d", stem, shortHash([]byte(uid)), number)
}

func (o owner) labels() labels.Set {
	return labels.Set{managerLabel: operatorName, clusterLabel: o.Name, namespaceLabel: o.Namespace}
}

func (o owner) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.Namespace, Name: name, Labels: o.labels()}
}

func (o owner) owns(object metav1.Object) bool {
	found, ours := ownerOf(object)
	return ours && found == o
}

func ownerOf(object metav1.Object) (_ owner, ours bool) {
	set := object.GetLabels()
	found := owner{Namespace: object.GetNamespace(), Name: set[clusterLabel]}
	return found, set[managerLabel] == operatorName && set[namespaceLabel] == found.Namespace && found.Name != ""
}

func shortHash(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

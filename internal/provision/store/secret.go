package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	packedSuffix = recordSuffix + ".gz"
	lockSuffix   = ".lock"
)

// secret keeps the keys NAME.json.gz and NAME.lock in a Secret that someone else made, so that it needs only
// get and update, which a Role can limit to that one Secret.
type secret struct {
	client corev1client.SecretInterface
	name   string
}

func openSecret(path string, config *rest.Config) (_ shelf, err error) {
	namespace, name, _ := strings.Cut(path, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("%.80q does not name a Secret; write secret://NAMESPACE/NAME", "secret://"+path)
	}
	if config == nil {
		if config, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig(); err != nil {
			return nil, fmt.Errorf("finding the cluster that has the Secret %s: %w; set KUBECONFIG", path, err)
		}
	}
	config = rest.CopyConfig(config)
	// Calls come one at a time, and a renewal must not wait its turn.
	config.QPS, config.RateLimiter = -1, nil
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("reaching the cluster that has the Secret %s: %w", path, err)
	}
	return secret{client.Secrets(namespace), name}, nil
}

func (s secret) load(ctx context.Context, name string) (slot, error) {
	object, err := s.client.Get(ctx, s.name, metav1.GetOptions{})
	if err != nil {
		return slot{}, explainSecret(err)
	}
	current := slot{lock: object.Data[name+lockSuffix]}
	if packed, found := object.Data[name+packedSuffix]; found {
		if current.data, err = unpack(packed); err != nil {
			return slot{}, errDamaged
		}
	}
	current.replace = func(ctx context.Context, data, lock []byte) error {
		setKey(object, name+lockSuffix, lock)
		if !bytes.Equal(data, current.data) {
			setKey(object, name+packedSuffix, pack(data))
		}
		return s.update(ctx, object)
	}
	return current, nil
}

// InSecret returns the Record that a Secret holds under a cluster's name, or nil if it holds none.
func InSecret(object *corev1.Secret, name string) (*Record, error) {
	packed, found := object.Data[name+packedSuffix]
	if !found {
		return nil, nil
	}
	data, err := unpack(packed)
	if err != nil {
		return nil, errDamaged
	}
	return decode(data)
}

// OtherKeys returns the keys of a Secret that are neither the named cluster's record nor its lock, in order.
func OtherKeys(object *corev1.Secret, name string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(object.Data)), func(key string) bool { return key == name+packedSuffix || key == name+lockSuffix })
}

func (s secret) update(ctx context.Context, object *corev1.Secret) error {
	size := 0
	for _, value := range object.Data {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return errors.New("the record would not fit the 1 MiB of a Secret, even compressed; give long inline text as a secretRef")
	}
	_, err := s.client.Update(ctx, object, metav1.UpdateOptions{})
	return explainSecret(err)
}

func (s secret) list(ctx context.Context) ([]string, error) {
	object, err := s.client.Get(ctx, s.name, metav1.GetOptions{})
	if err != nil {
		return nil, explainSecret(err)
	}
	var names []string
	for key := range object.Data {
		if name, found := strings.CutSuffix(key, packedSuffix); found {
			names = append(names, name)
		}
	}
	return names, nil
}

func setKey(object *corev1.Secret, key string, value []byte) {
	if object.Data == nil {
		object.Data = map[string][]byte{}
	}
	if object.Data[key] = value; value == nil {
		delete(object.Data, key)
	}
}

func pack(data []byte) []byte {
	if data == nil {
		return nil
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	// Writing to memory cannot fail.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.Bytes()
}

func unpack(packed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return readBounded(reader)
}

func explainSecret(err error) error {
	switch {
	case apierrors.IsConflict(err):
		return errConflict
	case apierrors.IsNotFound(err):
		return errors.New("the Secret does not exist; check its name, or make it empty with kubectl create secret generic")
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; allow get and update on that Secret", err)
	}
	return err
}

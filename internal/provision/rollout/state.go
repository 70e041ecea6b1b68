package rollout

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	stateName    = "lazuli-rolling-update"
	stateKey     = "state.json"
	stateFormat  = 1
	fieldManager = "lazuli-rolling-update"
)

// state is what a later run cannot tell from the machines. It is stored before what it describes is begun.
type state struct {
	Format int `json:"format"`
	// Sizes holds the size to return to, for each group that is being rolled.
	Sizes map[string]int `json:"sizes,omitempty"`
	// Forced holds, by group, the digests of the machines that go even if they are up to date.
	Forced     map[string][]string `json:"forced,omitempty"`
	Departures []departure         `json:"departures,omitempty"`
}

// departure is a machine whose Node we may have cordoned.
type departure struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Group   string `json:"group"`
	Address string `json:"address,omitempty"`
	// Drained is the point of no return.
	Drained bool `json:"drained,omitempty"`
}

func (d departure) machine() Machine {
	return Machine{ID: d.ID, Name: d.Name, Group: d.Group, Address: d.Address}
}

// departure returns the machine's, or an empty one.
func (s *state) departure(id string) departure {
	if i := slices.IndexFunc(s.Departures, func(d departure) bool { return d.ID == id }); i >= 0 {
		return s.Departures[i]
	}
	return departure{}
}

func (s *state) setDeparture(machine Machine, drained bool) {
	drained = drained || s.departure(machine.ID).Drained
	s.dropDeparture(machine.ID)
	s.Departures = append(s.Departures, departure{machine.ID, machine.Name, machine.Group, machine.Address, drained})
}

func (s *state) dropDeparture(id string) {
	s.Departures = slices.DeleteFunc(s.Departures, func(d departure) bool { return d.ID == id })
}

// digest is short, so that thousands of machines fit in a ConfigMap.
func digest(machine Machine) string {
	sum := sha256.Sum256([]byte(machine.ID))
	return hex.EncodeToString(sum[:8])
}

// force marks the groups' machines, unless an interrupted run has: its replacements are not to go again.
func (s *state) force(groups []*spec.Group, machines []Machine) {
	for _, group := range groups {
		if _, begun := s.Forced[group.Name]; !begun {
			for _, machine := range inGroup(machines, group.Name) {
				s.Forced[group.Name] = append(s.Forced[group.Name], digest(machine))
			}
		}
	}
}

// forget drops the groups that are done, and those that have left the spec.
func (s *state) forget(done []*spec.Group, cluster *spec.Cluster) {
	for _, group := range done {
		delete(s.Forced, group.Name)
	}
	maps.DeleteFunc(s.Forced, func(name string, _ []string) bool { return cluster.Group(name) == nil })
	maps.DeleteFunc(s.Sizes, func(name string, _ int) bool { return cluster.Group(name) == nil })
}

// outdated returns the machines that must go.
func (s *state) outdated(machines []Machine) []Machine {
	return filter(machines, func(m Machine) bool {
		return !m.Deleting && (m.Outdated != "" || slices.Contains(s.Forced[m.Group], digest(m)))
	})
}

// kept returns the machines whose removal was begun, and is no longer asked for.
func (s *state) kept(cluster *spec.Cluster, machines, leaving []Machine) []Machine {
	return filter(machines, func(m Machine) bool {
		_, rolling := s.Sizes[m.Group]
		if group := cluster.Group(m.Group); group != nil && s.departure(m.ID).ID != "" && !rolling && !has(leaving, m.ID) {
			size := len(inGroup(machines, m.Group)) - len(inGroup(leaving, m.Group))
			return size <= within(group, size)
		}
		return false
	})
}

// text is "" if there is nothing to remember.
func (s *state) text() string {
	if len(s.Sizes)+len(s.Forced)+len(s.Departures) == 0 {
		return ""
	}
	text, _ := json.Marshal(s) // It holds only text and numbers.
	return string(text)
}

func loadState(ctx context.Context, client kubernetes.Interface) (state, error) {
	s := state{Format: stateFormat, Sizes: map[string]int{}, Forced: map[string][]string{}}
	stored, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, stateName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return s, nil
	case err != nil:
		return state{}, fmt.Errorf("reading the state of the rolling update: %w", err)
	case json.Unmarshal([]byte(stored.Data[stateKey]), &s) != nil || s.Format != stateFormat || s.Sizes == nil || s.Forced == nil:
		return state{}, fmt.Errorf("the ConfigMap kube-system/%s is damaged or from a newer lazuli; upgrade lazuli, or delete it and uncordon the nodes", stateName)
	}
	return s, nil
}

// save changes the state, and stores it if it differs.
func (r *roller) save(ctx context.Context, change func(*state)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.state)
	text := r.state.text()
	if text == r.stored {
		return nil
	}
	configMaps := r.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	err := r.persist(ctx, func() error {
		if text == "" {
			return ignoreNotFound(configMaps.Delete(ctx, stateName, metav1.DeleteOptions{}))
		}
		configMap := corev1apply.ConfigMap(stateName, metav1.NamespaceSystem).WithData(map[string]string{stateKey: text})
		_, err := configMaps.Apply(ctx, configMap, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
		return err
	})
	if err != nil {
		return fmt.Errorf("storing the state of the rolling update: %w", err)
	}
	r.stored = text
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

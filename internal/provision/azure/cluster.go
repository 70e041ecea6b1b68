package azure

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/addon"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

const (
	// accessValidity outlasts the draining of a large group.
	accessValidity    = 24 * time.Hour
	lookTimeout       = 10 * time.Second
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
)

// chooseFounder also starts afresh with machines made from a spec that has since been corrected.
// Nobody has been given a way into a cluster that is not founded, so they hold nothing.
func (s *session) chooseFounder(ctx context.Context) error {
	if s.founded() {
		return nil
	}
	stale := slices.DeleteFunc(slices.Clone(s.inventory.machines), func(m machine) bool { return !m.stale })
	if err := each(ctx, s, stale, s.removeMachine); err != nil {
		return err
	}
	s.inventory.drop(stale)
	for _, group := range s.cluster.GroupsOf(spec.RoleControlPlane) {
		if made := s.inventory.of(group); len(made) > 0 || s.founder == nil && *group.Machines.Min > 0 {
			s.founder = &s.placeVMs(group, 1, nobody)[0]
		}
	}
	if s.founder == nil {
		return errors.New("spec.instanceGroups: no ControlPlane group has a machine; set machines.min to 1 or 3")
	}
	return nil
}

// found makes the first control plane, and once that has started the cluster lets no other do so.
func (s *session) found(ctx context.Context) error {
	if s.founder == nil {
		return nil
	}
	if err := s.ensureVM(ctx, *s.founder); err != nil || s.dry {
		return err
	}
	s.log.Step(where, "waiting for %s to start the cluster, at %s", s.founder.name, s.apiAddress())
	if _, err := s.awaitAPI(ctx, s.cluster.Spec.Validation.Timeout.Duration, isFounded); err != nil {
		return fmt.Errorf("%w. If that is so, see the boot diagnostics of %s, or run journalctl -u lazuli-boot on it; then apply again", err, s.founder.name)
	}
	if err := s.run.State.Update(ctx, func(r *store.Record) { r.Founded, r.Server = true, s.servers()[0] }); err != nil {
		return err
	}
	s.founder = nil
	return s.publishBundle(ctx)
}

// isFounded reports, with nil, that kubeadm has done all that a joining machine relies on.
func isFounded(ctx context.Context, client kubernetes.Interface) error {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: controlPlaneLabel})
	if err == nil && len(nodes.Items) == 0 {
		return errors.New("it has no control plane's Node yet")
	}
	if err == nil {
		_, err = client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "kubeadm-config", metav1.GetOptions{})
	}
	return err
}

func answers(ctx context.Context, client kubernetes.Interface) error {
	_, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	return err
}

// servers are the API server's URLs, the one for users first. A name may not lead anywhere yet.
func (s *session) servers() []string {
	var urls []string
	for _, host := range []string{s.cluster.Spec.API.Address, s.apiAddress()} {
		if host != "" && host != notYetKnown {
			urls = append(urls, "https://"+net.JoinHostPort(host, strconv.Itoa(int(s.cluster.Spec.API.Port))))
		}
	}
	return urls
}

// awaitAPI returns the first way in by which ready succeeds. It tries each at least once.
func (s *session) awaitAPI(ctx context.Context, timeout time.Duration, ready func(context.Context, kubernetes.Interface) error) (*rest.Config, error) {
	if len(s.servers()) == 0 {
		return nil, errors.New("the API server has lost its address")
	}
	record := s.run.State.Record()
	record.Cluster, record.Server = s.cluster, s.servers()[0]
	access, err := record.Access(accessValidity)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); ; {
		// The address first: asking for a name too early has its absence cached.
		var first error
		for _, access.Server = range slices.Backward(s.servers()) {
			config := s.routes.kubernetes(access)
			if err = look(ctx, config, ready); err == nil {
				return config, nil
			} else if first == nil {
				first = err
			}
		}
		if time.Since(start) >= timeout {
			advice := "spec.azure.apiAccess must cover this machine's public address"
			if s.azure.APIExposure == spec.Private {
				advice = "it is private, so lazuli must run in its network, or have HTTPS_PROXY lead there"
			}
			return nil, fmt.Errorf("the API server at %s is not ready: %w; %s", s.apiAddress(), first, advice)
		}
		select {
		case <-time.After(s.cluster.Spec.Validation.PollInterval.Duration):
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for the API server at %s: %w, after: %w", s.apiAddress(), context.Cause(ctx), first)
		}
	}
}

func look(ctx context.Context, config *rest.Config, ready func(context.Context, kubernetes.Interface) error) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return ready(ctx, client)
}

// connect leaves s.api nil in the preview of a cluster that does not exist or does not answer.
func (s *session) connect(ctx context.Context) (err error) {
	switch {
	case !s.founded():
		return nil
	case s.dry:
		// The change under preview may be the one that lets this machine in.
		if s.api, err = s.awaitAPI(ctx, 0, answers); err != nil {
			s.log.Warn(where, "add-ons are shown as for a new cluster, since %v", err)
			return context.Cause(ctx)
		}
		return s.checkVersion(ctx)
	}
	if err := s.run.State.Update(ctx, func(r *store.Record) { r.Server = s.servers()[0] }); err != nil {
		return err
	}
	if address := s.cluster.Spec.API.Address; address != "" && s.azure.DNSZone == "" {
		s.log.Step(where, "%s must lead to %s", address, s.apiAddress())
	}
	s.api, err = s.awaitAPI(ctx, s.cluster.Spec.Validation.Timeout.Duration, answers)
	return err
}

// checkVersion judges a new version by what the Nodes run. The stored spec's may never have been rolled out.
func (s *session) checkVersion(ctx context.Context) error {
	former := s.run.State.Record().Cluster
	if former != nil && strings.TrimPrefix(former.Spec.KubernetesVersion, "v") == strings.TrimPrefix(s.cluster.Spec.KubernetesVersion, "v") {
		return nil
	}
	api, err := s.awaitAPI(ctx, 0, answers)
	if err != nil {
		return fmt.Errorf("spec.kubernetesVersion can change only while the cluster answers, so apply the other changes first: %w", err)
	}
	return rollout.CheckVersion(ctx, api, s.cluster)
}

// install applies the controller, the pod network and the user's add-ons.
func (s *session) install(ctx context.Context) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	configured := s.cluster.DeepCopy()
	if provider := configured.Spec.CloudProvider; provider != nil {
		provider.Config = &spec.Source{Inline: string(s.cloudConfig), Sensitive: true}
	}
	return addon.Apply(ctx, s.api, configured, addon.Options{DryRun: s.dry, Log: s.log})
}

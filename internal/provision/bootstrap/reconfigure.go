package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Reconfigure restarts, one at a time, the static pods whose settings have changed. One that then does not work is put back.
func (m *Machine) Reconfigure(ctx context.Context) error {
	machine := m.kubeadm()
	rendered, err := machine.Render()
	if err != nil {
		return err
	}
	stale, err := m.stalePods(ctx, rendered)
	if err != nil {
		return err
	}
	renamed := m.Group.Role == spec.RoleControlPlane && !slices.Equal(m.Member.Names, machine.Names())
	if len(stale) == 0 && !renamed {
		return nil
	}
	if err := m.noteConfig(ctx, rendered); err != nil {
		return err
	}
	if !m.Options.DryRun {
		if _, err = m.write(ctx, machine); err == nil {
			err = m.pull(ctx)
		}
		if err != nil {
			return err
		}
	}
	if renamed && m.change("issue the API server's certificate for its new names") {
		if err := m.rename(ctx); err != nil {
			return err
		}
	}
	for _, target := range stale {
		if m.change("restart %s with its new settings", target) {
			if err := m.replacePod(ctx, target, rendered.Settings[target]); err != nil {
				return err
			}
		}
	}
	if m.Options.DryRun {
		return nil
	}
	return m.prune(ctx, rendered)
}

// CheckChange reports what the spec asks that the cluster of this control plane cannot take.
func (m *Machine) CheckChange(ctx context.Context) error {
	running, err := m.readIfThere(ctx, kubeadm.ConfigPath)
	if err != nil {
		return err
	}
	return m.kubeadm().CheckChange(running)
}

// stalePods also looks at the manifests: a run may have ended before it could put one back, or someone may have removed one.
func (m *Machine) stalePods(ctx context.Context, rendered kubeadm.Rendered) ([]spec.PatchTarget, error) {
	var stale []spec.PatchTarget
	for _, target := range m.kubeadm().Components() {
		manifest, err := m.readIfThere(ctx, manifestPath(target))
		if err != nil {
			return nil, err
		}
		if want := rendered.Settings[target]; m.Member.Settings[target] != want || !strings.Contains(manifest, want) {
			stale = append(stale, target)
		}
	}
	return stale, nil
}

func (m *Machine) noteConfig(ctx context.Context, rendered kubeadm.Rendered) error {
	before, err := m.readIfThere(ctx, kubeadm.ConfigPath)
	if err != nil || before == rendered.Config {
		return err
	}
	change := report.Change{Where: m.Name, What: "write " + kubeadm.ConfigPath}
	if !m.Cluster.Spec.KubeProxy.Config.Secret() {
		change.Diff = udiff.Unified("before", "after", before, rendered.Config)
	}
	m.Options.Log.Change(change)
	return nil
}

// rename needs no restart, as the API server watches its certificate.
func (m *Machine) rename(ctx context.Context) error {
	if err := host.Run(ctx, m.Host, "rm", "-f", kubeadm.PKIDir+"/apiserver.crt", kubeadm.PKIDir+"/apiserver.key"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := m.phase(ctx, kubeadm.ConfigPath, "certs", "apiserver"); err != nil {
		return err
	}
	return m.Record(ctx, func(member *Member) { member.Names = m.kubeadm().Names() })
}

func (m *Machine) writePod(ctx context.Context, target spec.PatchTarget) error {
	if target == spec.TargetEtcd {
		return m.phase(ctx, kubeadm.ConfigPath, "etcd", "local")
	}
	return m.phase(ctx, kubeadm.ConfigPath, "control-plane", strings.TrimPrefix(string(target), "kube-"))
}

func (m *Machine) replacePod(ctx context.Context, target spec.PatchTarget, settings string) error {
	if target == spec.TargetEtcd {
		if err := m.mayRestartEtcd(ctx); err != nil {
			return err
		}
	}
	old, err := m.readIfThere(ctx, manifestPath(target))
	if err != nil {
		return err
	}
	if err = m.writePod(ctx, target); err == nil {
		err = m.awaitPod(ctx, target, kubeadm.SettingsVariable, settings)
	}
	if err == nil {
		return m.Record(ctx, func(member *Member) {
			if member.Settings == nil {
				member.Settings = map[spec.PatchTarget]string{}
			}
			member.Settings[target] = settings
		})
	}
	if old == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	if undoErr := host.WriteFile(ctx, m.Host, manifestPath(target), []byte(old), 0o600); undoErr != nil {
		return errors.Join(err, fmt.Errorf("putting its old manifest back: %w", undoErr))
	}
	return fmt.Errorf("%w\nits old manifest has been put back; correct the spec and apply again", err)
}

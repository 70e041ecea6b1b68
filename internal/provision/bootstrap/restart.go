package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const restartedVariable = "LAZULI_RESTARTED"

// Restart starts static pods anew, all at once, and waits until they work.
func (m *Machine) Restart(ctx context.Context, targets ...spec.PatchTarget) error {
	now := "-" + strconv.FormatInt(time.Now().UnixNano(), 10)
	err := m.withoutFreshKubelet(ctx, func() error {
		for _, target := range targets {
			if err := m.markPod(ctx, target, corev1.EnvVar{Name: restartedVariable, Value: string(target) + now}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, target := range targets {
		if err := m.awaitPod(ctx, target, restartedVariable, string(target)+now); err != nil {
			return err
		}
	}
	return nil
}

// withoutFreshKubelet stops a kubelet that has only just started while manifests change. Were a pod replaced
// just as the kubelet takes it up, the new one would wait two minutes for the old one's volumes.
func (m *Machine) withoutFreshKubelet(ctx context.Context, change func() error) error {
	if !m.freshKubelet {
		return change()
	}
	m.freshKubelet = false
	err := host.Run(ctx, m.Host, "systemctl", "stop", "kubelet")
	if err == nil {
		err = change()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	return errors.Join(err, host.Run(ctx, m.Host, "systemctl", "start", "kubelet"))
}

// markPod changes the manifest rather than end the process, after which the kubelet would hold back a pod that has been crashing.
func (m *Machine) markPod(ctx context.Context, target spec.PatchTarget, mark corev1.EnvVar) error {
	pod, container, err := m.readPod(ctx, target)
	if err != nil {
		return err
	}
	container.Env = append(slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == mark.Name }), mark)
	content, err := yaml.Marshal(pod)
	if err != nil {
		return err
	}
	return host.WriteFile(ctx, m.Host, manifestPath(target), content, 0o600)
}

// RestartInTurn restarts one static pod after another, and etcd only while its other members all answer.
func (m *Machine) RestartInTurn(ctx context.Context) error {
	for _, target := range m.Components() {
		if target == spec.TargetEtcd {
			if err := m.mayRestartEtcd(ctx); err != nil {
				return err
			}
		}
		if err := m.Restart(ctx, target); err != nil {
			return err
		}
	}
	return nil
}

// Components returns the machine's static pods, etcd first.
func (m *Machine) Components() []spec.PatchTarget { return m.kubeadm().Components() }

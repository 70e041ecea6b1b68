package kubeadm

import (
	"fmt"
	"path"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// input is a file that a static pod reads. Its name follows from its content, so the pod's
// old manifest still works after a change, and can be put back.
type input struct {
	File
	reader spec.PatchTarget
	flag   string
}

func inputsOf(c *spec.Cluster) ([]input, error) {
	var inputs []input
	add := func(reader spec.PatchTarget, flag, content string) {
		name := fmt.Sprintf("%s/%s/%s-%s.yaml", Dir, reader, flag, digest(content))
		inputs = append(inputs, input{File: File{Path: name, Content: content}, reader: reader, flag: flag})
	}
	server := c.Spec.APIServer
	if server.EncryptionConfig != nil {
		add(spec.TargetAPIServer, encryptionFlag, server.EncryptionConfig.Text())
	}
	if server.AuthenticationConfig != nil {
		add(spec.TargetAPIServer, "authentication-config", server.AuthenticationConfig.Text())
	}
	if server.AuditPolicy != nil {
		add(spec.TargetAPIServer, "audit-policy-file", server.AuditPolicy.Text())
	}
	if user := c.Spec.Scheduler.Config; user != nil {
		const base = `{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
			"clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"}}`
		content, err := merged(base, user)
		if err != nil {
			return nil, fmt.Errorf("spec.scheduler.config: %w", err)
		}
		add(spec.TargetScheduler, "config", content)
	}
	return inputs, nil
}

// reading returns the flags and the volume with which a static pod finds its inputs.
func reading(inputs []input, reader spec.PatchTarget) component {
	var c component
	for _, in := range inputs {
		if in.reader == reader {
			folder := path.Dir(in.Path)
			c.ExtraArgs = append(c.ExtraArgs, spec.Arg{Name: in.flag, Value: in.Path})
			c.ExtraVolumes = []volume{{Name: "lazuli-settings", HostPath: folder, MountPath: folder, ReadOnly: true}}
		}
	}
	return c
}

func proxyConfiguration(c *spec.Cluster) (string, error) {
	if c.Spec.KubeProxy.Mode == spec.ProxyNone {
		return "", nil
	}
	const base = `{"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration", "mode": %q}`
	content, err := merged(fmt.Sprintf(base, c.Spec.KubeProxy.Mode), c.Spec.KubeProxy.Config)
	if err != nil {
		return "", fmt.Errorf("spec.kubeProxy.config: %w", err)
	}
	return content, nil
}

// merged lays the user's keys over a JSON object, and returns YAML.
func merged(base string, user *spec.Source) (string, error) {
	result := []byte(base)
	keys, err := yaml.YAMLToJSON([]byte(user.Text()))
	if err == nil && string(keys) != "null" {
		result, err = jsonpatch.MergePatch(result, keys)
	}
	if err == nil {
		result, err = yaml.JSONToYAML(result)
	}
	return string(result), err
}

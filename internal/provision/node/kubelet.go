package node

import (
	"errors"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const (
	// kubeadmKubeletConfig is written by kubeadm, and is the same on every Node.
	kubeadmKubeletConfig = "/var/lib/kubelet/config.yaml"
	standaloneConfig     = configDir + "/kubelet.yaml"
	kubeletConfigDir     = configDir + "/kubelet.d"

	kubeletConfigVersion = "kubelet.config.k8s.io/v1beta1"
	kubeletConfigKind    = "KubeletConfiguration"
)

func kubelet(m *machine) {
	program := m.programs(spec.AssetKubelet, BinDir)
	program.Triggers, program.AnyPin = []string{kubeletUnit}, program.Version != m.Cluster.Spec.KubernetesVersion
	m.add(program, unitFile(kubeletUnit,
		"[Unit]",
		"Description=The Kubernetes node agent",
		"Wants=network-online.target "+containerdUnit,
		"After=network-online.target "+containerdUnit,
		"StartLimitIntervalSec=0",
		"",
		"[Service]",
		"ExecStart="+BinDir+"/kubelet",
		"Restart=always",
		"RestartSec=2",
		"",
		"[Install]",
		"WantedBy=multi-user.target",
	))
	kubeletConfig(m)

	unit := task.Unit{Name: kubeletUnit, Late: true}
	if m.warm {
		unit.State = task.Enabled
	}
	service := append([]string{"[Service]"}, m.proxySetting()...)
	start := "ExecStart=" + BinDir + "/kubelet"
	if m.isNode() {
		unit.Needs = kubeadmKubeletConfig
		service = slices.Concat([]string{"[Unit]", "ConditionPathExists=" + unit.Needs, ""}, service, []string{"EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env"})
		// Of two flags the later counts, so the spec's win over those that kubeadm once wrote.
		start += " $KUBELET_KUBEADM_ARGS"
		acrLogin(m)
	} else {
		standaloneKubelet(m)
	}
	m.add(dropIn(kubeletUnit, "20-lazuli", append(service, "ExecStart=", start+quoteArgs(m.kubeletFlags()))...), unit)
}

func (m *machine) kubeletFlags() []string {
	flags := []spec.Arg{{Name: "config", Value: standaloneConfig}}
	if m.isNode() {
		flags = []spec.Arg{
			{Name: "config", Value: kubeadmKubeletConfig},
			{Name: "kubeconfig", Value: "/etc/kubernetes/kubelet.conf"},
			{Name: "bootstrap-kubeconfig", Value: "/etc/kubernetes/bootstrap-kubelet.conf"},
		}
		if m.Cluster.Spec.CloudProvider != nil {
			flags = append(flags, spec.Arg{Name: "cloud-provider", Value: "external"})
		}
		flags = append(flags, m.acrFlags()...)
	}
	flags = append(flags, spec.Arg{Name: "config-dir", Value: kubeletConfigDir}, spec.Arg{Name: "hostname-override", Value: m.Name}, spec.Arg{Name: "node-ip", Value: m.Address})
	flags = slices.DeleteFunc(flags, func(flag spec.Arg) bool {
		return flag.Value == "" || slices.ContainsFunc(m.node.Kubelet.ExtraArgs, func(extra spec.Arg) bool { return extra.Name == flag.Name })
	})

	var words []string
	for _, flag := range append(flags, m.node.Kubelet.ExtraArgs...) {
		words = append(words, "--"+flag.Name+"="+flag.Value)
	}
	return words
}

// userKubeletKeys returns the keys of node.kubelet.config.
func (m *machine) userKubeletKeys() (table, error) {
	var keys table
	if yaml.Unmarshal([]byte(m.node.Kubelet.Config.Text()), &keys) != nil {
		return nil, errors.New("node.kubelet.config is not a YAML or JSON object")
	}
	return keys, nil
}

// kubeletTurnsOff reports whether the spec sets a switch of the kubelet to false, by its key or its flag.
func (m *machine) kubeletTurnsOff(key, flag string) bool {
	keys, _ := m.userKubeletKeys()
	return keys[key] == false || slices.Contains(m.node.Kubelet.ExtraArgs, spec.Arg{Name: flag, Value: "false"})
}

func kubeletConfig(m *machine) {
	keys, err := m.userKubeletKeys()
	config := table{"cgroupDriver": "systemd", "containerRuntimeEndpoint": "unix://" + CRISocket}
	layOver(config, keys)
	if err != nil {
		m.fail(err)
	}
	m.kubeletFile(kubeletConfigDir+"/50-lazuli.conf", config, m.node.Kubelet.Config.Secret())
}

// standaloneKubelet runs etcd's static pod. With no API server to ask who a caller is, it serves nobody.
func standaloneKubelet(m *machine) {
	m.kubeletFile(standaloneConfig, table{
		"staticPodPath":  staticPodDir,
		"enableServer":   false,
		"authentication": table{"anonymous": table{"enabled": false}, "webhook": table{"enabled": false}},
		"authorization":  table{"mode": "AlwaysAllow"},
	}, false)
}

func (m *machine) kubeletFile(path string, config table, secret bool) {
	config["apiVersion"], config["kind"] = kubeletConfigVersion, kubeletConfigKind
	text, err := yaml.Marshal(config)
	if err != nil {
		m.fail(err)
	}
	m.add(task.File{Path: path, Content: heading + string(text), Secret: secret, Triggers: []string{kubeletUnit}})
}

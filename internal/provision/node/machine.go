package node

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const (
	configDir      = "/etc/lazuli"
	kubeletUnit    = "kubelet.service"
	containerdUnit = "containerd.service"

	// heading starts each file whose format has # comments.
	heading = "# Written by Lazuli, which undoes any change.\n"
)

// builder adds the tasks of one concern.
type builder func(*machine)

// builders are in the order in which units and commands start.
func (m *machine) builders() []builder {
	system := []builder{proxy, keepVitalVolumes, volumes, packages, directories, files, etcHosts, modules, sysctls, ntp, updates}
	if !m.runsKubelet() {
		return append(system, earlyHooks, hooks)
	}
	return append(system,
		logrotate, firewall, networkd, routes, earlyHooks, podBridge, cniPlugins, containerd, images, tools, cloudConfig, staticPods, kubelet, hooks)
}

// machine is all that builders read, and what they have made so far.
type machine struct {
	Config
	facts    Facts
	node     spec.Node
	warm     bool
	assets   *asset.Store
	archives []task.Archive

	tasks []task.Task
	errs  []error
}

func newMachine(config Config, facts Facts, options Options) *machine {
	m := &machine{Config: config, facts: facts, node: config.Cluster.NodeOf(config.Group), warm: options.Warm, assets: options.Assets}
	if m.assets == nil {
		m.assets = asset.NewStore(asset.Options{})
	}
	return m
}

func (m *machine) build(builders ...builder) ([]task.Task, error) {
	for _, build := range builders {
		build(m)
	}
	return m.tasks, errors.Join(m.errs...)
}

func (m *machine) add(tasks ...task.Task) { m.tasks = append(m.tasks, tasks...) }

func (m *machine) fail(err error) { m.errs = append(m.errs, err) }

func (m *machine) runsKubelet() bool { return m.Group.Role != spec.RoleBastion }

// isNode reports whether the machine becomes a Node, with a pod network.
func (m *machine) isNode() bool {
	return m.Group.Role == spec.RoleControlPlane || m.Group.Role == spec.RoleWorker
}

func (m *machine) hasBridge() bool { return m.isNode() && m.Cluster.Spec.Network.Manifest == nil }

func (m *machine) release(name spec.AssetName) (asset.Release, error) {
	request := asset.Request{Name: name, Architecture: m.facts.Architecture}
	if name == spec.AssetKubelet {
		request.Version = m.KubeletVersion
	}
	// The usual build of containerd is linked against the C library of Ubuntu 22.04.
	request.Static = name == spec.AssetContainerd && !atLeast(m.facts.Libc, "2.35")
	return asset.Resolve(m.Cluster, request)
}

// programs returns the task that installs the named programs of an asset, or with no names all of them.
func (m *machine) programs(name spec.AssetName, dir string, names ...string) task.Asset {
	release, err := m.release(name)
	if err != nil {
		m.fail(err)
	}
	return task.Asset{
		Name: string(name), Version: release.Version, Variant: strings.Join(names, ","), Pin: release.SHA256, Dir: dir,
		Fetch: func(ctx context.Context) (asset.Programs, error) { return m.assets.Programs(ctx, release, names...) },
	}
}

// atLeast is false for text that is no version.
func atLeast(text, minimum string) bool {
	parsed, err := version.ParseGeneric(text)
	return err == nil && parsed.AtLeast(version.MustParseGeneric(minimum))
}

func lines(all ...string) string {
	if len(all) == 0 {
		return ""
	}
	return strings.Join(all, "\n") + "\n"
}

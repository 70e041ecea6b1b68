package bootstrap

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// kubeadmCommand waits for a kubeadm that an interrupted run has left behind. The empty environment
// keeps the host's proxy out of the static pods, into which kubeadm would copy it.
func kubeadmCommand(args ...string) []string {
	return append([]string{"flock", "/run/lazuli-kubeadm.lock", "env", "-i", "PATH=" + host.Path, node.BinDir + "/kubeadm"}, args...)
}

func (m *Machine) run(ctx context.Context, args ...string) error {
	err := host.Run(ctx, m.Host, kubeadmCommand(args...)...)
	if exit, ok := errors.AsType[*host.ExitError](err); ok {
		exit.Args = append([]string{"kubeadm"}, args...)
	}
	return err
}

// phase runs one phase of `kubeadm init`.
func (m *Machine) phase(ctx context.Context, config string, words ...string) error {
	return m.run(ctx, append(append([]string{"init", "phase"}, words...), "--config", config)...)
}

// Each file is whole before it gets its name. Old patches go, as kubeadm applies all that it finds.
const unpack = `umask 077
mkdir -p "$1"
draft=$(mktemp -d "$1/.draft.XXXXXX")
trap 'rm -rf "$draft"' EXIT
tar -xf - -C "$draft"
sync -f "$draft"
rm -rf "$2"
cd "$draft"
find . -type f | while read -r file; do
	(umask 022; mkdir -p "/${file%/*}")
	mv -f "$file" "/$file"
done`

// write gives the host kubeadm's configuration, and the authorities that its role signs with, in one round trip.
func (m *Machine) write(ctx context.Context, machine kubeadm.Machine) (kubeadm.Rendered, error) {
	rendered, err := machine.Render()
	if err != nil {
		return rendered, err
	}
	var archive bytes.Buffer
	packer := tar.NewWriter(&archive)
	for _, file := range append(m.authorityFiles(), rendered.Files...) {
		header := &tar.Header{Name: strings.TrimPrefix(file.Path, "/"), Mode: 0o600, Size: int64(len(file.Content)), ModTime: time.Now().Add(-time.Minute)}
		if strings.HasSuffix(file.Path, ".crt") {
			header.Mode = 0o644
		}
		if err := packer.WriteHeader(header); err != nil {
			return rendered, err
		}
		if _, err := packer.Write([]byte(file.Content)); err != nil {
			return rendered, err
		}
	}
	if err := packer.Close(); err != nil {
		return rendered, err
	}
	return rendered, m.Host.Exec(ctx, host.Command{Args: host.Script("write kubeadm's files", unpack, kubeadm.Dir, kubeadm.PatchDir), Stdin: &archive})
}

// prune removes the inputs that no static pod reads any longer. They may hold old keys.
func (m *Machine) prune(ctx context.Context, rendered kubeadm.Rendered) error {
	args := []string{"find", kubeadm.Dir, "-type", "f"}
	for _, file := range rendered.Files {
		args = append(args, "!", "-path", file.Path)
	}
	return host.Run(ctx, m.Host, append(args, "-delete")...)
}

// placed is one authority and its files under kubeadm.PKIDir.
type placed struct {
	pair        *pki.Pair
	public, key string
}

func placesOf(a *pki.Authorities) []placed {
	return []placed{
		{&a.Etcd, "etcd/ca.crt", "etcd/ca.key"},
		{&a.Kubernetes, "ca.crt", "ca.key"},
		{&a.FrontProxy, "front-proxy-ca.crt", "front-proxy-ca.key"},
		{&a.ServiceAccounts, "sa.pub", "sa.key"},
	}
}

func (m *Machine) authorityFiles() []kubeadm.File {
	var places []placed
	switch {
	case m.Authorities == nil || m.Member.InCluster():
	case m.Group.Role == spec.RoleControlPlane:
		places = placesOf(m.Authorities)
	case m.Group.Role == spec.RoleEtcd:
		places = placesOf(m.Authorities)[:1]
	}
	var files []kubeadm.File
	for _, place := range places {
		files = append(files,
			kubeadm.File{Path: kubeadm.PKIDir + "/" + place.public, Content: place.pair.Cert},
			kubeadm.File{Path: kubeadm.PKIDir + "/" + place.key, Content: place.pair.Key})
	}
	return files
}

// ReadAuthorities returns those that a control plane holds.
func ReadAuthorities(ctx context.Context, h host.Host) (*pki.Authorities, error) {
	var authorities pki.Authorities
	for _, place := range placesOf(&authorities) {
		public, publicErr := host.ReadFile(ctx, h, kubeadm.PKIDir+"/"+place.public)
		key, keyErr := host.ReadFile(ctx, h, kubeadm.PKIDir+"/"+place.key)
		if err := errors.Join(publicErr, keyErr); err != nil {
			return nil, fmt.Errorf("reading the cluster's authorities: %w", err)
		}
		*place.pair = pki.Pair{Cert: string(public), Key: string(key)}
	}
	return &authorities, nil
}

// readIfThere returns "" for a file that does not exist.
func (m *Machine) readIfThere(ctx context.Context, path string) (string, error) {
	content, err := host.ReadFile(ctx, m.Host, path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(content), err
}

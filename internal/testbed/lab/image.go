//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

// The name of the image that PackImage makes.
const (
	ImageRepository = "localhost/lazuli"
	ImageTag        = "lab"
)

// PackImage packs the named programs of ./cmd as 'make image' does, and returns the archive. They are
// those of testbed.ProgramPath. Each takes seconds to compress, so name only those that pods will run.
func (s *Site) PackImage(ctx context.Context, programs ...string) (string, error) {
	builder := filepath.Join(s.folder, "bin", "image")
	if _, err := os.Stat(builder); err != nil {
		return "", fmt.Errorf("only the full kit has the image builder: %w", err)
	}
	license, err := testbed.RepositoryPath("LICENSE")
	if err != nil {
		return "", err
	}
	dist, err := os.MkdirTemp(s.layout.Folder, "dist-")
	if err != nil {
		return "", err
	}
	if err := os.Mkdir(filepath.Join(dist, "linux-amd64"), 0o700); err != nil {
		return "", err
	}
	var sums strings.Builder
	for _, name := range programs {
		path, sum, err := staticProgram(ctx, name)
		if err != nil {
			return "", err
		}
		if err := os.Symlink(path, filepath.Join(dist, "linux-amd64", name)); err != nil {
			return "", err
		}
		fmt.Fprintf(&sums, "%x  linux-amd64/%s\n", sum, name)
	}
	if err := os.WriteFile(filepath.Join(dist, "SHA256SUMS"), []byte(sums.String()), 0o600); err != nil {
		return "", err
	}
	_, err = output(exec.CommandContext(ctx, builder, "-dist", dist, "-license", license, "-version", ImageTag), "packing the image")
	return filepath.Join(dist, "lazuli-image.tar"), err
}

func staticProgram(ctx context.Context, name string) (path string, sum [sha256.Size]byte, err error) {
	if path, err = testbed.ProgramPath(ctx, name); err != nil {
		return "", sum, err
	}
	program, err := elf.Open(path)
	if err != nil {
		return "", sum, err
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", sum, errors.New(path + " needs a C library, which the image lacks; build it with CGO_ENABLED=0")
	}
	content, err := os.ReadFile(path)
	return path, sha256.Sum256(content), err
}

// ImportImage loads an image archive of this machine's into the host's containerd, for Kubernetes.
func (h *Host) ImportImage(ctx context.Context, archive string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	cmd := h.Command(ctx, "ctr", "--namespace", "k8s.io", "images", "import", "-")
	cmd.Stdin = file
	_, err = output(cmd, "on "+h.Name+": importing "+archive)
	return err
}

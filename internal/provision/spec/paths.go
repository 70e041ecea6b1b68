package spec

import (
	"os"
	"path/filepath"
	"strings"
)

// anchorPaths makes absolute each path on the machine where lazuli runs.
func (c *Cluster) anchorPaths(dir string) {
	s := &c.Spec
	for _, source := range c.Sources() {
		source.File = anchored(dir, source.File)
	}
	s.Assets.Folder = anchored(dir, s.Assets.Folder)
	for i := range s.Images.Archives {
		s.Images.Archives[i].File = anchored(dir, s.Images.Archives[i].File)
	}
	if s.OpenTofu != nil && isFolder(dir, s.OpenTofu.Module) {
		s.OpenTofu.Module = anchored(dir, s.OpenTofu.Module)
	}
}

// isFolder tells a module's folder from an address, which may look like one: acme/hosts/azurerm.
func isFolder(dir, module string) bool {
	if strings.IndexAny(module, ".~") == 0 || !strings.ContainsAny(module, "/:") {
		return true
	}
	info, err := os.Stat(anchored(dir, module))
	return err == nil && info.IsDir()
}

// anchored leaves a path as it is if there is no home or working folder. Opening it then says what is wrong.
func anchored(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	if rest, inHome := strings.CutPrefix(filepath.ToSlash(path), "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
		return path
	}
	if absolute, err := filepath.Abs(filepath.Join(dir, path)); err == nil {
		return absolute
	}
	return path
}

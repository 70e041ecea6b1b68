package tofu

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	maxModuleSize  = 256 << 20
	maxModuleFiles = 20000
)

// copyModule copies a folder to its own path under tree, and returns the copy. All that lies beside
// the folder and its parents is linked, so that a module may refer to ../other.
func copyModule(folder, tree string) (string, error) {
	folder, err := filepath.Abs(folder)
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err != nil {
		return "", err
	}
	names, err := moduleFiles(folder, filepath.Dir(tree))
	if err != nil {
		return "", err
	}
	mirror := func(path string) string {
		return filepath.Join(tree, strings.TrimPrefix(path, filepath.VolumeName(path)))
	}
	for _, name := range names {
		if err := copyEntry(name, mirror(name)); err != nil {
			return "", err
		}
	}
	for dir := folder; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		// Most modules need none of these, and tofu names the one that is missed.
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			_ = os.Symlink(path, mirror(path))
		}
	}
	return mirror(folder), nil
}

// moduleFiles lists what is to be copied. What tofu or git keep in the folder is not the module's.
func moduleFiles(folder, workspace string) (names []string, err error) {
	var size int64
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && (name == ".terraform" || name == ".git" || name == "terraform.tfstate.d" || path == workspace) {
			return fs.SkipDir
		}
		if strings.HasPrefix(name, stateFile) || name == variablesFile || name == backendFile {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if names, size = append(names, path), size+info.Size(); size > maxModuleSize || len(names) > maxModuleFiles {
			return fmt.Errorf("%s holds more than %d MiB or %d files; give the module a folder of its own", folder, maxModuleSize>>20, maxModuleFiles)
		}
		return nil
	})
	return names, err
}

func copyEntry(from, to string) error {
	info, err := os.Lstat(from)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return os.MkdirAll(to, 0o700)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case !info.Mode().IsRegular():
		return nil
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, info.Mode().Perm()|0o600) //nolint:gosec // The path is under our own folder.
}

//go:build linux

package lab

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// mounter takes a series of steps, and skips those after the first that fails.
type mounter struct{ err error }

func (m *mounter) do(what string, step func() error) {
	if m.err == nil {
		if err := step(); err != nil {
			m.err = fmt.Errorf("%s: %w", what, err)
		}
	}
}

func (m *mounter) mkdir(path string) {
	m.do("making "+path, func() error { return os.MkdirAll(path, 0o755) }) //nolint:gosec // as on any system
}

func (m *mounter) write(path string, file File) {
	m.mkdir(filepath.Dir(path))
	m.do("writing "+path, func() error { return os.WriteFile(path, []byte(file.Content), file.mode()) })
}

func (m *mounter) symlink(target, path string) {
	m.mkdir(filepath.Dir(path))
	m.do("linking "+path, func() error { return os.Symlink(target, path) })
}

func (m *mounter) mount(source, target, kind string, flags uintptr, options string) {
	if kind != "" {
		m.mkdir(target)
	}
	m.do("mounting "+target, func() error { return unix.Mount(source, target, kind, flags, options) })
}

// bind shows a file or folder at target, which it makes if need be.
func (m *mounter) bind(source, target string) {
	var info os.FileInfo
	m.do("binding", func() (err error) {
		info, err = os.Stat(source)
		return err
	})
	if _, err := os.Stat(target); m.err == nil && err != nil {
		if info.IsDir() {
			m.mkdir(target)
		} else {
			m.write(target, File{})
		}
	}
	m.mount(source, target, "", unix.MS_BIND|unix.MS_REC, "")
}

func (m *mounter) bindReadOnly(source, target string) {
	m.bind(source, target)
	m.mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

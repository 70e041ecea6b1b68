package tofu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/run"
)

// tofu reads both kinds of file by itself, in the order of their names, and the last one wins.
const (
	variablesFile = "zz_lazuli.auto.tfvars.json"
	backendFile   = "zz_lazuli_override.tf.json"
	stateFile     = "terraform.tfstate"
)

// workspace is an owner-only folder with a copy of the module, its variables and its state, for one command.
type workspace struct {
	run       *run.Run
	program   string
	variables *variables
	secrets   redactor
	stored    stored
	// dir holds everything, and module is the folder in it where tofu runs.
	dir, module string
	// unsaved is set while the state file holds something that the record does not.
	unsaved bool
}

func (w *workspace) stateFile() string { return filepath.Join(w.dir, stateFile) }
func (w *workspace) planFile() string  { return filepath.Join(w.dir, "plan") }

func openWorkspace(ctx context.Context, r *run.Run) (_ *workspace, err error) {
	w, record := &workspace{run: r}, r.State.Record()
	if w.program, err = exec.LookPath("tofu"); err != nil {
		return nil, errors.New("spec.openTofu needs the program tofu, which is not on PATH; install OpenTofu 1.9 or later")
	}
	if w.variables, err = newVariables(r.Cluster, record.UID); err != nil {
		return nil, err
	}
	w.secrets = newRedactor(r.Cluster.Spec.OpenTofu, w.variables)
	if w.stored, err = load(record); err != nil {
		return nil, err
	}
	if err := w.makeFolder(ctx, record.UID); err != nil {
		return nil, err
	}
	if err := w.fill(ctx); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// makeFolder gives each cluster one folder, which its lock guards, so that a run finds and clears what a killed
// one left. A preview holds no lock, and gets a temporary folder, as does a user without a cache.
func (w *workspace) makeFolder(ctx context.Context, uid string) error {
	if cache, err := os.UserCacheDir(); err == nil && filepath.IsLocal(uid) {
		dir := filepath.Join(cache, "lazuli", "opentofu", uid)
		if w.run.DryRun {
			_ = w.rescue(ctx, filepath.Join(dir, stateFile)) // A preview's record is only in memory.
		} else if os.MkdirAll(dir, 0o700) == nil {
			if err := w.rescue(ctx, filepath.Join(dir, stateFile)); err != nil {
				return err
			}
			w.dir = dir
			return errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
		}
	}
	dir, err := os.MkdirTemp("", "lazuli-opentofu-")
	if err == nil {
		w.dir, err = filepath.Abs(dir)
	}
	return err
}

func (w *workspace) fill(ctx context.Context) error {
	if err := w.fetch(ctx, w.run.Cluster.Spec.OpenTofu.Module); err != nil {
		return err
	}
	variables, err := json.Marshal(w.variables.all)
	if err != nil {
		return err
	}
	path, _ := json.Marshal(w.stateFile()) // A string always encodes.
	for name, content := range map[string][]byte{
		filepath.Join(w.module, variablesFile): variables,
		filepath.Join(w.module, backendFile):   fmt.Appendf(nil, `{"terraform": {"backend": {"local": {"path": %s}}}}`, path),
		w.stateFile():                          w.stored.State,
	} {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			return err
		}
	}
	_, err = w.follow(ctx, "init", "-input=false")
	return err
}

func (w *workspace) fetch(ctx context.Context, source string) (err error) {
	tree := filepath.Join(w.dir, "tree")
	info, missing := os.Stat(source)
	switch {
	case missing == nil && info.IsDir():
		if w.module, err = copyModule(source, tree); err != nil {
			return fmt.Errorf("spec.openTofu.module: %w", err)
		}
		return nil
	case missing == nil || filepath.IsAbs(source) || strings.HasPrefix(source, "."):
		return fmt.Errorf("spec.openTofu.module: there is no folder %s; give the one that holds the module's .tf files", source)
	}
	w.module = tree
	if err := os.Mkdir(tree, 0o700); err != nil {
		return err
	}
	_, err = w.follow(ctx, "init", "-input=false", "-backend=false", "-from-module="+source)
	return err
}

// close removes the variables and the plan, which hold secrets, and all else that is not needed again.
func (w *workspace) close() {
	doomed := []string{w.dir}
	if w.unsaved {
		doomed = []string{w.planFile(), filepath.Join(w.dir, "tree"), filepath.Join(w.dir, "data")}
	}
	for _, path := range doomed {
		if err := os.RemoveAll(path); err != nil {
			w.run.Log.Warn(where, "remove %s, which may hold secrets: %v", path, err)
		}
	}
}

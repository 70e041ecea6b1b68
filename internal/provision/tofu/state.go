package tofu

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/ssh"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

const (
	format      = 1
	saveEvery   = time.Second
	saveTimeout = time.Minute
)

// stored is Record.Module.
type stored struct {
	Format int `json:"format"`
	// State is OpenTofu's, and may be encrypted.
	State json.RawMessage `json:"state,omitempty"`
	// Machines is the output of the last apply that succeeded. One that fails may leave the state without it.
	Machines machines `json:"hosts,omitempty"`
}

func load(record *store.Record) (stored, error) {
	if len(record.Module) == 0 {
		return stored{Format: format}, nil
	}
	var s stored
	if json.Unmarshal(record.Module, &s) != nil || s.Format < 1 {
		return s, errors.New("the module's state in the cluster's record is damaged; restore the record from a backup")
	}
	if s.Format > format {
		return s, fmt.Errorf("the module's state has format %d, and this lazuli reads up to %d; upgrade lazuli", s.Format, format)
	}
	return s, nil
}

// replaceMachines also keeps the record's keys true: others may get the addresses of a machine
// that is gone, and a machine that was stopped may come back at another.
func (s *stored) replaceMachines(now machines, cluster *spec.Cluster, record *store.Record) {
	kept := map[string]string{}
	for name, was := range s.Machines {
		will, address := now[name], ssh.Address(was.host(name, cluster))
		if key, known := record.HostKeys[address]; known && will.ID == was.ID {
			kept[ssh.Address(will.host(name, cluster))] = key
		}
		delete(record.HostKeys, address)
		if will.ID != was.ID && !record.Founded { // Otherwise it has left.
			record.Hosts = slices.DeleteFunc(record.Hosts, func(h store.Host) bool { return h.Name == name })
		}
	}
	maps.Copy(record.HostKeys, kept)
	s.Machines = now
}

// store goes on after the context has ended, since what tofu has made must never be forgotten.
func (w *workspace) store(ctx context.Context, change func(*stored, *store.Record)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	next := w.stored
	var failure error
	err := w.run.State.Update(ctx, func(record *store.Record) {
		change(&next, record)
		var data []byte
		if data, failure = json.Marshal(next); failure == nil {
			record.Module = data
		}
	})
	if err = errors.Join(err, failure); err == nil {
		w.stored = next
	}
	return err
}

// readState returns a state file as it would be stored, or nil if there is none.
func readState(path string) (json.RawMessage, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	state, err := json.Marshal(json.RawMessage(text))
	if err != nil {
		return nil, errors.New("the file is incomplete")
	}
	return state, nil
}

// saveState stores the state file. If it cannot, the file outlives the workspace.
func (w *workspace) saveState(ctx context.Context) error {
	state, err := readState(w.stateFile())
	if err == nil && state != nil && !bytes.Equal(state, w.stored.State) {
		err = w.store(ctx, func(s *stored, _ *store.Record) { s.State = state })
	}
	if w.unsaved = err != nil; w.unsaved {
		return fmt.Errorf("the module's state could not be stored: %w. It is kept in %s, where the next apply or delete on this machine finds it", err, w.stateFile())
	}
	return nil
}

// keepSaving stores what tofu writes while it runs, in case we are killed.
func (w *workspace) keepSaving(ctx context.Context) (stop func()) {
	done := make(chan struct{})
	var saving sync.WaitGroup
	saving.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(saveEvery):
				_ = w.saveState(ctx) // The last save reports.
			}
		}
	})
	return func() {
		close(done)
		saving.Wait()
	}
}

// rescue takes up the state that an earlier run left on this machine and could not store.
func (w *workspace) rescue(ctx context.Context, path string) error {
	left, err := readState(path)
	switch {
	case err == nil && (left == nil || bytes.Equal(left, w.stored.State)):
		return nil
	case err == nil && succeeds(left, w.stored.State):
		w.run.Log.Warn(where, "taking up the state that an earlier run left in %s", path)
		return w.store(ctx, func(s *stored, _ *store.Record) { s.State = left })
	case w.run.DryRun:
		return nil
	}
	aside := fmt.Sprintf("%s-%d.tfstate", filepath.Dir(path), time.Now().Unix())
	w.run.Log.Warn(where, "an earlier run left a state that does not follow from the stored one. It is now %s; look in it for resources to import or delete", aside)
	return os.Rename(path, aside)
}

// succeeds reports whether a state is a later version of another.
func succeeds(later, earlier json.RawMessage) bool {
	var a, b struct {
		Lineage string `json:"lineage"`
		Serial  uint64 `json:"serial"`
	}
	return earlier == nil || json.Unmarshal(later, &a) == nil && json.Unmarshal(earlier, &b) == nil && a.Lineage == b.Lineage && a.Serial > b.Serial
}

package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"
)

const (
	recordSuffix = ".json"
	// locksDir also keeps drafts. A lock's empty file stays there: were it removed, two processes could lock different files.
	locksDir = ".locks"
)

// folder keeps NAME.json for each cluster. Its locks are the operating system's, so they end with their process.
type folder string

func openFolder(path string) (*Store, error) {
	if strings.Contains(path, "AccountKey=") || strings.Contains(path, "SharedAccessSignature=") {
		return nil, fmt.Errorf("the state's location is a connection string; give the container's URL, and its key in %s", keyVariable)
	}
	// A shell leaves the tilde in --state=~/clusters.
	if rest, inHome := strings.CutPrefix(filepath.ToSlash(path), "~/"); inHome {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, fmt.Errorf("finding %s: %w", path, err)
		}
		path = filepath.Join(home, rest)
	}
	dir, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("finding %s: %w", path, err)
	}
	return &Store{dir, folder(dir)}, nil
}

func (f folder) read(_ context.Context, name string) ([]byte, error) {
	file, err := os.Open(filepath.Join(string(f), name+recordSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readBounded(file)
}

func (f folder) list(context.Context) ([]string, error) {
	entries, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if name, found := strings.CutSuffix(entry.Name(), recordSuffix); found && !entry.IsDir() {
			names = append(names, name)
		}
	}
	return names, err
}

func (f folder) lock(ctx context.Context, name string, holder Holder, lost func(error)) (claim, []byte, error) {
	if err := os.MkdirAll(filepath.Join(string(f), locksDir), 0o700); err != nil {
		return nil, nil, fmt.Errorf("%w; give --state a folder that you can write to", err)
	}
	c := &folderClaim{folder: f, name: name, lost: lost}
	c.lock = flock.New(c.sidecar(".lock"), flock.SetPermissions(0o600))
	locked, err := c.lock.TryLock()
	if err != nil {
		return nil, nil, fmt.Errorf("locking it: %w", err)
	}
	if !locked {
		return nil, nil, &LockedError{c.holder()}
	}
	description, err := json.Marshal(holder)
	if err == nil {
		// Windows lets no one read a locked file, so the holder has its own.
		err = os.WriteFile(c.sidecar(".holder"), description, 0o600)
	}
	if err == nil {
		c.data, err = f.read(ctx, name)
	}
	if err != nil {
		return nil, nil, errors.Join(err, c.release())
	}
	return c, c.data, nil
}

type folderClaim struct {
	folder folder
	name   string
	lock   *flock.Flock
	lost   func(error)
	// data is what the file must still hold.
	data []byte
}

func (c *folderClaim) sidecar(suffix string) string {
	return filepath.Join(string(c.folder), locksDir, c.name+suffix)
}

// holder is empty if the other process has not described itself yet.
func (c *folderClaim) holder() (holder Holder) {
	if data, err := os.ReadFile(c.sidecar(".holder")); err != nil || json.Unmarshal(data, &holder) != nil {
		return Holder{}
	}
	return holder
}

func (c *folderClaim) write(ctx context.Context, data []byte) error {
	current, err := c.folder.read(ctx, c.name)
	if err != nil {
		return err
	}
	if !bytes.Equal(current, c.data) || !c.stillLocked() {
		c.lost(errChanged)
		return errChanged
	}
	path := filepath.Join(string(c.folder), c.name+recordSuffix)
	if data == nil {
		err = removeIfThere(path)
	} else if err = writeDraft(c.sidecar(".draft"), data); err == nil {
		err = os.Rename(c.sidecar(".draft"), path)
	}
	if err != nil {
		return err
	}
	c.data = data
	return syncDir(string(c.folder))
}

// stillLocked is false if someone removed the lock's file, after which another process can lock a new one.
func (c *folderClaim) stillLocked() bool {
	held, heldErr := c.lock.Stat()
	named, namedErr := os.Stat(c.lock.Path())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}

func (c *folderClaim) release() error {
	if !c.stillLocked() {
		return c.lock.Unlock()
	}
	return errors.Join(removeIfThere(c.sidecar(".draft")), removeIfThere(c.sidecar(".holder")), c.lock.Unlock())
}

// writeDraft makes a new file, so that its mode and owner are ours whatever was there.
func writeDraft(path string, data []byte) error {
	if err := removeIfThere(path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// syncDir makes a rename outlast a power cut. Windows has no such call.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

package asset

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

const (
	attempts   = 3
	retryPause = time.Second
	// maxSilence ends a download that has stalled. One that is only slow goes on.
	maxSilence = time.Minute
)

var errTooLarge = errors.New("it is too large")

// lastingError is a failure that another attempt would meet too.
type lastingError struct{ error }

func (e lastingError) Unwrap() error { return e.error }

// fetch returns a local file with the given checksum, or with any if that is "" and the file is local.
func (s *Store) fetch(ctx context.Context, from location, sum string, limit int64) (File, error) {
	return s.files.get(ctx, from.path+" "+sum, func() (File, error) {
		if from.path != "" {
			file, err := s.measure(ctx, from.path, limit)
			if err == nil && sum != "" && file.SHA256 != sum {
				err = fmt.Errorf("%s: %w", from, mismatch(file.SHA256, sum))
			}
			return file, err
		}
		if !sha256Pattern.MatchString(sum) {
			return File{}, fmt.Errorf("%s needs a sha256 of 64 hexadecimal digits", from)
		}
		cache, err := s.cache()
		if err != nil {
			return File{}, err
		}
		cached := filepath.Join(cache, sum)
		file, err := s.measure(ctx, cached, limit)
		if err == nil && file.SHA256 == sum {
			return file, nil
		}
		err = s.read(ctx, from, limit, func(body io.Reader) (err error) {
			file, err = save(cached, body, sum)
			return err
		})
		return file, err
	})
}

func mismatch(got, want string) error {
	return fmt.Errorf("its SHA-256 is %s, not %s; replace the file, or correct the checksum", got, want)
}

func (s *Store) measure(ctx context.Context, path string, limit int64) (File, error) {
	file, hash := File{Path: path}, sha256.New()
	err := s.read(ctx, location{path: path}, limit, func(body io.Reader) (err error) {
		file.Size, err = io.Copy(hash, body)
		return err
	})
	file.SHA256 = hex.EncodeToString(hash.Sum(nil))
	return file, err
}

// save writes a file in one step, unless a checksum is given and the content has another.
func save(path string, content io.Reader, sum string) (File, error) {
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return File{}, lastingError{err}
	}
	defer os.Remove(draft.Name())
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(draft, hash), content)
	if err := errors.Join(err, draft.Close()); err != nil {
		return File{}, err
	}
	file := File{Path: path, Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}
	if sum != "" && file.SHA256 != sum {
		return File{}, lastingError{mismatch(file.SHA256, sum)}
	}
	return file, os.Rename(draft.Name(), path)
}

// read hands a file's content to consume, again if a download fails on the way.
func (s *Store) read(ctx context.Context, from location, limit int64, consume func(io.Reader) error) error {
	if from.path != "" {
		return readLocal(from.path, limit, consume)
	}
	for attempt := 1; ; attempt++ {
		err := s.download(ctx, from.url, limit, consume)
		if err == nil {
			return nil
		}
		if _, lasting := errors.AsType[lastingError](err); lasting || attempt == attempts {
			return fmt.Errorf("%s: %w", from, err)
		}
		select {
		case <-time.After(time.Duration(attempt) * retryPause):
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", from, context.Cause(ctx))
		}
	}
}

func readLocal(path string, limit int64, consume func(io.Reader) error) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist; put the file there, or correct the spec", path)
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file; put one there, or correct the spec", path)
	case info.Size() > limit:
		return fmt.Errorf("%s: %w", path, tooLarge(limit))
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return consume(file)
}

func tooLarge(limit int64) error {
	return lastingError{fmt.Errorf("%w; the limit is %d MiB", errTooLarge, limit>>20)}
}

func (s *Store) download(ctx context.Context, address string, limit int64, consume func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("nothing arrived for %s", maxSilence)) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return lastingError{errors.New("correct it in the spec")}
	}
	// A server that calls a .tar.gz "gzip-encoded" would otherwise have it unpacked on the way.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := s.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		// The outer error quotes the whole URL.
		return fmt.Errorf("%w; check the network and HTTPS_PROXY, or use spec.assets.mirror or folder", failure.Err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return fmt.Errorf("the server answered %s; try again later", response.Status)
	case code != http.StatusOK:
		return lastingError{fmt.Errorf("the server answered %s; check the version, and spec.assets", response.Status)}
	case response.ContentLength > limit:
		return tooLarge(limit)
	}
	return consume(&watchedBody{body: response.Body, watchdog: watchdog, limit: limit})
}

type watchedBody struct {
	body        io.Reader
	watchdog    *time.Timer
	limit, size int64
}

func (w *watchedBody) Read(buffer []byte) (int, error) {
	n, err := w.body.Read(buffer)
	w.watchdog.Reset(maxSilence)
	if w.size += int64(n); w.size > w.limit {
		return n, tooLarge(w.limit)
	}
	return n, err
}

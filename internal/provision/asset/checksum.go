package asset

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

var sha256Pattern = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

// checksum returns the spec's checksum of a release, or else the published one.
func (s *Store) checksum(ctx context.Context, r Release) (string, error) {
	if r.SHA256 != "" {
		return r.SHA256, nil
	}
	return s.checksums.get(ctx, r.file.url+" "+r.file.path, func() (string, error) {
		var list bytes.Buffer
		err := s.read(ctx, r.checksums, userfile.MaxSize, func(body io.Reader) error {
			list.Reset()
			_, err := list.ReadFrom(body)
			return err
		})
		if err != nil {
			return "", fmt.Errorf("the checksum of %s: %w", r.Name, err)
		}
		file, err := url.Parse(r.file.url)
		if err != nil {
			return "", err
		}
		if sum := findChecksum(list.Bytes(), path.Base(file.Path)); sum != "" {
			return sum, nil
		}
		return "", fmt.Errorf("%s holds no SHA-256 of %s; correct it, or give sha256 in spec.assets.overrides", r.checksums, path.Base(file.Path))
	})
}

// findChecksum reads a lone checksum, or a list as sha256sum prints it.
func findChecksum(list []byte, name string) string {
	text, err := userfile.Text(list)
	if err != nil {
		return ""
	}
	if lone := strings.TrimSpace(string(text)); sha256Pattern.MatchString(lone) {
		return strings.ToLower(lone)
	}
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) == 2 && sha256Pattern.MatchString(words[0]) && path.Base(strings.TrimPrefix(words[1], "*")) == name {
			return strings.ToLower(words[0])
		}
	}
	return ""
}

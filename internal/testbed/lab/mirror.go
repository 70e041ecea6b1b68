//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

// mirror serves the kit's assets, and the files that a test publishes.
type mirror struct {
	server *http.Server
	// published holds the path of the file for each checksum.
	published sync.Map
}

func (m *mirror) start(ctx context.Context, assets string) (url string, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", Gateway+":0")
	if err != nil {
		return "", err
	}
	files := http.FileServer(http.Dir(assets))
	m.server = &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if file, found := m.published.Load(path.Base(path.Dir(r.URL.Path))); found {
			http.ServeFile(w, r, file.(string))
			return
		}
		files.ServeHTTP(w, r)
	})}
	go m.server.Serve(listener) //nolint:errcheck // It ends with Close.
	return "http://" + listener.Addr().String(), nil
}

// Publish lets hosts download a file of this machine's.
func (s *Site) Publish(file string) (url, checksum string, err error) {
	content, err := os.Open(file)
	if err != nil {
		return "", "", err
	}
	defer content.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, content); err != nil {
		return "", "", err
	}
	checksum = hex.EncodeToString(digest.Sum(nil))
	s.mirror.published.Store(checksum, file)
	return s.MirrorURL + "/" + checksum + "/" + filepath.Base(file), checksum, nil
}

// PublishArchives turns a cluster's image files into URLs, for machines that fetch their own.
func (s *Site) PublishArchives(c *spec.Cluster) (err error) {
	for i := range c.Spec.Images.Archives {
		if archive := &c.Spec.Images.Archives[i]; archive.File != "" {
			if archive.URL, archive.SHA256, err = s.Publish(archive.File); err != nil {
				return err
			}
			archive.File = ""
		}
	}
	return nil
}

// PublishProgram has a cluster take one of Lazuli's own assets from the build that testbed.ProgramPath gives.
func (s *Site) PublishProgram(ctx context.Context, c *spec.Cluster, name spec.AssetName) error {
	file, err := testbed.ProgramPath(ctx, string(name))
	if err != nil {
		return err
	}
	url, checksum, err := s.Publish(file)
	c.Spec.Assets.Overrides = append(c.Spec.Assets.Overrides, spec.AssetOverride{Name: name, URL: url, SHA256: checksum})
	return err
}

package asset

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	maxArchiveSize = 64 << 30
	maxIndexSize   = 4 << 20
)

// Archive is a checked tar file of images.
type Archive struct {
	Path    string
	Gzipped bool
	// Images are the full names that it gives to its images.
	Images []string
}

func locateArchive(c *spec.Cluster, archive spec.ImageArchive) location {
	if archive.File != "" {
		return location{path: archive.File}
	}
	return locate(spec.Assets{Folder: c.Spec.Assets.Folder}, archive.URL)
}

// IdentifyArchive returns an archive's name for messages, and its checksum. It downloads nothing.
func (s *Store) IdentifyArchive(ctx context.Context, c *spec.Cluster, archive spec.ImageArchive) (name, sha256 string, err error) {
	from := locateArchive(c, archive)
	if archive.SHA256 != "" {
		return path.Base(from.String()), archive.SHA256, nil
	}
	file, err := s.fetch(ctx, from, "", maxArchiveSize)
	return path.Base(from.String()), file.SHA256, err
}

// Archive returns an archive of images.
func (s *Store) Archive(ctx context.Context, c *spec.Cluster, archive spec.ImageArchive) (Archive, error) {
	from := locateArchive(c, archive)
	file, err := s.fetch(ctx, from, archive.SHA256, maxArchiveSize)
	if err != nil {
		return Archive{}, err
	}
	return s.archives.get(ctx, file.Path, func() (Archive, error) {
		found, err := readArchive(file.Path)
		if err != nil {
			return found, fmt.Errorf("%s is not an archive of images (%w); make one with 'docker save' or 'ctr images export', plain or gzipped", from, err)
		}
		return found, nil
	})
}

func readArchive(name string) (Archive, error) {
	archive := Archive{Path: name}
	file, err := os.Open(name)
	if err != nil {
		return archive, err
	}
	defer file.Close()
	var content io.Reader = file
	if plain, err := gzip.NewReader(file); err == nil {
		content, archive.Gzipped = plain, true
	} else if _, err := file.Seek(0, io.SeekStart); err != nil {
		return archive, err
	}
	archive.Images, err = imageNames(tar.NewReader(content))
	return archive, err
}

// imageNames reads the index of an OCI layout or, as containerd does only without one, Docker's manifest.
func imageNames(members *tar.Reader) ([]string, error) {
	var index *struct {
		Manifests []struct{ Annotations map[string]string }
	}
	var manifest []struct{ RepoTags []string }
	for {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		switch path.Clean(header.Name) {
		case "index.json":
			err = json.NewDecoder(io.LimitReader(members, maxIndexSize)).Decode(&index)
		case "manifest.json":
			err = json.NewDecoder(io.LimitReader(members, maxIndexSize)).Decode(&manifest)
		}
		if err != nil {
			return nil, err
		}
	}
	var names []string
	switch {
	case index != nil:
		for _, image := range index.Manifests {
			names = append(names, image.Annotations["io.containerd.image.name"])
		}
	case manifest != nil:
		for _, image := range manifest {
			names = append(names, image.RepoTags...)
		}
	default:
		return nil, errors.New("it has neither index.json nor manifest.json")
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	for i, name := range names {
		names[i] = FullImageName(name)
	}
	return names, nil
}

// FullImageName returns the name under which containerd keeps an image: with a registry, and with a digest or else a tag.
func FullImageName(image string) string {
	name, digest, pinned := strings.Cut(image, "@")
	tag := ":latest"
	if i := strings.LastIndex(name, ":"); i > strings.LastIndex(name, "/") {
		name, tag = name[:i], name[i:]
	}
	if pinned {
		tag = "@" + digest
	}
	registry, repository, found := strings.Cut(name, "/")
	if !found || (!strings.ContainsAny(registry, ".:") && registry != "localhost") {
		registry, repository = "docker.io", name
	}
	if registry == "docker.io" || registry == "index.docker.io" {
		if registry = "docker.io"; !strings.Contains(repository, "/") {
			repository = "library/" + repository
		}
	}
	return registry + "/" + repository + tag
}

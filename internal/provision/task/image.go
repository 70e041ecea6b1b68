package task

import (
	"context"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
)

// Images are images in containerd. They stay when the task goes.
type Images struct {
	// Archives are loaded once, and again if one of their images has gone.
	Archives []Archive
	// Names are pulled unless the host has them by then.
	Names []string
	// HostsDir holds the settings of registries, and Environment is a file of variables or "". Both are for ctr.
	HostsDir, Environment string
	// ThroughCRI pulls with crictl, so that containerd's logins apply.
	ThroughCRI bool
}

// Archive is a tar file of images.
type Archive struct {
	Name, SHA256 string
	// Fetch is called only if the host lacks the images.
	Fetch func(context.Context) (asset.Archive, error) `json:"-"`
}

func (t Images) probe() call { return call{"probe_images"} }

func (t Images) decide(found string, p *plan) error {
	var present []string
	loaded := map[string][]string{}
	for line := range strings.Lines(found) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "archive" {
			loaded[words[1]] = words[2:]
		} else {
			present = append(present, words...)
		}
	}
	missing := func(name string) bool { return !slices.Contains(present, asset.FullImageName(name)) }

	pull := "pull "
	for _, archive := range t.Archives {
		if indexOf(p.wanted, kindArchive, archive.SHA256) >= 0 {
			continue
		}
		p.keep(entry{Kind: kindArchive, Name: archive.SHA256})
		if names, known := loaded[archive.SHA256]; !known || slices.ContainsFunc(names, missing) {
			p.add(step{stage: stageLoad, slow: true, what: "load the images of " + archive.Name, stream: archive.stream})
			pull = "pull, unless an archive has it, "
		}
	}
	for _, name := range t.Names {
		if missing(name) {
			full := asset.FullImageName(name)
			present = append(present, full)
			p.add(step{
				stage: stagePull, slow: true, what: pull + name,
				call: call{"pull_image", full, t.HostsDir, t.Environment, strconv.FormatBool(t.ThroughCRI)},
			})
		}
	}
	return nil
}

func (a Archive) stream(ctx context.Context) (call, io.ReadCloser, error) {
	archive, err := a.Fetch(ctx)
	if err != nil {
		return nil, nil, err
	}
	file, err := os.Open(archive.Path)
	return call{"load_archive", a.SHA256, strconv.FormatBool(archive.Gzipped), strings.Join(archive.Images, " ")}, file, err
}

package task

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
)

// Asset is the programs of one download.
type Asset struct {
	Name, Version string
	// Variant tells apart selections from the same download.
	Variant string
	// Pin is the download's checksum, if the spec gives one.
	Pin string
	// AnyPin accepts whichever build of the version the host has.
	AnyPin bool
	// Shared leaves a program alone that something else has replaced.
	Shared bool
	Dir    string
	// Fetch is called only if the host lacks the programs.
	Fetch    func(context.Context) (asset.Programs, error) `json:"-"`
	Triggers []string
}

func (a Asset) probe() call { return call{"probe_asset", a.Name, strconv.FormatBool(a.Shared)} }

// stamp is what the host keeps to tell what it has.
func (a Asset) stamp(digest string) string {
	return strings.Join([]string{cmp.Or(a.Version, "-"), cmp.Or(a.Variant, "-"), cmp.Or(a.Pin, "-"), digest}, " ")
}

func (a Asset) satisfiedBy(found string) bool {
	has, wants := strings.Fields(found), strings.Fields(a.stamp("-"))
	if len(has) != len(wants) || has[0] != wants[0] || has[1] != wants[1] {
		return false
	}
	return a.AnyPin || has[2] == wants[2] || has[3] == a.Pin
}

func (a Asset) decide(found string, p *plan) error {
	p.keep(entry{Kind: kindAsset, Name: a.Name, Triggers: a.Triggers})
	if !a.satisfiedBy(found) {
		p.add(step{stage: stageInstall, slow: true, what: strings.TrimSpace("install " + a.Name + " " + a.Version), stream: a.stream}, a.Triggers...)
	}
	return nil
}

// stream sends the programs one after the other, so that they take one round trip and the host needs no tar.
func (a Asset) stream(ctx context.Context) (call, io.ReadCloser, error) {
	programs, err := a.Fetch(ctx)
	if err != nil {
		return nil, nil, err
	}
	c := call{"install_asset", a.Name, a.stamp(programs.SHA256)}
	input := &joinedFiles{}
	var readers []io.Reader
	for _, program := range programs.Files {
		file, err := os.Open(program.Path)
		if err != nil {
			return nil, nil, errors.Join(err, input.Close())
		}
		input.files, readers = append(input.files, file), append(readers, io.LimitReader(file, program.Size))
		c = append(c, path.Join(a.Dir, program.Name), strconv.FormatInt(program.Size, 10), program.SHA256)
	}
	input.Reader = io.MultiReader(readers...)
	return c, input, nil
}

type joinedFiles struct {
	io.Reader
	files []*os.File
}

func (j *joinedFiles) Close() error {
	var errs []error
	for _, file := range j.files {
		errs = append(errs, file.Close())
	}
	return errors.Join(errs...)
}

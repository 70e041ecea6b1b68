package asset

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	// maxProgramsSize bounds a download of programs, and what it unpacks to.
	maxProgramsSize = 2 << 30
	maxPrograms     = 200
)

var programName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+-]*$`)

// Programs is the programs of one download.
type Programs struct {
	// SHA256 is that of the download.
	SHA256 string
	Files  []File
}

// Programs returns the named programs of a release, or with no names all of them.
func (s *Store) Programs(ctx context.Context, r Release, names ...string) (Programs, error) {
	sum, err := s.checksum(ctx, r)
	if err != nil {
		return Programs{}, err
	}
	file, err := s.fetch(ctx, r.file, sum, maxProgramsSize)
	if err != nil {
		return Programs{}, err
	}
	if !r.archive {
		file.Name = string(r.Name)
		return Programs{SHA256: sum, Files: []File{file}}, nil
	}
	files, err := s.unpacked.get(ctx, sum+" "+strings.Join(names, " "), func() ([]File, error) {
		cache, err := s.cache()
		if err != nil {
			return nil, err
		}
		return unpack(file.Path, filepath.Join(cache, sum+".unpacked"), names)
	})
	if err != nil {
		return Programs{}, fmt.Errorf("%s: %w", r.file, err)
	}
	return Programs{SHA256: sum, Files: files}, nil
}

// unpack takes programs out of a .tar.gz. It follows no link and uses only the last part of a name, so
// nothing is written outside dir.
func unpack(archive, dir string, names []string) ([]File, error) {
	file, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return nil, errors.New("it is not a .tar.gz file; use the archive as its makers publish it")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	files, err := unpackMembers(tar.NewReader(plain), dir, names)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(files, func(f File) bool { return f.Name == name }) {
			return nil, fmt.Errorf("it holds no program %s; use the archive as its makers publish it", name)
		}
	}
	if len(files) == 0 {
		return nil, errors.New("it holds no programs; use the archive as its makers publish it")
	}
	return files, nil
}

func unpackMembers(members *tar.Reader, dir string, names []string) ([]File, error) {
	var files []File
	for room := int64(maxProgramsSize); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, fmt.Errorf("it is damaged: %w", err)
		}
		if room -= header.Size; room < 0 {
			return nil, tooLarge(maxProgramsSize)
		}
		name := path.Base(header.Name)
		wanted := slices.Contains(names, name) || (len(names) == 0 && header.Mode&0o100 != 0)
		if !wanted || header.Typeflag != tar.TypeReg || !programName.MatchString(name) {
			continue
		}
		if len(files) == maxPrograms || slices.ContainsFunc(files, func(f File) bool { return f.Name == name }) {
			return nil, fmt.Errorf("it holds %s twice, or more than %d programs; use the archive as its makers publish it", name, maxPrograms)
		}
		file, err := save(filepath.Join(dir, name), members, "")
		if err != nil {
			return nil, err
		}
		file.Name = name
		files = append(files, file)
	}
}

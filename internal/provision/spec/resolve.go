package spec

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"
)

// maxSourceSize leaves room for manifests full of CustomResourceDefinitions.
const maxSourceSize = 16 << 20

// Resolve returns a copy in which every Source is inline and has the syntax that its field needs.
// A secretRef is the file NAME/KEY under secretsDir.
func (c *Cluster) Resolve(secretsDir string) (*Cluster, error) {
	resolved := c.DeepCopy()
	var problems Problems
	for _, use := range resolved.sources() {
		text, err := use.resolve(secretsDir)
		if err != nil {
			problems.add(use.at, "%v", err)
		}
		*use.source = Source{Inline: text, Sensitive: use.source.Secret()}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return resolved, nil
}

func (u sourceUse) resolve(secretsDir string) (string, error) {
	origin, text, err := u.source.read(secretsDir)
	if err == nil && origin != "" {
		text, err = u.syntax.clean(text)
	}
	if err == nil && !utf8.ValidString(text) {
		err = errors.New("is not UTF-8 text; save it as UTF-8, or have a hook fetch a binary file")
	}
	if err == nil {
		text, err = u.syntax.check(text)
	}
	if err != nil && origin != "" {
		err = fmt.Errorf("%s %w", origin, err)
	}
	return text, err
}

// read also says where the text is from, or "" if it is inline. An error continues that phrase.
func (s *Source) read(secretsDir string) (origin, text string, err error) {
	switch {
	case s.File != "":
		text, err = readSourceFile(s.File)
		return "the file " + s.File, text, err
	case s.Env != "":
		text, isSet := os.LookupEnv(s.Env)
		if !isSet {
			err = errors.New("is not set; export it where lazuli runs")
		}
		return "the environment variable " + s.Env, text, err
	case s.SecretRef != nil:
		origin = fmt.Sprintf("the key %s of the Secret %s", s.SecretRef.Key, s.SecretRef.Name)
		file := filepath.Join(s.SecretRef.Name, s.SecretRef.Key)
		if secretsDir == "" || !filepath.IsLocal(file) {
			return origin, "", fmt.Errorf("is not at hand; give --secrets-dir a folder that has the file %s", file)
		}
		file = filepath.Join(secretsDir, file)
		text, err = readSourceFile(file)
		return origin + " (" + file + ")", text, err
	}
	return "", s.Inline, nil
}

func readSourceFile(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", unreadable(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSourceSize+1))
	if err != nil {
		return "", unreadable(err)
	}
	if len(content) > maxSourceSize {
		return "", errors.New("is larger than 16 MiB; check that it is the right file")
	}
	return string(content), nil
}

// unreadable continues a sentence that starts with the file's name.
func unreadable(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("does not exist; check the path")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot be read: %w", err)
}

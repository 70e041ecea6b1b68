package spec

import (
	"errors"
	"io"
	"os"

	"sigs.k8s.io/yaml"
)

// Load reads a Cluster and its InstanceGroups.
func Load(paths []string, _ io.Reader) (*Cluster, error) {
	if len(paths) != 1 {
		return nil, errors.New("give one file")
	}
	text, err := os.ReadFile(paths[0])
	if err != nil {
		return nil, err
	}
	return Parse(paths[0], text, "")
}

// Parse is Load for one text.
func Parse(_ string, text []byte, _ string) (*Cluster, error) {
	var c Cluster
	if err := yaml.UnmarshalStrict(text, &c); err != nil {
		return nil, err
	}
	c.Default()
	return &c, c.Validate()
}

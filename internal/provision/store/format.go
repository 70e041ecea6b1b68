package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

const (
	// format rises when a Record changes its meaning. A field that is only added needs no new one.
	format = 1
	// maxSize is the most that a Record may take as JSON.
	maxSize = 64 << 20
)

var errDamaged = errors.New("the record is damaged; restore it from a backup")

func encode(record *Record) ([]byte, error) {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return nil, err
	}
	if len(data) >= maxSize {
		return nil, errors.New("the record would be larger than 64 MiB; give long inline text as a file")
	}
	return append(data, '\n'), nil
}

// decode refuses what it does not fully understand, since saving would then drop it.
// The JSON package's errors may quote a key, so they are not passed on.
func decode(data []byte) (*Record, error) {
	data, err := userfile.Text(data)
	var head struct {
		Format int `json:"format"`
	}
	if err != nil || json.Unmarshal(data, &head) != nil || head.Format < 1 {
		return nil, errDamaged
	}
	if head.Format > format {
		return nil, fmt.Errorf("the record has format %d, and this lazuli reads up to %d; upgrade lazuli", head.Format, format)
	}
	record := &Record{HostKeys: map[string]string{}}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(record); err != nil {
		if name, found := strings.CutPrefix(err.Error(), "json: unknown field "); found {
			return nil, fmt.Errorf("the record has the field %.60s, which this lazuli does not know; upgrade lazuli", name)
		}
		return nil, errDamaged
	}
	if record.UID == "" {
		return nil, errDamaged
	}
	return record, nil
}

func readBounded(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if len(data) > maxSize {
		return nil, errors.New("the record is larger than 64 MiB; check that this is a store of lazuli's")
	}
	return data, err
}

package task

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
)

const (
	// UnitDir is where units and their drop-ins go. A change there has systemd reload.
	UnitDir = "/etc/systemd/system"

	maxDiffSize = 256 << 10
	blockLabel  = "lazuli"
	absent      = "absent"
)

// File is a whole file. One that was there before is kept, and put back when the task goes.
type File struct {
	Path    string
	Content string
	// Mode is octal. The default is 644, or 600 for a secret.
	Mode string
	// Secret keeps the content, old and new, out of diffs.
	Secret bool
	// Early writes it before packages are installed.
	Early bool
	// Triggers names the units and commands that read it.
	Triggers []string
}

func (f File) mode() string {
	if f.Mode == "" && f.Secret {
		return "600"
	}
	return octal(cmp.Or(f.Mode, "644"))
}

// octal returns a mode as stat prints it.
func octal(mode string) string { return cmp.Or(strings.TrimLeft(mode, "0"), "0") }

func (f File) probe() call {
	limit := maxDiffSize
	if f.Secret {
		limit = -1
	}
	return call{"probe_file", f.Path, host.Digest([]byte(f.Content)), strconv.Itoa(limit)}
}

func (f File) decide(found string, p *plan) error {
	triggers := f.Triggers
	if strings.HasPrefix(f.Path, UnitDir+"/") {
		triggers = append(slices.Clone(triggers), reload)
	}
	old, _ := p.previous(kindFile, f.Path)
	p.keep(entry{Kind: kindFile, Name: f.Path, Secret: f.Secret, Triggers: triggers})

	write := step{stage: stageWrite, what: "write " + f.Path, call: call{"write_file", f.Path, f.mode(), encode([]byte(f.Content))}}
	if f.Early {
		write.stage = stageEarly
	}
	state, rest, _ := strings.Cut(found, " ")
	switch state {
	case "directory":
		return fmt.Errorf("%s is a folder; move it away, or give the file another path", f.Path)
	case "same":
		if rest != f.mode() {
			write.what = fmt.Sprintf("give %s to root, with the mode %s", f.Path, f.mode())
			p.add(write)
		}
		return nil
	case absent:
		if !f.Secret {
			write.diff = diff(f.Path, nil, f.Content)
		}
	case "readable":
		if before, err := base64.StdEncoding.DecodeString(rest); err == nil && !f.Secret && !old.Secret {
			write.diff = diff(f.Path, before, f.Content)
		}
	}
	p.add(write, triggers...)
	return nil
}

func diff(path string, before []byte, after string) string {
	both := append(slices.Clone(before), after...)
	if len(after) > maxDiffSize || !utf8.Valid(both) || bytes.ContainsRune(both, 0) {
		return ""
	}
	return udiff.Unified(path, path, string(before), after)
}

// Block is Lazuli's lines in a file that others write too. Its comments start with #.
type Block struct {
	Path  string
	Lines []string
}

func (b Block) probe() call { return call{"read_block", b.Path, blockLabel} }

func (b Block) decide(found string, p *plan) error {
	p.keep(entry{Kind: kindBlock, Name: b.Path})
	if text := strings.Join(b.Lines, "\n"); text != found {
		if found != "" {
			found += "\n"
		}
		p.add(step{
			stage: stageWrite, what: "write Lazuli's lines in " + b.Path, diff: diff(b.Path, []byte(found), text+"\n"),
			call: call{"write_block", b.Path, blockLabel, text},
		})
	}
	return nil
}

// Directory is a folder. When the task goes, so does the folder, if the task made it and it is empty.
type Directory struct {
	Path string
	// Mode is octal. Without one, a folder that exists stays as it is.
	Mode string
}

func (d Directory) probe() call { return call{"probe_directory", d.Path} }

func (d Directory) decide(found string, p *plan) error {
	if found == "file" {
		return fmt.Errorf("%s is a file, and should be a folder; move it away", d.Path)
	}
	mode := octal(cmp.Or(d.Mode, "755"))
	change := step{stage: stageWrite, what: "make the folder " + d.Path, call: call{"make_directory", d.Path, mode}}
	changes := found == absent || (d.Mode != "" && found != mode)
	if _, known := p.previous(kindDirectory, d.Path); known || changes {
		p.keep(entry{Kind: kindDirectory, Name: d.Path, Before: found})
	}
	if found != absent {
		change.what = fmt.Sprintf("give %s the mode %s", d.Path, mode)
	}
	if changes {
		p.add(change)
	}
	return nil
}

// Link is a symbolic link, which is made only where there is nothing else.
type Link struct{ Path, Target string }

func (l Link) probe() call { return call{"probe_link", l.Path} }

func (l Link) decide(found string, p *plan) error {
	if _, known := p.previous(kindLink, l.Path); found == absent || (known && found == "to "+l.Target) {
		p.keep(entry{Kind: kindLink, Name: l.Path, Undo: []string{l.Target}})
	}
	if found == absent {
		p.add(step{stage: stageWrite, what: "link " + l.Path + " to " + l.Target, call: call{"make_link", l.Path, l.Target}})
	}
	return nil
}

package tofu

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
)

// stopTimeout is how long an interrupted tofu may take to finish what it has begun and write its state.
const stopTimeout = 2 * time.Minute

// environment leaves out those of the user's settings that would choose another state or plan, or log what providers are sent.
func (w *workspace) environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "TF_LOG") || strings.HasPrefix(variable, "TF_CLI_ARGS")
	})
	for _, variable := range w.run.Cluster.Spec.OpenTofu.Env {
		env = append(env, variable.Name+"="+variable.Value.Text())
	}
	return append(env, "TF_DATA_DIR="+filepath.Join(w.dir, "data"), "TF_WORKSPACE=default", "TF_IN_AUTOMATION=1", "CHECKPOINT_DISABLE=1", "PWD="+w.module)
}

// execute runs tofu. An error holds what it printed to standard error.
func (w *workspace) execute(ctx context.Context, stdout io.Writer, command string, args ...string) error {
	cmd := exec.CommandContext(ctx, w.program, append([]string{command, "-json", "-no-color"}, args...)...) //nolint:gosec // No shell reads them.
	var tail host.Tail
	// Secrets are hidden first, since the tail may start in the middle of one.
	stderr := &lineWriter{each: func(line string) { _, _ = io.WriteString(&tail, w.secrets.hide(line)+"\n") }}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.module, w.environment(), stdout, stderr
	cmd.WaitDelay = stopTimeout
	interruptGently(cmd)
	err := cmd.Run()
	stderr.flush()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("tofu %s was interrupted: %w", command, context.Cause(ctx))
	}
	return &exitError{command: command, cause: err, output: strings.TrimSpace(tail.String())}
}

// exitError is a tofu that ended with an error.
type exitError struct {
	command, output string
	cause           error
}

func (e *exitError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("tofu %s failed (%v)\n%s", e.command, e.cause, report.Printable(e.output)))
}

// decode runs a command that prints one JSON document.
func (w *workspace) decode(ctx context.Context, into any, command string, args ...string) error {
	var stdout bytes.Buffer
	if err := w.execute(ctx, &stdout, command, args...); err != nil {
		return err
	}
	if json.Unmarshal(stdout.Bytes(), into) != nil {
		return fmt.Errorf("tofu %s printed something unexpected; check that %s is OpenTofu 1.9 or later", command, w.program)
	}
	return nil
}

// event is a line of tofu's machine-readable output, in which no text is wrapped, so that secrets can be found.
type event struct {
	Type    string `json:"type"`
	Message string `json:"@message"`
	Hook    struct {
		Resource struct {
			Address string `json:"addr"`
		} `json:"resource"`
	} `json:"hook"`
	Diagnostic diagnostic `json:"diagnostic"`
}

type diagnostic struct {
	Severity string `json:"severity"`
	Summary  string `json:"summary"`
	Detail   string `json:"detail"`
	Address  string `json:"address"`
	Range    struct {
		Filename string `json:"filename"`
		Start    struct {
			Line int `json:"line"`
		} `json:"start"`
	} `json:"range"`
}

func (d diagnostic) String() string {
	parts := []string{"", d.Address, d.Summary, d.Detail}
	if d.Range.Filename != "" && d.Range.Filename != variablesFile {
		parts[0] = fmt.Sprintf("%s:%d", d.Range.Filename, d.Range.Start.Line)
	}
	return strings.TrimSpace(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
}

// follow runs a command and logs its progress. It returns the resources whose last action succeeded.
func (w *workspace) follow(ctx context.Context, command string, args ...string) (finished map[string]bool, err error) {
	finished = map[string]bool{}
	var problems []string
	stdout := &lineWriter{each: func(line string) {
		var e event
		if json.Unmarshal([]byte(line), &e) != nil {
			return
		}
		switch kind, _, _ := strings.Cut(e.Type, "_"); {
		case kind == "apply" || kind == "provision":
			finished[e.Hook.Resource.Address] = e.Type == "apply_complete"
			w.run.Log.Step(where, "%s", w.secrets.hide(e.Message))
		case e.Diagnostic.Severity == "error":
			problems = append(problems, w.secrets.hide(e.Diagnostic.String()))
		// A module need not declare our variables, and the user's are checked against the plan.
		case e.Diagnostic.Severity == "warning" && command == "plan" && !strings.Contains(e.Diagnostic.Summary, "for undeclared variable"):
			w.run.Log.Warn(where, "%s", w.secrets.hide(e.Diagnostic.String()))
		}
	}}
	err = w.execute(ctx, stdout, command, args...)
	if failed, ok := errors.AsType[*exitError](err); ok && problems != nil {
		failed.output = strings.Join(problems, "\n")
	}
	return finished, err
}

// lineWriter hands on whole lines.
type lineWriter struct {
	each    func(string)
	partial []byte
}

func (l *lineWriter) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		if l.partial = append(l.partial, line...); bytes.HasSuffix(line, []byte("\n")) {
			l.flush()
		}
	}
	return len(data), nil
}

func (l *lineWriter) flush() {
	l.each(strings.TrimRight(string(l.partial), "\r\n"))
	l.partial = l.partial[:0]
}

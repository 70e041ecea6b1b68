package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runOperator(t *testing.T, args ...string) (code int, output string) {
	t.Helper()
	var out bytes.Buffer
	return Run(t.Context(), append([]string{"lazuli", "operator"}, args...), Streams{Out: &out, Err: &out}), out.String()
}

func TestOperatorRefusesBadSettings(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for flag, want := range map[string]string{
		"--job-image=":              "--job-image is missing",
		"--job-pod={hostPID: true}": "hostPID",
		"--job-timeout=1s":          "--job-timeout",
		"--retry-after=0":           "--retry-after",
		"--kubeconfig-validity=1s":  "--kubeconfig-validity",
		"--namespaces=a b":          "--namespaces",
		"--webhook-key-file=key":    "--webhook-url",
		"--settle=0":                "finding the management cluster",
	} {
		if code, output := runOperator(t, "--kubeconfig", absent, "--job-image=lazuli", flag); code != exitError || !strings.Contains(output, want) {
			t.Errorf("%s: exited with %d and %q, want an error with %q", flag, code, output, want)
		}
	}
}

func TestAJobReportsOnlyAFailure(t *testing.T) {
	report, state := filepath.Join(t.TempDir(), "termination-log"), "--state="+t.TempDir()
	if code, output := runOperator(t, "report-to", report, "cluster", "get", state); code != exitNothing || !strings.Contains(output, "No cluster") {
		t.Errorf("exited with %d and %q", code, output)
	}
	if _, err := os.Stat(report); err == nil {
		t.Error("a command that succeeded left a report")
	}
	code, output := runOperator(t, "report-to", report, "cluster", "get", "demo", state)
	cause, err := os.ReadFile(report)
	if code != exitError || err != nil || !strings.HasPrefix(string(cause), "no such cluster") || !strings.Contains(output, string(cause)) {
		t.Errorf("exited with %d and %q; the report is %q, %v", code, output, cause, err)
	}
}

//go:build !unix

package tofu

import (
	"context"
	"os/exec"
)

// interruptGently leaves the interrupt to the console, since Windows cannot send one to a single process.
func interruptGently(cmd *exec.Cmd) { cmd.Cancel = nil }

func outliveTerminal(ctx context.Context) (_ context.Context, release func()) { return ctx, func() {} }

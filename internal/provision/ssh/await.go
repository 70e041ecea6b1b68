package ssh

import (
	"context"
	"errors"
	"fmt"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Await waits until a host that is booting lets us in, and tells of each new reason why it has not. Only a wrong
// key or a fault of ours ends the wait early: sshd may be up before the user and its keys are.
func (d *Dialer) Await(ctx context.Context, listed spec.Host, waiting func(reason error)) error {
	var reason error
	for wait := d.options.RetryPause; ; wait = min(2*wait, 10*d.options.RetryPause) {
		conn, err := d.Connect(ctx, listed)
		_, bastionDown := errors.AsType[bastionDownError](err)
		switch {
		case err == nil:
			return conn.Close()
		case ctx.Err() != nil:
		case !IsUnreachable(err) && !IsLoginRefused(err) && !bastionDown:
			return err
		case reason == nil || reason.Error() != err.Error():
			reason = err
			waiting(reason)
		}
		if err := pause(ctx, wait); err != nil && reason != nil {
			return fmt.Errorf("%w: %w", err, reason)
		} else if err != nil {
			return err
		}
	}
}

package join

import (
	"context"
	"errors"

	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
)

// Up makes this machine what its boot file says.
func Up(_ context.Context, bootFile string, _ node.Options) error {
	_, err := readBoot(bootFile)
	return errors.Join(err, errors.ErrUnsupported)
}

// Serve runs the join service of this control plane until the context ends.
func Serve(_ context.Context, bootFile string, _ *report.Log) error {
	_, err := readBoot(bootFile)
	return errors.Join(err, errors.ErrUnsupported)
}

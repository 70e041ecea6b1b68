package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/join"
	"github.com/lazuli-k8s/lazuli/internal/provision/listed"
	"github.com/lazuli-k8s/lazuli/internal/provision/manage"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

func (a *app) nodeCommand() *cobra.Command {
	return group(&cobra.Command{Use: "node", Short: "Make this machine a node"}, a.upCommand(), a.serveJoinsCommand())
}

type upFlags struct {
	name, credentials, boot string
	dryRun, warm            bool
}

func (a *app) upCommand() *cobra.Command {
	var up upFlags
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Prepare this machine, and join it to its cluster",
		Long: `Prepare this machine as its cluster's spec says, and join it. It needs root, and changes only
what differs.

The spec's first control plane starts the cluster, and keeps its keys in --state. Another
control plane needs that state. A worker needs it too, or --credentials.`,
		Example: `  sudo lazuli node up -f cluster.yaml --dry-run
  sudo lazuli node up -f cluster.yaml --name worker-3 --credentials join.conf`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.cluster.limited(func(ctx context.Context, _ []string) error { return a.up(ctx, up) }),
	}
	flags := cmd.Flags()
	a.cluster.addTo(flags)
	flags.StringVar(&up.name, "name", "", "This host's name in the spec. The default is its host name.")
	flags.StringVar(&up.credentials, "credentials", "", "A file from lazuli cluster kubeconfig --node.")
	flags.StringVar(&up.boot, "boot", "", "The file that an Azure machine's custom data writes, in place of a spec.")
	flags.BoolVar(&up.dryRun, "dry-run", false, "Show what would change, with diffs.")
	flags.BoolVar(&up.warm, "warm", false, "Install and pull, but join nothing: for an image, or a machine in reserve.")
	cmd.MarkFlagsOneRequired("filename", "boot")
	for _, other := range []string{"filename", "name", "credentials", "state"} {
		cmd.MarkFlagsMutuallyExclusive("boot", other)
	}
	return cmd
}

func (a *app) up(ctx context.Context, up upFlags) error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("this must run as root on the Linux machine that is to be a node; use sudo there")
	}
	result := outcome{Preview: up.dryRun, diffs: up.dryRun, consent: "Leave out --dry-run to go ahead."}
	if up.boot != "" {
		log := report.New(a.Err)
		return a.conclude(result, log, join.Up(ctx, up.boot, node.Options{Assets: asset.NewStore(asset.Options{}), DryRun: up.dryRun, Log: log, Warm: up.warm}))
	}
	local, err := up.local()
	if err != nil {
		return err
	}
	mode := changing
	if up.dryRun {
		mode = previewing
	}
	return a.withRun(ctx, nil, mode, func(ctx context.Context, r *run.Run) error {
		if err := manage.Check(r); err != nil {
			return err
		}
		return a.conclude(result, r.Log, listed.Up(ctx, r, local))
	})
}

func (up upFlags) local() (local listed.Local, err error) {
	local = listed.Local{Name: up.name, Warm: up.warm}
	if local.Name == "" {
		if local.Name, err = os.Hostname(); err != nil {
			return local, fmt.Errorf("%w; pass --name", err)
		}
	}
	if up.credentials != "" {
		if local.Access, err = readCredentials(up.credentials, local.Name); err != nil {
			return local, fmt.Errorf("--credentials %s: %w; get a file from `lazuli cluster kubeconfig --node %s`", up.credentials, err, local.Name)
		}
	}
	return local, nil
}

func readCredentials(path, name string) (pki.Access, error) {
	content, err := os.ReadFile(path)
	if err == nil {
		content, err = userfile.Text(content)
	}
	if err != nil {
		return pki.Access{}, err
	}
	access, err := pki.ParseAccess(content)
	if err != nil {
		return pki.Access{}, err
	}
	switch certificate, err := access.Client.Certificate(); {
	case err != nil:
		return pki.Access{}, err
	case certificate.Subject.CommonName != pki.Node(strings.ToLower(name)).Name:
		return pki.Access{}, fmt.Errorf("it is for %s", certificate.Subject.CommonName)
	case time.Now().After(certificate.NotAfter):
		return pki.Access{}, fmt.Errorf("it expired on %s", certificate.NotAfter.Format(time.RFC3339))
	}
	return access, nil
}

func (a *app) serveJoinsCommand() *cobra.Command {
	var boot string
	cmd := &cobra.Command{
		Use:   "serve-joins",
		Short: "Let in the Azure machines that prove who they are",
		Long:  `Let in the Azure machines that prove who they are. Each control plane on Azure runs this by itself.`,
		Args:  cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error { return join.Serve(cmd.Context(), boot, report.New(a.Err)) },
	}
	cmd.Flags().StringVar(&boot, "boot", "", "The file that the machine's custom data writes.")
	_ = cmd.MarkFlagRequired("boot") // It fails only for a flag that does not exist.
	return cmd
}

package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lazuli-k8s/lazuli/internal/provision/manage"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
)

func (a *app) clusterCommand() *cobra.Command {
	cmd := group(&cobra.Command{
		Use:     "cluster",
		Aliases: []string{"clusters"},
		Short:   "Make, change and delete a cluster from its spec",
		Long: `Make, change and delete a cluster from its spec: on Azure, on hosts that you list, or on
those of an OpenTofu module.

Pass the spec with -f, or a cluster's name to use the spec that was last applied. A command
that changes something only previews it, unless you add --yes. One that was interrupted
goes on when it is run again.`,
		Example: `  lazuli cluster init demo --on hosts >demo.yaml
  lazuli cluster apply -f demo.yaml --yes
  lazuli cluster kubeconfig demo --file demo.conf`,
	},
		a.initCommand(), a.applyCommand(), a.getCommand(), a.statusCommand(), a.validateCommand(), a.kubeconfigCommand(),
		a.upgradeCommand(), a.rollCommand(), a.renewCommand(), a.deleteCommand())
	a.cluster.addTo(cmd.PersistentFlags())
	return cmd
}

// changer completes a command that previews its changes, and makes them with --yes.
func (a *app) changer(cmd *cobra.Command, work func(context.Context, *run.Run) error) *cobra.Command {
	var yes, diffs bool
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), cobra.NoFileCompletions
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Make the changes.")
	cmd.Flags().BoolVar(&diffs, "diff", false, "Show how each file or object changes. Secrets are left out.")
	cmd.RunE = a.cluster.limited(func(ctx context.Context, args []string) error {
		mode := previewing
		if yes {
			mode = changing
		}
		return a.withRun(ctx, args, mode, func(ctx context.Context, r *run.Run) error {
			return a.conclude(outcome{Preview: !yes, diffs: diffs, consent: "Add --yes to go ahead."}, r.Log, work(ctx, r))
		})
	})
	return cmd
}

func (a *app) applyCommand() *cobra.Command {
	var roll, noValidate bool
	cmd := a.changer(&cobra.Command{
		Use:   "apply [NAME]",
		Short: "Make the cluster what its spec says",
		Long: `Make the cluster what its spec says, and wait until it is healthy.

Machines that have left the spec are drained and removed. No other is drained: a new
Kubernetes version, and on Azure any change to machines that exist, waits for --roll.`,
	}, func(ctx context.Context, r *run.Run) error {
		return manage.Apply(ctx, r, manage.ApplyOptions{Roll: roll, Validate: !noValidate})
	})
	cmd.Flags().BoolVar(&roll, "roll", false, "Also upgrade hosts, or on Azure replace the machines that are out of date.")
	cmd.Flags().BoolVar(&noValidate, "no-validate", false, "Do not wait for a healthy cluster at the end.")
	return cmd
}

func (a *app) upgradeCommand() *cobra.Command {
	return a.changer(&cobra.Command{
		Use:   "upgrade [NAME]",
		Short: "Move the cluster to the spec's Kubernetes version",
		Long: `Move the cluster to the spec's Kubernetes version, at most one minor version on. It is apply --roll.

On hosts, it saves a snapshot of etcd, upgrades each control plane, and then drains each node
and upgrades its kubelet. On Azure, it replaces the machines, control planes first.`,
	}, func(ctx context.Context, r *run.Run) error {
		return manage.Apply(ctx, r, manage.ApplyOptions{Roll: true, Validate: true})
	})
}

func (a *app) rollCommand() *cobra.Command {
	var options rollout.Options
	cmd := a.changer(&cobra.Command{
		Use:   "rolling-update [NAME]",
		Short: "Replace the machines on Azure that are out of date",
		Long: `Replace the machines on Azure that are out of date since the last apply: bastions, then
control planes one at a time, then workers. spec.rollingUpdate sets the pace.`,
	}, func(ctx context.Context, r *run.Run) error { return manage.Roll(ctx, r, options) })
	cmd.Flags().StringSliceVar(&options.Groups, "group", nil, "Only these groups.")
	cmd.Flags().BoolVar(&options.Force, "force", false, "Replace machines that are up to date too.")
	return cmd
}

func (a *app) renewCommand() *cobra.Command {
	return a.changer(&cobra.Command{
		Use:   "renew-certs [NAME]",
		Short: "Renew the certificates of the control plane and etcd",
		Long: `Renew the certificates of the control plane and etcd, under the same authorities.

On hosts, it works also after they have expired. On Azure, it replaces the control planes,
and so must be run before.`,
	}, manage.RenewCertificates)
}

func (a *app) deleteCommand() *cobra.Command {
	var skipUnreachable bool
	cmd := a.changer(&cobra.Command{
		Use:   "delete [NAME]",
		Short: "Delete the cluster and its state",
		Long: `Delete what was made for the cluster, and then its state. Listed hosts are reset, and lose
their pods, credentials and etcd's data.`,
	}, func(ctx context.Context, r *run.Run) error {
		// A deletion that is run again succeeds.
		if r.State.Record().Cluster == nil {
			r.Log.Warn("state", "it knows no cluster named %s; if there is one, check --state", r.Cluster.Name)
			return r.State.Delete(ctx)
		}
		return manage.Delete(ctx, r, skipUnreachable)
	})
	cmd.Flags().BoolVar(&skipUnreachable, "skip-unreachable", false, "Leave out the listed hosts that do not answer.")
	return cmd
}

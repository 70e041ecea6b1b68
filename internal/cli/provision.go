package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// clusterFlags say which cluster a command is about, and where its state is.
type clusterFlags struct {
	files      []string
	state      string
	secretsDir string
	timeout    time.Duration
}

func (c *clusterFlags) addTo(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&c.files, "filename", "f", nil, "A file with the Cluster or its InstanceGroups, or - for standard input. It may be repeated.")
	flags.StringVar(&c.state, "state", "", "A folder, or the URL of a blob container. The default is $LAZULI_STATE, or else a folder in your configuration.")
	flags.StringVar(&c.secretsDir, "secrets-dir", "", "The folder in which a secretRef is the file NAME/KEY.")
	flags.DurationVar(&c.timeout, "timeout", 0, "How long the command may take. The default is no limit.")
}

// access is what a command may do to a cluster.
type access int

const (
	// reading needs a cluster that the state knows, and previewing does not. Neither takes the lock.
	reading access = iota
	previewing
	changing
)

// limited gives a command's work the time limit, if there is one.
func (c *clusterFlags) limited(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if c.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("--timeout of %s has passed", c.timeout))
			defer cancel()
		}
		err := work(ctx, args)
		if err == nil || errors.Is(err, errFound) {
			return err
		}
		text := err.Error()
		if cause := context.Cause(ctx); cause != nil {
			text = fmt.Sprintf("%s\nStopped: %v. The same command goes on from here.", text, cause)
		}
		// Run's advice on deadlines is for the other commands.
		return errors.New(report.Printable(text))
	}
}

// declared returns the cluster's name, and its spec if files give one.
func (a *app) declared(args []string) (string, *spec.Cluster, error) {
	if len(a.cluster.files) == 0 {
		if len(args) == 0 {
			return "", nil, errors.New("name a cluster, or pass its spec with -f; `lazuli cluster get` lists the stored ones")
		}
		return args[0], nil, nil
	}
	cluster, err := spec.Load(a.cluster.files, a.In)
	if err != nil {
		return "", nil, err
	}
	if len(args) > 0 && args[0] != cluster.Name {
		return "", nil, fmt.Errorf("the spec is of the cluster %s, not %s; leave out the name or -f", cluster.Name, args[0])
	}
	return cluster.Name, cluster, nil
}

func (a *app) openStore(ctx context.Context, log *report.Log) (*store.Store, error) {
	return store.Open(ctx, a.cluster.state, store.Options{Waiting: func(holder store.Holder) {
		log.Step("state", "locked by %v; waiting to see whether that run is alive", holder)
	}})
}

// withRun opens a cluster's state for one command.
func (a *app) withRun(ctx context.Context, args []string, mode access, work func(context.Context, *run.Run) error) (err error) {
	name, declared, err := a.declared(args)
	if err != nil {
		return err
	}
	log := report.New(a.Err)
	states, err := a.openStore(ctx, log)
	if err != nil {
		return err
	}
	if declared == nil || mode == reading {
		if _, err := states.Get(ctx, name); err != nil {
			return err
		}
	}
	start := states.Preview
	if mode == changing {
		start = states.Lock
	}
	session, err := start(ctx, name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	if declared == nil {
		if declared = session.Record().Cluster; declared == nil {
			return fmt.Errorf("no spec of %s has been applied yet; pass it with -f", name)
		}
		declared.Default()
	}
	cluster, err := declared.Resolve(a.cluster.secretsDir)
	if err != nil {
		return err
	}
	r := &run.Run{Cluster: cluster, Declared: declared, State: session, DryRun: mode != changing, Log: log, Assets: asset.NewStore(asset.Options{})}
	err = work(session.Context(), r)
	if cause := context.Cause(session.Context()); err != nil && errors.Is(cause, store.ErrLockLost) && !errors.Is(err, cause) {
		return errors.Join(err, cause)
	}
	return err
}

// group returns a command that only holds others.
func group(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return fmt.Errorf("there is no command %q; see %s --help", args[0], cmd.CommandPath())
	}
	cmd.AddCommand(commands...)
	return cmd
}

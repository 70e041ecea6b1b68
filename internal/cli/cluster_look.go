package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lazuli-k8s/lazuli/internal/provision/health"
	"github.com/lazuli-k8s/lazuli/internal/provision/manage"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// stored reads a cluster's record, and no secret that its spec refers to.
func (a *app) stored(ctx context.Context, args []string) (*store.Record, error) {
	name, _, err := a.declared(args)
	if err != nil {
		return nil, err
	}
	states, err := a.openStore(ctx, report.New(a.Err))
	if err != nil {
		return nil, err
	}
	record, err := states.Get(ctx, name)
	if err == nil && record.Cluster == nil {
		return nil, fmt.Errorf("no spec of %s has been applied yet", name)
	}
	return record, err
}

func (a *app) getCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get [NAME]",
		Aliases: []string{"list", "ls"},
		Short:   "List the stored clusters, or print one's spec",
		Long: `List the stored clusters, or print the spec that was last applied to one, with its defaults.
Inline text that may be a secret is left out. It exits with 1 if there is no such cluster.`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.cluster.limited(func(ctx context.Context, args []string) error {
			if len(args) == 0 && len(a.cluster.files) == 0 {
				return a.listClusters(ctx)
			}
			record, err := a.stored(ctx, args)
			if err != nil {
				return err
			}
			if a.output == formatTable {
				a.output = formatYAML
			}
			return show(a, record.Cluster.Redacted(), nil)
		}),
	}
}

// summary is one line of the list of clusters.
type summary struct {
	Name           string `json:"name"`
	Infrastructure string `json:"infrastructure,omitempty"`
	Kubernetes     string `json:"kubernetesVersion,omitempty"`
	Server         string `json:"server,omitempty"`
}

func (a *app) listClusters(ctx context.Context) error {
	states, err := a.openStore(ctx, report.New(a.Err))
	if err != nil {
		return err
	}
	names, err := states.List(ctx)
	if err != nil {
		return err
	}
	clusters := []summary{}
	for _, name := range names {
		record, getErr := states.Get(ctx, name)
		if err = errors.Join(err, getErr); getErr != nil {
			continue
		}
		line := summary{Name: name, Server: record.Server}
		if c := record.Cluster; c != nil {
			line.Infrastructure, line.Kubernetes = infrastructureOf(c), c.Spec.KubernetesVersion
		}
		clusters = append(clusters, line)
	}
	return errors.Join(err, show(a, clusters, func(p *page, clusters []summary) {
		if len(clusters) == 0 {
			p.line(cell{plain, fmt.Sprintf("No cluster is stored in %s.", states)})
			return
		}
		rows := [][]cell{{{bold, "NAME"}, {bold, "ON"}, {bold, "KUBERNETES"}, {bold, "SERVER"}}}
		for _, c := range clusters {
			rows = append(rows, []cell{{plain, c.Name}, {plain, c.Infrastructure}, {plain, c.Kubernetes}, {plain, c.Server}})
		}
		p.table("", rows)
	}))
}

func infrastructureOf(c *spec.Cluster) string {
	switch {
	case c.Spec.Azure != nil:
		return string(spec.OnAzure)
	case c.Spec.OpenTofu != nil:
		return string(spec.OnOpenTofu)
	}
	return string(spec.OnHosts)
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the machines, etcd and certificates, and what is wrong",
		Long: `Show the machines, when certificates expire and, except on Azure, etcd's members. It exits with 2
if anything is wrong, or a certificate has less than 30 days left.`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.cluster.limited(func(ctx context.Context, args []string) error {
			return a.withRun(ctx, args, reading, func(ctx context.Context, r *run.Run) error {
				status, err := manage.Look(ctx, r)
				if err == nil {
					err = show(a, status, drawStatus)
				}
				if err == nil && len(status.Problems) > 0 {
					return errFound
				}
				return err
			})
		}),
	}
}

func drawStatus(p *page, status manage.Status) {
	p.line(cell{bold, "Cluster " + status.Name}, cell{plain, "  " + status.Server})
	p.line()
	rows := [][]cell{{{bold, "MACHINE"}, {bold, "GROUP"}, {bold, "ROLE"}, {bold, "NODE"}, {bold, "KUBELET"}, {bold, "ETCD"}, {bold, "CERTIFICATES UNTIL"}}}
	for _, m := range status.Machines {
		var vote, until string
		if member, found := status.Etcd.Find(m.Name, ""); found {
			vote = map[bool]string{true: "healthy", false: "down"}[member.Healthy]
		}
		if !m.Expires.IsZero() {
			until = m.Expires.UTC().Format(time.DateOnly)
		}
		rows = append(rows, []cell{{plain, m.Name}, {plain, m.Group}, {plain, string(m.Role)}, {plain, m.Node}, {plain, m.Kubelet}, {plain, vote}, {plain, until}})
	}
	p.table("", rows)
	p.line()
	drawProblems(p, health.Report{Problems: status.Problems})
}

func drawProblems(p *page, found health.Report) {
	for _, problem := range found.Problems {
		p.line(cell{red, "! "}, cell{plain, problem.String()})
	}
	if found.Healthy() {
		p.line(cell{green, "The cluster is healthy."})
	}
}

func (a *app) validateCommand() *cobra.Command {
	var wait, interval time.Duration
	var times int32
	cmd := &cobra.Command{
		Use:   "validate [NAME]",
		Short: "Wait until the expected nodes and system pods are ready",
		Long: `Wait until the expected nodes and system pods are ready. If they are not in time, it says
what is missing and exits with 2. The flags take the place of spec.validation.`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.DurationVar(&wait, "wait", 0, "How long to wait. With 0s it looks once.")
	flags.DurationVar(&interval, "interval", 0, "The time between looks.")
	flags.Int32Var(&times, "count", 0, "How many looks in a row must find it healthy.")
	cmd.RunE = a.cluster.limited(func(ctx context.Context, args []string) error {
		if wait < 0 || flags.Changed("interval") && interval <= 0 || flags.Changed("count") && times <= 0 {
			return errors.New("--interval and --count must be more than 0, and --wait no less")
		}
		return a.withRun(ctx, args, reading, func(ctx context.Context, r *run.Run) error {
			settings := &r.Cluster.Spec.Validation
			if flags.Changed("wait") {
				settings.Timeout.Duration = wait
			}
			settings.PollInterval.Duration, settings.Count = cmp.Or(interval, settings.PollInterval.Duration), cmp.Or(times, settings.Count)
			found, err := manage.Validate(ctx, r)
			if err != nil && !errors.Is(err, health.ErrUnhealthy) {
				return err
			}
			found.Problems = append([]health.Problem{}, found.Problems...)
			if err := show(a, found, drawProblems); err != nil || found.Healthy() {
				return err
			}
			return errFound
		})
	})
	return cmd
}

// Package cli is the lazuli program: its commands, their flags and their
// output. What they find out is the job of package diagnose, and what they
// build that of the packages under provision.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/lazuli-k8s/lazuli/internal/version"
)

// Streams are the program's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// errFound ends a command that worked, and has printed something to act on.
var errFound = errors.New("found something")

// The exit codes of every command.
const (
	exitNothing = 0
	exitError   = 1
	exitFound   = 2
)

// app is what the commands share.
type app struct {
	Streams
	target  targetFlags
	cluster clusterFlags
	output  format
	timeout time.Duration
}

// Run runs the command line, whose first word is the program, and returns the exit code.
func Run(ctx context.Context, args []string, streams Streams) int {
	root := (&app{Streams: streams, output: formatTable}).root()
	args = asPlugin(root, args)
	root.SetArgs(args)
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return exitNothing
	case errors.Is(err, errFound):
		return exitFound
	case errors.Is(err, context.DeadlineExceeded):
		fmt.Fprintf(streams.Err, "Error: %v; check that the API server and Azure can be reached from here, or raise --timeout\n", err)
	default:
		fmt.Fprintln(streams.Err, "Error:", err)
	}
	return exitError
}

// asPlugin reads the name that kubectl found the program under, and returns its arguments.
func asPlugin(root *cobra.Command, args []string) []string {
	switch strings.TrimSuffix(filepath.Base(args[0]), ".exe") {
	case "kubectl-lazuli":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl lazuli"}
	case "kubectl_complete-lazuli":
		return append([]string{cobra.ShellCompRequestCmd}, args[1:]...)
	}
	return args[1:]
}

func (a *app) root() *cobra.Command {
	var verbosity int
	root := &cobra.Command{
		Use:   "lazuli",
		Short: "Build Kubernetes clusters, and look into those on Azure",
		Long: `Build Kubernetes clusters, and look into those on Azure.

plan, doctor, explain and disk change nothing. They read the controller's flags from its Pod
in kube-system, and the cloud config from its Secret; flags given here win. Every command
exits with 0 if there is nothing to act on, with 2 if there is, and with 1 on an error.`,
		Version:       version.Line(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			return setUpLogs(verbosity, a.Err)
		},
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.VarP(&a.output, "output", "o", "The output format: table, json or yaml.")
	flags.IntVarP(&verbosity, "v", "v", 0, "Print the controller's log at this level, from 1, on standard error.")
	looking := pflag.NewFlagSet("looking", pflag.ContinueOnError)
	a.target.addTo(looking)
	looking.DurationVar(&a.timeout, "timeout", 5*time.Minute, "How long a command may take.")
	for _, cmd := range []*cobra.Command{a.planCommand(), a.doctorCommand(), a.explainCommand(), a.diskCommand()} {
		cmd.PersistentFlags().AddFlagSet(looking)
		root.AddCommand(cmd)
		a.addCompletions(cmd)
	}
	root.AddCommand(a.clusterCommand(), a.nodeCommand(), a.operatorCommand())
	return root
}

// setUpLogs silences the controller's packages, which log what they would do as if they did it.
func setUpLogs(verbosity int, to io.Writer) error {
	if verbosity <= 0 {
		klog.SetLogger(klog.Logger{})
		return nil
	}
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	klog.SetOutput(to)
	return flags.Set("v", strconv.Itoa(verbosity))
}

// within gives a command's work its time limit.
func (a *app) within(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), a.timeout)
		defer cancel()
		return work(ctx, args)
	}
}

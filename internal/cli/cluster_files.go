package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func (a *app) initCommand() *cobra.Command {
	var on string
	cmd := &cobra.Command{
		Use:   "init NAME",
		Short: "Write a commented starter spec",
		Long:  `Write a commented starter spec to standard output, or to the new file that -f names.`,
		Args:  cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			text, err := spec.Starter(args[0], spec.Infrastructure(strings.ToLower(on)))
			switch files := a.cluster.files; {
			case err != nil:
			case len(files) > 1:
				err = errors.New("a starter is one file; pass -f once")
			case len(files) == 0 || files[0] == "-":
				_, err = a.Out.Write(text)
			default:
				if err = writeNew(files[0], text); err == nil {
					fmt.Fprintf(a.Err, "Wrote %s. Fill it in, and run: lazuli cluster apply -f %[1]s\n", files[0])
				}
			}
			return err
		},
	}
	cmd.Flags().StringVar(&on, "on", string(spec.OnAzure), "Where the machines come from: azure, hosts or opentofu.")
	return cmd
}

func writeNew(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) //nolint:gosec // A starter holds no secret.
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s exists; name another file", path)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func (a *app) kubeconfigCommand() *cobra.Command {
	var file, node string
	var validity time.Duration
	cmd := &cobra.Command{
		Use:   "kubeconfig [NAME]",
		Short: "Issue an administrator's kubeconfig",
		Long: `Issue an administrator's kubeconfig, which holds a private key. It goes to --file, which only
you may read, or to standard output if that is no terminal.`,
		Example: `  lazuli cluster kubeconfig demo --file demo.conf
  lazuli cluster kubeconfig demo --node worker-3 --file join.conf`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.StringVar(&file, "file", "", "The file to write. It must be new, or a kubeconfig of this cluster alone.")
	flags.DurationVar(&validity, "validity", 24*time.Hour, "How long it works. It cannot be revoked. With --node the default is 1h.")
	flags.StringVar(&node, "node", "", "Issue one with which only this node can join, for lazuli node up --credentials.")
	cmd.RunE = a.cluster.limited(func(ctx context.Context, args []string) error {
		if out, ok := a.Out.(*os.File); file == "" && ok && term.IsTerminal(int(out.Fd())) {
			return errors.New("a kubeconfig holds a private key, so it is not shown; pass --file, or redirect the output")
		}
		if validity <= 0 {
			return errors.New("--validity must be more than 0")
		}
		record, err := a.stored(ctx, args)
		if err != nil {
			return err
		}
		access, err := record.Access(validity)
		if err == nil && node != "" {
			if !flags.Changed("validity") {
				validity = bootstrap.JoinValidity
			}
			access.Client, err = record.Authorities.Kubernetes.Issue(pki.Node(strings.ToLower(node)), validity)
		}
		if err != nil {
			return err
		}
		content, err := access.Kubeconfig()
		if err != nil {
			return err
		}
		if file == "" {
			_, err = a.Out.Write(content)
			return err
		}
		return writeKubeconfig(file, access.Cluster, content)
	})
	return cmd
}

// writeKubeconfig never replaces a file that holds anything else, such as the user's other clusters.
func writeKubeconfig(path, cluster string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && len(old) > 0 {
		if config, err := clientcmd.Load(old); err != nil || len(config.Clusters) != 1 || len(config.AuthInfos) != 1 || config.Clusters[cluster] == nil {
			return fmt.Errorf("%s holds something other than this cluster's kubeconfig; name another file, and add it to KUBECONFIG", path)
		}
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".lazuli-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

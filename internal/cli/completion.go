package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// completionTimeout keeps a shell from hanging on a cluster that is down.
const completionTimeout = 5 * time.Second

func (a *app) addCompletions(cmd *cobra.Command) {
	// Registering fails only for a flag that does not exist, or that commands share and has been registered.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{string(formatTable), string(formatJSON), string(formatYAML)}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		raw, _ := a.target.kubeconfig().RawConfig()
		return slices.Sorted(maps.Keys(raw.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	_ = cmd.RegisterFlagCompletionFunc("namespace", a.completeFromCluster(func(ctx context.Context, client kubernetes.Interface, _ string) (names []string) {
		if list, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{}); err == nil {
			for _, namespace := range list.Items {
				names = append(names, namespace.Name)
			}
		}
		return names
	}))
}

// completeFromCluster offers what list returns, and nothing if the cluster cannot be reached.
func (a *app) completeFromCluster(list func(ctx context.Context, client kubernetes.Interface, namespace string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		client, namespace, err := a.target.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return list(ctx, client, namespace), cobra.ShellCompDirectiveNoFileComp
	}
}

package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/operator"
)

func (a *app) operatorCommand() *cobra.Command {
	var options operator.Options
	var pod string
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	cmd := &cobra.Command{
		Use:   "operator",
		Short: "Make Cluster objects come true, by running apply and delete in Jobs",
		Long: `Make Cluster objects come true, by running apply and delete in Jobs. It runs until it is stopped.
The chart in deploy/operator installs it.`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "The management cluster's kubeconfig. The default is $KUBECONFIG, your own, or the pod's service account.")
	flags.StringSliceVar(&options.Namespaces, "namespaces", nil, "The namespaces whose Clusters it serves. The default is all.")
	flags.StringVar(&options.JobImage, "job-image", "", "The Jobs' image. It needs lazuli on its PATH, and for spec.openTofu also tofu.")
	flags.StringVar(&pod, "job-pod", "", "Settings of the Jobs' pods, as YAML or JSON: the keys of job.pod in the chart's values.")
	flags.DurationVar(&options.JobTimeout, "job-timeout", 12*time.Hour, "How long a Job may take. The next goes on from where it stopped.")
	flags.DurationVar(&options.Settle, "settle", 5*time.Second, "How long a change must stand before its Job starts.")
	flags.DurationVar(&options.RetryAfter, "retry-after", 30*time.Second, "The wait after a failed Job. It doubles with each failure, six times at most.")
	flags.DurationVar(&options.KubeconfigValidity, "kubeconfig-validity", 168*time.Hour, "How long a kubeconfig works. It is renewed half-way.")
	flags.StringVar(&options.WebhookURL, "webhook-url", "", "Where to post each change of a Cluster's conditions.")
	flags.StringVar(&options.WebhookKeyFile, "webhook-key-file", "", "The file with the key that signs those posts.")
	flags.BoolVar(&options.LeaderElect, "leader-elect", true, "Act only while holding the Lease lazuli-operator.")
	flags.StringVar(&options.LeaseNamespace, "lease-namespace", "", "That Lease's namespace. The default is the pod's, or the kubeconfig's.")
	flags.StringVar(&options.ProbeAddress, "probe-address", ":8081", "Where /healthz and /readyz are served, or 0 for nowhere.")
	flags.StringVar(&options.MetricsAddress, "metrics-address", ":8080", "Where /metrics is served, or 0 for nowhere.")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := yaml.UnmarshalStrict([]byte(pod), &options.JobPod); err != nil {
			return fmt.Errorf("--job-pod: %w; job.pod in the chart's values.yaml lists its keys", err)
		}
		if err := options.Check(); err != nil {
			return err
		}
		loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
		config, err := loader.ClientConfig()
		if err == nil && options.LeaseNamespace == "" {
			options.LeaseNamespace, _, err = loader.Namespace()
		}
		if err != nil {
			return fmt.Errorf("finding the management cluster: %w; pass --kubeconfig", err)
		}
		verbosity, _ := cmd.Flags().GetInt("v") // The root has it.
		log := textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(a.Err), textlogger.Verbosity(verbosity)))
		klog.SetLogger(log)
		ctrllog.SetLogger(log)
		return operator.Run(klog.NewContext(cmd.Context(), log), config, options)
	}
	cmd.AddCommand(a.reportCommand())
	return cmd
}

// maxReport is what the kubelet keeps of a termination message. Of a longer one it would keep the end.
const maxReport = 4096

// reportCommand is how a Job runs a command. The end of its log would not do for the cause of a
// failure, since the list of changes that were made comes there too.
func (a *app) reportCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "report-to FILE COMMAND...",
		Short:  "Run a command of lazuli's, and if it fails write why to a file",
		Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var output bytes.Buffer
			root := (&app{Streams: Streams{a.In, io.MultiWriter(a.Out, &output), a.Err}, output: formatTable}).root()
			root.SetArgs(args[1:])
			err := root.ExecuteContext(cmd.Context())
			if err == nil {
				return nil
			}
			cause := err.Error()
			if errors.Is(err, errFound) {
				cause = output.String()
			}
			cause = strings.ToValidUTF8(cause[:min(len(cause), maxReport)], "")
			return errors.Join(err, os.WriteFile(args[0], []byte(cause), 0o600))
		},
	}
}

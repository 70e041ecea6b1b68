// Package operator makes each Cluster object come true, by running lazuli cluster apply and delete in Jobs.
// One reconcile observes all that bears on a Cluster, decides on a plan without I/O, and carries it out.
package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Options are the operator's settings. Each is the flag of the same name.
type Options struct {
	// Namespaces is empty for all.
	Namespaces []string

	JobImage   string
	JobPod     JobPod
	JobTimeout time.Duration
	// Settle is how long a change must stand before its Job starts, so that objects which are applied together count together.
	Settle time.Duration
	// RetryAfter is the wait after a Job's first failure.
	RetryAfter         time.Duration
	KubeconfigValidity time.Duration

	WebhookURL, WebhookKeyFile string

	LeaderElect bool
	// LeaseNamespace is by default the pod's own.
	LeaseNamespace string
	// An address of "0" serves nothing.
	ProbeAddress, MetricsAddress string
}

// Check reports the settings that cannot work.
func (o *Options) Check() error {
	var mistakes []error
	need := func(ok bool, format string, values ...any) {
		if !ok {
			mistakes = append(mistakes, fmt.Errorf(format, values...))
		}
	}
	need(o.JobImage != "", "--job-image is missing; name an image that has lazuli on its PATH")
	need(o.JobTimeout >= time.Minute, "--job-timeout must be at least 1m")
	need(o.Settle >= 0, "--settle must not be negative")
	need(o.RetryAfter >= time.Second && o.RetryAfter <= time.Hour, "--retry-after must be from 1s to 1h")
	need(o.KubeconfigValidity >= 10*time.Minute, "--kubeconfig-validity must be at least 10m")
	need(o.WebhookURL != "" || o.WebhookKeyFile == "", "--webhook-key-file has no effect without --webhook-url")
	for _, name := range o.Namespaces {
		need(len(validation.IsDNS1123Label(name)) == 0, "--namespaces has %q, which is no namespace's name; put only commas between names", name)
	}
	return errors.Join(mistakes...)
}

// Run reconciles until ctx ends or the lease is lost. It logs to the logger of ctx.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	r := &reconciler{options: &options, announcer: &announcer{}}
	var err error
	if options.WebhookURL != "" {
		if r.announcer.webhook, err = newWebhook(options.WebhookURL, options.WebhookKeyFile); err != nil {
			return err
		}
	}
	config = rest.CopyConfig(config)
	// The few workers bound the load, and the API server's fairness does the rest.
	config.UserAgent, config.QPS = operatorName, -1
	log := klog.FromContext(ctx)
	mgr, err := manager.New(config, manager.Options{
		Logger:                 log,
		BaseContext:            func() context.Context { return context.WithoutCancel(ctx) },
		Cache:                  cacheOptions(options.Namespaces),
		Metrics:                metricsserver.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress: options.ProbeAddress,
		LeaderElection:         options.LeaderElect, LeaderElectionID: operatorName, LeaderElectionNamespace: options.LeaseNamespace, LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return fmt.Errorf("starting the operator: %w", err)
	}
	for _, kind := range []string{spec.KindCluster, spec.KindInstanceGroup} {
		if _, err := mgr.GetRESTMapper().RESTMapping(ourKind(kind).GroupKind(), spec.Version); meta.IsNoMatchError(err) {
			return fmt.Errorf("this cluster does not know the kind %s; run kubectl apply --server-side -f deploy/operator/crds", kind)
		}
	}
	r.announcer.events = mgr.GetEventRecorder(operatorName)
	if r.client, err = client.New(config, client.Options{HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()}); err != nil {
		return err
	}
	if r.announcer.webhook != nil {
		err = mgr.Add(r.announcer.webhook)
	}
	if err := errors.Join(err, r.watch(mgr), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

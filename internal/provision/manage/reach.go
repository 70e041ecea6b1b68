package manage

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/azure"
	"github.com/lazuli-k8s/lazuli/internal/provision/health"
	"github.com/lazuli-k8s/lazuli/internal/provision/listed"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/tofu"
)

// runValidity outlasts any run. The key never leaves this program's memory.
const runValidity = 7 * 24 * time.Hour

// reached is a running cluster and its machines.
type reached interface {
	API() (*rest.Config, error)
	Expected(context.Context) (health.Expected, error)
	Close()
}

type azureSite struct {
	*azure.Cloud
	run *run.Run
}

func (s azureSite) API() (*rest.Config, error) {
	access, err := s.run.State.Record().Access(runValidity)
	return access.REST(), err
}

func (azureSite) Close() {}

func openAzure(ctx context.Context, r *run.Run) (azureSite, error) {
	cloud, err := azure.Open(ctx, r)
	return azureSite{cloud, r}, err
}

func openHosts(ctx context.Context, r *run.Run) (*listed.Site, error) {
	if r.Cluster.Spec.OpenTofu != nil {
		hosts, err := tofu.Hosts(ctx, r)
		if err != nil {
			return nil, err
		}
		if hosts == nil {
			return nil, errors.New("the module has made no hosts yet; run `lazuli cluster apply --yes`")
		}
		r = on(r, hosts)
	}
	return listed.Open(ctx, r)
}

func reach(ctx context.Context, r *run.Run) (reached, error) {
	if r.Cluster.Spec.Azure != nil {
		return openAzure(ctx, r)
	}
	return openHosts(ctx, r)
}

func clientOf(site reached) (kubernetes.Interface, error) {
	config, err := site.API()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}

// Validate waits for the cluster to be healthy. At the time-out, the error is health.ErrUnhealthy.
func Validate(ctx context.Context, r *run.Run) (health.Report, error) {
	site, err := reach(ctx, r)
	if err != nil {
		return health.Report{}, err
	}
	defer site.Close()
	return await(ctx, r, site)
}

func await(ctx context.Context, r *run.Run, site reached) (health.Report, error) {
	client, err := clientOf(site)
	if err != nil {
		return health.Report{}, err
	}
	r.Log.Step("cluster", "wait until it is healthy")
	return health.Wait(ctx, client, site.Expected, r.Cluster.Spec.Validation, r.Log)
}

package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	whereCluster = "cluster"
	// apiPatience outlasts an election in etcd, and a load balancer's noticing that a control plane has gone.
	apiPatience = 2 * time.Minute
)

// roller is one run.
type roller struct {
	*api
	cloud       Cloud
	cluster     *spec.Cluster
	authorities *pki.Authorities
	log         *report.Log
	// behind says, by ID, why a machine that the cloud takes for up to date is not.
	behind map[string]string
	// forwardEtcd is set once etcd has answered through the API server.
	forwardEtcd bool

	mu    sync.Mutex
	state state
	// stored is the text of the state that the cluster has.
	stored string
}

func open(ctx context.Context, cloud Cloud, config *rest.Config, cluster *spec.Cluster, options Options) (*roller, error) {
	api, err := connect(config)
	if err != nil {
		return nil, err
	}
	r := &roller{api: api, cloud: cloud, cluster: cluster, authorities: options.Authorities, log: options.Log}
	err = r.persist(ctx, func() (err error) {
		r.state, err = loadState(ctx, r.client)
		return err
	})
	if err != nil {
		api.close()
		return nil, err
	}
	r.stored = r.state.text()
	return r, nil
}

// api is the way to the API server.
type api struct {
	config *rest.Config
	client kubernetes.Interface
	dialer *connrotation.Dialer
}

func connect(config *rest.Config) (*api, error) {
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 30 * time.Second}).DialContext
	}
	a := &api{config: rest.CopyConfig(config), dialer: connrotation.NewDialer(dial)}
	a.config.Dial, a.config.Timeout = a.dialer.DialContext, cmp.Or(config.Timeout, 30*time.Second)
	var err error
	a.client, err = kubernetes.NewForConfig(a.config)
	return a, err
}

// close ends all connections. A later call makes a new one.
func (a *api) close() { a.dialer.CloseAll() }

// persist repeats a call to the API server while its error may pass.
func (r *roller) persist(ctx context.Context, call func() error) error {
	deadline := time.Now().Add(min(apiPatience, r.cluster.Spec.Validation.Timeout.Duration))
	for {
		err := call()
		if !mayPass(err) || time.Now().After(deadline) {
			return err
		}
		if stopped := pause(ctx, r.cluster.Spec.Validation.PollInterval.Duration); stopped != nil {
			return errors.Join(err, stopped)
		}
	}
}

func mayPass(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code >= http.StatusInternalServerError || apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err)
	}
	var transport *url.Error
	var network net.Error
	return errors.As(err, &transport) || errors.As(err, &network)
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return context.Cause(ctx)
}

func (r *roller) machines(ctx context.Context) ([]Machine, error) {
	machines, err := r.cloud.Machines(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the machines: %w", err)
	}
	return r.withBehind(machines), nil
}

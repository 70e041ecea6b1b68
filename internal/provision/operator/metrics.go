package operator

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

var (
	clusterReady = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "lazuli_operator_cluster_ready", Help: "1 if the Cluster's Ready condition is true, and else 0.",
	}, []string{"cluster_namespace", "cluster"})
	jobsEnded = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "lazuli_operator_jobs_total", Help: "Jobs that have ended.",
	}, []string{"action", "result"})
	noticesEnded = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "lazuli_operator_webhooks_total", Help: "Notices that were delivered, failed, or were dropped from a full queue.",
	}, []string{"result"})
)

// measure is given a status that has been stored.
func measure(o *observed, status *spec.ClusterStatus) {
	ready := 0.0
	if meta.IsStatusConditionTrue(status.Conditions, string(stepReady)) {
		ready = 1
	}
	clusterReady.WithLabelValues(o.Namespace, o.Name).Set(ready)

	was, is := o.cluster.Status.LastJob, status.LastJob
	if is == nil || is.Finished == nil || was != nil && was.Number == is.Number && was.Finished != nil {
		return
	}
	result := "succeeded"
	if is.Failure != "" {
		result = "failed"
	}
	jobsEnded.WithLabelValues(string(is.Action), result).Inc()
}

func forget(o owner) { clusterReady.DeleteLabelValues(o.Namespace, o.Name) }

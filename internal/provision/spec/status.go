package spec

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterStatus is what the operator has found and done.
type ClusterStatus struct {
	// The generation that this status is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The checklist.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The API server's URL.
	Server string `json:"server,omitempty"`
	// The Secret whose key "value" holds an administrator's kubeconfig.
	KubeconfigSecret string `json:"kubeconfigSecret,omitempty"`
	// The ID in the cluster's state. Once it is set, no Job runs without that state.
	StateID string `json:"stateID,omitempty"`
	// A digest of the spec, its InstanceGroups and the Secrets that they refer to.
	Inputs string `json:"inputs,omitempty"`
	// When that digest last changed.
	InputsChanged *metav1.Time `json:"inputsChanged,omitempty"`
	// The newest Job. It is remembered after the Job is gone.
	LastJob *JobStatus `json:"lastJob,omitempty"`
}

// JobStatus is one Job of the operator's.
type JobStatus struct {
	// The Job's name.
	Name string `json:"name"`
	// Counts the cluster's Jobs, from 1.
	Number int64 `json:"number"`
	// Apply or Destroy.
	Action JobAction `json:"action"`
	// The Cluster's generation when it started.
	Generation int64 `json:"generation"`
	// The digest of what it was given.
	Inputs string `json:"inputs"`
	// Counts the Jobs in a row with that action and digest, from 1.
	Attempt int64 `json:"attempt"`
	// Whether it has got past applying, to validating.
	Applied bool `json:"applied,omitempty"`
	// When it ended.
	Finished *metav1.Time `json:"finished,omitempty"`
	// Why it failed, if it did.
	Failure string `json:"failure,omitempty"`
}

// JobAction is what a Job does.
type JobAction string

// The actions.
const (
	JobApply   JobAction = "Apply"
	JobDestroy JobAction = "Destroy"
)

package store

// Azure is what is kept of a cluster's resources on Azure.
type Azure struct{}

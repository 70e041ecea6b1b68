// Package deploy holds what is installed in a cluster.
package deploy

import "embed"

// Chart is the Helm chart, under chart/.
//
//go:embed all:chart
var Chart embed.FS

// AzureRole is the controller's role, in the form that the Azure CLI takes.
//
//go:embed azure-role.json
var AzureRole []byte

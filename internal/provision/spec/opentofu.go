package spec

// OpenTofu is a module that makes a cluster's machines.
type OpenTofu struct {
	// A folder, relative to the spec, or any module source that OpenTofu can fetch.
	Module string `json:"module"`
	// The module's own variables, as a YAML or JSON object.
	Values *Source `json:"values,omitempty"`
	// Variables that hold secrets.
	Secrets []EnvVar `json:"secrets,omitempty"`
	// The environment of tofu, such as a provider's login.
	Env []EnvVar `json:"env,omitempty"`
}

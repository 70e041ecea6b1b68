package tofu

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// clusterVariable and nodeGroup are the contract with modules. Every attribute is always there, so a module needs no try().
type clusterVariable struct {
	UID               string `json:"uid"`
	KubernetesVersion string `json:"kubernetes_version"`
	APIAddress        string `json:"api_address"`
	APIPort           int32  `json:"api_port"`
	PodCIDR           string `json:"pod_cidr"`
	ServiceCIDR       string `json:"service_cidr"`
	SSHUser           string `json:"ssh_user"`
	SSHPort           int32  `json:"ssh_port"`
}

type nodeGroup struct {
	Role         spec.Role         `json:"role"`
	Min          int32             `json:"min"`
	Max          int32             `json:"max"`
	Size         string            `json:"size"`
	Image        string            `json:"image"`
	Architecture spec.Architecture `json:"architecture"`
	Zones        []string          `json:"zones"`
	Subnet       string            `json:"subnet"`
	Spot         bool              `json:"spot"`
	SpotMaxPrice string            `json:"spot_max_price"`
	RootDisk     disk              `json:"root_disk"`
	DataDisks    []disk            `json:"data_disks"`
	Tags         map[string]string `json:"tags"`
	UserData     []userData        `json:"user_data"`
}

type disk struct {
	SizeGiB int32  `json:"size_gib"`
	Type    string `json:"type"`
}

type userData struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Content string `json:"content"`
}

func newNodeGroup(group spec.Group) nodeGroup {
	m := group.Machines
	g := nodeGroup{
		Role: group.Role, Min: *m.Min, Max: *m.Max, Size: m.Size, Image: m.Image, Architecture: m.Architecture, Zones: append([]string{}, m.Zones...),
		Subnet: m.Subnet, RootDisk: disk(m.RootDisk), DataDisks: []disk{}, Tags: map[string]string{}, UserData: []userData{},
	}
	if m.Spot != nil {
		g.Spot, g.SpotMaxPrice = true, m.Spot.MaxPrice
	}
	maps.Copy(g.Tags, m.Tags)
	for _, d := range m.DataDisks {
		g.DataDisks = append(g.DataDisks, disk(d))
	}
	for _, part := range m.UserData {
		g.UserData = append(g.UserData, userData{Name: part.Name, Type: part.Type, Content: part.Content.Text()})
	}
	return g
}

// variables is the content of the variables file.
type variables struct {
	all map[string]any
	// values is spec.openTofu.values.
	values map[string]*value
	// fields names, for each of the user's variables, the field that gave it.
	fields map[string]string
}

func newVariables(cluster *spec.Cluster, uid string) (*variables, error) {
	s, groups := &cluster.Spec, map[string]nodeGroup{}
	for _, group := range s.InstanceGroups {
		groups[group.Name] = newNodeGroup(group)
	}
	v := &variables{fields: map[string]string{}, all: map[string]any{
		"cluster_name": cluster.Name, "node_groups": groups,
		"cluster": clusterVariable{
			UID: uid, KubernetesVersion: s.KubernetesVersion, APIAddress: s.API.Address, APIPort: s.API.Port,
			PodCIDR: s.Network.PodCIDR, ServiceCIDR: s.Network.ServiceCIDR, SSHUser: s.SSH.User, SSHPort: s.SSH.Port,
		},
	}}
	var err error
	if v.values, err = parseValues(s.OpenTofu.Values.Text()); err != nil {
		return nil, err
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(v.values)) {
		errs = append(errs, v.add("spec.openTofu.values", name, v.values[name]))
	}
	for _, secret := range s.OpenTofu.Secrets {
		errs = append(errs, v.add("spec.openTofu.secrets", secret.Name, secret.Value.Text()))
	}
	return v, errors.Join(errs...)
}

func (v *variables) add(field, name string, content any) error {
	if other := v.fields[name]; other != "" {
		return fmt.Errorf("%s sets %q, and so does %s; keep one", field, name, other)
	}
	if _, ours := v.all[name]; ours {
		return fmt.Errorf("%s sets %q, which Lazuli sets from the spec; give the variable another name", field, name)
	}
	v.all[name], v.fields[name] = content, field
	return nil
}

// checkDeclared catches a misspelt name, for which tofu would use the variable's default.
func (v *variables) checkDeclared(declared map[string]struct{}) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(v.fields)) {
		if _, ok := declared[name]; !ok {
			errs = append(errs, fmt.Errorf("%s sets %q, which the module does not declare; its variables are: %s", v.fields[name], name, strings.Join(slices.Sorted(maps.Keys(declared)), ", ")))
		}
	}
	return errors.Join(errs...)
}

// value is JSON that was written as YAML or JSON.
type value struct{ json.RawMessage }

func parseValues(text string) (map[string]*value, error) {
	var values map[string]*value
	if standard, err := hujson.Standardize([]byte(text + "\n")); err == nil && json.Unmarshal(standard, &values) == nil {
		return values, nil
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); text != "" && values == nil; {
		if decoder.Decode(&values) != nil { // Its message may quote a secret.
			return nil, errors.New("spec.openTofu.values is not an object that JSON can hold; write keys with values, as in region: eu-west-1")
		}
	}
	return values, nil
}

// UnmarshalYAML keeps as text what only YAML takes for a number or date, such as the account 012345678901.
func (v *value) UnmarshalYAML(node *yaml.Node) (err error) {
	var content any = node.Value
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		content = &map[string]*value{}
		err = node.Decode(content)
	case node.Kind == yaml.SequenceNode:
		content = &[]*value{}
		err = node.Decode(content)
	case tag == "!!bool":
		err = node.Decode(&content)
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(node.Value)):
		content = json.RawMessage(node.Value)
	}
	if err == nil {
		v.RawMessage, err = json.Marshal(content)
	}
	return err
}

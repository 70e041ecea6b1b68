package azure

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/tailscale/hujson"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/userfile"
	"github.com/lazuli-k8s/lazuli/pkg/provider/config"
)

// cloudConfig is the generated keys of an azure.json. None is a secret.
type cloudConfig struct {
	Cloud                    string `json:"cloud,omitempty"`
	ResourceManagerEndpoint  string `json:"resourceManagerEndpoint,omitempty"`
	InstanceMetadataEndpoint string `json:"instanceMetadataEndpoint,omitempty"`
	TenantID                 string `json:"tenantId,omitempty"`
	SubscriptionID           string `json:"subscriptionId"`
	ResourceGroup            string `json:"resourceGroup"`
	Location                 string `json:"location"`
	UseManagedIdentity       bool   `json:"useManagedIdentityExtension"`
	UserAssignedIdentityID   string `json:"userAssignedIdentityID"`

	VMType                     string `json:"vmType,omitempty"`
	LoadBalancerSKU            string `json:"loadBalancerSku,omitempty"`
	VNetName                   string `json:"vnetName,omitempty"`
	VNetResourceGroup          string `json:"vnetResourceGroup,omitempty"`
	SubnetName                 string `json:"subnetName,omitempty"`
	SecurityGroupName          string `json:"securityGroupName,omitempty"`
	SecurityGroupResourceGroup string `json:"securityGroupResourceGroup,omitempty"`
	RouteTableName             string `json:"routeTableName,omitempty"`
	RouteTableResourceGroup    string `json:"routeTableResourceGroup,omitempty"`
}

// loginConfig is all that a worker's registry plugin needs.
func (l *layout) loginConfig(login *config.Config, as principal) cloudConfig {
	return cloudConfig{
		Cloud: login.Cloud, ResourceManagerEndpoint: login.ResourceManagerEndpoint, InstanceMetadataEndpoint: arm.Or(l.cluster.Spec.CloudProvider).MetadataEndpoint,
		TenantID: as.tenantID, SubscriptionID: l.azure.SubscriptionID, ResourceGroup: l.azure.ResourceGroup, Location: l.azure.Location,
		UseManagedIdentity: true, UserAssignedIdentityID: as.clientID,
	}
}

// controllerConfig has the user's keys over the generated ones.
func (l *layout) controllerConfig(login *config.Config, as principal, routeTable string) ([]byte, error) {
	c := l.loginConfig(login, as)
	c.VMType, c.LoadBalancerSKU = "vmss", "standard"
	c.VNetName, c.VNetResourceGroup = arm.Name(l.networkID()), arm.Segment(l.networkID(), "resourceGroups")
	c.SecurityGroupName, c.SecurityGroupResourceGroup = arm.Name(l.securityGroupID()), arm.Segment(l.securityGroupID(), "resourceGroups")
	c.RouteTableName, c.RouteTableResourceGroup = arm.Name(routeTable), arm.Segment(routeTable, "resourceGroups")
	c.SubnetName = l.azure.Network.Subnets[0].Name
	text, err := c.under(arm.Or(l.cluster.Spec.CloudProvider).Config)
	if err == nil {
		err = l.checkConfig(text)
	}
	if err != nil {
		return nil, fmt.Errorf("spec.cloudProvider.config: %w", err)
	}
	return text, nil
}

// under returns the config with the keys of another, which may be nil, laid over it.
func (c cloudConfig) under(source *spec.Source) ([]byte, error) {
	var keys map[string]json.RawMessage
	convert(c, &keys)
	over, err := keysOf(source)
	if err != nil {
		return nil, err
	}
	for name, value := range over {
		if string(value) != "null" {
			maps.DeleteFunc(keys, func(key string, _ json.RawMessage) bool { return strings.EqualFold(key, name) && over[key] == nil })
			keys[name] = value
		}
	}
	text, err := json.MarshalIndent(keys, "", "  ")
	return append(text, '\n'), err
}

func keysOf(source *spec.Source) (keys map[string]json.RawMessage, err error) {
	text, err := userfile.Text([]byte(source.Text()))
	if err != nil {
		return nil, err
	}
	plain, err := hujson.Standardize(bytes.Clone(text))
	if err != nil {
		plain, err = yaml.YAMLToJSON(text)
	}
	if err == nil && json.Unmarshal(plain, &keys) == nil {
		return keys, nil
	}
	// These parsers' errors may quote a secret, and the controller's do not.
	if _, err := config.ReadSource(bytes.NewReader(text)); err != nil {
		return nil, err
	}
	return nil, errors.New("cannot be read as JSON or YAML; indent it with spaces")
}

// checkConfig refuses what would break the cluster around the controller.
func (l *layout) checkConfig(text []byte) error {
	c, err := config.Parse(bytes.NewReader(text))
	if err != nil {
		return err
	}
	keepsTags := c.SystemTags == ""
	for _, prefix := range arm.NewTagPolicy(nil, c.SystemTags).Kept {
		keepsTags = keepsTags || arm.HasPrefix(tagPrefix, prefix)
	}
	switch {
	case !keepsTags:
		return fmt.Errorf("systemTags would have the controller remove the tags that mark the cluster's resources; add %s to it", tagPrefix)
	case c.ExcludeMasterFromStandardLB != nil && !*c.ExcludeMasterFromStandardLB:
		return errors.New("excludeMasterFromStandardLB cannot be false: control planes are behind the API's load balancers, and Azure allows a machine one public and one internal")
	case !strings.EqualFold(c.LoadBalancerSKU, "standard"):
		return errors.New("loadBalancerSku must be standard, like the cluster's other load balancers and addresses")
	case strings.EqualFold(c.LoadBalancerName, arm.Name(l.publicBalancerID())):
		return errors.New("loadBalancerName is that of the API's load balancer; choose another")
	case !strings.EqualFold(c.ResourceGroup, l.azure.ResourceGroup) || !strings.EqualFold(c.SubscriptionID, l.azure.SubscriptionID):
		return errors.New("resourceGroup and subscriptionId must be those of spec.azure, where the machines are; leave them out")
	}
	return nil
}

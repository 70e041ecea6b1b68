package azure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/dns/armdns"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/privatedns/armprivatedns"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/join"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	probeSeconds = 5
	// idleMinutes outlasts a quiet watch or kubectl exec.
	idleMinutes   = 30
	recordSeconds = 60
)

func frontendOf(lb *armnetwork.LoadBalancer) *armnetwork.FrontendIPConfiguration {
	for _, frontend := range arm.Or(arm.Or(lb).Properties).FrontendIPConfigurations {
		if arm.Is(arm.Or(frontend).Name, apiName) {
			return frontend
		}
	}
	return nil
}

// planInternalBalancer takes the address that it has had, or "".
func (l *layout) planInternalBalancer(have *armnetwork.LoadBalancer, address string, older bool) (*armnetwork.LoadBalancer, error) {
	if subnet := arm.Or(arm.Or(frontendOf(have)).Properties).Subnet; l.lacks(subnet) {
		return nil, fmt.Errorf("spec.azure.network.subnets: %s holds the API's internal address, which every machine knows; keep that subnet", arm.Name(*subnet.ID))
	}
	frontend := &armnetwork.FrontendIPConfiguration{Name: new(apiName)}
	// Machines know its address, so it stays in its subnet even if the control planes move.
	if frontendOf(have) == nil {
		frontend.Zones = arm.Pointers(l.frontendZones())
		frontend.Properties = &armnetwork.FrontendIPConfigurationPropertiesFormat{
			Subnet:                    &armnetwork.Subnet{ID: new(l.subnetID(l.cluster.GroupsOf(spec.RoleControlPlane)[0].Machines.Subnet))},
			PrivateIPAllocationMethod: new(armnetwork.IPAllocationMethodDynamic),
		}
		if address != "" {
			frontend.Properties.PrivateIPAllocationMethod, frontend.Properties.PrivateIPAddress = new(armnetwork.IPAllocationMethodStatic), &address
		}
	}
	return l.planBalancer(have, l.internalBalancerID(), frontend, l.apiProbe(have, older), newProbe(joinName, join.Port)), nil
}

func (l *layout) planPublicBalancer(have *armnetwork.LoadBalancer, older bool) *armnetwork.LoadBalancer {
	return l.planBalancer(have, l.publicBalancerID(), &armnetwork.FrontendIPConfiguration{
		Name: new(apiName), Properties: &armnetwork.FrontendIPConfigurationPropertiesFormat{PublicIPAddress: &armnetwork.PublicIPAddress{ID: new(l.apiIPID())}},
	}, l.apiProbe(have, older))
}

// planBalancer forwards the port of each probe to the control planes.
func (l *layout) planBalancer(have *armnetwork.LoadBalancer, id string, frontend *armnetwork.FrontendIPConfiguration, probes ...*armnetwork.Probe) *armnetwork.LoadBalancer {
	p := &armnetwork.LoadBalancerPropertiesFormat{
		FrontendIPConfigurations: []*armnetwork.FrontendIPConfiguration{frontend},
		BackendAddressPools:      []*armnetwork.BackendAddressPool{{Name: new(controlPlanesName)}},
		Probes:                   probes,
	}
	for _, probe := range probes {
		rule := &armnetwork.LoadBalancingRulePropertiesFormat{
			Protocol: new(armnetwork.TransportProtocolTCP), FrontendPort: probe.Properties.Port, BackendPort: probe.Properties.Port,
			FrontendIPConfiguration: &armnetwork.SubResource{ID: new(id + "/frontendIPConfigurations/" + apiName)},
			BackendAddressPool:      &armnetwork.SubResource{ID: new(poolOf(id))},
			Probe:                   &armnetwork.SubResource{ID: new(id + "/probes/" + *probe.Name)},
			IdleTimeoutInMinutes:    new(int32(idleMinutes)), EnableTCPReset: new(true),
		}
		if id == l.publicBalancerID() {
			rule.DisableOutboundSnat = new(true)
		}
		p.LoadBalancingRules = append(p.LoadBalancingRules, &armnetwork.LoadBalancingRule{Name: probe.Name, Properties: rule})
	}
	lb := overlay(have, &armnetwork.LoadBalancer{Location: location(l, have), SKU: &armnetwork.LoadBalancerSKU{Name: new(armnetwork.LoadBalancerSKUNameStandard)}, Properties: p})
	for _, probe := range lb.Properties.Probes {
		// A probe that was HTTPS would keep its path, which Azure refuses.
		if p := arm.Or(arm.Or(probe).Properties); arm.Is(p.Protocol, armnetwork.ProbeProtocolTCP) {
			p.RequestPath = nil
		}
	}
	return lb
}

func newProbe(name string, port int32) *armnetwork.Probe {
	return &armnetwork.Probe{Name: &name, Properties: &armnetwork.ProbePropertiesFormat{
		Protocol: new(armnetwork.ProbeProtocolTCP), Port: &port, IntervalInSeconds: new(int32(probeSeconds)), ProbeThreshold: new(int32(2)),
	}}
}

// apiProbe asks for readiness, unless an API server might refuse that, which would take it out of the load balancer.
// older says that some control planes were made from other settings, for which a TCP probe may have been chosen.
func (l *layout) apiProbe(have *armnetwork.LoadBalancer, older bool) *armnetwork.Probe {
	wasTCP := slices.ContainsFunc(arm.Or(arm.Or(have).Properties).Probes, func(p *armnetwork.Probe) bool {
		return arm.Is(arm.Or(p).Name, apiName) && arm.Is(arm.Or(p.Properties).Protocol, armnetwork.ProbeProtocolTCP)
	})
	probe := newProbe(apiName, l.cluster.Spec.API.Port)
	if !l.mayRefuseProbes() && (!older || !wasTCP) {
		probe.Properties.Protocol, probe.Properties.RequestPath = new(armnetwork.ProbeProtocolHTTPS), new("/readyz")
	}
	return probe
}

// mayRefuseProbes reports whether the API server may not answer Azure, which asks anonymously and with TLS 1.2.
func (l *layout) mayRefuseProbes() bool {
	server := l.cluster.Spec.APIServer
	texts := []string{server.AuthenticationConfig.Text()}
	for _, arg := range server.ExtraArgs {
		texts = append(texts, arg.Name+"="+arg.Value)
	}
	for _, patch := range l.cluster.Spec.Patches {
		if patch.Target == spec.TargetAPIServer {
			texts = append(texts, patch.Patch.Text())
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		return strings.Contains(text, "anonymous") || strings.Contains(text, "VersionTLS13")
	})
}

func (l *layout) planPublicRecord(have *armdns.RecordSet, address string) (*armdns.RecordSet, error) {
	return overlay(have, &armdns.RecordSet{Properties: &armdns.RecordSetProperties{
		TTL: new(int64(recordSeconds)), Metadata: arm.Tags{metadataUID: &l.uid}, ARecords: []*armdns.ARecord{{IPv4Address: &address}},
	}}), l.checkRecord(have != nil, arm.Or(arm.Or(have).Properties).Metadata)
}

func (l *layout) planPrivateRecord(have *armprivatedns.RecordSet, address string) (*armprivatedns.RecordSet, error) {
	return overlay(have, &armprivatedns.RecordSet{Properties: &armprivatedns.RecordSetProperties{
		TTL: new(int64(recordSeconds)), Metadata: arm.Tags{metadataUID: &l.uid}, ARecords: []*armprivatedns.ARecord{{IPv4Address: &address}},
	}}), l.checkRecord(have != nil, arm.Or(arm.Or(have).Properties).Metadata)
}

func (l *layout) checkRecord(exists bool, metadata arm.Tags) error {
	if uid, _ := arm.Tag(metadata, metadataUID); exists && uid != l.uid {
		return fmt.Errorf("spec.api.address: %s has a DNS record that was not made for this cluster; choose another name, or delete the record", l.cluster.Spec.API.Address)
	}
	return nil
}

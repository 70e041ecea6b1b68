package azure

import (
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

func TestAnotherStateLeavesARunningClusterAlone(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	r.apply()
	network := r.layout().networkID()

	var err error
	r.store, err = store.Open(t.Context(), t.TempDir(), store.Options{})
	must(t, err)
	r.wantError(r.tryApply(), "was not made for this cluster")
	r.delete()
	r.wantNoWrites()

	r.spec.Name, r.spec.Spec.Azure.ResourceGroup = "blog", "blog"
	r.spec.Spec.Azure.Network = spec.AzureNetwork{ID: network, Subnets: []spec.Subnet{{Name: "nodes"}}}
	r.wantError(r.tryApply(), "route table shop-routes belongs to the cluster shop")
	r.wantNoWrites()
}

func TestAnothersRouteInThePodsRangeIsRefused(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	r.borrowEverything()
	route := func(name, prefix string) *armnetwork.Route {
		return &armnetwork.Route{Name: &name, Properties: &armnetwork.RoutePropertiesFormat{
			AddressPrefix: &prefix, NextHopType: new(armnetwork.RouteNextHopTypeVirtualAppliance), NextHopIPAddress: new("10.224.0.200"),
		}}
	}
	table := read[armnetwork.Subnet](r, azsim.ID(azsim.Subnets, azsim.VirtualNetwork, azsim.NodeSubnet)).Properties.RouteTable
	must(t, azsim.Edit(r.Azure, *table.ID, func(table *armnetwork.RouteTable) {
		table.Properties.Routes = []*armnetwork.Route{route("firewall", "0.0.0.0/0"), route("inspect-pods", "172.20.0.0/14"), route("blog-0____1006410024", "100.64.1.0/24")}
	}))
	r.wantError(r.tryApply(), "podCIDR", "blog-0____1006410024")
	r.wantNoWrites()

	r.spec.Spec.Network.PodCIDR = "172.20.0.0/14"
	r.apply()
}

func TestARefusedSubnetThatItsOwnerMakesIsNotDeleted(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	r.borrowEverything()
	r.widenNetwork()
	r.spec.Spec.Azure.Network.Subnets[0] = spec.Subnet{Name: "shop", CIDR: "10.225.8.0/24"}
	for _, group := range r.spec.Spec.InstanceGroups {
		group.Machines.Subnet = "shop"
	}
	r.Azure.Inject(azsim.Fault{Kind: azsim.WriteCall, Type: azsim.Subnets, Times: 1, Effect: azsim.Refuse(http.StatusForbidden, "RequestDisallowedByPolicy")})
	r.wantError(r.tryApply(), "RequestDisallowedByPolicy")

	id := r.layout().subnetID("shop")
	must(t, r.Azure.Put(id, armnetwork.Subnet{Properties: &armnetwork.SubnetPropertiesFormat{AddressPrefix: new("10.225.8.0/24")}}))
	r.apply()
	if r.delete(); !r.Azure.Exists(id) {
		t.Error("the owner's subnet has been deleted")
	}
}

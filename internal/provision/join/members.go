package join

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"golang.org/x/time/rate"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/pkg/cache"
	"github.com/lazuli-k8s/lazuli/pkg/retry"
)

const (
	// memberLifetime is how long a deleted machine may still count as present.
	memberLifetime = 30 * time.Second
	// One scale set or VM is read at most this often, however many ask and whatever Azure answers.
	readInterval = 5 * time.Second
	readBurst    = 3
)

// member is a machine of a group, as Resource Manager describes it.
type member struct {
	vmID string
	// name is its Node's, by the rule that the cloud controller follows.
	name      string
	addresses []netip.Addr
}

// directory knows the groups' machines.
type directory struct {
	vms       *armcompute.VirtualMachinesClient
	instances *armcompute.VirtualMachineScaleSetVMsClient
	nics      *armnetwork.InterfacesClient

	// members and pace are by the ID of a scale set or a VM.
	members *cache.Cache[string, []member]
	mu      sync.Mutex
	pace    map[string]*rate.Limiter
	every   time.Duration
}

func newDirectory(bundle *Bundle, login azcore.TokenCredential, client *http.Client) (*directory, error) {
	options := &azarm.ClientOptions{DisableRPRegistration: true, ClientOptions: sdkOptions(client)}
	options.Cloud = bundle.Cloud.Configuration()
	subscription := bundle.Cluster.Spec.Azure.SubscriptionID
	vms, vmsErr := armcompute.NewVirtualMachinesClient(subscription, login, options)
	instances, instancesErr := armcompute.NewVirtualMachineScaleSetVMsClient(subscription, login, options)
	nics, nicsErr := armnetwork.NewInterfacesClient(subscription, login, options)
	d := &directory{vms: vms, instances: instances, nics: nics, pace: map[string]*rate.Limiter{}, every: readInterval}
	// Nothing changes a list once it is read.
	d.members = cache.New(memberLifetime, d.load, shared)
	return d, errors.Join(vmsErr, instancesErr, nicsErr)
}

// shared is a cache's clone function for values that are never changed.
func shared[V any](value V) V { return value }

// find returns the member that matches, and its group. It says that there is none only after a read that began
// after the call did, and all who wait share that read.
func (d *directory) find(ctx context.Context, groups []Group, matches func(member) bool) (*Group, *member, error) {
	var faults []error
	for _, maxAge := range []time.Duration{memberLifetime, 0} {
		for _, group := range groups {
			for _, id := range group.resourceIDs() {
				members, err := d.members.GetWithin(ctx, id, maxAge)
				if i := slices.IndexFunc(members, matches); i >= 0 {
					return &group, &members[i], nil
				}
				if maxAge == 0 {
					faults = append(faults, err)
				}
			}
		}
	}
	return nil, nil, errors.Join(faults...)
}

func (g Group) resourceIDs() []string {
	if g.ScaleSetID == "" {
		return g.VMIDs
	}
	return append([]string{g.ScaleSetID}, g.VMIDs...)
}

func (d *directory) load(ctx context.Context, id string) ([]member, error) {
	d.mu.Lock()
	if d.pace[id] == nil {
		d.pace[id] = rate.NewLimiter(rate.Every(d.every), readBurst)
	}
	pace := d.pace[id]
	d.mu.Unlock()
	if err := pace.Wait(ctx); err != nil {
		return nil, err
	}

	read := d.readVM
	if arm.Segment(id, "virtualMachineScaleSets") != "" {
		read = d.readScaleSet
	}
	members, err := read(ctx, arm.Segment(id, "resourceGroups"), arm.Name(id))
	if answer, ok := retry.AsError(err); ok && answer.StatusCode == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the machines of %s: %w", arm.Name(id), err)
	}
	return members, nil
}

func (d *directory) readScaleSet(ctx context.Context, group, name string) ([]member, error) {
	addresses := map[string][]netip.Addr{}
	for pager := d.nics.NewListVirtualMachineScaleSetNetworkInterfacesPager(group, name, nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, nic := range arm.Values(page.Value) {
			instance := arm.Segment(arm.Value(nic.ID), "virtualMachines")
			addresses[instance] = append(addresses[instance], addressesOf(nic)...)
		}
	}
	var members []member
	for pager := d.instances.NewListPager(group, name, nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, vm := range arm.Values(page.Value) {
			props := arm.Or(vm.Properties)
			if host := arm.Value(arm.Or(props.OSProfile).ComputerName); host != "" && !arm.Is(props.ProvisioningState, "Deleting") {
				members = append(members, member{vmID: arm.Value(props.VMID), name: strings.ToLower(host), addresses: addresses[arm.Value(vm.InstanceID)]})
			}
		}
	}
	return members, nil
}

func (d *directory) readVM(ctx context.Context, group, name string) ([]member, error) {
	vm, err := d.vms.Get(ctx, group, name, nil)
	props := arm.Or(vm.Properties)
	if err != nil || arm.Is(props.ProvisioningState, "Deleting") {
		return nil, err
	}
	found := member{vmID: arm.Value(props.VMID), name: strings.ToLower(name)}
	for _, reference := range arm.Values(arm.Or(props.NetworkProfile).NetworkInterfaces) {
		id := arm.Value(reference.ID)
		nic, err := d.nics.Get(ctx, arm.Segment(id, "resourceGroups"), arm.Name(id), nil)
		if err != nil {
			return nil, err
		}
		found.addresses = append(found.addresses, addressesOf(nic.Interface)...)
	}
	return []member{found}, nil
}

// addressesOf leaves out secondary addresses, which some pod networks give to pods.
func addressesOf(nic armnetwork.Interface) []netip.Addr {
	var addresses []netip.Addr
	configs := arm.Values(arm.Or(nic.Properties).IPConfigurations)
	for _, config := range configs {
		props := arm.Or(config.Properties)
		if address, err := netip.ParseAddr(arm.Value(props.PrivateIPAddress)); err == nil && (len(configs) == 1 || arm.Value(props.Primary)) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

package azure

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// machineInputs is what a group's machines need beside the spec.
type machineInputs struct {
	fingerprint string
	customData  []byte
}

func (in machineInputs) encoded() *string {
	return new(base64.StdEncoding.EncodeToString(in.customData))
}

func (in machineInputs) digest() string {
	sum := sha256.Sum256(in.customData)
	return hex.EncodeToString(sum[:8])
}

// needsIdentity is false for most workers, which prove who they are with attested metadata.
func (l *layout) needsIdentity(group *spec.Group) bool {
	return group.Role == spec.RoleControlPlane || group.Role == spec.RoleWorker && arm.Value(l.cluster.NodeOf(group).Kubelet.ACRLogin)
}

func imageOf(group *spec.Group) (*armcompute.ImageReference, error) {
	image := group.Machines.Image
	switch parts := strings.Split(image, ":"); {
	case arm.HasPrefix(image, "/CommunityGalleries/"):
		return &armcompute.ImageReference{CommunityGalleryImageID: &image}, nil
	case arm.HasPrefix(image, "/SharedGalleries/"):
		return &armcompute.ImageReference{SharedGalleryImageID: &image}, nil
	case strings.HasPrefix(image, "/"):
		return &armcompute.ImageReference{ID: &image}, nil
	case len(parts) == 4:
		return &armcompute.ImageReference{Publisher: &parts[0], Offer: &parts[1], SKU: &parts[2], Version: &parts[3]}, nil
	}
	return nil, fmt.Errorf("group %s: machines.image %q is neither publisher:offer:sku:version nor a resource ID", group.Name, image)
}

// spotOf returns nils for regular machines.
func spotOf(group *spec.Group) (*armcompute.VirtualMachinePriorityTypes, *armcompute.VirtualMachineEvictionPolicyTypes, *armcompute.BillingProfile, error) {
	if group.Machines.Spot == nil {
		return nil, nil, nil, nil
	}
	price, err := strconv.ParseFloat(cmp.Or(group.Machines.Spot.MaxPrice, "-1"), 64)
	if err != nil {
		return nil, nil, nil, fmt.Errorf(`group %s: machines.spot.maxPrice is not a number; write it like "0.05"`, group.Name)
	}
	return new(armcompute.VirtualMachinePriorityTypesSpot), new(armcompute.VirtualMachineEvictionPolicyTypesDelete), &armcompute.BillingProfile{MaxPrice: &price}, nil
}

func (l *layout) linux() *armcompute.LinuxConfiguration {
	p := &armcompute.LinuxConfiguration{DisablePasswordAuthentication: new(true), SSH: &armcompute.SSHConfiguration{}}
	for line := range strings.Lines(l.azure.AdminKey.Text()) {
		if key := strings.TrimSpace(line); key != "" && key[0] != '#' {
			p.SSH.PublicKeys = append(p.SSH.PublicKeys, &armcompute.SSHPublicKey{Path: new("/home/" + l.azure.AdminUser + "/.ssh/authorized_keys"), KeyData: &key})
		}
	}
	return p
}

// optional leaves a zero value to Azure.
func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func diskType(disk spec.Disk) *armcompute.StorageAccountTypes {
	return optional(armcompute.StorageAccountTypes(disk.Type))
}

// cachingOf is None for the types that take no cache, which Azure might otherwise give them.
func cachingOf(disk spec.Disk) *armcompute.CachingTypes {
	if kind := diskType(disk); arm.Is(kind, armcompute.StorageAccountTypesUltraSSDLRS) || arm.Is(kind, armcompute.StorageAccountTypesPremiumV2LRS) {
		return new(armcompute.CachingTypesNone)
	}
	return nil
}

// capabilitiesOf is nil unless the group has an Ultra disk, which Azure gives only to a machine that asks for them.
func capabilitiesOf(group *spec.Group) *armcompute.AdditionalCapabilities {
	if slices.ContainsFunc(group.Machines.DataDisks, func(disk spec.Disk) bool { return arm.Is(diskType(disk), armcompute.StorageAccountTypesUltraSSDLRS) }) {
		return &armcompute.AdditionalCapabilities{UltraSSDEnabled: new(true)}
	}
	return nil
}

// bootLog keeps the console's output, which is all there is of a machine that does not start.
func bootLog() *armcompute.DiagnosticsProfile {
	return &armcompute.DiagnosticsProfile{BootDiagnostics: &armcompute.BootDiagnostics{Enabled: new(true)}}
}

// newVM plans a single VM, but for its custom data. Its disks go with it.
func (l *layout) newVM(group *spec.Group, name, zone string) (*armcompute.VirtualMachine, error) {
	m := group.Machines
	image, imageErr := imageOf(group)
	priority, eviction, billing, spotErr := spotOf(group)
	storage := &armcompute.StorageProfile{ImageReference: image, OSDisk: &armcompute.OSDisk{
		CreateOption: new(armcompute.DiskCreateOptionTypesFromImage), DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete), Caching: new(armcompute.CachingTypesReadWrite),
		DiskSizeGB: optional(m.RootDisk.SizeGiB), ManagedDisk: &armcompute.ManagedDiskParameters{StorageAccountType: diskType(m.RootDisk)},
	}}
	for lun, disk := range m.DataDisks {
		storage.DataDisks = append(storage.DataDisks, &armcompute.DataDisk{
			Lun: new(int32(lun)), CreateOption: new(armcompute.DiskCreateOptionTypesEmpty), DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete),
			Caching: cachingOf(disk), DiskSizeGB: optional(disk.SizeGiB), ManagedDisk: &armcompute.ManagedDiskParameters{StorageAccountType: diskType(disk)},
		})
	}
	vm := &armcompute.VirtualMachine{Location: new(l.azure.Location), Zones: arm.Pointers(strings.Fields(zone)), Properties: &armcompute.VirtualMachineProperties{
		HardwareProfile: &armcompute.HardwareProfile{VMSize: new(armcompute.VirtualMachineSizeTypes(m.Size))}, AdditionalCapabilities: capabilitiesOf(group),
		StorageProfile: storage, DiagnosticsProfile: bootLog(), Priority: priority, EvictionPolicy: eviction, BillingProfile: billing,
		OSProfile:      &armcompute.OSProfile{ComputerName: &name, AdminUsername: new(l.azure.AdminUser), LinuxConfiguration: l.linux()},
		NetworkProfile: &armcompute.NetworkProfile{NetworkInterfaces: []*armcompute.NetworkInterfaceReference{{ID: new(l.id(interfaces, name))}}},
	}}
	if l.needsIdentity(group) {
		vm.Identity = &armcompute.VirtualMachineIdentity{
			Type: new(armcompute.ResourceIdentityTypeUserAssigned), UserAssignedIdentities: map[string]*armcompute.UserAssignedIdentitiesValue{l.identityID(group.Role): {}},
		}
	}
	return vm, cmp.Or(imageErr, spotErr)
}

// planInterface is for a single VM. One that is in use keeps its subnet.
func (l *layout) planInterface(have *armnetwork.Interface, group *spec.Group, name string, inUse, withdrawn bool) *armnetwork.Interface {
	ip := &armnetwork.InterfaceIPConfigurationPropertiesFormat{
		ApplicationSecurityGroups: []*armnetwork.ApplicationSecurityGroup{{ID: new(l.applicationGroupID(group.Role))}},
	}
	if have == nil || !inUse {
		ip.Primary, ip.PrivateIPAllocationMethod = new(true), new(armnetwork.IPAllocationMethodDynamic)
		ip.Subnet = &armnetwork.Subnet{ID: new(l.subnetID(group.Machines.Subnet))}
	}
	if group.Role == spec.RoleBastion {
		ip.PublicIPAddress = &armnetwork.PublicIPAddress{ID: new(l.id(publicIPs, name))}
	} else if !withdrawn {
		for _, pool := range l.apiPools() {
			ip.LoadBalancerBackendAddressPools = append(ip.LoadBalancerBackendAddressPools, &armnetwork.BackendAddressPool{ID: &pool})
		}
	}
	return overlay(have, &armnetwork.Interface{Location: location(l, have), Properties: &armnetwork.InterfacePropertiesFormat{
		EnableIPForwarding: new(group.Role != spec.RoleBastion), NetworkSecurityGroup: &armnetwork.SecurityGroup{ID: new(l.securityGroupID())},
		IPConfigurations: []*armnetwork.InterfaceIPConfiguration{{Name: new(primaryName), Properties: ip}},
	}})
}

// planWithdrawal takes an interface out of the API's pools, and marks it so that apply does not put it back.
func (l *layout) planWithdrawal(have *armnetwork.Interface) *armnetwork.Interface {
	if !l.owns(&header{ID: arm.Value(have.ID), Tags: have.Tags}) {
		return nil
	}
	have.Tags = arm.WithTag(have.Tags, tagWithdrawn, "true")
	for _, ip := range arm.Or(have.Properties).IPConfigurations {
		p := arm.Or(arm.Or(ip).Properties)
		p.LoadBalancerBackendAddressPools = slices.DeleteFunc(p.LoadBalancerBackendAddressPools, func(pool *armnetwork.BackendAddressPool) bool {
			return containsFold(l.apiPools(), arm.Value(arm.Or(pool).ID))
		})
	}
	return have
}

func (l *layout) scaleSetTags(group *spec.Group, in machineInputs) map[string]string {
	tags := l.autoscalerTags(group)
	maps.Copy(tags, groupTags(group))
	tags[tagFingerprint], tags[tagModel] = in.fingerprint, in.digest()
	return tags
}

func (l *layout) scaleSetProfile(group *spec.Group) (*armcompute.VirtualMachineScaleSetVMProfile, error) {
	m := group.Machines
	image, imageErr := imageOf(group)
	priority, eviction, billing, spotErr := spotOf(group)
	storage := &armcompute.VirtualMachineScaleSetStorageProfile{ImageReference: image, DataDisks: []*armcompute.VirtualMachineScaleSetDataDisk{}, OSDisk: &armcompute.VirtualMachineScaleSetOSDisk{
		CreateOption: new(armcompute.DiskCreateOptionTypesFromImage), Caching: new(armcompute.CachingTypesReadWrite),
		DiskSizeGB: optional(m.RootDisk.SizeGiB), ManagedDisk: &armcompute.VirtualMachineScaleSetManagedDiskParameters{StorageAccountType: diskType(m.RootDisk)},
	}}
	for lun, disk := range m.DataDisks {
		storage.DataDisks = append(storage.DataDisks, &armcompute.VirtualMachineScaleSetDataDisk{
			Lun: new(int32(lun)), CreateOption: new(armcompute.DiskCreateOptionTypesEmpty),
			Caching: cachingOf(disk), DiskSizeGB: optional(disk.SizeGiB), ManagedDisk: &armcompute.VirtualMachineScaleSetManagedDiskParameters{StorageAccountType: diskType(disk)},
		})
	}
	nic := &armcompute.VirtualMachineScaleSetNetworkConfigurationProperties{
		Primary: new(true), EnableIPForwarding: new(true), NetworkSecurityGroup: &armcompute.SubResource{ID: new(l.securityGroupID())},
		IPConfigurations: []*armcompute.VirtualMachineScaleSetIPConfiguration{{Name: new(primaryName), Properties: &armcompute.VirtualMachineScaleSetIPConfigurationProperties{
			Primary: new(true), Subnet: &armcompute.APIEntityReference{ID: new(l.subnetID(m.Subnet))},
			ApplicationSecurityGroups: []*armcompute.SubResource{{ID: new(l.applicationGroupID(group.Role))}},
		}}},
	}
	return &armcompute.VirtualMachineScaleSetVMProfile{
		StorageProfile: storage, DiagnosticsProfile: bootLog(), Priority: priority, EvictionPolicy: eviction, BillingProfile: billing,
		OSProfile: &armcompute.VirtualMachineScaleSetOSProfile{
			ComputerNamePrefix: new(arm.Name(l.scaleSetID(group)) + "-"), AdminUsername: new(l.azure.AdminUser), LinuxConfiguration: l.linux(),
		},
		NetworkProfile: &armcompute.VirtualMachineScaleSetNetworkProfile{
			NetworkInterfaceConfigurations: []*armcompute.VirtualMachineScaleSetNetworkConfiguration{{Name: new(primaryName), Properties: nic}},
		},
	}, cmp.Or(imageErr, spotErr)
}

// planScaleSet plans all but the custom data. It never lowers the capacity, which would delete machines
// that have not been drained, and with manual upgrades no change restarts one.
func (l *layout) planScaleSet(have *armcompute.VirtualMachineScaleSet, group *spec.Group, fingerprint string, atLeast int) (*armcompute.VirtualMachineScaleSet, error) {
	profile, err := l.scaleSetProfile(group)
	if err != nil {
		return nil, err
	}
	want := &armcompute.VirtualMachineScaleSet{
		Location: location(l, have), Zones: arm.Pointers(group.Machines.Zones),
		SKU: &armcompute.SKU{Name: new(group.Machines.Size), Capacity: new(max(int64(atLeast), arm.Value(arm.Or(arm.Or(have).SKU).Capacity)))},
		Properties: &armcompute.VirtualMachineScaleSetProperties{
			OrchestrationMode: new(armcompute.OrchestrationModeUniform), Overprovision: new(false), SinglePlacementGroup: new(false),
			UpgradePolicy: &armcompute.UpgradePolicy{Mode: new(armcompute.UpgradeModeManual)}, VirtualMachineProfile: profile, AdditionalCapabilities: capabilitiesOf(group),
		},
	}
	if l.needsIdentity(group) {
		want.Identity = &armcompute.VirtualMachineScaleSetIdentity{
			Type: new(armcompute.ResourceIdentityTypeUserAssigned), UserAssignedIdentities: map[string]*armcompute.UserAssignedIdentitiesValue{l.identityID(group.Role): {}},
		}
		if arm.Contains(string(arm.Value(arm.Or(arm.Or(have).Identity).Type)), "SystemAssigned") {
			want.Identity.Type = new(armcompute.ResourceIdentityTypeSystemAssignedUserAssigned)
		}
	}
	if have == nil {
		return want, nil
	}
	if field := fixedChange(have, want); field != "" {
		return nil, fmt.Errorf("group %s: Azure cannot change %s of a scale set; give the group a new name, and apply will move its pods to the new machines", group.Name, field)
	}
	planned, present := overlay(have, want), arm.Or(arm.Or(have.Properties).VirtualMachineProfile)
	if tagged, _ := arm.Tag(have.Tags, tagFingerprint); tagged != fingerprint || !satisfies(present.StorageProfile, profile.StorageProfile) {
		// Nothing of the old image and disks may show through.
		planned.Properties.VirtualMachineProfile.StorageProfile = profile.StorageProfile
	}
	return planned, nil
}

// fixedChange names a setting that differs, and that Azure fixes when a scale set is made.
func fixedChange(have, want *armcompute.VirtualMachineScaleSet) string {
	was, now := arm.Or(arm.Or(have.Properties).VirtualMachineProfile), want.Properties.VirtualMachineProfile
	wasImage, nowImage := arm.Or(arm.Or(was.StorageProfile).ImageReference), now.StorageProfile.ImageReference
	wasDisk, nowDisk := arm.Or(arm.Or(arm.Or(was.StorageProfile).OSDisk).ManagedDisk), now.StorageProfile.OSDisk.ManagedDisk
	switch {
	case slices.ContainsFunc(arm.Values(have.Zones), func(zone string) bool { return !slices.Contains(arm.Values(want.Zones), zone) }):
		return "the zones"
	case arm.Is(was.Priority, armcompute.VirtualMachinePriorityTypesSpot) != (now.Priority != nil):
		return "the spot setting"
	case !arm.Is(wasImage.Publisher, arm.Value(nowImage.Publisher)) || !arm.Is(wasImage.Offer, arm.Value(nowImage.Offer)):
		return "the image's publisher or offer"
	case nowDisk.StorageAccountType != nil && !arm.Is(wasDisk.StorageAccountType, *nowDisk.StorageAccountType):
		return "the root disk's type"
	case want.Properties.AdditionalCapabilities != nil && !arm.Value(arm.Or(arm.Or(have.Properties).AdditionalCapabilities).UltraSSDEnabled):
		return "the support for Ultra disks"
	case !strings.EqualFold(primarySubnet(was), primarySubnet(now)):
		return "the subnet"
	}
	return ""
}

func primarySubnet(profile *armcompute.VirtualMachineScaleSetVMProfile) string {
	for _, nic := range arm.Or(profile.NetworkProfile).NetworkInterfaceConfigurations {
		for _, ip := range arm.Or(arm.Or(nic).Properties).IPConfigurations {
			if arm.Is(nic.Name, primaryName) && arm.Is(arm.Or(ip).Name, primaryName) {
				return arm.Value(arm.Or(arm.Or(ip.Properties).Subnet).ID)
			}
		}
	}
	return ""
}

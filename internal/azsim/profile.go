package azsim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
)

// Profile says how long Azure takes and whether it throttles. The zero value is Instant.
type Profile struct {
	// RoundTrip delays every request.
	RoundTrip time.Duration
	// Write is the timing of each write that Writes does not list.
	Write  Timing
	Writes map[Work]Timing
	// BusyWait is the Retry-After sent when a resource is busy; at least 1 s if zero.
	BusyWait time.Duration
	// ShareNameWait is how long a deleted file share's name cannot be used again.
	ShareNameWait time.Duration
	// Throttle enforces the budgets of Resource Manager, its providers and instance metadata.
	Throttle bool
	// NetworkReadBytes caps Network's answers in five minutes when throttling. Zero is no cap.
	NetworkReadBytes int
	// Speed runs the simulator's clock this many times faster than the wall's. Zero is 1.
	Speed float64
}

// Timing is the course of one write.
type Timing struct {
	Takes time.Duration
	// FirstWait is the Retry-After of the first answer, and PollWait that of
	// each unfinished poll. Zero sends none.
	FirstWait, PollWait time.Duration
}

// Work is a kind of write. An empty Verb stands for all that are not listed.
type Work struct {
	Type Type
	Verb Verb
}

// Verb says what a write does.
type Verb = state.Verb

// The verbs.
const (
	Create = state.Create
	Update = state.Update
	Delete = state.Delete
	// Migrate is a load balancer's migrateToIpBased.
	Migrate = state.Migrate
	// DeleteInstances is the delete action of a scale set.
	DeleteInstances = state.DeleteInstances
	// Synchronous is a create or update that Azure finishes before it answers:
	// an unattached NIC, a public load balancer with no members, a file share, or an existing storage account.
	Synchronous Verb = "synchronous"
)

// Instant finishes every write before its first poll and never throttles.
func Instant() Profile { return Profile{} }

// OneSecond takes 1 s for every write and never throttles.
func OneSecond() Profile { return EachWrite(time.Second) }

// EachWrite takes d for every write, says so in Retry-After, and never throttles.
func EachWrite(d time.Duration) Profile {
	return Profile{Write: Timing{Takes: d, FirstWait: d, PollWait: d}, BusyWait: d}
}

// Azure has the latencies recorded from Azure, 20 s for a load balancer with
// members, and Azure's throttles.
func Azure() Profile {
	seconds := func(takes float64, firstWait, pollWait int) Timing {
		return Timing{time.Duration(takes * float64(time.Second)), time.Duration(firstWait) * time.Second, time.Duration(pollWait) * time.Second}
	}
	return Profile{
		RoundTrip:     100 * time.Millisecond,
		BusyWait:      12 * time.Second,
		ShareNameWait: 30 * time.Second,
		Throttle:      true,
		Write:         seconds(3, 1, 1),
		Writes: map[Work]Timing{
			{ResourceGroups, ""}:           {},
			{PublicIPs, Create}:            seconds(2, 1, 1),
			{PublicIPs, Update}:            seconds(5, 1, 1),
			{PublicIPs, Delete}:            seconds(11, 10, 10),
			{LoadBalancers, Synchronous}:   seconds(0.3, 0, 0),
			{LoadBalancers, Create}:        seconds(8, 3, 3),
			{LoadBalancers, Update}:        seconds(20, 3, 3),
			{LoadBalancers, Delete}:        seconds(11, 10, 10),
			{LoadBalancers, Migrate}:       seconds(20, 0, 0),
			{PrivateLinkServices, ""}:      seconds(15, 10, 10),
			{PrivateLinkServices, Delete}:  seconds(11, 10, 10),
			{EndpointConnections, ""}:      seconds(11, 10, 10),
			{BackendPools, ""}:             seconds(20, 3, 3),
			{RouteTables, ""}:              seconds(3, 2, 2),
			{Routes, ""}:                   seconds(3, 2, 2),
			{VirtualNetworks, ""}:          seconds(5, 3, 3),
			{VirtualNetworks, Delete}:      seconds(11, 10, 10),
			{Subnets, ""}:                  seconds(5, 3, 3),
			{Subnets, Delete}:              seconds(11, 10, 10),
			{NICs, Delete}:                 seconds(11, 10, 10),
			{VMs, Create}:                  seconds(49, 10, 35),
			{VMs, Update}:                  seconds(15, 0, 0),
			{VMs, Delete}:                  seconds(46, 10, 30),
			{ScaleSets, Create}:            seconds(67, 10, 61),
			{ScaleSets, Update}:            seconds(47, 10, 37),
			{ScaleSets, Delete}:            seconds(22, 10, 10),
			{ScaleSetVMs, ""}:              seconds(15, 10, 10),
			{Disks, ""}:                    seconds(4, 2, 0),
			{Disks, Delete}:                seconds(2, 2, 0),
			{Snapshots, ""}:                seconds(4, 2, 0),
			{Snapshots, Delete}:            seconds(2, 2, 0),
			{StorageAccounts, Create}:      seconds(26, 17, 17),
			{StorageAccounts, Synchronous}: seconds(1.4, 0, 0),
			{StorageAccounts, Delete}:      seconds(4, 0, 0),
			{BlobContainers, ""}:           {},
			{Blobs, ""}:                    {},
			{Identities, ""}:               seconds(1, 0, 0),
			{RoleDefinitions, ""}:          seconds(1, 0, 0),
			{RoleAssignments, ""}:          seconds(1, 0, 0),
			{DNSRecords, ""}:               seconds(1, 0, 0),
			{PrivateDNSRecords, ""}:        seconds(1, 0, 0),
			{ScaleSets, DeleteInstances}:   seconds(46, 10, 30),
			{FileShares, ""}:               seconds(1.4, 0, 0),
		},
	}
}

// ProfileNamed returns the profile "instant", "1s" or "azure".
func ProfileNamed(name string) (Profile, error) {
	switch name {
	case "instant":
		return Instant(), nil
	case "1s":
		return OneSecond(), nil
	case "azure":
		return Azure(), nil
	}
	return Profile{}, fmt.Errorf("unknown profile %q: use instant, 1s or azure", name)
}

// Faster returns the profile with a clock that runs speed times as fast.
// Waits under a second are then also announced in Retry-After-Ms, which the SDK prefers.
func (p Profile) Faster(speed float64) Profile {
	p.Speed = speed
	return p
}

func (p Profile) speed() float64 { return cmp.Or(max(p.Speed, 0), 1) }

// wall converts simulated time to real time.
func (p Profile) wall(d time.Duration) time.Duration { return time.Duration(float64(d) / p.speed()) }

func (p Profile) timing(change *state.Change) Timing {
	if change.Unchanged && change.Synchronous {
		return Timing{}
	}
	verb := change.Verb
	if change.Synchronous && verb != Migrate && verb != Delete {
		verb = Synchronous
	}
	for _, work := range []Work{{change.ID.Type, verb}, {change.ID.Type, ""}} {
		if timing, listed := p.Writes[work]; listed {
			return timing
		}
	}
	return p.Write
}

package rollout

import "context"

// Cloud makes and deletes a cluster's machines. It keeps no state for a rolling update: each group's
// size is recorded in the cluster. Any call may be interrupted and made again, and Withdraw and
// Delete are called for several workers at once.
type Cloud interface {
	// Machines lists those of every group as they are now, with those that are still being made.
	Machines(ctx context.Context) ([]Machine, error)
	// Grow makes up-to-date machines until the group has size of them in all, even beyond its
	// maximum. It never deletes one, and returns once Machines lists them, joined or not.
	//
	// A control plane is made before the one that it replaces goes, so it takes any free name, and a
	// group's names are not always the first ones. Zones are balanced as if leaving were gone already.
	Grow(ctx context.Context, group string, size int, leaving []Machine) error
	// Withdraw returns once the load balancers that the cloud itself keeps send the machine no new
	// connections. For a control plane those are the API's. It is called before etcd loses the member.
	Withdraw(ctx context.Context, machine Machine) error
	// Delete removes the machine and its parts, which makes its group one smaller, and returns once
	// Machines no longer lists it. One that is gone already is no error.
	Delete(ctx context.Context, machine Machine) error
}

// Machine is one VM.
type Machine struct {
	// ID is never given to another machine, even to one of the same name.
	ID string
	// Name is also its Node's.
	Name  string
	Group string
	// Address is a control plane's private IP address.
	Address string
	// Outdated says why it must be replaced, such as "its image has changed". It is "" if it need not be.
	Outdated string
	// Deleting is set once the cloud has begun to delete it.
	Deleting bool
}

package azsim

import (
	"net/netip"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/view"
)

// Machine is a VM or a scale set instance, with all that a real host needs to stand in for it.
type Machine struct {
	Node
	// VMID is unique, even among machines that had the same name.
	VMID string
	// ComputerName is the host name as Azure spells it: an instance's can end in capitals.
	ComputerName string
	// ScaleSet is the name of an instance's scale set.
	ScaleSet string
	// Subnet is the range that holds Node.IPv4.
	Subnet    netip.Prefix
	AdminUser string
	// SSHKeys are public keys, as in authorized_keys.
	SSHKeys []string
	// CustomData is decoded, and is what the machine was made with.
	CustomData []byte
	DataDisks  []MachineDisk
	Tags       map[string]string
	Running    bool
}

// MachineDisk is a data disk of a Machine.
type MachineDisk struct{ LUN, SizeGiB int }

// MachineChange is what happened to a machine.
type MachineChange string

// What can happen to a machine.
const (
	MachineCreated MachineChange = "created"
	MachineStopped MachineChange = "stopped"
	MachineStarted MachineChange = "started"
	MachineDeleted MachineChange = "deleted"
)

// MachineEvent is a change to a machine. A deleted one is described as it last was.
type MachineEvent struct {
	Change  MachineChange
	Machine Machine
}

// Machines returns every machine whose creation has landed, in the order of Nodes.
func (s *Server) Machines() []Machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machines()
}

// machines is called with mu held.
func (s *Server) machines() []Machine {
	var machines []Machine
	for _, r := range slices.Concat(s.cloud.OfType(ScaleSetVMs), s.cloud.OfType(VMs)) {
		if r.Landed != nil {
			machines = append(machines, s.machine(r))
		}
	}
	return machines
}

func (s *Server) machine(r *state.Resource) Machine {
	body := r.Landed.Doc
	profile := body.Props().Obj("osProfile")
	m := Machine{
		Node: s.node(r), VMID: body.Props().Str("vmId"), ComputerName: profile.Str("computerName"), AdminUser: profile.Str("adminUsername"),
		CustomData: state.CustomData(body), Tags: map[string]string{}, Running: state.Power(r) == "running" || state.Power(r) == "",
	}
	if r.ID.Type == ScaleSetVMs {
		m.ScaleSet = r.ID.Names[0]
	}
	if nics := s.cloud.NICsOf(r); len(nics) > 0 {
		for _, config := range state.View(nics[0].Accepted, view.ReadNIC).Configs {
			if config.Address == m.IPv4 {
				m.Subnet = s.prefixOf(config)
			}
		}
	}
	for _, key := range profile.Objs("linuxConfiguration", "ssh", "publicKeys") {
		m.SSHKeys = append(m.SSHKeys, key.Str("keyData"))
	}
	for _, disk := range body.Props().Objs("storageProfile", "dataDisks") {
		m.DataDisks = append(m.DataDisks, MachineDisk{LUN: disk.Int("lun"), SizeGiB: disk.Int("diskSizeGB")})
	}
	for name := range body.Obj("tags") {
		m.Tags[name] = body.Str("tags", name)
	}
	return m
}

// machineEvents tells of deletions first, since a new machine may have an old one's address.
func machineEvents(before, after []Machine) []MachineEvent {
	index := func(machines []Machine) map[string]Machine {
		byID := make(map[string]Machine, len(machines))
		for _, m := range machines {
			byID[m.ID+m.VMID] = m
		}
		return byID
	}
	was, is := index(before), index(after)
	var events []MachineEvent
	for _, m := range before {
		if _, stays := is[m.ID+m.VMID]; !stays {
			events = append(events, MachineEvent{MachineDeleted, m})
		}
	}
	for _, m := range after {
		switch old, existed := was[m.ID+m.VMID]; {
		case !existed:
			events = append(events, MachineEvent{MachineCreated, m})
		case old.Running && !m.Running:
			events = append(events, MachineEvent{MachineStopped, m})
		case !old.Running && m.Running:
			events = append(events, MachineEvent{MachineStarted, m})
		}
	}
	return events
}

// machineAt returns the machine whose primary NIC has a private address, in the oldest network that has one. The caller holds mu.
func (s *Server) machineAt(address netip.Addr) *state.Resource {
	for _, network := range s.cloud.OfType(VirtualNetworks) {
		if nic := s.cloud.PrivateOwner(network.Key, address); nic != nil {
			if machine := s.cloud.MachineOf(nic); machine != nil && s.node(machine).IPv4 == address {
				return machine
			}
		}
	}
	return nil
}

package node

import (
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

func etcHosts(m *machine) {
	var entries []string
	for _, address := range m.APIAddresses {
		entries = append(entries, address+" "+m.Cluster.InternalAPIName())
	}
	for _, peer := range append([]Peer{{Name: m.Name, Address: m.Address}}, m.Peers...) {
		if peer.Name != "" && peer.Address != "" {
			entries = append(entries, peer.Address+" "+peer.Name)
		}
	}
	for _, alias := range m.node.HostAliases {
		entries = append(entries, alias.Address+" "+strings.Join(alias.Names, " "))
	}
	if len(entries) == 0 {
		return
	}
	m.add(task.Block{Path: "/etc/hosts", Lines: entries})
	if m.facts.HostsTemplate != "" {
		m.add(task.Block{Path: m.facts.HostsTemplate, Lines: entries})
	}
}

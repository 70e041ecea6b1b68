//go:build linux

package azurelab

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// sink is a link that leads nowhere. Frontends are routed to it, so what no rule picks up is dropped.
const sink = "sink0"

// wiring is the kernel's settings for some forwarding, which is of IPv4 only.
//
// A packet keeps its source. So one that a backend sends to its own load balancer, and that is given
// back to it, is dropped there as Azure's would be.
type wiring struct {
	entries []entry
	// lasting are never deleted, since connections outlive their backend's health.
	lasting []entry
	// translations and floating are rules of nftables.
	translations, floating []string
	ruleset                string
}

// entry is something that ip(8) adds and deletes.
type entry struct{ kind, settings string }

// ruleset replaces the table in one step. Connections that are under way keep their backends.
const ruleset = `table ip azure {}
delete table ip azure
table ip azure {
	chain translate {
		%s
	}
	chain float {
		%s
		ct direction original meta mark set ct mark
	}
	chain translate_hosts { type nat hook prerouting priority -100; jump translate; }
	chain translate_test { type nat hook output priority -100; jump translate; }
	chain float_hosts { type filter hook prerouting priority -150; jump float; }
	chain float_test { type route hook output priority -150; jump float; }
}
`

func wire(f azsim.Forwarding) wiring {
	var w wiring
	for _, frontend := range f.Frontends {
		if !frontend.Address.Is4() {
			continue
		}
		w.claim(frontend.Address)
		for _, rule := range frontend.Rules {
			if len(rule.Backends) > 0 {
				w.forward(frontend.Address, rule)
			}
		}
	}
	for _, address := range f.PublicIPs {
		if address.Public.Is4() {
			w.claim(address.Public)
			w.translations = append(w.translations, fmt.Sprintf("ip daddr %s dnat to %s", address.Public, address.Private))
		}
	}
	for _, route := range f.Routes {
		if route.NextHop.Is4() {
			w.add("route", "%s via %s dev %s onlink", route.Prefix, route.NextHop, lab.Bridge)
		}
	}
	w.ruleset = fmt.Sprintf(ruleset, strings.Join(w.translations, "\n"), strings.Join(w.floating, "\n"))
	return w
}

func (w *wiring) add(kind, format string, args ...any) {
	w.entries = append(w.entries, entry{kind, fmt.Sprintf(format, args...)})
}

// claim draws the packets for an address to the test's network, also from hosts of the same subnet.
func (w *wiring) claim(address netip.Addr) {
	w.add("route", "%s dev %s src %s", address, sink, lab.Gateway)
	w.add("neighbour", "proxy %s dev %s", address, lab.Bridge)
}

func (w *wiring) forward(frontend netip.Addr, rule azsim.ForwardingRule) {
	match := "ip daddr " + frontend.String()
	if rule.Protocol != "all" {
		match += fmt.Sprintf(" %s dport %d", rule.Protocol, rule.Port)
	}
	for i, backend := range rule.Backends {
		// Each takes its share of what those before it have left.
		chosen := fmt.Sprintf("%s ct mark 0 numgen random mod %d 0", match, len(rule.Backends)-i)
		switch {
		case rule.FloatingIP:
			// The packet keeps its destination too, and a mark leads it to the backend.
			mark := binary.BigEndian.Uint32(backend.AsSlice())
			w.lasting = append(w.lasting, entry{"rule", fmt.Sprintf("fwmark %d table %[1]d", mark)},
				entry{"route", fmt.Sprintf("default via %s dev %s onlink table %d", backend, lab.Bridge, mark)})
			w.floating = append(w.floating, fmt.Sprintf("%s ct mark set %d", chosen, mark))
		case rule.Protocol == "all":
			w.translations = append(w.translations, fmt.Sprintf("%s dnat to %s", chosen, backend))
		default:
			w.translations = append(w.translations, fmt.Sprintf("%s dnat to %s:%d", chosen, backend, rule.BackendPort))
		}
	}
}

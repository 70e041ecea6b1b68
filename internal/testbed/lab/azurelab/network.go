//go:build linux

package azurelab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// network keeps the kernel's forwarding, in the test's namespace, in step with the simulator's.
type network struct {
	sim     *azsim.Server
	probers probers
	applied wiring
	present map[entry]bool
}

// startNetwork polls, since probes and security groups change what is forwarded too.
func startNetwork(ctx context.Context, sim *azsim.Server, report func(error)) (stop func(), err error) {
	errs := []error{feed(ctx, "link add "+sink+" type bridge\nlink set "+sink+" arp off up\n", "ip", "-batch", "-")}
	for name, value := range map[string]string{
		// Answers between hosts of one subnet have their addresses translated back on the bridge.
		"bridge/bridge-nf-call-iptables":            "1",
		"ipv4/conf/all/rp_filter":                   "0",
		"ipv4/conf/" + lab.Bridge + "/rp_filter":    "0",
		"ipv4/neigh/" + lab.Bridge + "/proxy_delay": "0",
	} {
		errs = append(errs, os.WriteFile("/proc/sys/net/"+name, []byte(value), 0o600))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	n := &network{sim: sim, probers: probers{}, present: map[entry]bool{}}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ticks := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-ticks {
			if err := n.apply(ctx, wire(n.observe(ctx))); err != nil {
				report(err)
				return
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}, nil
}

// observe returns the simulator's forwarding, less the backends that fail their probe and
// whatever a security group, a stopped machine or a NIC without IP forwarding would drop.
func (n *network) observe(ctx context.Context) azsim.Forwarding {
	f := n.sim.Forwarding()
	n.probers.follow(ctx, f.Frontends)
	names := map[netip.Addr]string{}
	for _, node := range n.sim.Nodes() {
		names[node.IPv4] = node.Name
	}
	for _, frontend := range f.Frontends {
		for i, rule := range frontend.Rules {
			packet := azsim.Packet{Address: frontend.Address, Port: rule.Port, Protocol: strings.Replace(rule.Protocol, "all", "tcp", 1)}
			if frontend.Internal && len(rule.Backends) > 0 {
				packet.Source = rule.Backends[0]
			}
			reached := n.sim.Reach(packet).Nodes
			frontend.Rules[i].Backends = slices.DeleteFunc(rule.Backends, func(backend netip.Addr) bool {
				return !slices.Contains(reached, names[backend]) || rule.Probe != nil && !n.probers[target{*rule.Probe, backend}].healthy.Load()
			})
		}
	}
	f.Routes = slices.DeleteFunc(f.Routes, func(route azsim.Route) bool {
		return !n.sim.Reach(azsim.Packet{Source: route.NextHop, Address: route.Prefix.Addr().Next(), Port: 80}).Reached()
	})
	return f
}

func (n *network) apply(ctx context.Context, next wiring) error {
	var commands strings.Builder
	for _, entry := range n.applied.entries {
		if n.present[entry] && !slices.Contains(next.entries, entry) {
			fmt.Fprintln(&commands, entry.kind, "delete", entry.settings)
			delete(n.present, entry)
		}
	}
	for _, entry := range slices.Concat(next.entries, next.lasting) {
		if !n.present[entry] {
			fmt.Fprintln(&commands, entry.kind, "add", entry.settings)
			n.present[entry] = true
		}
	}
	var err error
	if commands.Len() > 0 {
		err = feed(ctx, commands.String(), "ip", "-batch", "-")
	}
	if err == nil && next.ruleset != n.applied.ruleset {
		err = feed(ctx, next.ruleset, "nft", "--file", "-")
	}
	n.applied = next
	return err
}

func feed(ctx context.Context, input, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin = strings.NewReader(input)
	if printed, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s\nIts input was:\n%s", program, err, printed, input)
	}
	return nil
}

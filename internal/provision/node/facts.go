package node

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

//go:embed scripts/facts.sh
var factsScript string

// Facts is what was found on a machine.
type Facts struct {
	Hostname string
	// Architecture is uname's word for one that Lazuli does not know.
	Architecture spec.Architecture
	Distribution Distribution
	Systemd      bool
	// Libc is the version of the GNU C library.
	Libc      string
	SELinux   bool
	CPUs      int
	MemoryMiB int
	// Swap is the devices and files in use.
	Swap        []string
	CgroupV2    bool
	Controllers []string
	// ClockSkew is how far the machine's clock is ahead of ours, at least.
	ClockSkew time.Duration

	// Addresses are IPv4, and MTUs are those of their interfaces.
	Addresses []string
	MTUs      map[string]int
	// OnLink are the ranges that it reaches without a router.
	OnLink []netip.Prefix
	// Routes are the pod ranges that Lazuli routes now, by their hosts' addresses.
	Routes     map[string]string
	CNIConfigs []string

	// Installed and Enabled are the time, network and firewall services, and Docker.
	Installed, Enabled []string
	// ContainerdUntouched says that containerd has no config of Lazuli's yet, and ContainerdRoot is where another's keeps the data.
	ContainerdUntouched bool
	ContainerdRoot      string
	// VitalVolumes are Lazuli's mount points that hold etcd's data, or what makes the host a member.
	VitalVolumes []string
	// HostsTemplate is the file from which cloud-init writes /etc/hosts, if it does.
	HostsTemplate string
}

// Gather looks at a machine, in one round trip.
func Gather(ctx context.Context, h host.Host) (Facts, error) {
	asked := time.Now()
	output, err := host.Output(ctx, h, host.Script("facts", factsScript)...)
	if err != nil {
		return Facts{}, fmt.Errorf("cannot look at the host: %w", err)
	}
	return parseFacts(output, asked, time.Now()), nil
}

func parseFacts(output string, asked, answered time.Time) Facts {
	f := Facts{MTUs: map[string]int{}, Routes: map[string]string{}}
	for line := range strings.Lines(output) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		words := append(strings.Fields(value), "", "")
		switch name {
		case "clock":
			seconds, _ := strconv.ParseInt(value, 10, 64)
			f.ClockSkew = skew(time.Unix(seconds, 0), asked, answered)
		case "hostname":
			f.Hostname = value
		case "machine":
			f.Architecture = spec.Architecture(strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(value))
		case "release":
			f.Distribution.set(value)
		case "systemd":
			f.Systemd = true
		case "libc":
			f.Libc = words[1]
		case "selinux":
			f.SELinux = true
		case "cpus":
			f.CPUs, _ = strconv.Atoi(value)
		case "memory":
			kib, _ := strconv.Atoi(words[1])
			f.MemoryMiB = kib >> 10
		case "swap":
			f.Swap = append(f.Swap, words[0])
		case "cgroup2":
			f.CgroupV2, f.Controllers = true, strings.Fields(value)
		case "cgroup1":
			f.Controllers = append(f.Controllers, strings.Split(value, ",")...)
		case "address", "link", "route":
			f.setNetwork(name, words[0], words[1])
		case "cni":
			f.CNIConfigs = append(f.CNIConfigs, value)
		case "installed":
			f.Installed = append(f.Installed, value)
		case "enabled":
			f.Enabled = append(f.Enabled, value)
		case "containerd-untouched":
			f.ContainerdUntouched = true
		case "containerd-root":
			f.ContainerdRoot = containerdRoot(value)
		case "vital-volume":
			f.VitalVolumes = append(f.VitalVolumes, value)
		case "hosts-template":
			f.HostsTemplate = value
		}
	}
	return f
}

func (f *Facts) setNetwork(name, first, second string) {
	if !strings.Contains(first, "/") {
		first += "/32"
	}
	prefix, err := netip.ParsePrefix(first)
	if err != nil || !prefix.Addr().Is4() || prefix.Addr().IsLoopback() {
		return
	}
	switch name {
	case "address":
		f.Addresses = append(f.Addresses, prefix.Addr().String())
		f.MTUs[prefix.Addr().String()], _ = strconv.Atoi(second)
	case "link":
		f.OnLink = append(f.OnLink, prefix)
	default:
		f.Routes[second] = first
	}
}

// skew does not count the time that the question and its answer took.
func skew(clock, asked, answered time.Time) time.Duration {
	if ahead := clock.Sub(answered); ahead > 0 {
		return ahead
	}
	return min(0, clock.Sub(asked.Truncate(time.Second)))
}

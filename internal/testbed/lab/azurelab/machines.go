//go:build linux

package azurelab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// instance is the host behind a machine. Its other fields are set once booted is closed.
type instance struct {
	booted chan struct{}
	host   *lab.Host
	disks  map[string]*lab.Disk
}

// backMachines keeps a host for each of the simulator's machines. Hosts boot in parallel.
func backMachines(ctx context.Context, sim *azsim.Server, site *lab.Site, report func(error)) (stop func()) {
	instances := map[string]*instance{}
	stopWatching := sim.WatchMachines(func(event azsim.MachineEvent) {
		m := event.Machine
		if event.Change == azsim.MachineCreated {
			i := &instance{booted: make(chan struct{}), disks: map[string]*lab.Disk{}}
			instances[m.VMID] = i
			go func() {
				defer close(i.booted)
				report(i.boot(ctx, site, m, string(sim.CAPEM())+string(sim.AttestationRootPEM())))
			}()
			return
		}
		report(instances[m.VMID].follow(ctx, event.Change))
	})
	return func() {
		stopWatching()
		for _, i := range instances {
			<-i.booted
		}
	}
}

func (i *instance) boot(ctx context.Context, site *lab.Site, m azsim.Machine, authorities string) error {
	for _, disk := range m.DataDisks {
		device, err := site.CreateDisk(int64(disk.SizeGiB) << 30)
		if err != nil {
			return err
		}
		i.disks[fmt.Sprintf("/dev/disk/azure/scsi1/lun%d", disk.LUN)] = device
	}
	metaData, err := json.Marshal(struct {
		ID   string   `json:"instance-id"`
		Name string   `json:"local-hostname"`
		Keys []string `json:"public-keys,omitempty"`
	}{m.VMID, m.ComputerName, m.SSHKeys})
	if err != nil {
		return err
	}
	files := map[string]lab.File{
		"/etc/ssl/certs/ca-certificates.crt": {Content: authorities},
		// So that they outlast update-ca-certificates.
		"/usr/local/share/ca-certificates/azsim.crt": {Content: authorities},
	}
	if m.AdminUser != "" {
		files["/etc/cloud/cloud.cfg.d/91-admin.cfg"] = lab.File{Content: fmt.Sprintf("system_info: {default_user: {name: %q}}\n", m.AdminUser)}
	}
	i.host, err = site.StartHost(ctx, m.ComputerName, lab.HostOptions{
		Address: netip.PrefixFrom(m.IPv4, m.Subnet.Bits()), Disks: i.disks, Files: files,
		Seed: &lab.Seed{UserData: string(m.CustomData), MetaData: string(metaData)},
	})
	return err
}

func (i *instance) follow(ctx context.Context, change azsim.MachineChange) error {
	<-i.booted
	switch {
	case i.host == nil: // Its failure has been reported.
		return nil
	case change == azsim.MachineStopped:
		return i.host.Kill()
	case change == azsim.MachineStarted:
		return i.host.Reboot(ctx)
	}
	errs := []error{i.host.Destroy()}
	for _, disk := range i.disks {
		errs = append(errs, disk.Destroy())
	}
	return errors.Join(errs...)
}

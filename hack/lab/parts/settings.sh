# What turns the root part into a lab host on the kernel release $2, as a layer above the root part $1.
# shellcheck shell=sh

put() {
	mkdir -p "$out/${1%/*}"
	cat >"$out/$1"
}

# Units that would act on the shared kernel, wait for hardware, or take the processor at a random time.
mkdir -p "$out/etc/systemd/system"
for unit in systemd-binfmt.service systemd-pstore.service systemd-random-seed.service systemd-journald-audit.socket \
	proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
	sys-kernel-config.mount sys-fs-fuse-connections.mount dev-hugepages.mount getty.target console-getty.service \
	systemd-logind.service networking.service fstrim.timer e2scrub_all.timer e2scrub_reap.service dpkg-db-backup.timer; do
	ln -s /dev/null "$out/etc/systemd/system/$unit"
done
put etc/systemd/journald.conf.d/lab.conf <<'END'
[Journal]
ReadKMsg=no
Audit=
Storage=persistent
RateLimitBurst=0
END

# No host may set the shared clock, so chronyd only tracks it.
put usr/lib/systemd/system/chrony.service.d/lab.conf <<'END'
[Unit]
ConditionCapability=

[Service]
ExecStart=
ExecStart=!/usr/sbin/chronyd -x $DAEMON_OPTS
END

put etc/sudoers.d/lab <<'END'
lab ALL=(ALL) NOPASSWD:ALL
END
chmod 440 "$out/etc/sudoers.d/lab"
chmod --reference="$1/root/etc/sudoers.d" "$out/etc/sudoers.d"
put etc/ssh/sshd_config.d/lab.conf <<'END'
HostKey /etc/ssh/ssh_host_ed25519_key
PasswordAuthentication no
END

put etc/apt/sources.list <<'END'
deb [trusted=yes] file:/srv/lab/packages ./
END
put etc/apt/apt.conf.d/90lab <<'END'
Acquire::Languages "none";
#clear DPkg::Pre-Install-Pkgs;
END

# With NoCloud as its only source, cloud-init looks for no metadata service.
put etc/cloud/cloud.cfg.d/90-lab.cfg <<'END'
datasource_list: [NoCloud]
network: {config: disabled}
growpart: {mode: "off"}
resize_rootfs: false
locale: false
ssh_deletekeys: false
ssh_genkeytypes: [ed25519]
ssh: {emit_keys_to_console: false}
apt: {preserve_sources_list: true}
END

# A host cannot load modules. Listed as built in, these satisfy modprobe.
put "usr/lib/modules/$2/modules.builtin" <<'END'
kernel/fs/overlayfs/overlay.ko
kernel/net/bridge/bridge.ko
kernel/net/bridge/br_netfilter.ko
kernel/net/netfilter/nf_conntrack.ko
kernel/net/netfilter/nf_tables.ko
END
: >"$out/usr/lib/modules/$2/modules.order"
: >"$out/usr/lib/modules/$2/modules.builtin.modinfo"
need depmod kmod
depmod --basedir "$out/usr" "$2"

# Prints one fact on each line: a name, a space and a value. It changes nothing.
set +e
exec 2>/dev/null
each() { while IFS= read -r value; do printf '%s %s\n' "$1" "$value"; done; }

date +%s | each clock
uname -n | each hostname
uname -m | each machine
for file in /etc/os-release /usr/lib/os-release; do
	[ -r $file ] || continue
	each release <$file
	break
done
[ ! -d /run/systemd/system ] || echo systemd yes
getconf GNU_LIBC_VERSION | each libc
nproc | each cpus
grep '^MemTotal:' /proc/meminfo | each memory
tail -n +2 /proc/swaps | each swap
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
	each cgroup2 </sys/fs/cgroup/cgroup.controllers
else
	ls /sys/fs/cgroup | each cgroup1
fi
[ ! -e /sys/fs/selinux/enforce ] || echo selinux yes

if command -v ip >/dev/null; then
	ip -4 -o address show | while read -r _ device _ address _; do
		echo "address $address $(ip -o link show dev "$device" | sed -E 's/.* mtu ([0-9]+) .*/\1/')"
	done
	ip -4 route show scope link | each link
else
	hostname -I | tr ' ' '\n' | each address
fi
each route </etc/lazuli/routes
for file in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do
	[ ! -e "$file" ] || printf 'cni %s\n' "$file"
done

for unit in chrony chronyd ntpsec ntp ntpd systemd-timesyncd firewalld systemd-networkd docker; do
	for folder in /etc/systemd/system/*.wants; do
		[ ! -e "$folder/$unit.service" ] || echo "enabled $unit.service"
	done
	if [ -e /lib/systemd/system/$unit.service ] && [ "$(readlink /etc/systemd/system/$unit.service)" != /dev/null ]; then
		echo "installed $unit.service"
	fi
done
if ! grep -qs '^# Written by Lazuli' /etc/containerd/config.toml; then
	echo containerd-untouched yes
	grep -E '^root *=' /etc/containerd/config.toml | each containerd-root
fi
for file in /var/lib/etcd/member /var/lib/kubelet/config.yaml /etc/kubernetes/kubelet.conf; do
	point=$(findmnt --noheadings --first-only --output TARGET --target $file) && [ -e $file ] &&
		grep -qxF "# BEGIN lazuli $(systemd-escape --path -- "$point")" /etc/fstab && echo "vital-volume $point"
done
# cloud-init writes such a file anew at each boot, from the template that the file names.
grep -q manage_etc_hosts /etc/hosts && grep -Eo '/etc/cloud/templates/hosts\.[a-z]+\.tmpl' /etc/hosts | each hosts-template
exit 0

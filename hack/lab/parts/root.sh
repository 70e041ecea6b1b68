# A bare Debian system: no container runtime, firewall or Kubernetes, which are Lazuli's to install.
# shellcheck shell=sh
need mmdebstrap mmdebstrap
[ -f /usr/share/keyrings/debian-archive-keyring.gpg ] || need debian-archive-keyring debian-archive-keyring
mirror=$(debian_mirror)

# In a mount namespace, so that no interruption leaves the machine's /dev mounted under the cache.
# shellcheck disable=SC2016 # expanded by the hooks
unshare --mount --propagation private mmdebstrap --mode=root --variant=apt --format=directory \
	--include=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps,kmod,curl,ca-certificates,cloud-init,mount,tzdata,mawk \
	--aptopt='Acquire::Retries "3"' --dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/info/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
	--customize-hook='chroot "$1" useradd --create-home --shell /bin/bash --password "*" lab' \
	bookworm "$out/root" "$mirror"

# Each host gets its own.
rm -f "$out"/root/etc/ssh/ssh_host_* "$out/root/var/lib/dbus/machine-id" \
	"$out/root/etc/machine-id" "$out/root/etc/hostname" "$out/root/etc/resolv.conf"

# An apt repository for hosts of the root part $1, which have no route to a mirror.
# shellcheck shell=sh
open_suite "$1/root" bookworm
suite_apt install --download-only containerd runc containernetworking-plugins iptables nftables conntrack ethtool \
	socat ebtables ipset logrotate chrony unattended-upgrades e2fsprogs xfsprogs jq busybox-static
# On its own, since it conflicts with chrony.
suite_apt install --download-only systemd-timesyncd
(cd "$work/bookworm/archives" && suite_apt download util-linux tar)

for deb in "$work"/bookworm/archives/*.deb; do
	name=$(dpkg-deb --field "$deb" Package).deb
	case $name in
	containerd.deb | runc.deb | containernetworking-plugins.deb)
		# Every host would spend seconds on decompressing these.
		dpkg-deb --raw-extract "$deb" "$work/$name"
		dpkg-deb -Znone --build "$work/$name" "$out/$name" >/dev/null
		;;
	*) cp "$deb" "$out/$name" ;;
	esac
	dpkg-deb --field "$deb"
	printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$name" "$(wc -c <"$out/$name")" "$(bare_digest "$out/$name")"
done >"$out/Packages"
printf 'Origin: lab\nDate: %s\nSHA256:\n %s %s Packages\n' \
	"$(LC_ALL=C date -u -R -d @0)" "$(bare_digest "$out/Packages")" "$(wc -c <"$out/Packages")" >"$out/Release"

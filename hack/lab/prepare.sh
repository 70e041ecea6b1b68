#!/bin/sh
# Prepares what the lab's hosts are made from, unless the tool cache has it, and prints the folder
# that holds it. Progress goes to standard error. Needs root, on amd64 Linux.
#
#   hack/lab/prepare.sh short   Debian, its packages, and one Kubernetes release
#   hack/lab/prepare.sh full    also the release before, containerd's archives, crictl and nerdctl
#
#   LAZULI_TOOL_CACHE      where tools are kept (default: .cache in the repository)
#   LAZULI_DEBIAN_MIRROR   a Debian mirror to use instead of the one in apt's sources
#
# Each script in parts/ fills the folder $out from its arguments, with $work for scratch files.
set -eu
umask 022

# internal/testbed/lab names these too.
kubernetes=v1.34.3
previous_kubernetes=v1.33.4
etcd=3.4.16

crictl=v1.37.0
nerdctl=v2.4.2

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
repository=${here%/hack/lab}
# shellcheck source=hack/lab/common.sh
. "$here/common.sh"

size=${1:-}
case $size in
short | full) ;;
*) die "usage: $0 short|full" ;;
esac
[ "$(uname -sm)" = 'Linux x86_64' ] || die "the lab needs amd64 Linux, and this is $(uname -sm)"
[ "$(id -u)" = 0 ] || die "the lab boots hosts in namespaces; run this as root"
cache=${LAZULI_TOOL_CACHE:-$repository/.cache}/lab
mkdir -p -- "$cache" || die "cannot create the tool cache; set LAZULI_TOOL_CACHE to a writable directory"
cache=$(CDPATH='' cd -- "$cache" && pwd)
case $cache in
*[!A-Za-z0-9/._+-]*) die "apt and overlayfs cannot use $cache; set LAZULI_TOOL_CACHE to a path of letters, digits and '/._+-'" ;;
esac
# It holds a system's set-user-ID programs.
chmod 700 "$cache"

# part NAME ARGUMENT... makes a part unless it exists, and prints its folder. That is named after
# all that goes into it, and appears only when complete.
part() (
	name=$1
	shift
	key=$({
		cat "$here/parts/$name.sh"
		if [ -d "$repository/hack/tools/$name" ]; then cat "$repository/hack/tools/$name"/*; fi
		for argument; do echo "${argument##*/}"; done
	} | sha256sum | head -c 12)
	folder=$cache/$name-$key
	exec 9>"$folder.lock"
	flock 9
	if [ ! -d "$folder" ]; then
		say "==> Preparing the lab's $name"
		rm -rf "$folder.partial"
		export out="$folder.partial/out" work="$folder.partial/work" repository
		mkdir -p "$out" "$work"
		# shellcheck disable=SC2016 # expanded by the inner shell
		sh -euc '. "$1"; script=$2; shift 2; . "$script"' "$name" "$here/common.sh" "$here/parts/$name.sh" "$@" \
			>"$folder.partial/log" 2>&1 </dev/null || {
			tail -n 30 "$folder.partial/log" >&2
			die "cannot prepare the lab's $name; the whole log is $folder.partial/log"
		}
		mv "$out" "$folder"
		rm -rf "$folder.partial"
	fi
	echo "$folder"
)

need ip iproute2
need ssh openssh-client
need nft nftables
need curl curl

# The slow parts that depend on nothing start together. Asking for one again waits for it, or reports its failure.
part coredns >/dev/null &
part kubernetes "$kubernetes" "$etcd" >/dev/null &
trap wait EXIT

root=$(part root)
settings=$(part settings "$root" "$(uname -r)")
packages=$(part packages "$root")
programs=$(part debian-programs "$packages")
set -- "$programs"

releases=$kubernetes
if [ "$size" = full ]; then
	releases="$kubernetes $previous_kubernetes"
	for suite in trixie forky; do
		containerd=$(part containerd "$root" "$suite")
		set -- "$@" "$containerd"
	done
	for tool in image "crictl $crictl" "nerdctl $nerdctl"; do
		# shellcheck disable=SC2086 # a name and its argument
		tool=$(part $tool)
		set -- "$@" "$tool"
	done
fi
for version in $releases; do
	programs=$(part kubernetes "$version" "$etcd")
	release=$(part release "$version" "$programs" "$root" "$packages" "$etcd-0")
	coredns=$(part coredns)
	dns=$(part dns "$version" "$coredns" "$release")
	set -- "$@" "$release" "$dns"
done
part kit "$root" "$settings" "$packages" "$@"

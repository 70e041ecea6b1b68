# containerd of the Debian suite $2 as its makers publish it, for hosts of the root part $1.
# shellcheck shell=sh
open_suite "$1/root" "$2"
(cd "$work" && suite_apt download containerd)
dpkg-deb --extract "$work"/containerd_*.deb "$work/containerd"
version=$(upstream_version "$work"/containerd_*.deb)
libraries=$1/root/usr/lib/x86_64-linux-gnu
"$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$work/containerd/usr/bin/containerd" --version ||
	die "containerd $version of Debian $2 does not run on the lab's hosts; choose another suite in hack/lab/prepare.sh"

mkdir "$out/versions"
echo "v$version" >"$out/versions/containerd${version%%.*}"
archive=$out/assets/github.com/containerd/containerd/releases/download/v$version/containerd-$version-linux-amd64.tar.gz
pack "$archive" "$work/containerd/usr" bin
listed_digest "$archive" >"$archive.sha256sum"

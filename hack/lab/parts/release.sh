# The downloads and images of the Kubernetes release $1, from the parts kubernetes ($2), root ($3) and
# packages ($4). etcd is tagged $5.
# shellcheck shell=sh
version=$1 programs=$2 root=$3/root packages=$4 etcd_tag=$5

downloads=$out/assets/dl.k8s.io/release/$version/bin/linux/amd64
mkdir -p "$downloads"
for program in kubelet kubeadm kubectl; do
	ln "$programs/$program" "$downloads/"
	bare_digest "$downloads/$program" >"$downloads/$program.sha256"
done

"$programs/kubeadm" config images list --kubernetes-version "$version" >"$out/names"
name() { grep "/$1:" "$out/names"; }

# start_image NAME PROGRAM... begins an image in $tree. The programs are static, yet name a loader.
start_image() {
	tree=$work/$1
	shift
	mkdir -p "$tree/usr/local/bin" "$tree/usr/lib64" "$tree/usr/lib" "$tree/usr/bin" "$tree/usr/sbin" "$tree/tmp"
	for dir in bin sbin lib lib64; do ln -s "usr/$dir" "$tree/$dir"; done
	cp "$root/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" "$tree/usr/lib64/"
	for program; do ln "$programs/$program" "$tree/usr/local/bin/"; done
}

images=$out/images/$version
for server in kube-apiserver kube-controller-manager kube-scheduler; do
	start_image "$server" "$server"
	image "$images/$server.tar" "$tree" "\"Cmd\":[\"$server\"]" "$(name "$server")"
done

start_image etcd etcd etcdctl
image "$images/etcd.tar" "$tree" '"Cmd":["etcd"]' "$(name etcd | sed "s/:.*/:$etcd_tag/")"

start_image kube-proxy kube-proxy
for package in iptables nftables conntrack libip6tc2 libnetfilter-conntrack3 libnfnetlink0 libnftnl11 \
	libnftables1 libjansson4; do
	dpkg-deb --fsys-tarfile "$packages/$package.deb" | tar -C "$tree" -x --keep-directory-symlink --exclude=./usr/share
done
for library in libc libm libmnl libxtables libgmp libedit libtinfo libbsd libmd; do
	cp -a "$root/usr/lib/x86_64-linux-gnu/$library".so.* "$tree/usr/lib/x86_64-linux-gnu/"
done
for program in iptables ip6tables; do
	for suffix in '' -save -restore; do ln -s xtables-nft-multi "$tree/usr/sbin/$program$suffix"; done
done
chroot "$tree" /usr/sbin/iptables --version >/dev/null
chroot "$tree" /usr/sbin/nft --version >/dev/null
image "$images/kube-proxy.tar" "$tree" '"Cmd":["kube-proxy"]' "$(name kube-proxy)"

dpkg-deb --extract "$packages/busybox-static.deb" "$work/busybox"
mkdir "$work/pause"
cp "$work/busybox/bin/busybox" "$work/pause/sleep"
image "$images/pause.tar" "$work/pause" '"User":"65535:65535","Entrypoint":["/sleep","inf"]' "$(name pause)"

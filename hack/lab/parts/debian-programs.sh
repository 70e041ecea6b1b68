# Debian's CNI plugins and runc as their makers publish them, and a workload's image, from the packages part $1.
# shellcheck shell=sh
for package in containernetworking-plugins runc busybox-static; do
	dpkg-deb --extract "$1/$package.deb" "$work/$package"
done
mkdir "$out/versions"

version=v$(upstream_version "$1/containernetworking-plugins.deb")
echo "$version" >"$out/versions/cni-plugins"
archive=$out/assets/github.com/containernetworking/plugins/releases/download/$version/cni-plugins-linux-amd64-$version.tgz
pack "$archive" "$work/containernetworking-plugins/usr/lib/cni" .
listed_digest "$archive" >"$archive.sha256"

version=v$(upstream_version "$1/runc.deb")
echo "$version" >"$out/versions/runc"
downloads=$out/assets/github.com/opencontainers/runc/releases/download/$version
mkdir -p "$downloads"
cp "$work/runc/usr/sbin/runc" "$downloads/runc.amd64"
listed_digest "$downloads/runc.amd64" >"$downloads/runc.sha256sum"

tree=$work/workload
mkdir -p "$tree/bin" "$tree/etc" "$tree/www"
mkdir -m 1777 "$tree/tmp"
cp "$work/busybox-static/bin/busybox" "$tree/bin/"
for applet in $("$tree/bin/busybox" --list); do
	[ -e "$tree/bin/$applet" ] || ln -s busybox "$tree/bin/$applet"
done
# A pod's /etc/hostname holds its name, so each answer tells which pod gave it.
ln -s /etc/hostname "$tree/www/index.html"
image "$out/images/workload.tar" "$tree" '"Cmd":["httpd","-f","-p","8080","-h","/www"]' localhost/workload:1

# crictl $1 as its makers publish it.
# shellcheck shell=sh
go_release "sigs.k8s.io/cri-tools@$1" crictl "sigs.k8s.io/cri-tools/pkg/version.Version=$1"
archive=$out/assets/github.com/kubernetes-sigs/cri-tools/releases/download/$1/crictl-$1-linux-amd64.tar.gz
pack "$archive" "$work" crictl
bare_digest "$archive" >"$archive.sha256"

# nerdctl $1 as its makers publish it.
# shellcheck shell=sh
go_release "github.com/containerd/nerdctl/v2@$1" nerdctl "github.com/containerd/nerdctl/v2/pkg/version.Version=$1"
downloads=$out/assets/github.com/containerd/nerdctl/releases/download/$1
archive=$downloads/nerdctl-${1#v}-linux-amd64.tar.gz
pack "$archive" "$work" nerdctl
listed_digest "$archive" >"$downloads/SHA256SUMS"

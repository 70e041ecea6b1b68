# CoreDNS, with the plugins that kubeadm's Corefile uses.
# shellcheck shell=sh
go_tool coredns "$out/coredns" .

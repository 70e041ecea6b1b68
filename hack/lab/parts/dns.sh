# The image of the coredns part $2, under the name that the release part $3 gives it for Kubernetes $1.
# shellcheck shell=sh
need setcap libcap2-bin
mkdir "$work/tree"
cp "$2/coredns" "$work/tree/"
# As in the published image, the program may listen on port 53 without being root.
setcap cap_net_bind_service=+ep "$work/tree/coredns"
image "$out/images/$1/coredns.tar" "$work/tree" '"User":"65532:65532","Entrypoint":["/coredns"]' "$(grep /coredns: "$3/names")"

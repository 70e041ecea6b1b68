# The programs of the Kubernetes release $1, and etcd $2.
# shellcheck shell=sh
command -v micromamba >/dev/null 2>&1 ||
	die "the lab takes Kubernetes from conda-forge; put micromamba on PATH"
micromamba create --yes --quiet --root-prefix "$work/mamba" --override-channels --channel conda-forge --no-deps \
	--prefix "$work/env" "kubernetes-server=${1#v}" "kubernetes-node=${1#v}" "kubernetes-client=${1#v}" "etcd=$2"
for program in kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubeadm kubectl etcd etcdctl; do
	cp -L "$work/env/bin/$program" "$out/"
done

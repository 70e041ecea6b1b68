#!/bin/sh
# Installs a tool into the tool cache unless it is there already, and prints the
# directory that holds its programs. Progress goes to standard error.
#
#   hack/install-tool.sh azurite         azurite-blob, of Microsoft's storage emulator
#   hack/install-tool.sh control-plane   etcd, kube-apiserver and kubectl
#   hack/install-tool.sh golangci-lint
#   hack/install-tool.sh helm
#   hack/install-tool.sh opentofu        tofu
#   hack/install-tool.sh qemu-img
#
# A tool written in Go comes from conda-forge if micromamba is on PATH, and is otherwise
# built from its module under hack/tools. Azurite comes from npm, with Node.js from
# conda-forge if PATH has none that will do. qemu-img is the one on PATH, or else is
# unpacked from the distribution's packages with apt, which needs no root. OpenTofu comes
# from conda-forge, or without micromamba is the one on PATH.
#
#   KUBEBUILDER_ASSETS   a directory with a control plane to use instead
#   LAZULI_TOOL_CACHE    where tools are kept (default: .cache in the repository)
set -eu

# conda-forge trails the Kubernetes release that hack/tools/control-plane pins.
conda_kubernetes=1.34.3
conda_etcd=3.4.16
conda_opentofu=1.11.5

# The last Azurite that runs on Node.js 20. The date pins its dependencies: npm takes none newer.
azurite_version=3.35.0
azurite_date=2025-08-02T00:00:00Z
oldest_node=20
conda_node=22.22.3

root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
cache=${LAZULI_TOOL_CACHE:-$root/.cache}

say() { printf '%s\n' "$*" >&2; }

die() {
	say "error: $*"
	exit 1
}

# pinned MODULE prints the version of MODULE that the tool's go.mod requires.
pinned() {
	awk -v module="$1" '{ sub(/^require /, "") } $1 == module && $2 ~ /^v/ { print $2 }' "$module_dir/go.mod"
}

# missing_from DIR prints those of the tool's programs that DIR lacks.
missing_from() {
	for program in $programs; do
		if [ ! -f "$1/$program" ] || [ ! -x "$1/$program" ]; then printf ' %s' "$program"; fi
	done
}

# finish_if_complete DIR prints DIR and exits if it holds all of the tool's programs.
finish_if_complete() {
	if [ -z "$(missing_from "$1")" ]; then
		(CDPATH='' cd -- "$1" && pwd)
		exit 0
	fi
}

# publish NAME renames a staged directory into the cache, so that an interrupted
# install never looks finished. The rename fails if a concurrent install won.
publish() {
	if [ -d "$cache/$1" ] && [ -n "$(missing_from "$cache/$1")" ]; then rm -rf "${cache:?}/$1"; fi
	mv "$stage/$1" "$cache/" 2>"$stage/mv.log" || true
	finish_if_complete "$cache/$1"
	die "cannot install into $cache/$1: $(cat "$stage/mv.log")"
}

# make_stage creates the cache, and in it a directory that lasts until this script ends.
make_stage() {
	mkdir -p -- "$cache" || die "cannot create the tool cache; set LAZULI_TOOL_CACHE to a writable directory"
	cache=$(CDPATH='' cd -- "$cache" && pwd)
	stage=$(mktemp -d "$cache/.staging.XXXXXX")
	trap 'rm -rf "$stage"' EXIT
	trap 'exit 130' HUP INT TERM
}

# conda_create PREFIX PACKAGE... installs packages from conda-forge.
conda_create() {
	micromamba create --yes --quiet --root-prefix "$stage/mamba" --override-channels --channel conda-forge \
		--prefix "$@" >&2
}

# conda_install DIR copies the tool's programs from conda-forge into DIR and checks that they run.
conda_install() {
	# shellcheck disable=SC2086 # a list of words
	conda_create "$stage/env" $conda_packages || return 1
	mkdir "$1" || return 1
	for program in $programs; do
		cp "$stage/env/bin/$program" "$1/" || return 1
		"$1/$program" --help >/dev/null 2>&1 || return 1
	done
}

# go_build OUTPUT PACKAGE LDFLAGS builds one program, reporting every 100th package compiled.
go_build() {
	say "    building ${1##*/}"
	(cd "$module_dir" && GOWORK=off go build -v -buildvcs=false -ldflags "-s -w $3" -o "$1" "$2" 2>&1) |
		while IFS= read -r line; do
			case $line in
			'go: downloading '*) downloaded=$((${downloaded:-0} + 1))
				[ $((downloaded % 25)) -ne 0 ] || say "      $downloaded modules downloaded" ;;
			*' '*) say "$line" ;;
			*) compiled=$((${compiled:-0} + 1))
				[ $((compiled % 100)) -ne 0 ] || say "      $compiled packages compiled" ;;
			esac
		done
	[ -x "$1" ] || die "cannot build $2; see the messages above"
}

build_control_plane() {
	version=$(pinned k8s.io/kubernetes)
	minor=${version#v1.}
	# Without this stamp the programs report v0.0.0.
	stamp=
	for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		stamp="$stamp -X $package.gitVersion=$version -X $package.gitMajor=1 -X $package.gitMinor=${minor%%.*}"
	done
	go_build "$1/etcd" go.etcd.io/etcd/server/v3 ""
	go_build "$1/kube-apiserver" k8s.io/kubernetes/cmd/kube-apiserver "$stamp"
	go_build "$1/kubectl" k8s.io/kubernetes/cmd/kubectl "$stamp"
}

build_golangci_lint() {
	go_build "$1/golangci-lint" github.com/golangci/golangci-lint/v2/cmd/golangci-lint ""
}

build_helm() {
	go_build "$1/helm" helm.sh/helm/v4/cmd/helm "-X helm.sh/helm/v4/internal/version.version=$version"
}

# write_launcher FILE COMMANDS writes a script in which $here is its own directory, wherever that moves.
write_launcher() {
	# shellcheck disable=SC2016 # expanded by the launcher
	printf '#!/bin/sh\nhere=$(CDPATH="" cd -- "$(dirname -- "$0")" && pwd)\n%s\n' "$2" >"$1"
	chmod +x "$1"
}

have_node() {
	command -v npm >/dev/null 2>&1 &&
		node -e "process.exit(parseInt(process.versions.node) >= $oldest_node ? 0 : 1)" >/dev/null 2>&1
}

# An azurite-blob on PATH is passed over: older releases cannot turn their telemetry off.
install_azurite() {
	name=azurite-v$azurite_version-conda
	finish_if_complete "$cache/$name"
	if have_node; then
		name=azurite-v$azurite_version-npm
		finish_if_complete "$cache/$name"
		make_stage
	else
		fix="install Node.js $oldest_node or later, with npm"
		command -v micromamba >/dev/null 2>&1 ||
			die "Azurite needs Node.js, and PATH has none that will do; $fix, or micromamba to have it installed"
		make_stage
		say "==> Installing nodejs=$conda_node from conda-forge"
		conda_create "$stage/$name/node" "nodejs=$conda_node" ||
			die "micromamba could not install the Node.js that Azurite needs; $fix"
	fi

	say "==> Installing azurite@$azurite_version from npm"
	mkdir -p "$stage/$name"
	PATH=$stage/$name/node/bin:$PATH npm install --prefix "$stage/$name" --before "$azurite_date" \
		--ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error "azurite@$azurite_version" >&2 ||
		die "npm could not install Azurite; see the messages above, and check that 'npm view azurite' works"
	# shellcheck disable=SC2016 # expanded by the launcher
	write_launcher "$stage/$name/azurite-blob" 'PATH=$here/node/bin:$PATH
exec node "$here/node_modules/.bin/azurite-blob" "$@"'
	"$stage/$name/azurite-blob" --help >/dev/null ||
		die "Azurite does not run; see the messages above, and try with Node.js ${conda_node%%.*} on PATH"
	publish "$name"
}

# conda-forge has no qemu-img. Its version is the distribution's, whose archive drops superseded ones.
install_qemu_img() {
	if found=$(command -v qemu-img); then finish_if_complete "$(dirname -- "$found")"; fi
	fix="install it with your package manager (qemu-utils on Debian and Ubuntu, qemu-img on Fedora, qemu in Homebrew)"
	command -v apt-get >/dev/null 2>&1 || die "qemu-img is not on PATH, and there is no apt-get to fetch it; $fix"
	# shellcheck disable=SC1091 # the system's file
	name=qemu-img-$(. /etc/os-release && echo "$ID${VERSION_ID:-}")-apt
	finish_if_complete "$cache/$name"

	make_stage
	say "==> Unpacking qemu-utils, and the libraries that this system lacks for it, with apt"
	mkdir -p "$stage/lists/partial" "$stage/archives/partial" "$stage/$name"
	# With lists and downloads of its own, and no hooks, apt leaves the system as it is.
	cat >"$stage/apt.conf" <<-EOF
		Dir::State::Lists "$stage/lists";
		Dir::Cache "$stage";
		Dir::Cache::Archives "$stage/archives";
		Debug::NoLocking "true";
		Acquire::Languages "none";
		#clear APT::Update;
	EOF
	# A source that fails matters only if the download then does.
	apt-get -c "$stage/apt.conf" -qq update >"$stage/apt.log" 2>&1 || true
	apt-get -c "$stage/apt.conf" -qq install --download-only --reinstall --no-install-recommends qemu-utils \
		>>"$stage/apt.log" 2>&1 || {
		cat "$stage/apt.log" >&2
		die "qemu-img is not on PATH, and apt-get could not download it; $fix"
	}
	for package in "$stage"/archives/*.deb; do
		dpkg-deb --extract "$package" "$stage/$name/root" || die "cannot unpack ${package##*/} for qemu-img; $fix"
	done
	# shellcheck disable=SC2016 # expanded by the launcher
	write_launcher "$stage/$name/qemu-img" 'for dir in "$here"/root/lib/*-linux-* "$here"/root/usr/lib/*-linux-*; do
	export LD_LIBRARY_PATH="$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$here/root/usr/bin/qemu-img" "$@"'
	"$stage/$name/qemu-img" --version >/dev/null || die "the unpacked qemu-img does not run; $fix"
	publish "$name"
}

install_opentofu() {
	name=opentofu-v$conda_opentofu-conda
	finish_if_complete "$cache/$name"
	if command -v micromamba >/dev/null 2>&1; then
		make_stage
		say "==> Installing $conda_packages from conda-forge"
		if conda_install "$stage/$name"; then publish "$name"; fi
	fi
	if found=$(command -v tofu); then finish_if_complete "$(dirname -- "$found")"; fi
	die "tofu is not on PATH, and micromamba is missing or could not install it; install OpenTofu 1.9 or later, or micromamba"
}

tool=${1:-}
module_dir=$root/hack/tools/$tool
case $tool in
azurite)
	programs=azurite-blob
	install_azurite
	;;
control-plane)
	programs='etcd kube-apiserver kubectl'
	conda_packages="kubernetes-server=$conda_kubernetes kubernetes-client=$conda_kubernetes etcd=$conda_etcd"
	conda_name=$tool-v$conda_kubernetes-conda
	go_name=$tool-$(pinned k8s.io/kubernetes)-go
	build=build_control_plane
	if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
		finish_if_complete "$KUBEBUILDER_ASSETS"
		die "KUBEBUILDER_ASSETS ($KUBEBUILDER_ASSETS) lacks:$(missing_from "$KUBEBUILDER_ASSETS")." \
			"Add what is missing, or unset the variable to have a control plane installed."
	fi
	;;
golangci-lint)
	version=$(pinned github.com/golangci/golangci-lint/v2)
	programs=golangci-lint
	conda_packages=golangci-lint=${version#v}
	conda_name=$tool-$version-conda
	go_name=$tool-$version-go
	build=build_golangci_lint
	;;
helm)
	version=$(pinned helm.sh/helm/v4)
	programs=helm
	conda_packages=kubernetes-helm=${version#v}
	conda_name=$tool-$version-conda
	go_name=$tool-$version-go
	build=build_helm
	;;
opentofu)
	programs=tofu
	conda_packages=opentofu=$conda_opentofu
	install_opentofu
	;;
qemu-img)
	programs=qemu-img
	install_qemu_img
	;;
*) die "usage: $0 azurite|control-plane|golangci-lint|helm|opentofu|qemu-img" ;;
esac

finish_if_complete "$cache/$conda_name"
finish_if_complete "$cache/$go_name"

make_stage

if command -v micromamba >/dev/null 2>&1; then
	say "==> Installing $conda_packages from conda-forge"
	if conda_install "$stage/$conda_name"; then publish "$conda_name"; fi
	say "==> micromamba could not install $tool; falling back to Go"
fi

command -v go >/dev/null 2>&1 || die "Go is not on PATH; install it to build $tool"
say "==> Building $programs with Go. This happens once and takes several minutes; if interrupted, it resumes."
"$build" "$stage/$go_name"
publish "$go_name"

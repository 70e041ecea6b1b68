# Sourced by prepare.sh and by each part.
# shellcheck shell=sh

say() { printf '%s\n' "$*" >&2; }

die() {
	say "error: $*"
	exit 1
}

# need PROGRAM PACKAGE installs the Debian package unless PATH has the program.
need() {
	command -v "$1" >/dev/null 2>&1 && return
	command -v apt-get >/dev/null 2>&1 || die "$1 is not on PATH, and there is no apt-get to install $2 with"
	say "==> Installing $2"
	set -- env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "$2"
	# The package lists may be missing or stale. A source that fails matters only if the install then does.
	"$@" >/dev/null 2>&1 || { apt-get -qq update >&2 || true; "$@" >/dev/null; } ||
		die "apt-get could not install the package; see the messages above"
}

# debian_mirror prints the mirror that this machine's apt takes Debian from.
debian_mirror() {
	# shellcheck disable=SC2016 # apt's own variables
	mirror=${LAZULI_DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 2>/dev/null |
		grep -m 1 '/debian/*$' || true)}
	[ -n "$mirror" ] || die "apt's sources name no Debian mirror; set LAZULI_DEBIAN_MIRROR to the URL of one"
	printf '%s\n' "${mirror%/}"
}

# open_suite ROOT SUITE makes suite_apt work on a Debian suite as the system in ROOT would.
open_suite() {
	mkdir -p "$work/$2/lists/partial" "$work/$2/archives/partial" "$work/$2/empty"
	mirror=$(debian_mirror)
	echo "deb [signed-by=$1/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >"$work/$2/sources.list"
	apt_settings=$work/$2/apt.conf
	cat >"$apt_settings" <<-END
		Dir::Etc::SourceList "$work/$2/sources.list";
		Dir::Etc::SourceParts "$work/$2/empty";
		Dir::State::Lists "$work/$2/lists";
		Dir::State::Status "$1/var/lib/dpkg/status";
		Dir::Cache "$work/$2";
		Dir::Cache::Archives "$work/$2/archives";
		Dir::Cache::pkgcache "pkgcache.bin";
		Debug::NoLocking "true";
		APT::Sandbox::User "root";
		APT::Install-Recommends "false";
		Acquire::Languages "none";
		Acquire::GzipIndexes "false";
		Acquire::Retries "3";
		#clear APT::Update;
		#clear Acquire::IndexTargets::deb::DEP-11;
	END
	suite_apt update --error-on=any
}

suite_apt() { apt-get -c "$apt_settings" -qq "$@"; }

# upstream_version DEB prints a package's version without what Debian adds to it.
upstream_version() { dpkg-deb --field "$1" Version | sed -E 's/^[0-9]+://; s/[-+~].*//'; }

# pack ARCHIVE DIR NAME... writes a .tar.gz, quickly.
pack() {
	archive=$1 from=$2
	shift 2
	mkdir -p "${archive%/*}"
	tar -C "$from" --owner=0 --group=0 --use-compress-program='gzip -1' -cf "$archive" "$@"
}

# listed_digest FILE prints the line that sha256sum gives in the file's own folder.
listed_digest() { (cd "${1%/*}" && sha256sum "${1##*/}"); }

# bare_digest FILE prints the file's SHA-256 alone, without a newline.
bare_digest() { sha256sum <"$1" | head -c 64; }

# image ARCHIVE DIR CONFIG NAME... packs DIR as an image of one uncompressed layer, which is the
# quickest to import. CONFIG holds members of the image's JSON configuration.
image() {
	archive=$1 from=$2 config=$3
	shift 3
	tags=$(printf '"%s",' "$@")
	parts=$(mktemp -d "$work/image.XXXXXX")
	tar -C "$from" --sort=name --mtime=@0 --numeric-owner --xattrs --xattrs-include=security.capability \
		--pax-option=delete=atime,delete=ctime -cf "$parts/layer.tar" .
	printf '{"architecture":"amd64","os":"linux","config":{"Env":["PATH=%s"],%s},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
		/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$config" "$(bare_digest "$parts/layer.tar")" >"$parts/config.json"
	printf '[{"Config":"config.json","RepoTags":[%s],"Layers":["layer.tar"]}]' "${tags%,}" >"$parts/manifest.json"
	mkdir -p "${archive%/*}"
	tar -C "$parts" -cf "$archive" manifest.json config.json layer.tar
	rm -rf "$parts"
}

# go_tool MODULE OUTPUT PACKAGE LDFLAGS builds a program of a module under hack/tools, with the
# settings of 'make dist', so that what it has in common with Lazuli is compiled once.
go_tool() {
	CGO_ENABLED=0 GOWORK=off go -C "$repository/hack/tools/$1" build -trimpath -buildvcs=false -ldflags "-s -w ${4:-}" -o "$2" "$3"
}

# go_release MODULE@VERSION PROGRAM STAMP builds a command of a published module into $work, with the
# requirements and checksums that the module has itself, and records its version.
go_release() {
	source=$(go -C / mod download -json "$1" | sed -n 's/^.*"Dir": "\(.*\)",$/\1/p')
	[ -n "$source" ] || die "cannot download $1; try 'go mod download $1'"
	CGO_ENABLED=0 GOWORK=off go -C "$source" build -trimpath -buildvcs=false -ldflags "-s -w -X $3" -o "$work/$2" "./cmd/$2"
	mkdir "$out/versions"
	echo "${1#*@}" >"$out/versions/$2"
}

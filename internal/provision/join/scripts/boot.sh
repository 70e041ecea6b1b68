set -eu
root=${1:-}
program=$root/usr/local/bin/lazuli
checks() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$sha256  -" ]; }
download() (
	export http_proxy="$proxy" https_proxy="$proxy" HTTPS_PROXY='' all_proxy='' ALL_PROXY='' no_proxy='' NO_PROXY=''
	if command -v curl >/dev/null; then
		curl --fail --silent --show-error --location --globoff --connect-timeout 20 --speed-limit 1000 --speed-time 60 --output "$1" "$url"
	elif command -v wget >/dev/null; then
		wget --no-verbose --tries=1 --timeout=60 --output-document="$1" "$url"
	else
		echo "this image has neither curl nor wget; add one to it, or install one with machines.userData" >&2
		exit 1
	fi
)
mkdir -p "$root/usr/local/bin"
if ! checks "$program"; then
	trap 'rm -f "$program.part"' EXIT
	download "$program.part"
	if ! checks "$program.part"; then
		echo "$url does not have the SHA-256 $sha256; correct the asset lazuli in assets.overrides" >&2
		exit 1
	fi
	chmod 755 "$program.part"
	mv -f "$program.part" "$program"
	if command -v restorecon >/dev/null; then restorecon "$program" || true; fi
fi
"$program" node up --boot "$root/etc/lazuli/boot.json"
sync -f "$program"
: >"$root/etc/lazuli/booted"

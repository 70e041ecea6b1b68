# shellcheck shell=sh disable=SC2154 # state is set by the caller

ctr_images() { ctr --namespace k8s.io images "$@"; }

probe_images() {
	# ctr would wait ten seconds for a containerd that is not running.
	if have ctr && systemctl --quiet is-active containerd.service; then ctr_images list --quiet 2>/dev/null || true; fi
	for record in "$state"/archives/*; do
		[ ! -e "$record" ] || printf 'archive %s %s\n' "${record##*/}" "$(cat -- "$record")"
	done
}

# load_archive SHA256 GZIPPED NAMES reads the archive from standard input.
load_archive() {
	if [ "$2" = true ]; then gzip -dc | ctr_images import -; else ctr_images import -; fi
	# ctr stops reading at the tar's end mark.
	cat >/dev/null
	open_state archives
	printf '%s\n' "$3" >"$state/archives/$1"
}

forget_archive() { rm -f -- "$state/archives/$1"; }

# pull_image NAME HOSTS_DIR ENVIRONMENT THROUGH_CRI
pull_image() {
	if ctr_images list --quiet | grep -qxF -- "$1"; then return; fi
	for pause in 0 1 4; do
		sleep $pause
		if [ "$4" = true ]; then
			problem=$(crictl pull "$1" 2>&1 >/dev/null) && return
		else
			problem=$(use_environment "$3"; ctr_images pull --hosts-dir "$2" "$1" 2>&1 >/dev/null) && return
		fi
	done
	printf '%s\n' "$problem" | tail -n 3 >&2
	fail "check the name, and that the host reaches the registry; without one, use images.archives or images.remap"
}

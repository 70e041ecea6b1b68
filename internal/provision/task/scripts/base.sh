# shellcheck shell=sh disable=SC2154 # state is set by the caller

# attempt look|change CALL... makes a call, and ends the batch if it fails. A NUL follows each that succeeds.
attempt() {
	purpose=$1
	shift
	if [ "$purpose" = look ]; then
		output=$(set -e; "$@")
	else
		output=$(exec 2>&1; set -e; "$@")
	fi
	code=$?
	if [ $code != 0 ]; then
		printf '%s\n' "$output" >&2
		exit $code
	fi
	[ "$purpose" = look ] || output=
	printf '%s\0' "$output"
}

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

there() { [ -e "$1" ] || [ -L "$1" ]; }

have() { command -v "$1" >/dev/null; }

use_environment() {
	if [ -n "$1" ]; then
		set -a
		# shellcheck disable=SC1090
		. "$1"
		set +a
	fi
}

open_state() {
	[ ! -d "$state/$1" ] || return 0
	mkdir -p -- "$state/$1"
	chmod 700 -- "$state"
}

read_inventory() { [ ! -e "$state/inventory.json" ] || cat -- "$state/inventory.json"; }

save_inventory() {
	open_state originals
	begin_draft "$state/inventory.json"
	printf %s "$1" | base64 -d >"$draft"
	commit_draft "$state/inventory.json"
}

drop_inventory() {
	rm -f -- "$state/inventory.json" "$state/folders" "$state"/.lazuli.*
	rmdir -- "$state"/* "$state" "${state%/*}" 2>/dev/null || true
}

probe_command() { command "$@" >/dev/null 2>&1 || echo due; }

probe_module() {
	[ ! -d "/sys/module/$1" ] || return 0
	# For a module that is loaded or built in, modprobe would do nothing.
	if ! actions=$(modprobe --dry-run --verbose -- "$1" 2>/dev/null) || [ -n "$actions" ]; then echo absent; fi
}

probe_sysctl() { cat -- "$1" 2>/dev/null || true; }

set_sysctl() {
	[ -e "$1" ] || fail "the kernel has no such setting; correct the name, or add the module that brings it to node.kernelModules"
	printf '%s\n' "$2" | cat >"$1"
}

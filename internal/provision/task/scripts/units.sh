# shellcheck shell=sh

# probe_unit NAME NEEDS
probe_unit() {
	systemctl show --property LoadState,UnitFileState,ActiveState,ConditionResult,ConditionTimestampMonotonic -- "$1"
	[ -z "$2" ] || [ -e "$2" ] || echo blocked
}

unit_exists() { [ "$(systemctl show --property LoadState --value -- "$1")" != not-found ]; }

enable_unit() { systemctl --quiet --no-reload enable -- "$1"; }

# run_unit start|restart NAME
run_unit() {
	# A unit that has failed often is otherwise refused for a while.
	systemctl reset-failed -- "$2" 2>/dev/null || true
	systemctl "$1" -- "$2" 2>/dev/null && return
	journalctl --quiet --no-pager --output cat --lines 15 --unit "$2" || true
	fail "see 'journalctl -u $2' on the host"
}

stop_unit() {
	unit_exists "$1" || return 0
	systemctl --quiet --no-reload disable -- "$1"
	systemctl stop -- "$1"
	systemctl reset-failed -- "$1" 2>/dev/null || true
}

start_if_present() { ! unit_exists "$1" || systemctl --quiet enable --now -- "$1"; }

restart_if_running() { ! systemctl --quiet is-active -- "$1" || run_unit restart "$1"; }

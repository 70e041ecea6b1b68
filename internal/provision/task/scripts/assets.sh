# shellcheck shell=sh disable=SC2154 # state is set by the caller

# For each asset, the state has a stamp, and the paths, checksums and times of its programs.

asset_times() { xargs -r -d '\n' stat -c '%s %a %y %z %n' -- <"$1.paths" 2>&1; }

# probe_asset NAME SHARED prints the stamp if the programs are whole. They are read only if their times have changed.
probe_asset() {
	record=$state/assets/$1
	[ -e "$record.stamp" ] || return 0
	while IFS= read -r program; do [ -x "$program" ] || return 0; done <"$record.paths"
	if [ "$2" = true ] || [ "$(asset_times "$record")" = "$(cat -- "$record.times")" ] || sha256sum --status -c -- "$record.sums"; then
		cat -- "$record.stamp"
	fi
}

# install_asset NAME STAMP [PATH SIZE SHA256]... reads the programs from standard input.
install_asset() {
	record=$state/assets/$1 stamp=$2
	shift 2
	open_state assets
	rm -f -- "$record.stamp"
	: >"$record.sums"
	: >"$record.new"
	while [ $# -gt 0 ]; do
		printf '%s\n' "$1" | tee -a -- "$record.paths" >>"$record.new"
		printf '%s  %s\n' "$3" "$1" >>"$record.sums"
		make_parents "$1"
		claim "$1"
		begin_draft "$1"
		dd bs=1M count="$2" iflag=fullblock,count_bytes status=none >"$draft"
		[ "$(sha256sum <"$draft")" = "$3  -" ] || fail "$1 arrived damaged; run this again"
		chmod 755 -- "$draft"
		commit_draft "$1"
		shift 3
	done
	while IFS= read -r program; do
		grep -qxF -- "$program" "$record.new" || release "$program"
	done <"$record.paths"
	mv -fT -- "$record.new" "$record.paths"
	asset_times "$record" >"$record.times"
	printf '%s\n' "$stamp" >"$record.stamp"
}

remove_asset() {
	record=$state/assets/$1
	rm -f -- "$record.stamp"
	if [ -e "$record.paths" ]; then
		while IFS= read -r program; do release "$program"; done <"$record.paths"
	fi
	rm -f -- "$record".*
}

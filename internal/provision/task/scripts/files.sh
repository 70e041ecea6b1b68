# shellcheck shell=sh disable=SC2154 # state is set by the caller

# The leading dot hides a draft from the kubelet, which would run it as a static pod.
begin_draft() {
	trap 'rm -f -- "$draft"' EXIT
	trap 'exit 1' HUP INT TERM PIPE
	draft=$(mktemp -- "${1%/*}/.lazuli.XXXXXX")
}

commit_draft() {
	sync -- "$draft"
	mv -fT -- "$draft" "$1"
	relabel "$1"
}

relabel() { ! have restorecon || restorecon -- "$1" || true; }

# make_parents makes the folders above a path, and notes which were missing.
make_parents() {
	folder=${1%/*}
	[ ! -d "$folder/" ] || return 0
	while [ ! -d "$folder/" ]; do
		printf '%s\n' "$folder" >>"$state/folders"
		folder=${folder%/*}
	done
	mkdir -p -- "${1%/*}"
}

remove_parents() {
	folder=${1%/*}
	while grep -qsxF -- "$folder" "$state/folders" && rmdir -- "$folder" 2>/dev/null; do folder=${folder%/*}; done
}

find_original() {
	original=$(printf %s "$1" | sha256sum)
	original=$state/originals/${original%% *}
}

# claim keeps what is at a path before it is first written, or notes that nothing is.
claim() {
	find_original "$1"
	if there "$original" || [ -e "$original.none" ]; then return; fi
	if there "$1"; then
		cp -aT -- "$1" "$original.part"
		mv -fT -- "$original.part" "$original"
	else
		: >"$original.none"
	fi
}

# release puts back what claim found. A path that was never claimed was never written.
release() {
	find_original "$1"
	if there "$original"; then
		mkdir -p -- "${1%/*}/"
		begin_draft "$1"
		cp -aT --remove-destination -- "$original" "$draft"
		mv -fT -- "$draft" "$1"
		rm -f -- "$original"
	elif [ -e "$original.none" ]; then
		rm -f -- "$1" "$original.none"
		remove_parents "$1"
	fi
}

# probe_file PATH SHA256 LIMIT. What not everyone may read could be a secret, and is not sent.
probe_file() {
	if [ -d "$1" ]; then
		echo directory
	elif ! there "$1"; then
		echo absent
	elif [ -L "$1" ] || [ ! -f "$1" ]; then
		echo other
	elif [ "$(sha256sum <"$1")" = "$2  -" ]; then
		# shellcheck disable=SC3067 # dash and bash have it
		if [ -O "$1" ]; then stat -c 'same %a' -- "$1"; else echo same; fi
	elif [ "$(stat -c %s -- "$1")" -le "$3" ] && [ $((0$(stat -c %a -- "$1") & 4)) != 0 ]; then
		printf 'readable '
		base64 -w0 <"$1"
	else
		echo other
	fi
}

# write_file PATH MODE BASE64
write_file() {
	make_parents "$1"
	claim "$1"
	begin_draft "$1"
	printf %s "$3" | base64 -d >"$draft"
	chmod -- "$2" "$draft"
	commit_draft "$1"
}

# split_block inside|outside PATH LABEL prints the lines on one side of the block's marks.
split_block() {
	[ -e "$2" ] || return 0
	side=outside return=$(printf '\r')
	while IFS= read -r line || [ -n "$line" ]; do
		case $line in
		"# BEGIN $3" | "# BEGIN $3$return") side=inside ;;
		"# END $3" | "# END $3$return") side=outside ;;
		*) [ $side != "$1" ] || printf '%s\n' "$line" ;;
		esac
	done <"$2"
	[ $side = outside ] || fail "$2 has the line '# BEGIN $3' but not '# END $3'; add that after Lazuli's last line"
}

read_block() { split_block inside "$1" "$2"; }

# write_block PATH LABEL TEXT. Without a text, the block goes.
write_block() {
	target=$(readlink -m -- "$1")
	make_parents "$target"
	begin_draft "$target"
	if [ -e "$target" ]; then cp -pT -- "$target" "$draft"; else chmod 644 -- "$draft"; fi
	split_block outside "$target" "$2" >"$draft"
	[ -z "$3" ] || printf '# BEGIN %s\n%s\n# END %s\n' "$2" "$3" "$2" >>"$draft"
	# A file that is a mount point, as /etc/hosts is in a container, cannot be replaced.
	if findmnt --mountpoint "$target" >/dev/null; then cat -- "$draft" >"$target"; else commit_draft "$target"; fi
	rm -f -- "$draft"
}

remove_block() { [ ! -e "$1" ] || write_block "$1" "$2" ''; }

probe_directory() {
	if [ -d "$1" ]; then stat -L -c %a -- "$1"; elif there "$1"; then echo file; else echo absent; fi
}

# With five digits, chmod also clears a folder's set-group-ID bit.
make_directory() {
	make_parents "$1"
	[ -d "$1" ] || mkdir -m 700 -- "$1"
	chmod -- "0000$2" "$1"
	relabel "$1"
}

# remove_directory PATH BEFORE
remove_directory() {
	if [ "$2" != absent ]; then
		[ ! -d "$1" ] || chmod -- "0000$2" "$1"
	elif rmdir -- "$1" 2>/dev/null; then
		remove_parents "$1"
	elif [ -d "$1" ]; then
		# It goes with the last file that is released from it.
		printf '%s\n' "$1" >>"$state/folders"
	fi
}

probe_link() {
	if [ -L "$1" ]; then printf 'to %s' "$(readlink -- "$1")"; elif [ -e "$1" ]; then echo other; else echo absent; fi
}

make_link() {
	make_parents "$1"
	ln -sT -- "$2" "$1"
}

remove_link() {
	[ "$(probe_link "$1")" = "to $2" ] || return 0
	rm -f -- "$1"
	remove_parents "$1"
}

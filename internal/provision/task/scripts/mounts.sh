# shellcheck shell=sh

# Each mount has a block of its own in /etc/fstab.
mount_label() { printf 'lazuli %s' "$(systemd-escape --path -- "$1")"; }

# is_zero DEVICE OFFSET SIZE. What cannot be read is not zero.
is_zero() {
	[ "$(dd if="$1" bs=1M skip="$2" count="$3" iflag=fullblock,skip_bytes,count_bytes status=none | cksum)" = "$(head -c "$3" /dev/zero | cksum)" ]
}

# A device is blank if it has no signature, and only zeros in its first 64 MiB and its last.
device_state() {
	signature=$(blkid --probe --output export -- "$1") && code=0 || code=$?
	type=$(printf '%s\n' "$signature" | sed -n 's/^TYPE=//p')
	size=$(blockdev --getsize64 "$1")
	start=$((size < 67108864 ? size : 67108864)) end=$((size < 1048576 ? size : 1048576))
	case $signature in
	*PTTYPE=*) echo 'data a partition table' ;;
	*USAGE=filesystem*) echo "formatted $type" ;;
	*)
		if [ -n "$type" ]; then
			echo "data a $type signature"
		elif { [ $code = 0 ] || [ $code = 2 ]; } && is_zero "$1" 0 $start && is_zero "$1" $((size - end)) $end; then
			echo blank
		else
			echo 'data data of an unknown kind'
		fi
		;;
	esac
}

# mount_state DEVICE PATH
mount_state() {
	if [ ! -b "$1" ]; then
		echo absent
	elif source=$(findmnt --noheadings --output SOURCE --mountpoint "$2"); then
		if findmnt --source "$1" --mountpoint "$2" >/dev/null; then echo mounted; else echo "covered $source"; fi
	elif place=$(findmnt --noheadings --first-only --output TARGET --source "$1"); then
		echo "elsewhere $place"
	elif there "$2" && content=$(find -H "$2" \( ! -type d -o -exec mountpoint -q {} \; \) -print -quit) && [ -n "$content" ]; then
		printf 'hides %s\n' "$content"
	else
		device_state "$1"
	fi
}

probe_mount() {
	ours=$(read_block /etc/fstab "$(mount_label "$2")")
	if [ -z "$ours" ] && findmnt --fstab --mountpoint "$2" >/dev/null 2>&1; then echo listed; else mount_state "$1" "$2"; fi
	printf '%s\n' "$ours"
}

# make_mount DEVICE PATH STATE FILESYSTEM OPTIONS FSTAB_DEVICE FSTAB_REST
make_mount() {
	now=$(mount_state "$1" "$2")
	[ "${now%% *}" = "$3" ] || fail "the device or the folder has changed meanwhile, and is now: $now"
	[ "$3" != blank ] || "mkfs.$4" -q "$1"
	if [ "$3" = mounted ]; then
		mount --options-source fstab --options-mode ignore -o "remount${5:+,$5}" --source "$1" --target "$2"
	else
		mkdir -p -- "$2"
		mount -o "${5:-defaults}" --source "$1" --target "$2"
	fi
	# Names such as /dev/sdb can change at a boot.
	source=$6 uuid=$(blkid --probe --match-tag UUID --output value -- "$1")
	if [ -n "$uuid" ] && [ -d /dev/disk/by-uuid ]; then source=UUID=$uuid; fi
	write_block /etc/fstab "$(mount_label "$2")" "$source $7"
}

remove_mount() {
	[ -n "$(read_block /etc/fstab "$(mount_label "$1")")" ] || return 0
	umount -- "$1" 2>/dev/null || true
	remove_block /etc/fstab "$(mount_label "$1")"
}

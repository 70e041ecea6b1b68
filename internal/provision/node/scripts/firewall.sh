set -eu
# Input for iptables-restore, with its rules as 'iptables -S' prints them.
wanted=/etc/lazuli/firewall
hooks='filter:INPUT filter:FORWARD nat:POSTROUTING'
comment='(-m comment --comment ("[^"]*"|[^ ]+) )?'

# each_hook FUNCTION calls it with $table and $chain set, until it fails.
each_hook() {
	for hook in $hooks; do
		table=${hook%:*} chain=${hook#*:}
		"$1" || return
	done
}

rules() { iptables -w 30 -t "$table" "$@"; }

linked() { rules -C "$chain" -j "LAZULI-$chain" 2>/dev/null; }

whole() { linked && [ "$(rules -S "LAZULI-$chain" | tail -n +2)" = "$(grep "^-A LAZULI-$chain " $wanted)" ]; }

# Lazuli's chain comes last, so that network policies and the administrator's rules count first,
# but ahead of a rule that refuses everything, and of the chains in which ufw logs and refuses what is left.
link() {
	! linked || return 0
	place=$(rules -S "$chain" | tail -n +2 | grep -nE -m 1 "^-A $chain $comment-j (REJECT|DROP|ufw-after-logging-|ufw-reject-)" | cut -d : -f 1)
	if [ -n "$place" ]; then rules -I "$chain" "$place" -j "LAZULI-$chain"; else rules -A "$chain" -j "LAZULI-$chain"; fi
}

drop() {
	while linked; do rules -D "$chain" -j "LAZULI-$chain" || return; done
	rules -F "LAZULI-$chain" 2>/dev/null || return 0
	rules -X "LAZULI-$chain"
}

check() { each_hook whole; }

apply() {
	iptables-restore -w 30 --noflush <$wanted
	each_hook link
}

remove() { each_hook drop; }

set -eu
# Each line has a range of pods, and the address of their host.
wanted=/etc/lazuli/routes
# Marks the routes as Lazuli's.
protocol=76

present() { ip -4 route show protocol $protocol | cut -d ' ' -f 1,3; }

check() { [ "$(present | sort)" = "$(sort $wanted)" ]; }

apply() {
	failed=0
	while read -r range address; do
		ip -4 route replace "$range" via "$address" protocol $protocol && continue
		echo "no route to $range by $address; the hosts must be on one network" >&2
		failed=1
	done <$wanted
	present | while read -r range address; do
		grep -qxF "$range $address" $wanted || ip -4 route delete "$range" via "$address" protocol $protocol
	done
	return $failed
}

remove() { ip -4 route flush protocol $protocol; }

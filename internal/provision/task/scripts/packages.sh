# shellcheck shell=sh

# missing_packages MANAGER NAME... prints those that no installed package is or provides.
missing_packages() {
	manager=$1
	shift
	if [ "$manager" != apt-get ]; then
		for name; do rpm --quiet -q -- "$name" || rpm --quiet -q --whatprovides -- "$name" || printf '%s\n' "$name"; done
		return
	fi
	# shellcheck disable=SC2016 # dpkg's own variables
	installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Package}:${Architecture} ${Package}=${Version} ${Provides} \n' |
		grep -E '^(installed|triggers-[a-z]+) ' | cut -d ' ' -f 2- | tr ',\n' '  ')
	for name; do
		case " $installed" in
		*" $name "*) ;;
		*) printf '%s\n' "$name" ;;
		esac
	done
}

# install_packages MANAGER ENVIRONMENT NAME...
install_packages() {
	manager=$1
	use_environment "$2"
	shift 2
	case $manager in
	apt-get) install_with_apt "$@" ;;
	dnf) dnf -y -q --setopt=install_weak_deps=False install "$@" ;;
	*) "$manager" -y -q install "$@" ;;
	esac
}

apt_install() {
	apt-get -qq -y --no-install-recommends --no-remove -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 \
		-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold install -- "$@"
}

# A machine's first boot and its daily updates lock the lists and the downloads, and apt waits only for dpkg's lock.
once_unlocked() {
	for pause in 0 2 5 10 20 30 30 30 60 60 60; do
		sleep $pause
		said=$("$@" 2>&1) && result=0 || result=$?
		[ $result != 0 ] || break
		case $said in *lists/lock* | *archives/lock*) ;; *) break ;; esac
	done
	[ -z "$said" ] || printf '%s\n' "$said"
	return $result
}

install_with_apt() {
	export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
	# Most hosts have usable package lists, and fetching them takes longer than the install.
	apt_install "$@" >/dev/null 2>&1 && return
	once_unlocked apt-get -qq update || true
	# An install that was cut off has to be finished first.
	dpkg --force-confdef --force-confold --configure --pending >/dev/null 2>&1 || true
	once_unlocked apt_install "$@"
}

# The trial fails if another package needs this one.
remove_package() {
	if have apt-get; then
		dpkg --no-act --remove -- "$1" >/dev/null 2>&1 || return 0
		DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=600 -o APT::Get::AutomaticRemove=false remove -- "$1"
	else
		rpm -e --test -- "$1" >/dev/null 2>&1 || return 0
		rpm -e -- "$1"
	fi
}

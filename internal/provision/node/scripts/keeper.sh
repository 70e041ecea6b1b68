
case $1 in
check) check ;;
keep) while sleep 15; do check || sh "$0" apply || true; done ;;
apply | remove)
	# The service and lazuli may both be at it.
	exec 9>"/run/lazuli-${0##*/}.lock"
	flock 9
	"$1"
	;;
esac

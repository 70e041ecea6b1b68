#!/bin/sh
# Installs and starts the unit that makes this machine part of its cluster. An argument is a folder that stands for /.
set -eu
root=${1:-}
umask 022
mkdir -p "$root/etc/lazuli" "$root/etc/systemd/system"
cat >"$root/etc/lazuli/boot.json" <<'END'
@SETTINGS@
END
cat >"$root/etc/lazuli/boot.sh" <<'END'
@BOOT@
END
cat >"$root/etc/systemd/system/lazuli-boot.service" <<'END'
@UNIT@
END
sync -f "$root/etc/lazuli"
systemctl daemon-reload
systemctl enable lazuli-boot.service
systemctl start --no-block lazuli-boot.service

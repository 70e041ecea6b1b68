# The builder of Lazuli's image, which a lab could not compile: it has no way to download modules.
# shellcheck shell=sh
go_tool image "$out/bin/image" .

# Everything in one folder: the parts root ($1), settings ($2) and packages ($3), and the files of the rest.
# shellcheck shell=sh
ln -s "../${1##*/}/root" "$out/root"
ln -s "../${2##*/}" "$out/settings"
ln -s "../${3##*/}" "$out/packages"
shift 3
for part; do
	for folder in assets images versions bin; do
		if [ -d "$part/$folder" ]; then cp -al "$part/$folder" "$out/"; fi
	done
done

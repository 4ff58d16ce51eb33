#!/bin/sh
# Usage: deploy/dist.sh VERSION FOLDER OS-ARCH...
#
# Writes an archive for each platform, and SHA256SUMS.
set -eu
version=$1 out=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"
sum=sha256sum owner='--owner=0 --group=0'
command -v $sum >/dev/null || sum='shasum -a 256'
tar --version | grep -q GNU || owner='--uid 0 --gid 0'
for platform; do
	name=goddard-$version-$platform
	"$(dirname "$0")/stage.sh" "$version" "${platform%-*}" "${platform#*-}" "$work/$name"
	tar -czf "$out/$name.tar.gz" $owner --numeric-owner -C "$work" "$name"
	echo "$out/$name.tar.gz"
done
cd "$out" && $sum goddard-"$version"-*.tar.gz >SHA256SUMS

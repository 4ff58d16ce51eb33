#!/bin/sh
# Usage: deploy/docker/image.sh slim|full NAME VERSION BASE [ARGUMENT FOR DOCKER BUILD...]
#
# Builds NAME:VERSION or NAME:VERSION-full, and the same with -operator at the end.
# ARCH chooses another processor. JARS names a folder to take in place of Maven's work.
set -eu
kind=$1 name=$2 version=$3 base=$4
shift 4
here=$(dirname "$0") context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
"$here/../stage.sh" "$version" linux "${ARCH:-$(go env GOARCH)}" "$context/home"
cp "$here/docker-entrypoint.sh" "$context/home/bin"
cp "$here/Dockerfile" "$context"
tag=$name:$version
if [ "$kind" = full ]; then
	tag=$tag-full
	if [ -n "${JARS-}" ]; then cp "$JARS"/*.jar "$context/home/lib"; else mvn --batch-mode --quiet -f "$context/home/lib/pom.xml"; fi
fi
set -- --build-arg "BASE=$base" ${ARCH:+--platform "linux/$ARCH"} "$@" "$context"
docker build --target server --tag "$tag" "$@"
docker build --target operator --tag "$tag-operator" "$@"

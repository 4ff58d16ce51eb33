#!/bin/sh
# Usage: deploy/stage.sh VERSION OS ARCH FOLDER
#
# Fills a new folder with what an archive or an image holds.
set -eu
version=$1 os=$2 arch=$3
case $version in '' | *[!A-Za-z0-9._+-]*) echo "the version '$version' may hold only letters, digits and ._+-" >&2 && exit 1 ;; esac
mkdir "$4"
home=$(cd "$4" && pwd)
cd "$(dirname "$0")/.."

cp -R deploy/home/. LICENSE README.md CHANGELOG.md "$home"
mkdir "$home/docs" "$home/deploy"
cp -R docs/*.* docs/guides "$home/docs"
rm -f "$home"/docs/*.go
cp -R deploy/compose deploy/kubernetes deploy/monitoring deploy/systemd "$home/deploy"
CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build ${TRIMPATH--trimpath} -o "$home/libexec/" \
	-ldflags "-s -w -X github.com/goddard-mq/goddard/internal/version.release=$version" ./cmd/...

# example FILE NAME ID ROLE writes one of the config files that Apache's guides name.
example() {
	mkdir -p "$home/conf/${1%/*}"
	sed "s/=broker-a/=$2/; s/^brokerId=0/brokerId=$3/; s/=ASYNC_MASTER/=$4/" deploy/home/conf/broker.conf >"$home/conf/$1.properties"
}
for name in broker-a broker-b; do
	example "2m-noslave/$name" $name 0 ASYNC_MASTER
	example "2m-2s-async/$name" $name 0 ASYNC_MASTER
	example "2m-2s-async/$name-s" $name 1 SLAVE
	example "2m-2s-sync/$name" $name 0 SYNC_MASTER
	example "2m-2s-sync/$name-s" $name 1 SLAVE
done
chmod -R a+rX,go-w "$home"

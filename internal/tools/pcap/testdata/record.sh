#!/bin/bash
# Records one of the captures in this folder from Java servers and clients, with
# tcpdump, in a network namespace that has only loopback. It needs root.
#
#   record.sh LIB tour|tags|controller OUT.pcap
#
# LIB holds the jars of RocketMQ 5.5.0. The captures are kept gzipped.
set -eu
if [ -z "${INSIDE:-}" ]; then
	INSIDE=1 exec unshare -n "$0" "$@"
fi
ip link set lo up
lib=$1 scenario=$2 out=$3 work=$(mktemp -d) pids=()
trap 'kill -9 "${pids[@]}" 2>/dev/null; rm -rf "$work"' EXIT
export NAMESRV_ADDR=127.0.0.1:9876 ROCKETMQ_HOME=$work
jvm=(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx512m "-Duser.home=$work" -Drocketmq.namesrv.domain=127.0.0.1:9876
	--add-opens java.base/java.nio=ALL-UNNAMED --add-opens java.base/sun.nio.ch=ALL-UNNAMED
	--add-opens java.base/jdk.internal.ref=ALL-UNNAMED --add-opens java.base/sun.security.x509=ALL-UNNAMED -cp "$lib/*")

# await FILE TEXT waits for the last process started to print the text.
await() {
	until grep -qs "$2" "$1"; do
		kill -0 "${pids[-1]}" || { tail "$1"; exit 1; }
		sleep 1
	done
}

# serve NAME CLASS SETTING... starts a server.
serve() {
	printf '%s\n' bindAddress=127.0.0.1 "${@:3}" >"$work/$1.conf"
	"${jvm[@]}" "org.apache.rocketmq.$2" -c "$work/$1.conf" >"$work/$1.log" 2>&1 &
	pids+=($!)
	await "$work/$1.log" 'boot success'
}

broker() {
	serve "$1" broker.BrokerStartup brokerName=broker-a brokerIP1=127.0.0.1 brokerIP2=127.0.0.1 "namesrvAddr=$NAMESRV_ADDR" \
		"listenPort=$2" "haListenPort=$(($2 + 1))" "storePathRootDir=$work/$1" mappedFileSizeCommitLog=16777216 \
		maxHashSlotNum=1000 maxIndexNum=4000 timerGetMessageThreadNum=1 timerPutMessageThreadNum=1 reviveQueueNum=1 "${@:3}"
}

listen() {
	tcpdump -U -B 16384 -w - "$@" >"$out" 2>"$work/tcpdump.log" &
	tcpdump=$!
	pids+=($!)
	await "$work/tcpdump.log" listening
}

case $scenario in
tour)
	listen -i any tcp and not port 10909
	serve namesrv namesrv.NamesrvStartup
	broker master 10911
	broker slave 20911 brokerId=1 brokerRole=SLAVE
	;;
tags)
	serve namesrv namesrv.NamesrvStartup
	broker master 10911
	listen -i lo tcp
	;;
controller)
	listen -i lo tcp port 10912
	serve namesrv namesrv.NamesrvStartup enableControllerInNamesrv=true controllerDLegerGroup=g controllerDLegerSelfId=n0 \
		controllerDLegerPeers=n0-127.0.0.1:9878 "controllerStorePath=$work/controller"
	mode=(enableControllerMode=true controllerAddr=127.0.0.1:9878 controllerHeartBeatTimeoutMills=60000)
	broker master 10911 "${mode[@]}"
	broker slave 20911 "${mode[@]}"
	;;
esac
timeout 400 "${jvm[@]}" "$(dirname "$0")/Clients.java" "$scenario"
sleep 2
kill "$tcpdump"
wait "$tcpdump"

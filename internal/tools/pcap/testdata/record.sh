#!/bin/bash
# Records one of the captures in this folder from Java servers and clients, with
# tcpdump, in a network namespace that has only loopback. It needs root.
#
#   record.sh LIB tour|tags|grpc|controller|dledger|dledger-failover|dledger-controllers OUT.pcap
#
# LIB holds the jars of RocketMQ 5.5.0, or of 4.9.7 for dledger. For grpc it needs the proxy's too, and
# SDK names the jar of rocketmq-client-java. The captures are kept gzipped.
set -eu
if [ -z "${INSIDE:-}" ]; then
	INSIDE=1 exec unshare -n "$0" "$@"
fi
ip link set lo up
lib=$1 scenario=$2 out=$3 work=$(mktemp -d) pids=()
trap 'kill -9 "${pids[@]}" 2>/dev/null; rm -rf "$work"' EXIT
export NAMESRV_ADDR=127.0.0.1:9876 ROCKETMQ_HOME=$work
mkdir "$work/conf"
echo '<configuration/>' | tee "$work"/conf/logback_{namesrv,broker}.xml >/dev/null # which 4.x needs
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

# serve NAME CLASS SETTING... starts a server. If $main is set, it has another class and its flags.
serve() {
	printf '%s\n' bindAddress=127.0.0.1 "${@:3}" >"$work/$1.conf"
	local start=("$2" -c)
	[ -z "${main:-}" ] || start=("${main[@]}")
	"${jvm[@]}" "org.apache.rocketmq.${start[0]}" "${start[@]:1}" "$work/$1.conf" >"$work/$1.log" 2>&1 &
	pids+=($!)
	await "$work/$1.log" 'boot success\|startup successfully'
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

# member NUMBER SETTING... starts a member of a DLedger group.
peers='n0-127.0.0.1:40911;n1-127.0.0.1:40912;n2-127.0.0.1:40913' members=()
member() {
	rm -f "$work/n$1.log"
	broker "n$1" $((10911 + 10000 * $1)) enableDLegerCommitLog=true dLegerGroup=broker-a "dLegerPeers=$peers" "dLegerSelfId=n$1" \
		timerWheelEnable=false "${@:2}"
	members[$1]=${pids[-1]}
}

# ask COMMAND... puts the answer of Members.java in $answer.
ask() {
	echo "$*" >&"${client[1]}"
	until read -r -t 120 answer <&"${client[0]}" || exit 1; [[ $answer == '= '* ]]; do :; done
	answer=${answer#= }
	echo "$*: $answer"
}

# expect PATTERN COMMAND... fails unless the answer matches.
expect() {
	ask "${@:2}"
	[[ $answer =~ $1 ]]
}

# elected MEMBER [FORMER] puts in $leader whom a member follows, once clients have the route to it.
elected() {
	until ask leader "$1"; [[ $answer == [012] && $answer != "${2:-}" ]]; do sleep 2; done
	leader=$answer
	sleep 8
}

case $scenario in
dledger*)
	coproc client { exec "${jvm[@]}" "$(dirname "$0")/Members.java"; }
	pids+=($!)
	;;&
dledger)
	serve namesrv namesrv.NamesrvStartup
	listen -i lo tcp
	for n in 0 1 2; do member $n; done
	elected 2
	for step in send send batch; do expect SEND_OK $step; done
	sleep 15 # in which the followers copy the topic
	expect '"code":200' transfer "$leader" $(((leader + 1) % 3)) "$(sed -n 's/^currTerm=//p' "$work/n$leader/dledger-n$leader/currterm")"
	elected "$leader" "$leader"
	for step in send batch; do expect SEND_OK $step; done
	;;
dledger-failover)
	serve namesrv namesrv.NamesrvStartup
	for n in 0 1 2; do member $n enableBatchPush=true; done
	elected 2
	expect SEND_OK send
	sleep 30
	listen -i lo tcp
	for step in send batch; do expect SEND_OK $step; done
	sleep 4
	# The leader takes a message that nobody copies, and loses it when it returns.
	first=$leader others=($(((leader + 1) % 3)) $(((leader + 2) % 3)))
	kill -9 "${members[others[0]]}" "${members[others[1]]}"
	expect failed send
	kill -9 "${members[first]}"
	for n in "${others[@]}"; do member "$n" enableBatchPush=true; done
	elected "${others[0]}"
	for step in send batch; do expect SEND_OK $step; done
	member "$first" enableBatchPush=true
	elected "$first"
	kill -9 "${members[leader]}"
	elected "$first" "$leader"
	ask send
	;;
dledger-controllers)
	listen -i lo tcp portrange 40911-40913
	for n in 0 1 2; do
		serve "n$n" namesrv.NamesrvStartup "listenPort=$((9876 + n))" enableControllerInNamesrv=true controllerDLegerGroup=broker-a \
			"controllerDLegerSelfId=n$n" "controllerDLegerPeers=$peers" "controllerStorePath=$work/n$n" mappedFileSize=1048576
	done
	elected 2
	broker master 10911 enableControllerMode=true "controllerAddr=127.0.0.1:$((40911 + leader))" controllerHeartBeatTimeoutMills=60000
	;;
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
grpc)
	serve namesrv namesrv.NamesrvStartup
	echo '{"rocketMQClusterName": "DefaultCluster", "localServeAddr": "127.0.0.1", "enablePrintJstack": false}' >"$work/conf/rmq-proxy.json"
	main=(proxy.ProxyStartup -pm local -pc "$work/conf/rmq-proxy.json" -bc)
	broker master 10911 transactionCheckInterval=2000 transactionTimeOut=3000 recallMessageEnable=true enableMixedMessageType=true
	"${jvm[@]}" "$(dirname "$0")/Clients.java" grpc >"$work/remoting.log" 2>&1 &
	pids+=($!)
	await "$work/remoting.log" ready
	listen -i lo tcp port 8081 or tcp port 10911
	timeout 400 "${jvm[@]:0:6}" -cp "$SDK" "$(dirname "$0")/GrpcClients.java"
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
[[ $scenario == dledger* || $scenario == grpc ]] || timeout 400 "${jvm[@]}" "$(dirname "$0")/Clients.java" "$scenario"
sleep 2
kill "$tcpdump"
wait "$tcpdump"

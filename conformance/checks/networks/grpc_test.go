//go:build conformance

package networks

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

var onJava = flag.Bool("java", false, "put Java's broker behind the proxy, to prove the test itself")

// The proxy listens on every interface, as Java 4.x does.
func TestGRPCClientThroughTheProxy(t *testing.T) {
	t.Parallel()
	grpc, err := oracle.ResolveGRPC(t.Context())
	require.NoError(t, err)
	var server oracle.Server = ours
	if *onJava {
		server = reference(t, oracle.Reference5)
	}
	ns := oracletest.NewNode(t)
	broker := newBrokerNode(t, ns)
	broker.Settings["transactionCheckInterval"], broker.Settings["transactionTimeOut"] = "1000", "3000"
	require.NoError(t, start(t, ours.NameServer(ns)))
	require.NoError(t, start(t, server.Broker(broker)))
	createTopicsAndGroups(t, broker.Addr())

	proxy := oracletest.NewNode(t, ns.Addr())
	config, err := json.Marshal(map[string]any{
		"proxyMode": "cluster", "rocketMQClusterName": "DefaultCluster", "namesrvAddr": ns.Addr(), "localServeAddr": "127.0.0.1",
		"grpcServerPort": proxy.Port, "remotingListenPort": proxy.Port + 1, "rocketmqMQClientNum": 1, "enablePrintJstack": false,
		// These only shorten waits.
		"transactionHeartbeatPeriodSecond": 1, "minInvisibleTimeMillsForRecv": 1000,
	})
	require.NoError(t, err)
	command := jvm(grpc.Proxy).Main(proxy, "org.apache.rocketmq.proxy.ProxyStartup", "-pc", proxy.Dir+"/conf/proxy.json")
	command.Files["conf/proxy.json"], command.BootLine = string(config), "rocketmq-proxy startup successfully"
	require.NoError(t, start(t, command))

	out, err := runJava(t, jvm(grpc.Client), "GrpcCases.java", proxy.Addr())
	assert.NoError(t, err)
	for _, name := range []string{"normal", "ordered", "delayed", "transactional", "dead-letter"} {
		assert.True(t, strings.Contains(out, "\n"+name+": ok\n"), name)
	}
	log, err := os.ReadFile(filepath.Join(proxy.Dir, oracle.ClientLog))
	require.NoError(t, err)
	for line := range strings.Lines(string(log)) {
		assert.NotContains(t, line, " not supported")
		if t.Failed() && (strings.Contains(line, " ERROR ") || strings.Contains(line, "Exception: ")) {
			t.Logf("proxy: %.300s", line)
		}
	}
	t.Log(out)
}

// createTopicsAndGroups makes a topic and a group of each case's name.
func createTopicsAndGroups(t *testing.T, broker string) {
	client := remoting.NewClient(remoting.Config{}, nil)
	defer func() { _ = client.Close() }()
	call := func(req *protocol.Frame) {
		resp, err := client.Call(t.Context(), broker, req)
		require.NoError(t, err)
		require.NoError(t, resp.Err())
	}
	for name, kind := range map[string]string{
		"normal": "NORMAL", "ordered": "FIFO", "delayed": "DELAY", "transactional": "TRANSACTION", "poison": "NORMAL", "%DLQ%poison": "",
	} {
		topic := header.CreateTopic{Topic: name, DefaultTopic: "TBW102", ReadQueues: 2, WriteQueues: 2, Perm: 6, FilterType: "SINGLE_TAG"}
		group := body.NewGroupConfig(strings.ReplaceAll(name, "%DLQ%", "after-"))
		if kind != "" {
			topic.Attributes = "+message.type=" + kind
		}
		if group.ConsumeMessageOrderly = kind == "FIFO"; name == "poison" {
			group.RetryMaxTimes = 1
		}
		call(protocol.NewRequest(protocol.UpdateAndCreateTopic, header.Encode(&topic), nil))
		call(protocol.NewRequest(protocol.UpdateAndCreateSubscriptionGroup, nil, fastjson.Marshal(&group)))
	}
}

//go:build conformance

package body

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

var record = flag.Bool("record", false, "rewrite testdata from the running Javas")

// TestLiveJava records each release afresh and checks the recording as TestRecorded
// checks testdata. To replace testdata:
//
//	go test -tags conformance ./protocol/body -run LiveJava -record
func TestLiveJava(t *testing.T) {
	for _, version := range oracle.References() {
		t.Run(version, func(t *testing.T) {
			release, err := oracle.Resolve(t.Context(), version)
			require.NoError(t, err)
			r := recorder{T: t, java: oracle.Java{Release: release, Options: oracle.QuickStart()}, dir: t.TempDir()}
			if *record {
				r.dir, err = filepath.Abs(filepath.Join("testdata", version))
				require.NoError(t, err)
				require.NoError(t, os.RemoveAll(r.dir))
				require.NoError(t, os.Mkdir(r.dir, 0o755))
			}
			r.samples()
			r.servers()
			checkRecording(t, r.dir, version)
		})
	}
}

type recorder struct {
	*testing.T
	java   oracle.Java
	dir    string
	client *remoting.Client
}

func (r *recorder) save(name string, data []byte) {
	require.NoError(r, os.WriteFile(filepath.Join(r.dir, name), data, 0o644))
}

func (r *recorder) samples() {
	var args []string
	for name, s := range samples() {
		r.save(samplePrefix+name, s.style.Marshal(s.value))
		args = append(args, filepath.Join(r.dir, samplePrefix+name), s.class, fmt.Sprint(s.style))
	}
	if r.java.Version == oracle.Reference4 { // which writes references, and escapes their paths
		r.save("references", []byte(`{"subscriptionTable":{"a":{"topic":"t"},"%RETRY%g-1.x|y":{"topic":"u"},`+
			`"z[1]":{"$ref":"$.subscriptionTable.a"},"~中_z":{"$ref":"$.subscriptionTable.\\%RETRY\\%g\\-1\\.x\\|y"}}}`))
		args = append(args, filepath.Join(r.dir, "references"), "ConsumerConnection", "0")
	}
	source, err := filepath.Abs("testdata/Recode.java")
	require.NoError(r, err)
	out, err := oracle.Output(r.Context(), r.java.Main(oracle.Node{Dir: r.TempDir()}, source, args...))
	require.NoError(r, err, out)
}

// ask repeats a request until it succeeds, and saves the reply's body if it has a name.
func (r *recorder) ask(name string, to oracle.Node, code protocol.Code, content []byte, pairs ...string) {
	fields := protocol.Fields{}
	for i := 0; i < len(pairs); i += 2 {
		fields = fields.With(pairs[i], pairs[i+1])
	}
	req := protocol.NewRequest(code, fields, content)
	if name == "route" {
		req.Version = 317
	}
	for tries := 1; ; tries++ {
		reply, err := r.client.Call(r.Context(), to.Addr(), req)
		require.NoError(r, err)
		if reply.Err() == nil || tries == 50 {
			require.NoError(r, reply.Err(), code.RequestName())
			if name != "" {
				r.save(name, reply.Body)
			}
			return
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// listen stands in for a second name server, to see the broker's registrations.
func (r *recorder) listen() (addr string, next func(compressed bool) []byte) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r, err)
	seen := make(chan *protocol.Frame, 1000)
	server := remoting.NewServer(remoting.Config{}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		if req.Code != protocol.RegisterBroker {
			return remoting.NotSupported(req)
		}
		seen <- req.Clone()
		return protocol.NewResponse(protocol.Success, nil, nil)
	}))
	server.Serve(listener)
	r.Cleanup(func() { server.Shutdown(context.Background()) })
	return listener.Addr().String(), func(compressed bool) []byte {
		for deadline := time.After(time.Minute); ; {
			select {
			case req := <-seen:
				crc, _ := protocol.ParseInt([]byte(req.Fields.Get("bodyCrc32")))
				require.NotZero(r, crc)
				content, err := DecodeRegistration(req.Body, int32(crc), req.Version)
				require.NoError(r, err)
				if _, ok := content.Table.Topics["orders"]; ok && len(content.Table.Topics) > 1 && compressed == (req.Body[0] != '{') {
					return req.Body
				}
			case <-deadline:
				r.Fatal("the broker did not register")
			}
		}
	}
}

func (r *recorder) servers() {
	is5 := r.java.Version == oracle.Reference5
	listener, nextRegistration := r.listen()
	names, _ := oracletest.Launch(r, r.java.NameServer, oracle.Node{})
	broker, process := oracletest.Launch(r, r.java.Broker, oracle.Node{
		NameServers: []string{names.Addr(), listener},
		Settings:    oracle.Settings{"brokerName": "a", "brokerClusterName": "c", "registerNameServerPeriod": "10000"},
	})
	r.client = remoting.NewClient(remoting.Config{}, nil)
	defer func() { _ = r.client.Close() }()

	queue := MessageQueue{Topic: "orders", BrokerName: "a", QueueID: 1}
	r.ask("", broker, protocol.UpdateAndCreateTopic, nil, "topic", "orders", "defaultTopic", "TBW102", "readQueueNums", "2", "writeQueueNums", "3",
		"perm", "6", "topicFilterType", "SINGLE_TAG", "topicSysFlag", "0", "order", "false")
	r.ask("", broker, protocol.UpdateAndCreateSubscriptionGroup, []byte(`{"groupName":"g"}`))
	r.ask("", broker, protocol.Heartbeat, []byte(goHeartbeat))
	r.ask("", broker, protocol.SendMessage, []byte("x"), "producerGroup", "p", "topic", "orders", "defaultTopic", "TBW102", "defaultTopicQueueNums", "4",
		"queueId", "1", "sysFlag", "0", "bornTimestamp", "1", "flag", "0", "properties", "")
	r.ask("", broker, protocol.UpdateConsumerOffset, nil, "consumerGroup", "g", "topic", "orders", "queueId", "1", "commitOffset", "1")
	r.ask("", names, protocol.PutKVConfig, nil, "namespace", "n", "key", "k", "value", "é中")

	r.ask("lock-reply", broker, protocol.LockBatchMQ, fastjson.Marshal(LockRequest{Group: "g", ClientID: "h@1", Queues: []MessageQueue{queue}}))
	r.ask("consumer-list", broker, protocol.GetConsumerListByGroup, nil, "consumerGroup", "g")
	r.ask("consumer-connections", broker, protocol.GetConsumerConnectionList, nil, "consumerGroup", "g")
	r.ask("producer-connections", broker, protocol.GetProducerConnectionList, nil, "producerGroup", "p")
	r.ask("topics", broker, protocol.GetAllTopicConfig, nil)
	r.ask("groups", broker, protocol.GetAllSubscriptionGroupConfig, nil)
	r.ask("offsets", broker, protocol.GetAllConsumerOffset, nil)
	r.ask("topic-stats", broker, protocol.GetTopicStatsInfo, nil, "topic", "orders")
	r.ask("consume-stats", broker, protocol.GetConsumeStats, nil, "consumerGroup", "g", "topic", "orders")
	r.ask("route", names, protocol.GetRouteInfoByTopic, nil, "topic", "orders")
	r.ask("route-standard", names, protocol.GetRouteInfoByTopic, nil, "topic", "orders")
	r.ask("cluster-info", names, protocol.GetBrokerClusterInfo, nil)
	r.ask("topic-list", names, protocol.GetSystemTopicListFromNS, nil)
	r.ask("kv-table", names, protocol.GetKVListByNamespace, nil, "namespace", "n")
	r.ask("data-version", names, protocol.QueryDataVersion, []byte("{}"), "clusterName", "c", "brokerName", "a", "brokerAddr", broker.Addr(), "brokerId", "0")
	if is5 {
		r.ask("topic", broker, protocol.GetTopicConfig, nil, "topic", "orders")
		r.ask("group", broker, protocol.GetSubscriptionGroupConfig, nil, "group", "g")
		r.ask("member-group", names, protocol.GetBrokerMemberGroup, nil, "clusterName", "c", "brokerName", "a")
	}
	r.save("registration", nextRegistration(false))
	r.ask("", broker, protocol.UpdateBrokerConfig, []byte("compressedRegister=true"))
	r.save(compressedName, nextRegistration(true))

	require.NoError(r, process.Stop(r.Context()))
	for _, path := range []string{
		filepath.Join(broker.Dir, "store/config/topics.json"), filepath.Join(broker.Dir, "store/config/subscriptionGroup.json"),
		filepath.Join(broker.Dir, "store/config/consumerOffset.json"), filepath.Join(names.Dir, "namesrv/kvConfig.json"),
	} {
		data, err := os.ReadFile(path)
		require.NoError(r, err)
		r.save(filepath.Base(path), data)
	}
}

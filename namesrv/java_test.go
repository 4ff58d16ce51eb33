//go:build conformance

package namesrv

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func javaOf(t *testing.T, version string) oracle.Java {
	release, err := oracle.Resolve(t.Context(), version)
	require.NoError(t, err)
	return oracle.Java{Release: release, Options: oracle.QuickStart()}
}

func startJava(t *testing.T, command func(oracle.Node) oracle.Command, node oracle.Node) (addr string, p *oracle.Process) {
	node, p = oracletest.Launch(t, command, node)
	return node.Addr(), p
}

func dial(t *testing.T, addr string) peer {
	conn, err := remoting.Dial(t.Context(), addr, remoting.Config{}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return peer{t, conn}
}

func TestJavaBrokersAndAdmin(t *testing.T) {
	for _, version := range oracle.References() {
		t.Run(version, func(t *testing.T) {
			java := javaOf(t, version)
			server, err := Start(settings(t, map[string]string{"listenPort": "0", "kvConfigPath": filepath.Join(t.TempDir(), "kv.json")}), Options{})
			require.NoError(t, err)
			defer func() { _ = server.Close() }()
			names := []string{server.Addr()}
			broker, process := startJava(t, java.Broker, oracle.Node{NameServers: names, Settings: oracle.Settings{"compressedRegister": "true"}})
			admin := func(args ...string) string {
				out, err := oracle.Output(t.Context(), java.Admin(oracle.Node{Dir: t.TempDir(), NameServers: names}, args...))
				require.NoError(t, err, out)
				return out
			}
			listed := ""
			for try := 0; try < 10 && !strings.Contains(listed, broker); try++ { // 5.x is not listed at once
				listed = admin("clusterList")
			}
			assert.Contains(t, listed, broker)
			admin("updateTopic", "-b", broker, "-t", "orders", "-w", "3")
			assert.Regexp(t, `(?s)`+broker+`.*"writeQueueNums": ?3`, admin("topicRoute", "-t", "orders"))

			process.Kill()
			client := dial(t, server.Addr())
			assert.Eventually(t, func() bool { return client.route("orders") == "" }, 10*time.Second, 10*time.Millisecond)
		})
	}
}

// TestRandomRequestsAgreeWithJava gives both name servers the same changes, and after
// each compares all that they show. It keeps clear of the deliberate differences.
func TestRandomRequestsAgreeWithJava(t *testing.T) {
	changes := map[string]string{"supportActingMaster": "true", "orderMessageEnable": "true"}
	addr, _ := startJava(t, javaOf(t, oracle.Reference5).NameServer, oracle.Node{Settings: changes})
	java, ours := dial(t, addr), start(t, changes)
	random := rand.New(rand.NewPCG(1, 1))
	for step := range 1500 {
		req := randomChange(random, ours.server)
		where := fmt.Sprintf("step %d: %s %v %s", step, req.Name(), maps.Collect(req.Fields.All()), req.Body)
		require.Equal(t, summary(java.call(req)), summary(ours.call(req)), where)
		for _, query := range queries() {
			want, got := summary(java.call(query)), summary(ours.call(query))
			// Java unregisters in the background.
			for tries := 0; want != got && req.Code == protocol.UnregisterBroker && tries < 100; tries++ {
				time.Sleep(10 * time.Millisecond)
				want = summary(java.call(query))
			}
			require.Equal(t, want, got, "%s\nthen %s %v", where, query.Name(), maps.Collect(query.Fields.All()))
		}
	}
}

func clusterOf(brokerName string) string {
	return map[string]string{"a": "c", "b": "c", "e": "d"}[brokerName]
}

func randomChange(random *rand.Rand, ours *Server) *protocol.Frame {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	name, topic, id := pick("a", "b", "e"), pick("t", "u", "v"), random.Int64N(3)
	who := []string{"clusterName", clusterOf(name), "brokerName", name, "brokerId", fmt.Sprint(id), "brokerAddr", addrOf(name, id)}
	ours.mu.RLock()
	members := ours.table.Members(name)
	ours.mu.RUnlock()
	switch n := random.IntN(16); {
	case n < 4 && members[id] != "":
		return request(protocol.UnregisterBroker, "", who...)
	case n == 4:
		return request(protocol.DeleteTopicInNamesrv, "", "topic", topic, "clusterName", pick("", "c", "d"))
	case n == 5:
		return request(protocol.WipeWritePermOfBroker, "", "brokerName", name)
	case n == 6:
		return request(protocol.AddWritePermOfBroker, "", "brokerName", name)
	case n == 7 && members != nil:
		return request(protocol.RegisterTopicInNamesrv, fmt.Sprintf(`{"queueDatas":[{"brokerName":%q,"perm":%d}]}`, name, random.IntN(8)), "topic", topic)
	case n == 8:
		return request(protocol.PutKVConfig, "", "namespace", body.OrderTopicNamespace, "key", topic, "value", name+":2")
	case n == 9:
		return request(protocol.DeleteKVConfig, "", "namespace", body.OrderTopicNamespace, "key", topic)
	case n == 10:
		return request(protocol.QueryDataVersion, `{"counter":1,"timestamp":0}`, who...)
	}
	var content body.Registration
	content.Table.DataVersion.Counter, content.Table.Topics = random.Int64N(2), map[string]body.TopicConfig{}
	for _, topic := range []string{topic, pick("t", "u", "v"), "rmq_sys_SYNC_BROKER_MEMBER_a"} {
		content.Table.Topics[topic] = body.NewTopicConfig(topic, random.Int32N(4), body.Perm(random.IntN(8)))
	}
	if random.IntN(4) == 0 {
		content.FilterServers = []string{"filter.invalid:1"}
	}
	form := []body.Form{body.Plain, body.Compressed, body.Compressed5}[random.IntN(3)]
	data, crc := content.Encode(form)
	who = append(who, "haServerAddr", "ha-"+addrOf(name, id), "bodyCrc32", fmt.Sprint(crc), "compressed", fmt.Sprint(form != body.Plain))
	if acting := pick("", "true", "true", "false"); acting != "" {
		who = append(who, "enableActingMaster", acting, "__ZONE_NAME", pick("east", "West"))
	}
	return request(protocol.RegisterBroker, string(data), who...)
}

func queries() []*protocol.Frame {
	all := []*protocol.Frame{
		request(protocol.GetBrokerClusterInfo, ""),
		request(protocol.GetAllTopicListFromNameServer, ""),
		request(protocol.GetTopicsByCluster, "", "cluster", "c"),
		request(protocol.GetBrokerMemberGroup, "", "clusterName", "c", "brokerName", "a"),
		request(protocol.GetKVListByNamespace, "", "namespace", body.OrderTopicNamespace),
		request(protocol.GetRouteInfoByTopic, "", "topic", "t", "__ZONE_MODE", "true", "__ZONE_NAME", "west"),
	}
	for _, topic := range []string{"t", "u", "v", "rmq_sys_SYNC_BROKER_MEMBER_a"} {
		all = append(all, request(protocol.GetRouteInfoByTopic, "", "topic", topic))
	}
	return all
}

// summary is a reply without its remark, and without hash order.
func summary(reply *protocol.Frame) string {
	var unordered func(fastjson.Value)
	unordered = func(v fastjson.Value) {
		for _, m := range v.Members {
			unordered(m.Value)
		}
		slices.SortFunc(v.Items, func(a, b fastjson.Value) int { return strings.Compare(a.String(), b.String()) })
	}
	tree, _ := fastjson.Parse(reply.Body)
	tree = tree.Sorted()
	unordered(tree)
	return fmt.Sprint(reply.Code, maps.Collect(reply.Fields.All()), len(reply.Body), tree)
}

//go:build conformance

package front

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func jvm(release oracle.Release) oracle.Java {
	return oracle.Java{Release: release, Options: append(oracle.QuickStart(), oracle.IPv4Only)}
}

func reference(t *testing.T, version string) oracle.Java {
	release, err := oracle.Resolve(t.Context(), version)
	require.NoError(t, err)
	return jvm(release)
}

// startJavaBroker starts broker-a under a name server of its own, and returns the addresses of both.
func startJavaBroker(t *testing.T, version string, keys settings, accounts string) (nameServer, broker string) {
	nameServer = startCluster(t, standalone.Options{NoBroker: true}).NamesrvAddr()
	n := oracletest.NewNode(t, nameServer)
	n.Settings = oracle.Settings{
		"brokerName": "broker-a", "mappedFileSizeCommitLog": "16777216", "maxHashSlotNum": "1000", "maxIndexNum": "10000",
		"brokerFastFailureEnable": "false", "osPageCacheBusyTimeOutMills": "60000",
	}
	maps.Copy(n.Settings, keys)
	command := reference(t, version).Broker(n)
	command.Files["conf/plain_acl.yml"] = accounts
	oracletest.Start(t, command)
	return nameServer, n.Addr()
}

// useEveryFeature does with a client all that Java's proxy serves it.
func useEveryFeature(t *testing.T, s stage, program *driver.Client, name string) {
	plain, halves := name+"-plain", name+"-halves"
	s.createTopic(t, plain, "")
	s.createTopic(t, halves, "TRANSACTION")
	producer := s.producer(t, program, name+"-producer", driver.Features{})
	prompt := s.producer(t, program, name+"-prompt", driver.Features{Check: driver.Unknown})
	checked := s.producer(t, program, name+"-checked", driver.Features{Check: driver.Commit, HeartbeatMillis: 1000})
	prompt.transact(halves, "rolled back", driver.Rollback)
	prompt.transact(halves, "committed", driver.Commit)
	checked.transact(halves, "checked", driver.Unknown)
	producer.send(driver.Sync, plain, "a", "sync")
	producer.send(driver.Async, plain, "a", "async")
	producer.send(driver.OneWay, plain, "a", "one-way")
	producer.send(driver.Sync, plain, "b", "batch 1", "batch 2")
	producer.send(driver.Sync, plain, driver.Poison, "poison")
	all := []string{"sync", "async", "one-way", "batch 1", "batch 2", "poison"}

	consumers := map[*instance][]string{}
	for _, c := range []struct {
		options driver.ConsumerOptions
		want    []string
	}{
		{driver.ConsumerOptions{Features: driver.Features{Failures: 1, MaxRetries: 3}}, append(all, "poison")},
		{driver.ConsumerOptions{Tags: "b"}, []string{"batch 1", "batch 2"}},
		{driver.ConsumerOptions{Style: driver.Orderly}, all},
		{driver.ConsumerOptions{Style: driver.Broadcast}, all},
		{driver.ConsumerOptions{Style: driver.LitePull}, all},
	} {
		c.options.Group = fmt.Sprint(plain, "-", c.options.Style, c.options.Tags)
		consumers[s.consumer(t, program, c.options.Group, plain, c.options)] = c.want
	}
	ofHalves := s.consumer(t, program, halves, halves, driver.ConsumerOptions{Group: halves})
	outcomes := func() []string { return slices.Compact(ofHalves.texts()) } // Java's broker may check and commit twice
	want := []string{"checked", "committed"}
	if s.isJavas { // which drops a producer's own outcome, and asks for checks only if a heartbeat came before the send
		want = want[:1]
	}
	until(t, "the commits", func() bool {
		if s.isJavas {
			checked.transact(halves, "checked", driver.Unknown)
			time.Sleep(200 * time.Millisecond)
		}
		return len(outcomes()) >= len(want)
	})
	assert.Equal(t, want, outcomes())
	ofHalves.close()
	for consumer, want := range consumers {
		consumer.receives(want...)
		consumer.close()
	}
	producer.close()
	prompt.close()
	checked.close()
}

// A group is consumers of one topic, which has 8 queues.
type group []*instance

// settles waits until the consumers have shared out the queues evenly, each to one of them.
func (g group) settles(t *testing.T) {
	t.Helper()
	until(t, "the queues to be shared out", func() bool {
		readers := map[driver.Queue]int{}
		shares := 0
		for _, c := range g {
			c.texts()
			if len(c.assigned) < 8/len(g) {
				return false
			}
			for _, q := range c.assigned {
				readers[q]++
				shares++
			}
		}
		return len(readers) == 8 && shares == 8
	})
}

// splitAGroup has the members of one group come and go on Java's proxy and on two of ours.
func splitAGroup(t *testing.T, theirs, ours stage, nameServer string, older, newer *driver.Client) {
	const topic = "Split"
	ours.createTopic(t, topic, "")
	options := driver.ConsumerOptions{Group: "split"}
	onJava := theirs.consumer(t, newer, "on-java", topic, options)
	group{onJava}.settles(t)

	late := startProxy(t, nameServer)
	outsider := connect(t, ours.front)
	until(t, "a member that the brokers do not know", func() bool { return len(outsider.members("split")) == 1 })
	onOurs, onLate := ours.consumer(t, older, "on-ours", topic, options), stage{front: late.RemotingAddr()}.consumer(t, newer, "on-late", topic, options)
	all := group{onJava, onOurs, onLate}
	all.settles(t) // a Java proxy that has just started may read no records for 30 s
	for _, s := range []stage{theirs, ours} {
		listed := connect(t, s.front).do(asking(protocol.GetConsumerConnectionList, &header.ConsumerGroup{Group: "split"}, nil))
		assert.Len(t, decoded[body.ConsumerConnections](t, listed).Connections, 3)
	}

	admin, err := newer.Do(t.Context(), driver.Request{Op: driver.OpAdmin, NameServers: []string{nameServer}, Args: []string{"consumerConnection", "-g", "split", "-b", ours.brokers[0].RemoteAddr().String()}})
	require.NoError(t, err)
	assert.Contains(t, admin.Output, "@on-ours")
	assert.Contains(t, admin.Output, "@on-late")

	producer := ours.producer(t, newer, "split-producer", driver.Features{})
	var sent, got []string
	for i := range 80 {
		sent = append(sent, strconv.Itoa(i))
		producer.send(driver.Sync, topic, "", sent[i])
	}
	until(t, "every message", func() bool {
		got = nil
		for _, c := range all {
			got = append(got, c.texts()...)
		}
		return len(got) >= len(sent)
	})
	assert.ElementsMatch(t, sent, got)

	require.NoError(t, late.Close())
	group{onJava, onOurs}.settles(t)
	onJava.close()
	group{onOurs}.settles(t)
}

// compareAnswers puts the same requests to Java's proxy and to ours.
func compareAnswers(t *testing.T, theirs, ours stage) {
	for _, kind := range []string{"NORMAL", "FIFO", "DELAY", "TRANSACTION", "MIXED"} {
		ours.createTopic(t, "Of"+kind, kind)
	}
	requests := []*protocol.Frame{
		creating("Other", ""), sending("", "OfNORMAL", "text"), sending("broker-a", "OfFIFO", "text", "TRANSFER_FLAG", "1"),
		asking(protocol.GetRouteInfoByTopic, &header.Route{Topic: "Nowhere"}, nil), asking(protocol.GetBrokerClusterInfo, nil, nil),
		asking(protocol.GetConsumerConnectionList, &header.ConsumerGroup{Group: "nobody"}, nil),
		ofBroker("broker-a", protocol.GetEarliestMsgStoreTime, &header.Queue{Topic: "OfNORMAL"}), asking(protocol.QueryAssignment, nil, nil),
		ofBroker("broker-a", protocol.GetMinOffset, &header.Queue{Topic: "OfNORMAL"}),
		ofBroker("broker-a", protocol.SearchOffsetByTimestamp, &header.SearchOffset{Queue: header.Queue{Topic: "OfNORMAL"}}),
		ofBroker("broker-a", protocol.RecallMessage, &header.Recall{Topic: "OfNORMAL", Handle: "none"}),
	}
	for _, topic := range []string{"OfNORMAL", "OfFIFO", "OfDELAY", "OfTRANSACTION", "OfMIXED"} {
		for _, properties := range typedSends() {
			requests = append(requests, sending("broker-b", topic, "text", properties...))
		}
	}
	java, goddard := connect(t, theirs.front), connect(t, ours.front)
	for _, req := range requests {
		want, got := java.do(req), goddard.do(req)
		assert.Equal(t, want.Code, got.Code, "%s %q: Java says %q, and Goddard %q", req.Name(), req.Fields, want.Remark, got.Remark)
	}
	pop := header.Pop{MaxCount: 1, InvisibleMillis: 60_000}
	pop.PopQueue = header.PopQueue{Group: "pops", Topic: "OfNORMAL", Queue: -1}
	assert.ErrorContains(t, java.do(ofBroker("broker-b", protocol.PopMessage, &pop)).Err(), "null", "Java reads a pop as a pull")
	assert.Len(t, records(t, goddard.do(ofBroker("broker-b", protocol.PopMessage, &pop))), 1)

	shown := func(c *client) (route body.Route) {
		route = decoded[body.Route](t, c.do(asking(protocol.GetRouteInfoByTopic, &header.Route{Topic: "OfNORMAL"}, nil)))
		for _, b := range route.Brokers {
			assert.Equal(t, map[int64]string{0: c.RemoteAddr().String()}, b.Addrs)
			clear(b.Addrs)
		}
		return route
	}
	want, got := shown(java), shown(goddard)
	assert.ElementsMatch(t, want.Brokers, got.Brokers)
	assert.ElementsMatch(t, want.Queues, got.Queues)
}

// Java's proxy listens on every interface, and so does its 4.x broker.
func TestJavasClientsThroughTheFront(t *testing.T) {
	t.Parallel()
	releases := []oracle.Java{reference(t, oracle.Reference4), reference(t, oracle.Reference5)}
	for i := range releases { // Java's proxy tells no member to rebalance
		releases[i].Options = append(releases[i].Options, "-Drocketmq.client.rebalance.waitInterval=1000")
	}
	drivers := driver.NewSet(releases...)
	require.NoError(t, drivers.Build(t.Context(), t.TempDir()))
	t.Cleanup(drivers.Close)
	older, err := drivers.Client(t.Context(), driver.Kind{Java: oracle.Reference4}, false)
	require.NoError(t, err)
	newer, err := drivers.Client(t.Context(), driver.Kind{Java: oracle.Reference5}, false)
	require.NoError(t, err)

	cluster := startCluster(t, standalone.Options{Settings: quickChecks(), GRPCPort: -1})
	second, err := cluster.AddBroker("broker-b", nil)
	require.NoError(t, err)
	brokers := []*client{connect(t, cluster.BrokerAddr()), connect(t, second)}
	ours := stage{front: startProxy(t, cluster.NamesrvAddr()).RemotingAddr(), brokers: brokers}
	grpc, err := oracle.ResolveGRPC(t.Context())
	require.NoError(t, err)
	n := oracletest.NewNode(t, cluster.NamesrvAddr())
	oracletest.Start(t, jvm(grpc.Proxy).ClusterProxy(n, oracle.ProxyKeys{"transactionHeartbeatPeriodSecond": 1}))
	theirs := stage{front: "127.0.0.1:" + strconv.Itoa(n.Port+1), brokers: brokers, isJavas: true}

	// The subtests mostly wait, so they run at once however few the cores.
	var all sync.WaitGroup
	defer all.Wait()
	run := func(name string, test func(*testing.T)) { all.Go(func() { t.Run(name, test) }) }
	for name, s := range map[string]stage{"ours": ours, "theirs": theirs} {
		run("4.x on "+name, func(t *testing.T) { useEveryFeature(t, s, older, name+"4") })
		run("5.x on "+name, func(t *testing.T) { useEveryFeature(t, s, newer, name+"5") })
	}
	run("Go's on ours", func(t *testing.T) {
		program, err := drivers.Client(t.Context(), driver.Kind{}, false)
		require.NoError(t, err)
		single := startCluster(t, standalone.Options{Settings: quickChecks(), GRPCPort: -1}) // since it names no broker
		useEveryFeature(t, stage{front: startProxy(t, single.NamesrvAddr()).RemotingAddr(), brokers: []*client{connect(t, single.BrokerAddr())}}, program, "go")
	})
	run("a split group", func(t *testing.T) { splitAGroup(t, theirs, ours, cluster.NamesrvAddr(), older, newer) })
	run("answers", func(t *testing.T) { compareAnswers(t, theirs, ours) })
	run("Java's 5.x broker", func(t *testing.T) {
		keys := quickChecks()
		maps.Copy(keys, usersOn())
		keys["authenticationMetadataProvider"] = usersProvider
		keys["authorizationMetadataProvider"] = policiesProvider
		nameServer, broker := startJavaBroker(t, oracle.Reference5, keys, "")
		s := stage{front: startProxy(t, nameServer).RemotingAddr(), brokers: []*client{connect(t, broker).as("root")}, user: "root"}
		grantByAddress(s.brokers[0])
		checkRightsByAddress(t, s.front, true)
		useEveryFeature(t, s, newer, "java5")
	})
}

func TestJavasOldBrokerGetsNothingThatAWhiteListWouldPass(t *testing.T) {
	t.Parallel()
	nameServer, broker := startJavaBroker(t, oracle.Reference4, settings{"aclEnable": "true"}, "globalWhiteRemoteAddresses: []\n"+accounts)
	direct, front := connect(t, broker), startProxy(t, nameServer).RemotingAddr()
	direct.as("listed-account").must(creating("Orders", ""))
	c := connect(t, front)
	c.as("application").must(sending("broker-a", "Orders", "text"))
	assert.ErrorContains(t, c.do(sending("broker-a", "Orders", "text")).Err(), "No accessKey")
	assert.ErrorContains(t, c.as("listed-account").do(sending("broker-a", "Orders", "text")).Err(), "has the proxy on a white list")

	listing := protocol.NewRequest(protocol.UpdateGlobalWhiteAddrsConfig, protocol.Fields{}.With("globalWhiteAddrs", "127.0.0.1"), nil)
	direct.as("application").must(listing)
	until(t, "the white list to take effect", func() bool { return direct.do(sending("broker-a", "Orders", "text")).Code == protocol.Success })
	assert.ErrorContains(t, connect(t, front).do(sending("broker-a", "Orders", "text")).Err(), "has the proxy on a white list")
}

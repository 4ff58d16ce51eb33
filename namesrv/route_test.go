package namesrv

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// Valid JSON for every client once broke the Go client, which says it is version 317.
func TestIntegerKeysAreBareForOlderClients(t *testing.T) {
	h := start(t, nil)
	h.register("a", 0, "__ZONE_NAME", "east")
	h.register("a", 1, "__ZONE_NAME", "east")
	const bare, quoted = `{0:"a0.invalid:10911",1:"a1.invalid:10911"}`, `{"0":"a0.invalid:10911","1":"a1.invalid:10911"}`
	for range 2 { // the second round comes from the cache
		for _, c := range []struct {
			version protocol.Version
			fields  []string
			want    string
		}{
			{317, nil, bare},
			{400, nil, bare},
			{401, nil, quoted},
			{317, []string{"acceptStandardJsonOnly", "true"}, quoted},
			{401, []string{"__ZONE_NAME", "west"}, quoted},
			{401, []string{"__ZONE_MODE", "true", "__ZONE_NAME", "EAST"}, bare},
			{401, []string{"__ZONE_MODE", "true", "__ZONE_NAME", "east", "acceptStandardJsonOnly", "true"}, quoted},
			{401, []string{"__ZONE_MODE", "true", "__ZONE_NAME", "west"}, `"brokerDatas":[]`},
		} {
			req := request(protocol.GetRouteInfoByTopic, "", append(c.fields, "topic", "t")...)
			req.Version = c.version
			assert.Contains(t, string(h.call(req).Body), c.want, c)
		}
	}
}

func TestEveryChangeShowsInACachedRoute(t *testing.T) {
	h := start(t, nil)
	h.register("a", 0)
	require.NotContains(t, h.route("t"), "orderTopicConf")
	h.ok(protocol.PutKVConfig, "", "namespace", body.OrderTopicNamespace, "key", "t", "value", "a:4")
	require.NotContains(t, h.route("t"), "orderTopicConf")
	assert.Equal(t, `{"table":{"t":"a:4"}}`, string(h.register("a", 0).Body))
	for _, step := range []struct {
		req  *protocol.Frame
		want string
	}{
		{request(protocol.UpdateNamesrvConfig, "orderMessageEnable=true"), `"orderTopicConf":"a:4"`},
		{request(protocol.PutKVConfig, "", "namespace", body.OrderTopicNamespace, "key", "t", "value", "a:2"), `"orderTopicConf":"a:2"`},
		{request(protocol.DeleteKVConfig, "", "namespace", body.OrderTopicNamespace, "key", "t"), `{},"queueDatas"`},
		{request(protocol.WipeWritePermOfBroker, "", "brokerName", "a"), `"perm":4`},
		{request(protocol.AddWritePermOfBroker, "", "brokerName", "a"), `"perm":6`},
		{request(protocol.RegisterTopicInNamesrv, `{"queueDatas":[{"brokerName":"a","readQueueNums":9}]}`, "topic", "t"), `"readQueueNums":9`},
		{registration("a", 0, nil, "__ZONE_NAME", "east"), `"zoneName":"east"`},
		{registration("a", 1, nil), addrOf("a", 1)},
	} {
		require.NotContains(t, h.route("t"), step.want)
		require.NoError(t, h.call(step.req).Err())
		require.Contains(t, h.route("t"), step.want)
	}
	h.ok(protocol.DeleteTopicInNamesrv, "", "topic", "t", "clusterName", "other")
	require.NotEmpty(t, h.route("t"))
	h.ok(protocol.DeleteTopicInNamesrv, "", "topic", "t", "clusterName", "c")
	require.Empty(t, h.route("t"))
}

func TestReadersNeverCacheAStaleRoute(t *testing.T) {
	h := start(t, map[string]string{"orderMessageEnable": "true"})
	h.register("a", 0)
	done := make(chan struct{})
	var readers sync.WaitGroup
	defer readers.Wait()
	defer close(done)
	for range 3 {
		reader := h.connect()
		readers.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					assert.NotEmpty(t, reader.route("t"))
				}
			}
		})
	}
	for i := range 50 {
		h.ok(protocol.PutKVConfig, "", "namespace", body.OrderTopicNamespace, "key", "t", "value", fmt.Sprint("a:", i))
		require.Contains(t, h.route("t"), fmt.Sprintf(`"a:%d"`, i))
		h.ok(protocol.RegisterTopicInNamesrv, fmt.Sprintf(`{"queueDatas":[{"brokerName":"a","perm":%d}]}`, i), "topic", "t")
		require.Contains(t, h.route("t"), fmt.Sprintf(`"perm":%d,`, i))
	}
}

func TestTheCacheIsBounded(t *testing.T) {
	var cache routeCache
	route := encodedRoute{body: make([]byte, 1<<20)}
	for i := range 100 {
		cache.put([]byte{byte(i)}, route)
		require.LessOrEqual(t, len(cache.entries), maxCacheBytes>>20)
	}
}

func TestTheLogSaysWhyThereIsNoRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, nil)
		logged := func(topic string) string {
			h.log.take()
			h.route(topic)
			return h.log.take()
		}
		h.refused(request(protocol.GetRouteInfoByTopic, "", "topic", "x"), protocol.TopicNotExist, "no broker is registered")
		assert.Contains(t, logged("t"), "no broker is registered")
		h.register("a", 0)
		h.register("a", 1)
		assert.Empty(t, logged("t"))
		assert.Regexp(t, "topic=new .*autoCreateTopicEnable", logged("new"))
		assert.Empty(t, logged("%RETRY%g")+logged(templateTopic), "healthy clients ask for these")

		h.ok(protocol.WipeWritePermOfBroker, "", "brokerName", "a")
		assert.Contains(t, logged("t"), "no write permission on a")
		assert.Empty(t, logged("t"), "once a minute")
		pass(time.Minute)
		assert.Contains(t, logged("t"), "no write permission on a")
		h.ok(protocol.UnregisterBroker, "", "brokerName", "a", "brokerAddr", addrOf("a", 0))
		assert.Contains(t, logged("t"), "has no master")

		for i := range 2 * maxReports {
			h.route(fmt.Sprint("flood", i))
		}
		assert.Equal(t, maxReports-2, strings.Count(h.log.take(), "\n"))

		pass(time.Minute)
		require.NoError(t, h.call(registration("b", 0, []string{templateTopic, "u"})).Err())
		assert.Empty(t, logged("other"), "the first send will create it")
	})
}

func TestWaitingForService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, map[string]string{"needWaitForService": "true"})
		h.register("a", 0)
		pass(44 * time.Second)
		h.refused(request(protocol.GetRouteInfoByTopic, "", "topic", "t"), protocol.SystemError, "needWaitForService")
		pass(time.Second)
		assert.NotEmpty(t, h.route("t"))
	})
}

func TestTopicLists(t *testing.T) {
	h := start(t, nil)
	h.register("a", 0)
	h.register("b", 0, "clusterName", "d")
	for flag := 1; flag <= 3; flag++ {
		h.ok(protocol.RegisterTopicInNamesrv, fmt.Sprintf(`{"queueDatas":[{"brokerName":"a","topicSysFlag":%d}]}`, flag), "topic", fmt.Sprint(flag))
	}
	lists := map[protocol.Code]string{
		protocol.GetAllTopicListFromNameServer: `{"topicList":["1","2","3","t","u"]}`,
		protocol.GetTopicsByCluster:            `{"topicList":["t","u"]}`,
		protocol.GetUnitTopicList:              `{"topicList":["1","3"]}`,
		protocol.GetHasUnitSubTopicList:        `{"topicList":["2","3"]}`,
		protocol.GetHasUnitSubUnunitTopicList:  `{"topicList":["2"]}`,
	}
	for code, want := range lists {
		assert.Equal(t, want, string(h.ok(code, "", "cluster", "d").Body), code)
	}
	h.ok(protocol.UpdateNamesrvConfig, "enableTopicList=false\nenableAllTopicList=false")
	for code := range lists {
		h.refused(request(code, "", "cluster", "d"), protocol.SystemError, "turned off")
	}
	assert.Equal(t, `{"brokerAddr":"a0.invalid:10911","topicList":["a","b","c","d"]}`, string(h.ok(protocol.GetSystemTopicListFromNS, "").Body))
}

// BenchmarkRoute asks for each of 10,000 topics on four groups in turn, without a network.
func BenchmarkRoute(b *testing.B) {
	server, err := Start(settings(b, nil), Options{Listener: newPipes(), FS: crashfs.New(1)})
	require.NoError(b, err)
	defer func() { _ = server.Close() }()
	s := &session{Server: server}
	var topics []string
	var queries []*protocol.Frame
	for i := range 10_000 {
		topics = append(topics, fmt.Sprint("topic-", i))
		queries = append(queries, request(protocol.GetRouteInfoByTopic, "", "topic", topics[i]))
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		_, err := dispatch()[protocol.RegisterBroker](s, registration(name, 0, topics))
		require.NoError(b, err)
	}
	for _, cached := range []bool{true, false} {
		b.Run(fmt.Sprint("cached=", cached), func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if !cached {
					server.forgetRoutes()
				}
				if _, err := s.route(queries[i%len(queries)]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

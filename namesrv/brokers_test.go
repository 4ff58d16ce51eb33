package namesrv

import (
	"context"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestEachWayOfLeaving(t *testing.T) {
	for name, c := range map[string]struct {
		settings map[string]string
		fields   []string
		stays    time.Duration
		leave    func(peer)
		logged   string
	}{
		"unregister": {logged: "it unregistered", leave: func(p peer) {
			p.ok(protocol.UnregisterBroker, "", "brokerName", "a", "brokerAddr", addrOf("a", 0))
		}},
		"close":       {logged: "its connection closed", leave: func(p peer) { _ = p.conn.Close() }},
		"silence":     {logged: "silent for too long", stays: 124 * time.Second},
		"own timeout": {logged: "silent for too long", stays: 14 * time.Second, fields: []string{"heartbeatTimeoutMillis", "10000"}},
		"idle": {logged: "idle", stays: 29 * time.Second, leave: func(peer) { pass(10 * time.Second) },
			settings: map[string]string{"serverChannelMaxIdleTimeSeconds": "30"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := start(t, c.settings)
				broker := h.connect()
				broker.register("a", 0, c.fields...)
				pass(c.stays)
				require.NotEmpty(t, h.connect().route("t"))
				if c.leave != nil {
					c.leave(broker)
				}
				pass(2 * time.Second)
				assert.Empty(t, h.connect().route("t"))
				assert.Regexp(t, `broker left the routes.*broker=a .*`+c.logged, h.log.take())
				assert.Equal(t, name != "unregister", broker.conn.Err() != nil, "the connection is closed")
			})
		})
	}
}

func TestHeartbeatsKeepABrokerAndItsSharedConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, nil)
		for _, name := range []string{"a", "b", "silent"} {
			h.register(name, 0)
		}
		for range 5 {
			pass(time.Minute)
			h.ok(protocol.BrokerHeartbeat, "", "clusterName", "c", "brokerAddr", addrOf("a", 0))
			h.ok(protocol.QueryDataVersion, `{"counter":9}`, "clusterName", "c", "brokerAddr", addrOf("b", 0))
		}
		assert.Contains(t, string(h.ok(protocol.GetBrokerClusterInfo, "").Body), `"clusterAddrTable":{"c":["a","b"]}`)
		_ = h.conn.Close()
		synctest.Wait()
		assert.Empty(t, h.connect().route("t"), "both leave with the connection")
	})
}

func TestAnOldConnectionsEndSparesARestartedBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, nil)
		old := h.connect()
		old.register("a", 0)
		h.register("a", 0)
		_ = old.conn.Close()
		synctest.Wait()
		assert.NotEmpty(t, h.route("t"))
	})
}

func TestDataVersions(t *testing.T) {
	h := start(t, nil)
	query := func(version string) string {
		reply := h.ok(protocol.QueryDataVersion, version, "clusterName", "c", "brokerAddr", addrOf("a", 0))
		return reply.Fields.Get("changed") + string(reply.Body)
	}
	const held = `{"counter":1,"stateVersion":0,"timestamp":0}`
	assert.Equal(t, "true", query("{}"))
	require.NoError(t, h.call(registration("a", 0, []string{"t"})).Err())
	assert.Equal(t, "true"+held, query(held), "one topic may not be all")
	h.register("a", 0)
	assert.Equal(t, "false"+held, query(`{"counter":1,"timestamp":0}`))
	assert.Equal(t, "true"+held, query(`{"counter":2}`))
}

func TestBadRequestsChangeNothing(t *testing.T) {
	h := start(t, nil)
	h.register("a", 0)
	before := h.route("t")
	illTyped := registration("b", 0, nil, "bodyCrc32", "0")
	illTyped.Body = []byte(`{"topicConfigSerializeWrapper":{"topicConfigTable":{"t":{},"u":{"perm":"rw"}}}}`)
	for remark, req := range map[string]*protocol.Frame{
		"bodyCrc32":                  registration("b", 0, []string{"t", "u"}, "bodyCrc32", "1"),
		"brokerId":                   registration("b", 0, []string{"t", "u"}, "brokerId", "one"),
		`topicConfigTable["u"].perm`: illTyped,
		"clusterName is missing":     request(protocol.RegisterBroker, ""),
		"topic is missing":           request(protocol.DeleteTopicInNamesrv, ""),
		"counter":                    request(protocol.QueryDataVersion, `{"counter":[]}`, "clusterName", "c", "brokerAddr", "h"),
		`no broker named "b"`:        request(protocol.RegisterTopicInNamesrv, `{"queueDatas":[{"brokerName":"a"},{"brokerName":"b"}]}`, "topic", "t"),
	} {
		h.refused(req, protocol.SystemError, remark)
	}
	h.refused(request(protocol.SendMessage, ""), protocol.RequestCodeNotSupported, "10")
	assert.Equal(t, before, h.route("t"))
	assert.Contains(t, h.log.take(), "refused a broker's registration")
}

func TestRefusalsHaveJavasEmptyFields(t *testing.T) {
	h := start(t, nil)
	assert.NotNil(t, h.call(registration("a", 0, nil, "bodyCrc32", "1")).Fields)
	assert.NotNil(t, h.call(request(protocol.GetKVConfig, "", "namespace", "n", "key", "k")).Fields)
	assert.Nil(t, h.call(request(protocol.GetKVListByNamespace, "", "namespace", "n")).Fields)
}

func TestNoticesOfTheLowestID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, nil)
		notices := make(chan map[string]string, 10)
		slave := remoting.NewServer(remoting.Config{}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
			assert.True(t, req.Code == protocol.NotifyMinBrokerIDChange && req.IsOneWay())
			notices <- maps.Collect(req.Fields.All())
			return nil
		}))
		slave.Serve(h.brokers)
		defer slave.Shutdown(context.Background())

		h.register("a", 1, "enableActingMaster", "true")
		master := h.connect()
		master.register("a", 0, "enableActingMaster", "true")
		synctest.Wait()
		assert.Empty(t, notices, "they are off by default")

		h.ok(protocol.UpdateNamesrvConfig, "notifyMinBrokerIdChanged=true")
		_ = master.conn.Close()
		assert.Equal(t, map[string]string{"minBrokerId": "1", "minBrokerAddr": addrOf("a", 1), "offlineBrokerAddr": addrOf("a", 0)}, <-notices)
		h.connect().register("a", 0, "enableActingMaster", "true")
		assert.Equal(t, map[string]string{"minBrokerId": "0", "minBrokerAddr": addrOf("a", 0), "haBrokerAddr": "ha.invalid:10912"}, <-notices)

		require.NoError(t, h.server.Close())
		synctest.Wait()
		assert.Empty(t, notices, "our own stop is not the master's")
	})
}

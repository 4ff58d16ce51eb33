package front

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestRoutesNameTheFront(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.change(func() { r.addrs["a"] = map[int64]string{0: addrA, 1: addrB} })
		c, req := r.connect(), asking(protocol.GetRouteInfoByTopic, "topic", "OnA")
		assert.Contains(t, string(c.must(req).Body), `"brokerAddrs":{"0":"127.0.0.1:8080","1":"127.0.0.1:8080"}`)
		req.Version = protocol.V4_9_4 - 1
		for host, want := range map[string]string{"mq.example": "mq.example:8080", "::1": "[::1]:8080"} {
			r.cfg.Settings.RemotingAccessAddr = host
			assert.Contains(t, string(c.must(req).Body), `"brokerAddrs":{0:"`+want+`",1:"`+want+`"}`)
		}
		c.must(pulling("a")) // the proxy's own routes are as they were
		assert.Equal(t, protocol.TopicNotExist, c.do(asking(protocol.GetRouteInfoByTopic, "topic", "Nowhere")).Code)
	})
}

func TestARequestThatNamesNoBrokerMustHaveOneMeaning(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		c.must(sending("", "OnA", ""))
		assert.Len(t, r.a.requests(protocol.SendMessageV2), 1)
		assert.Equal(t, protocol.VersionNotSupported, c.do(sending("", "Both", "")).Code)

		ending := func(logOffset string) *protocol.Frame {
			return asking(protocol.EndTransaction, "msgId", "ID", "commitLogOffset", logOffset, "tranStateTableOffset", "0", "producerGroup", "p", "commitOrRollback", "8")
		}
		stored := asking(protocol.Success, "msgId", message.OffsetID{Host: netip.MustParseAddrPort(addrB), LogOffset: 7}.String())
		r.b.follow(on(protocol.SendMessageV2, always(stored)))
		c.must(sending("b", "Both", "TRAN_MSG\x01true\x02UNIQ_KEY\x01ID\x02"))
		assert.Equal(t, protocol.VersionNotSupported, c.do(ending("8")).Code)
		c.must(ending("7"))
		assert.Len(t, r.b.requests(protocol.EndTransaction), 1)

		check := header.CheckTransaction{Half: header.Half{LogOffset: 8}}
		require.NoError(t, r.a.link().Notify(protocol.NewRequest(protocol.CheckTransactionState, header.Encode(&check), halfOf("Both"))))
		assert.Equal(t, "a", (<-c.asked).Fields.Get("bname"))
		c.must(ending("8"))
		assert.Len(t, r.a.requests(protocol.EndTransaction), 1)
	})
}

func TestABrokerThatHidesItsTopicsIsAskedSeldom(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		asked := make(chan bool, 100)
		r.a.follow(on(protocol.GetTopicConfig, func(*remoting.Conn, *protocol.Frame) *protocol.Frame {
			asked <- true
			return refusal(protocol.NoPermission)
		}))
		c := r.connect()
		for range 90 {
			c.must(sending("a", "OnA", ""))
			time.Sleep(time.Second)
		}
		assert.Len(t, asked, 2)
	})
}

func FuzzRequest(f *testing.F) {
	for code := range dispatchTable() {
		f.Add(naming(code, "OnA", "g").AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var req protocol.Frame
		if req.Decode(text) != nil {
			return
		}
		withRig(t, nil, func(t *testing.T, r *rig) {
			c := r.connect()
			if resp := c.try(&req); resp != nil {
				assert.NotContains(t, string(resp.Remark), "internal error")
			}
			c.must(sending("a", "OnA", ""))
		})
	})
}

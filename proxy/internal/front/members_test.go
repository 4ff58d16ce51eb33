package front

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

func TestAHeartbeatGoesOnceToEachOfItsBrokers(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.a.follow(on(protocol.Heartbeat, always(asking(protocol.Success, "IS_SUPPORT_HEART_BEAT_V2", "true"))))
		c := r.connect()
		for range 3 {
			assert.Empty(t, c.must(beating("one", "g", "OnA")).Fields)
		}
		assert.Len(t, r.a.requests(protocol.Heartbeat), 1)
		assert.Empty(t, r.b.requests(protocol.Heartbeat))

		c.must(asking(protocol.GetRouteInfoByTopic, "topic", "Both"))
		c.must(beating("one", "g", "OnA"))
		assert.NotEmpty(t, r.b.requests(protocol.Heartbeat))
	})
}

func TestAClientThatHasLeftDoesNotJoinAgainOnANewLink(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		c.must(beating("one", "g", "OnA"))
		c.must(asking(protocol.UnregisterClient, "consumerGroup", "g"))
		assert.Len(t, r.a.requests(protocol.UnregisterClient), 1)
		c.must(sending("b", "Both", ""))
		assert.Empty(t, r.b.requests(protocol.Heartbeat))

		c.must(beating("one", "g", "OnA"))
		assert.Len(t, r.a.requests(protocol.Heartbeat), 2, "the same heartbeat is no copy now")
	})
}

func TestTheMemberListOutlivesOneBrokersMemory(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		knowing := func(ids ...string) script {
			return on(protocol.GetConsumerListByGroup, always(success(fastjson.Marshal(&body.ConsumerList{ClientIDs: ids}))))
		}
		c := r.connect()
		c.must(beating("one", "g", "Both"))
		list := func() string {
			return string(c.must(asking(protocol.GetConsumerListByGroup, "consumerGroup", "g")).Body)
		}
		r.a.follow(knowing("one"))
		r.b.follow(knowing("two", "one"))
		assert.JSONEq(t, `{"consumerIdList":["one","two"]}`, list())
		r.a.follow(always(nil))
		assert.JSONEq(t, `{"consumerIdList":["two","one"]}`, list())
		r.b.follow(always(refusal(protocol.NoPermission)))
		assert.Equal(t, protocol.NoPermission, c.do(asking(protocol.GetConsumerListByGroup, "consumerGroup", "g")).Code)
	})
}

func TestWhatHeartbeatsHoldIsLimited(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		padded := func(size int) *protocol.Frame {
			req := beating("one", "g", "Nowhere")
			req.Body = append(req.Body, strings.Repeat(" ", size-len(req.Body))...)
			return req
		}
		assert.Contains(t, string(r.connect().do(padded(errandBytes+1)).Remark), "limit is 1048576")
		var last *client
		for range beatBytes / (errandBytes - freeBeat) {
			last = r.connect()
			last.must(padded(errandBytes))
		}
		c := r.connect()
		assert.Equal(t, protocol.SystemBusy, c.do(padded(errandBytes)).Code)
		c.must(padded(freeBeat))
		last.must(padded(errandBytes))
		_ = last.Close()
		time.Sleep(time.Second)
		c.must(padded(errandBytes))
	})
}

func TestAClientsBrokersAreLimited(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.change(func() {
			for i := range maxLinks {
				r.addrs[strconv.Itoa(i)] = map[int64]string{0: addrA}
			}
		})
		c := r.connect()
		for i := range maxLinks {
			assert.Equal(t, protocol.ServiceNotAvailable, c.do(pulling("unknown"+strconv.Itoa(i))).Code, "which takes no room")
			c.must(pulling(strconv.Itoa(i)))
		}
		assert.Contains(t, string(c.do(pulling("b")).Remark), "256 broker groups")
	})
}

func TestProducersAloneLeaveTheSyncerAtRest(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		c.must(sending("a", "OnA", ""))
		c.must(protocol.NewRequest(protocol.Heartbeat, nil, []byte(`{"clientID":"one","producerDataSet":[{"groupName":"p"}]}`)))
		time.Sleep(time.Minute)
		r.change(func() { assert.Empty(t, r.lookedUp) })
	})
}

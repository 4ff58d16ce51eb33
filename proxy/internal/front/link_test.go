package front

import (
	"io"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestAClientThatDoesNotReadLeavesItsRepliesWithTheBroker(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		const pulls, size = 64, 1 << 20
		r.a.follow(on(protocol.PullMessage, always(success(make([]byte, size)))))
		slow, err := r.network.Dial(t.Context(), frontAddr)
		require.NoError(t, err)
		defer func() { _ = slow.Close() }()
		var requests []byte
		for range pulls {
			requests = pulling("a").AppendTo(requests)
		}
		go func() { _, _ = slow.Write(requests) }()
		assert.Less(t, len(r.a.requests(protocol.PullMessage)), 8, "replies that the broker could make")

		other := r.connect()
		assert.Zero(t, timed(func() { other.must(pulling("a")) }))
		_, err = io.CopyN(io.Discard, slow, pulls*size)
		assert.NoError(t, err)
	})
}

func TestABrokerThatDoesNotReadHoldsItsClientOnlyForATime(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		c.must(sending("a", "Both", ""))
		r.a.follow(on(protocol.SendMessageV2, func(*remoting.Conn, *protocol.Frame) *protocol.Frame { <-t.Context().Done(); return nil }))
		large := sending("a", "Both", "")
		large.Body = make([]byte, 1<<20)
		var calls []remoting.Pending
		for range 3 {
			call, err := c.Start(large)
			require.NoError(t, err)
			calls = append(calls, call)
			synctest.Wait()
		}
		assert.Equal(t, stallPatience, timed(func() { c.must(sending("b", "Both", "")) }))
		for _, call := range calls {
			resp, err := call.Wait(t.Context())
			require.NoError(t, err)
			assert.Equal(t, protocol.ServiceNotAvailable, resp.Code)
		}
	})
}

func TestABrokerThatCannotBeDialledDelaysItsClientOnce(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.change(func() { r.silent[addrA] = true })
		c := r.connect()
		refused := func() { assert.Equal(t, protocol.ServiceNotAvailable, c.do(sending("a", "Both", "")).Code) }
		assert.Equal(t, callPatience, timed(refused))
		assert.Zero(t, timed(refused))
		assert.Zero(t, timed(func() { c.must(sending("b", "Both", "")) }))
		time.Sleep(openPatience)
		assert.Equal(t, silentPatience, timed(refused))

		r.change(func() { r.silent[addrA] = false })
		time.Sleep(openPatience + redialPause)
		c.must(sending("a", "Both", ""))
	})
}

func TestSendsKeepTheirOrderWhileALinkOpens(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.a.follow(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
			if req.Code != protocol.SendMessageV2 {
				time.Sleep(100 * time.Millisecond)
			}
			return success(nil)
		})
		c := r.connect()
		var want, got []string
		for i := range 500 {
			req := sending("a", "OnA", "")
			want = append(want, strconv.Itoa(i))
			req.Body = []byte(want[i])
			require.NoError(t, c.Notify(req))
		}
		c.Finish() // what a client sends just before it leaves must arrive too
		time.Sleep(time.Second)
		for _, req := range r.a.requests(protocol.SendMessageV2) {
			assert.True(t, req.IsOneWay())
			got = append(got, string(req.Body))
		}
		assert.Equal(t, want, got)
		assert.Error(t, r.a.link().Err())
	})
}

func TestARestartedBrokerHearsTheHeartbeatBeforeAnyPull(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		c.must(beating("one", "g", "Both"))
		r.a.follow(on(protocol.PullMessage, always(nil)))
		held, err := c.Start(pulling("a"))
		require.NoError(t, err)
		synctest.Wait()
		r.a.stop()
		resp, err := held.Wait(t.Context())
		require.NoError(t, err)
		assert.Equal(t, protocol.ServiceNotAvailable, resp.Code)

		r.a = r.startBroker(addrA)
		c.must(pulling("a"))
		got := r.a.requests(protocol.Heartbeat, protocol.PullMessage)
		require.Len(t, got, 2)
		assert.Equal(t, protocol.Heartbeat, got[0].Code)
	})
}

func TestALinkFollowsItsGroupToASlaveAndBack(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		for _, step := range []struct {
			addrs    map[int64]string
			onA, onB int
		}{
			{map[int64]string{0: addrA, 1: addrB}, 1, 0},
			{map[int64]string{1: addrB}, 1, 1},
			{map[int64]string{0: addrA, 1: addrB}, 2, 1},
			{nil, 3, 1}, // the name server has restarted
		} {
			r.change(func() { r.addrs["a"] = step.addrs })
			time.Sleep(10 * time.Second)
			c.must(pulling("a"))
			assert.Len(t, r.a.requests(protocol.PullMessage), step.onA)
			assert.Len(t, r.b.requests(protocol.PullMessage), step.onB)
		}
		assert.Error(t, r.b.link().Err())
	})
}

func TestASilentLinkIsOpenedAgain(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		c.must(beating("one", "g", "OnA"))
		first := r.a.link()
		r.a.follow(func(conn *remoting.Conn, _ *protocol.Frame) *protocol.Frame {
			if conn == first {
				return nil
			}
			return success(nil)
		})
		for _, want := range []protocol.Code{protocol.ServiceNotAvailable, protocol.ServiceNotAvailable, protocol.Success} {
			time.Sleep(30 * time.Second)
			assert.Equal(t, want, c.do(beating("one", "g", "OnA")).Code)
		}
	})
}

func TestFailuresThatAClientWouldMisreadAreWithheld(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		query := asking(protocol.QueryConsumerOffset, "bname", "a")
		r.a.follow(on(protocol.QueryConsumerOffset, always(refusal(protocol.QueryNotFound))))
		assert.Equal(t, protocol.QueryNotFound, c.do(query).Code)
		r.a.follow(on(protocol.PullMessage, always(refusal(protocol.GoAway))))
		assert.Equal(t, protocol.ServiceNotAvailable, c.do(pulling("a")).Code)

		back := asking(protocol.ConsumerSendMsgBack, "bname", "a", "group", "g", "offset", "0", "delayLevel", "0")
		back.Language = protocol.Go
		c.must(back)
		r.a.stop()
		assert.Nil(t, c.try(query))
		assert.Nil(t, c.try(back))
		back.Language = protocol.Java
		assert.Equal(t, protocol.ServiceNotAvailable, c.do(back).Code)
	})
}

func TestUnansweredRequestsAreLimitedAndExpire(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.a.follow(on(protocol.PullMessage, always(nil)))
		socket, err := r.network.Dial(t.Context(), frontAddr)
		require.NoError(t, err)
		defer func() { _ = socket.Close() }()
		var requests []byte
		for range maxPending {
			requests = pulling("a").AppendTo(requests)
		}
		replyTo := func(requests []byte) protocol.Code {
			_, err = socket.Write(asking(protocol.GetMaxOffset, "bname", "a").AppendTo(requests))
			require.NoError(t, err)
			var resp protocol.Frame
			text := make([]byte, 4096)
			n, err := socket.Read(text)
			require.NoError(t, err)
			require.NoError(t, resp.Decode(text[:n]))
			return resp.Code
		}
		assert.Equal(t, protocol.SystemBusy, replyTo(requests))
		time.Sleep(pendingLife + time.Second)
		assert.Equal(t, protocol.Success, replyTo(nil))
	})
}

func TestABrokersRequestsReachTheClient(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		c := r.connect()
		c.must(beating("one", "g", "OnA"))
		require.NoError(t, r.a.link().Notify(asking(protocol.NotifyConsumerIDsChanged, "consumerGroup", "g")))
		assert.Equal(t, "g", (<-c.asked).Fields.Get("consumerGroup"))
		resp, err := r.a.link().Call(t.Context(), asking(protocol.GetConsumerRunningInfo))
		require.NoError(t, err)
		assert.Equal(t, "from the client", string(resp.Body))
	})
}

func TestAStopWaitsForSendsAndNotForPolls(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.a.follow(on(protocol.PullMessage, always(nil)))
		r.b.follow(on(protocol.SendMessageV2, func(*remoting.Conn, *protocol.Frame) *protocol.Frame {
			time.Sleep(time.Second)
			return success(nil)
		}))
		c := r.connect()
		poll, err := c.Start(pulling("a"))
		require.NoError(t, err)
		send, err := c.Start(sending("b", "Both", ""))
		require.NoError(t, err)
		synctest.Wait()
		assert.InDelta(t, time.Second, timed(r.Close), float64(10*time.Millisecond))
		for call, want := range map[remoting.Pending]protocol.Code{poll: protocol.ServiceNotAvailable, send: protocol.Success} {
			resp, err := call.Wait(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, resp.Code)
		}
		assert.Equal(t, protocol.ServiceNotAvailable, c.do(sending("b", "Both", "")).Code)
	})
}

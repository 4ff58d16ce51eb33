package load

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// variants are run against the fake here, and against Java under the conformance tag.
func variants() map[string]func(*Options) {
	return map[string]func(*Options){
		"base":          func(*Options) {},
		"binary":        func(o *Options) { o.Codec, o.Topic = protocol.Binary, bornBlank },
		"batch":         func(o *Options) { o.Batch = 10 },
		"tiny":          func(o *Options) { o.Size, o.Batch, o.Codec = 1, 3, protocol.Binary },
		"large":         func(o *Options) { o.Size, o.Count = 300<<10, 6 },
		"one at a time": func(o *Options) { o.Connections, o.InFlight, o.Count = 1, 1, 30 },
		"uneven":        func(o *Options) { o.Connections, o.Count = 7, 38 },
		"paced":         func(o *Options) { o.Rate = 50_000 },
	}
}

func TestEachMessageIsSentOnceAndReadBack(t *testing.T) {
	for name, change := range variants() {
		t.Run(name, func(t *testing.T) {
			f, began := new(fake), time.Now().UnixMilli()
			o := startFake(t, f)
			change(&o)
			result, err := Run(t.Context(), o)
			require.NoError(t, err)
			assert.Equal(t, o.Count, result.Acknowledged)
			assert.Zero(t, result.Unanswered)
			require.NoError(t, result.ReadBack(t.Context()))

			f.mu.Lock()
			defer f.mu.Unlock()
			keys := map[string]bool{}
			for _, queue := range f.queues {
				for _, r := range queue {
					keys[string(r.Properties.Get(message.PropKeys))], keys[string(r.Properties.Get(message.PropUniqKey))] = true, true
					require.Len(t, r.Body, o.Size)
					require.InDelta(t, began, r.BornTime, 600_000)
				}
			}
			assert.Len(t, keys, 2*int(o.Count))
			assert.Equal(t, o.Queues, len(f.queues))
			assert.Equal(t, o.Codec, f.sends[0].Codec)
		})
	}
}

func TestOnlyAcknowledgedSendsCount(t *testing.T) {
	o := startFake(t, &fake{intercept: func(_ *remoting.Conn, n int) (*protocol.Frame, bool) {
		if n%3 == 0 {
			return protocol.ErrorResponse(protocol.Errorf(protocol.SystemBusy, "busy")), true
		}
		return protocol.NewResponse(protocol.FlushDiskTimeout, nil, nil), n == 1
	}})
	result, err := Run(t.Context(), o)
	require.NoError(t, err)
	assert.EqualValues(t, 399, result.Acknowledged)
	assert.Equal(t, []Refusal{{protocol.SystemBusy, 200, "busy"}, {protocol.FlushDiskTimeout, 1, ""}}, result.Refusals)
	assert.NoError(t, result.ReadBack(t.Context()))
}

func TestServersThatFailARun(t *testing.T) {
	always := func(code protocol.Code) func(*remoting.Conn, int) (*protocol.Frame, bool) {
		return func(*remoting.Conn, int) (*protocol.Frame, bool) {
			return protocol.ErrorResponse(protocol.Errorf(code, "\x1b[2J")), true
		}
	}
	for want, intercept := range map[string]func(*remoting.Conn, int) (*protocol.Frame, bool){
		`refused with code 13 (MESSAGE_ILLEGAL) "\x1b[2J"`: always(protocol.MessageIllegal),
		"no send was acknowledged: code 2":                 always(protocol.SystemBusy),
		`an acknowledgement has queueOffset ""`:            always(protocol.Success),
		"no reply in 300ms":                                func(_ *remoting.Conn, n int) (*protocol.Frame, bool) { return nil, n == 9 },
		"send to 127.0.0.1":                                func(c *remoting.Conn, _ int) (*protocol.Frame, bool) { return nil, c.Close() == nil },
		"opaque 5 matches no request": func(c *remoting.Conn, _ int) (*protocol.Frame, bool) {
			c.Reply(remoting.Ticket{Opaque: 5}, protocol.NewResponse(protocol.Success, nil, nil))
			return nil, false
		},
	} {
		o := startFake(t, &fake{intercept: intercept})
		if want == "no reply in 300ms" {
			o.Timeout, o.Count = 300*time.Millisecond, 10
		}
		_, err := Run(t.Context(), o)
		assert.ErrorContains(t, err, want)
	}
}

func TestReadBackCatchesEachKindOfDamage(t *testing.T) {
	for want, damage := range map[string]func(q []message.Record) []message.Record{
		"1 of 600 acknowledged messages are missing": func(q []message.Record) []message.Record { q[5].Properties = nil; return q },
		"at offset 5 has a changed body":             func(q []message.Record) []message.Record { q[5].Body[100]++; return q },
		"at offset 5 has another message's body":     func(q []message.Record) []message.Record { q[5].Body = q[6].Body; return q },
		"at offset 6 is stored twice":                func(q []message.Record) []message.Record { q[6] = q[5]; return q },
		"not each at the offset":                     func(q []message.Record) []message.Record { q[5], q[6] = q[6], q[5]; return q },
		"it has nothing at offset 5":                 func(q []message.Record) []message.Record { return q[:5] },
	} {
		f := new(fake)
		result, err := Run(t.Context(), startFake(t, f))
		require.NoError(t, err)
		f.mu.Lock()
		f.queues[1] = damage(f.queues[1])
		f.mu.Unlock()
		result.run.queueLag = 0
		assert.ErrorContains(t, result.ReadBack(t.Context()), want)
	}
}

func TestLatencyCountsFromWhenASendWasDue(t *testing.T) {
	s := &sender{run: &run{Options: Options{Rate: 1000, Batch: 1, Queues: 1, Connections: 1}}, frames: &frames{heads: make([][queueDigits]template, 1)},
		requests: 100, slots: make([]slot, 4), free: []int{0, 1, 2, 3}, receipts: receipts{spans: make([]span, 1)}}
	s.senders = []*sender{s}
	require.Len(t, s.take(nil, 1500*time.Microsecond), 2, "only those due at 0 and 1 ms")
	late := s.take(nil, 50*time.Millisecond)
	require.Len(t, late, 2, "only as many as may be in flight")

	reply := protocol.NewResponse(protocol.Success, protocol.Fields{}.With("queueOffset", "0"), nil)
	reply.Opaque = late[0].opaque
	latencies, err := s.settle(reply, 51*time.Millisecond, nil)
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{49 * time.Millisecond}, latencies)
}

func TestEndingTheContextStopsTheSendingAndKeepsTheResult(t *testing.T) {
	for _, rate := range []float64{0, 0.01} {
		ctx, cancel := context.WithCancel(t.Context())
		o := startFake(t, new(fake))
		o.Count, o.Duration, o.Rate, o.Progress = 0, time.Hour, rate, func(int64) { cancel() }
		result, err := Run(ctx, o)
		require.NoError(t, err)
		assert.Positive(t, result.Acknowledged)
		assert.Zero(t, result.Unanswered)
	}
}

func baseFrames() *frames {
	return (&run{Options: BaseCase(), topics: []string{DefaultTopic}, body: make([]byte, 1024)}).newFrames("broker-a")
}

func TestASendAllocatesNothing(t *testing.T) {
	f, buffer, born := baseFrames(), make([]byte, 0, 4096), []byte(bornBlank)
	assert.Zero(t, testing.AllocsPerRun(10, func() { buffer = f.appendTo(buffer[:0], 15, firstOpaque+1, born, 7) }))
}

func BenchmarkAppendSend(b *testing.B) {
	f, buffer, born := baseFrames(), make([]byte, 0, 4096), []byte(bornBlank)
	for serial := uint64(0); b.Loop(); serial++ {
		buffer = f.appendTo(buffer[:0], int(serial%16), firstOpaque+1, born, serial)
	}
}

func TestManyQueuesAreScatteredOverTopics(t *testing.T) {
	for _, codec := range []protocol.Codec{protocol.JSON, protocol.Binary} {
		f := new(fake)
		o := startFake(t, f)
		o.Queues, o.Codec = topicQueues+30_000, codec
		_, err := Run(t.Context(), o)
		require.NoError(t, err)
		f.mu.Lock()
		highest, places := map[string]int32{}, map[string]bool{}
		for id, records := range f.queues {
			for _, r := range records {
				highest[r.Topic], places[fmt.Sprint(r.Topic, "/", id)] = max(highest[r.Topic], id), true
			}
		}
		f.mu.Unlock()
		assert.Len(t, places, int(o.Count))
		assert.Len(t, highest, 2)
		assert.InDelta(t, topicQueues-1000, highest[o.Topic+"-0"], 999)
		assert.InDelta(t, 29_000, highest[o.Topic+"-1"], 999)
	}
}

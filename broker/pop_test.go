package broker

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const reviveTopic = "rmq_sys_REVIVE_LOG_DefaultCluster"

// lease is a popped message, with the handle that a client would make for it.
type lease struct {
	header.Ack
	text    string
	retries int32
	until   int64
}

func popping(count int32, invisible time.Duration) *header.Pop {
	h := &header.Pop{MaxCount: count, InvisibleMillis: invisible.Milliseconds()}
	h.PopQueue = header.PopQueue{Group: "g", Topic: "t", Queue: -1}
	return h
}

func leases(t *testing.T, resp *protocol.Frame) (all []lease) {
	if resp.Code == protocol.PollingTimeout {
		return nil
	}
	require.NoError(t, resp.Err())
	var h header.PopReply
	require.NoError(t, header.Decode(resp.Fields, &h))
	records, err := message.DecodeAll(resp.Body)
	require.NoError(t, err)
	for _, r := range records {
		l := lease{text: string(r.Body), retries: r.ReconsumeTimes, until: h.PopTime + h.InvisibleMillis}
		l.PopQueue, l.Offset = header.PopQueue{Group: "g", Topic: r.Topic, Queue: r.Queue}, r.QueueOffset
		if l.Handle = string(r.Properties.Get(message.PropPopHandle)); l.Handle != "" {
			l.Topic = map[string]string{"1": "%RETRY%g_t", "2": "%RETRY%g+t"}[strings.Fields(l.Handle)[4]]
		}
		for item := range strings.SplitSeq(h.StartOffsets.Value, ";") {
			if start, ok := strings.CutPrefix(item, fmt.Sprintf("0 %d ", r.Queue)); ok && l.Handle == "" {
				l.Handle = fmt.Sprintf("%s %d %d %d 0 broker-a %d", start, h.PopTime, h.InvisibleMillis, h.ReviveQueue, r.Queue)
			}
		}
		all = append(all, l)
	}
	return all
}

func (c *client) take(h *header.Pop) []lease { return leases(c.t, c.ask(protocol.PopMessage, h, nil)) }

func (c *client) settle(l lease) { require.NoError(c.t, c.ask(protocol.AckMessage, &l.Ack, nil).Err()) }

func (c *client) extend(l lease, millis int64) lease {
	resp := c.ask(protocol.ChangeMessageInvisibleTime, &header.ChangeInvisibility{Ack: l.Ack, InvisibleMillis: millis}, nil)
	require.NoError(c.t, resp.Err())
	var h header.Invisibility
	require.NoError(c.t, header.Decode(resp.Fields, &h))
	l.Handle = fmt.Sprintf("%d %d %d %d 0 broker-a %d", l.Offset, h.PopTime, h.InvisibleMillis, h.ReviveQueue, l.Queue)
	l.until = h.PopTime + h.InvisibleMillis
	return l
}

// drain pops and acknowledges all that there is.
func (c *client) drain() (got []string) {
	for {
		taken := c.take(popping(32, time.Minute))
		if len(taken) == 0 {
			return got
		}
		for _, l := range taken {
			c.settle(l)
			got = append(got, l.text)
		}
	}
}

// idle sleeps for so long that the broker hangs up, and dials again.
func (r *rig) idle(d time.Duration) {
	time.Sleep(d)
	r.client = r.dial(r.Addr())
}

func (c *client) fill(count int) {
	require.NoError(c.t, c.createTopic("t").Err())
	for i := range count {
		require.NoError(c.t, c.do(with(sending("t", strconv.Itoa(i)), "e", strconv.Itoa(i%2))).Err())
	}
}

func TestExactlyTheUnacknowledgedReturn(t *testing.T) {
	for _, how := range []string{"stop", "kill"} {
		withRig(t, nil, func(t *testing.T, r *rig) {
			random := rand.New(rand.NewPCG(7914, 10276))
			r.fill(1000)
			var want []string
			for count := 0; count < 1000; {
				for _, l := range r.take(popping(1+random.Int32N(32), 30*time.Second)) {
					count++
					for random.IntN(2) == 0 {
						l = r.extend(l, []int64{l.until - time.Now().UnixMilli(), 20_000 + random.Int64N(20_000)}[random.IntN(2)])
					}
					if random.IntN(2) == 0 {
						r.settle(l)
					} else {
						want = append(want, l.text)
					}
				}
			}
			if how == "kill" {
				time.Sleep(6 * time.Second) // for the offsets to be saved
				r.restartOn(r.disk.Kill())
			} else {
				r.restartOn(r.disk)
			}
			require.Empty(t, r.drain(), how)
			time.Sleep(45 * time.Second)
			assert.ElementsMatch(t, want, r.drain(), how)
			r.restartOn(r.disk)
			r.idle(2 * time.Minute)
			assert.Empty(t, r.drain(), how)
		})
	}
}

// Some leases are long enough for their checkpoints to go through the timer wheel.
func TestPopsAreNeverLostAndRepeatOnlyAfterACrash(t *testing.T) {
	eachSeed(t, keys{}, func(t *testing.T, r *rig, random *rand.Rand, unclean bool) {
		r.fill(40)
		sent, crashed := 40, false
		held, attempts, finished := map[string]lease{}, map[string]int32{}, map[string]bool{}
		duration := func() time.Duration {
			return []time.Duration{time.Second, 8 * time.Second, 40 * time.Second, 150 * time.Second}[random.IntN(4)]
		}
		for range 150 {
			now := time.Now().UnixMilli()
			live := slices.DeleteFunc(slices.Sorted(maps.Keys(held)), func(text string) bool { return held[text].until <= now })
			switch step := random.IntN(20); {
			case step < 2:
				r.send("t", strconv.Itoa(sent))
				sent++
			case step < 7:
				for _, l := range r.take(popping(1+random.Int32N(6), duration())) {
					if !crashed {
						require.False(t, finished[l.text], "%s came back after its ack", l.text)
						require.LessOrEqual(t, held[l.text].until, now, "%s came back early", l.text)
						require.Equal(t, attempts[l.text], l.retries)
					}
					held[l.text] = l
					attempts[l.text]++
				}
			case step < 11 && len(live) > 0:
				text := live[random.IntN(len(live))]
				r.settle(held[text])
				delete(held, text)
				finished[text] = true
			case step < 14 && len(live) > 0:
				text := live[random.IntN(len(live))]
				held[text] = r.extend(held[text], duration().Milliseconds())
			case step == 19:
				crashed = !r.interrupt(random, unclean) || crashed
				r.settings["enableRetryTopicV2"] = strconv.FormatBool(random.IntN(2) == 0)
			default:
				time.Sleep(time.Duration(random.IntN(12_000)) * time.Millisecond)
			}
		}
		r.idle(160 * time.Second)
		for _, text := range r.drain() {
			assert.True(t, crashed || !finished[text], "%s came twice", text)
			finished[text] = true
		}
		assert.Len(t, finished, sent)
	})
}

func TestOrderedPopsSkipNothingAndNeverOverlap(t *testing.T) {
	eachSeed(t, keys{}, func(t *testing.T, r *rig, random *rand.Rand, unclean bool) {
		r.fill(60)
		h := popping(3, 5*time.Second)
		h.Queue, h.Order = 0, true
		var held []lease
		acked, crashed := map[int64]bool{}, false
		for len(acked) < 30 {
			switch step, now := random.IntN(20), time.Now().UnixMilli(); {
			case step < 7:
				if taken := r.take(h); len(taken) > 0 {
					for offset := range taken[0].Offset {
						require.True(t, acked[offset], "offset %d was skipped", offset)
					}
					require.True(t, crashed || !slices.ContainsFunc(held, func(l lease) bool { return l.until > now }))
					held = taken
				}
			case step < 14 && len(held) > 0:
				i := random.IntN(len(held))
				r.settle(held[i])
				acked[held[i].Offset] = true
				held = slices.Delete(held, i, i+1)
			case step < 16 && len(held) > 0:
				held[0] = r.extend(held[0], random.Int64N(8000))
			case step == 19:
				crashed = !r.interrupt(random, unclean) || crashed
			default:
				time.Sleep(2 * time.Second)
			}
		}
	})
}

// waitingPops starts pops that may wait for a minute, and returns what they get.
func (r *rig) waitingPops(count int, h *header.Pop) chan *protocol.Frame {
	h.PollMillis = 60_000
	replies, c := make(chan *protocol.Frame, count), r.client
	for range count {
		go func() { replies <- c.ask(protocol.PopMessage, h, nil) }()
		synctest.Wait()
	}
	return replies
}

func TestWaitingPopsAreServedInTurn(t *testing.T) {
	withRig(t, keys{"popPollingSize": "3"}, func(t *testing.T, r *rig) {
		r.fill(0)
		h := popping(1, 10*time.Second)
		h.Expression = "wanted"
		replies := r.waitingPops(5, h)
		assert.Equal(t, protocol.PollingFull, (<-replies).Code)
		r.send("t", "other")
		r.send("t", "m", "TAGS", "wanted")
		began := time.Now()
		for attempt := range int32(3) {
			l := leases(t, <-replies)[0]
			assert.Equal(t, []any{"m", attempt, time.Duration(attempt) * 11 * time.Second}, []any{l.text, l.retries, time.Since(began)})
		}
		require.NoError(t, r.Close())
		assert.Equal(t, protocol.ServiceNotAvailable, (<-replies).Code)
	})
}

func TestAnOrderedPopWaitsForItsQueue(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(4)
		h := popping(1, 10*time.Second)
		h.Queue, h.Order = 0, true
		r.take(h)
		r.restartOn(r.disk)
		began, replies := time.Now(), r.waitingPops(2, h)
		again := leases(t, <-replies)[0]
		r.settle(again)
		assert.Equal(t, []string{"0", "2"}, []string{again.text, leases(t, <-replies)[0].text})
		assert.Equal(t, 10*time.Second, time.Since(began))
	})
}

func TestAResetFreesAnOrderedQueueAndNoOldAckUndoesIt(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(6)
		h := popping(2, time.Hour)
		h.Queue, h.Order = 0, true
		old := r.take(h)
		require.NoError(t, r.ask(protocol.InvokeBrokerToResetOffset, &header.ResetOffset{Group: "g", Topic: "t"}, nil).Err())
		r.settle(old[1])
		assert.Equal(t, "0", r.take(h)[0].text)
	})
}

func TestDeletionsDropWhatIsInFlight(t *testing.T) {
	withRig(t, keys{"enableRetryTopicV2": "true"}, func(t *testing.T, r *rig) {
		r.fill(2)
		r.take(popping(2, time.Second))
		time.Sleep(3 * time.Second)
		require.Equal(t, "%RETRY%g+t", r.take(popping(2, time.Second))[0].Topic)
		require.NoError(t, r.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: "t"}, nil).Err())
		r.fill(1)
		r.take(popping(1, time.Second))
		require.NoError(t, r.ask(protocol.DeleteSubscriptionGroup, &header.DeleteGroup{Group: "g", CleanOffsets: true}, nil).Err())
		r.restartOn(r.disk)
		time.Sleep(time.Minute)
		assert.NotContains(t, r.topics.All().Topics, "%RETRY%g+t")
		assert.Equal(t, []string{"0"}, r.drain())
	})
}

// leaveInWheel stores a checkpoint or an ack of one pop as Java does, to be delivered at a time.
func (r *rig) leaveInWheel(popTime int64, tag, members string, at int64) {
	text := fmt.Sprintf(`{%s,"bn":"broker-a","c":"g","pt":%d,"q":0,"so":0,"t":"t"}`, members, popTime)
	r.send(reviveTopic, text, "TAGS", tag, "TIMER_DELIVER_MS", strconv.FormatInt(at, 10))
}

func TestPopsThatJavaLeftInTheWheelAreTakenOver(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(6)
		require.NoError(t, r.offsets.Commit(offsets.Key{Topic: "t", Group: "g"}, 0, 3))
		require.NoError(t, r.offsets.Commit(offsets.Key{Topic: "t", Group: "g"}, 1, 3))
		now := time.Now().UnixMilli()
		r.leaveInWheel(now, "ck", `"bm":0,"d":[0,1,2],"it":30000,"n":3,"reviveTime":0,"ro":0,"sp":false`, now+29_000)
		r.leaveInWheel(now, "ack", `"ao":0`, now+30_000)
		r.leaveInWheel(now, "ck", `"n":99`, now+1000)
		r.restartOn(r.disk)
		r.settle(lease{Ack: header.Ack{PopQueue: header.PopQueue{Group: "g", Topic: "t"}, Offset: 2, Handle: fmt.Sprintf("0 %d 30000 0 0 broker-a 0 2", now)}})
		time.Sleep(30 * time.Second)
		require.Empty(t, r.drain())
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"2"}, r.drain())
	})
}

func TestTheReviveOffsetIsTheLastRecordHandled(t *testing.T) {
	withRig(t, keys{"reviveQueueNum": "1"}, func(t *testing.T, r *rig) {
		handled := func() int64 {
			offset, _ := r.offsets.Get(offsets.Key{Topic: reviveTopic, Group: "CID_RMQ_SYS_REVIVE_GROUP"}, 0)
			return offset
		}
		r.fill(2)
		r.settle(r.take(popping(1, time.Hour))[0])
		r.take(popping(1, 3*time.Minute))
		assert.EqualValues(t, 1, handled())
		time.Sleep(2 * time.Minute) // a long wait moves to the wheel
		_, end := r.store.Bounds(store.QueueID{Topic: reviveTopic})
		assert.Equal(t, []int64{3, 4}, []int64{handled(), end})
		r.idle(2 * time.Minute)
		assert.Len(t, r.drain(), 1)

		r.send("t", "m")
		r.take(popping(1, time.Hour))
		r.restartOn(r.disk) // and a stop leaves none in the way of Java's reviver
		_, end = r.store.Bounds(store.QueueID{Topic: reviveTopic})
		assert.Equal(t, end-1, handled())
	})
}

func TestACrashDoesNotMoveANewGroupsStart(t *testing.T) {
	withRig(t, keys{"initPopOffsetByCheckMsgInMem": "false"}, func(t *testing.T, r *rig) {
		r.fill(0)
		h := popping(32, time.Minute)
		h.InitMode = 1
		require.Empty(t, r.take(h))
		r.fill(6)
		r.restartOn(r.disk.Kill())
		assert.Len(t, r.take(h), 6)
	})
}

func TestPopsFilterBySQL(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		for i := range 4 {
			r.send("t", strconv.Itoa(i), "n", strconv.Itoa(i))
		}
		h := popping(32, time.Second)
		h.ExpressionType, h.Expression = "SQL92", "n = 1 OR n > 2"
		taken := r.take(h)
		require.Len(t, taken, 2)
		r.settle(taken[0])
		time.Sleep(3 * time.Second)
		assert.Equal(t, []string{"3"}, r.drain())
	})
}

func TestRequestModesOutliveARestart(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(0)
		setting := body.ModeSetting{Topic: "t", Group: "g", Mode: body.ModePop, Share: 2}
		require.NoError(t, r.ask(protocol.SetMessageRequestMode, nil, &setting).Err())
		r.restartOn(r.disk.Crash())
		assert.Equal(t, setting, decoded[body.ModeTable](t, r.ask(protocol.GetAllMessageRequestMode, nil, nil)).Modes["t"]["g"])
	})
}

func TestAcksOfOneReadShareARecordAndFailAlone(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.fill(8)
		taken := r.take(popping(8, 30*time.Second))
		require.Len(t, taken, 8)
		before := len(r.stored(reviveTopic))
		taken[0].Offset = 99
		var requests []byte
		for i, l := range taken[:7] {
			req := protocol.NewRequest(protocol.AckMessage, header.Encode(&l.Ack), nil)
			req.Opaque = int32(i)
			requests = req.AppendTo(requests)
		}
		conn, err := r.network.Dial(t.Context(), r.Addr())
		require.NoError(t, err)
		defer conn.Close() //nolint:errcheck // a test's
		_, err = conn.Write(requests)
		require.NoError(t, err)
		codes := make([]protocol.Code, 7)
		for range codes {
			frame := make([]byte, 4)
			_, err := io.ReadFull(conn, frame)
			require.NoError(t, err)
			frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
			_, err = io.ReadFull(conn, frame[4:])
			require.NoError(t, err)
			var resp protocol.Frame
			require.NoError(t, resp.Decode(frame))
			codes[resp.Opaque] = resp.Code
		}
		assert.Equal(t, []protocol.Code{protocol.NoMessage, 0, 0, 0, 0, 0, 0}, codes)
		assert.Len(t, r.stored(reviveTopic), before+2, "one for each queue")

		time.Sleep(6 * time.Second) // for the offsets to be saved
		r.restartOn(r.disk.Kill())
		time.Sleep(45 * time.Second)
		assert.ElementsMatch(t, []string{taken[0].text, taken[7].text}, r.drain())
	})
}

package replay_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// sendWith sends a message whose unique key is its body.
func (l live) sendWith(topic, body, properties string) pair {
	f := sendRequest(topic, body)
	f.Fields = f.Fields.With("i", "UNIQ_KEY\x01key-"+body+"\x02"+properties)
	return l.call(l.BrokerAddr(), f)
}

func (l live) logOffset(sent pair) int64 {
	id, err := message.ParseOffsetID(sent.reply.Fields.Get("msgId"))
	require.NoError(l.t, err)
	return id.LogOffset
}

func (l live) transact(body string, outcome message.SysFlag) []pair {
	half := l.sendWith("t", body, "TRAN_MSG\x01true\x02PGROUP\x01p\x02")
	if outcome == 0 {
		return []pair{half}
	}
	return []pair{half, l.broker(protocol.EndTransaction, fmt.Sprintf("producerGroup=p,commitLogOffset=%d,tranStateTableOffset=%s,commitOrRollback=%d,msgId=key-%s",
		l.logOffset(half), half.reply.Fields.Get("queueOffset"), outcome, body), "")}
}

func (l live) awaitPull(topic, offset string) (found pair) {
	require.Eventually(l.t, func() bool {
		found = l.pull(topic, offset)
		return found.reply.Code == protocol.Success
	}, time.Minute, 20*time.Millisecond)
	return found
}

// The topic exists before the capture, so nothing but the pull tells where a relayed message went.
func TestARelayedMessageIsCompared(t *testing.T) {
	t.Parallel()
	const settings = "messageDelayLevel=1s 1s 1s"
	config := filepath.Join(t.TempDir(), "broker.conf")
	require.NoError(t, os.WriteFile(config, []byte(settings), 0o600))
	var running sync.WaitGroup // Most of each case is waiting.
	for name, relay := range map[string]func(l live, from string) []pair{
		"a commit": func(l live, from string) []pair {
			return slices.Concat(l.transact("undone", message.RolledBack), l.transact("wanted", message.Committed), l.transact("open", 0), []pair{l.awaitPull("t", from)})
		},
		"a commit between sends": func(l live, from string) []pair {
			return slices.Concat([]pair{l.sendWith("t", "before", "")}, l.transact("wanted", message.Committed), []pair{l.sendWith("t", "after", ""), l.pull("t", from)})
		},
		"a delay": func(l live, from string) []pair {
			return []pair{l.sendWith("t", "wanted", "DELAY\x011\x02"), l.awaitPull("t", from)}
		},
		"a timer": func(l live, from string) []pair {
			return []pair{l.sendWith("t", "wanted", "TIMER_DELAY_MS\x011500\x02"), l.awaitPull("t", from)}
		},
		"a dead letter": func(l live, _ string) []pair {
			sent := l.sendWith("t", "wanted", "")
			return []pair{sent, l.broker(protocol.ConsumerSendMsgBack, fmt.Sprintf("group=g,offset=%d,delayLevel=-1", l.logOffset(sent)), ""), l.awaitPull("%DLQ%g", "0")}
		},
	} {
		for _, earlier := range []int{0, 2} {
			test := func(t *testing.T) {
				l := newLiveOn(t, config)
				l.broker(protocol.UpdateAndCreateTopic, "topic=t,readQueueNums=1,writeQueueNums=1,perm=6,topicFilterType=SINGLE_TAG", "")
				for range earlier {
					l.send("t", "before the capture")
				}
				pairs := relay(l, fmt.Sprint(earlier))
				pull := pairs[len(pairs)-1]
				altered := pull.reply.Clone()
				altered.Body = bytes.Replace(altered.Body, []byte("wanted"), []byte("wonted"), 1)
				for reply, want := range map[*protocol.Frame]string{pull.reply: "same", altered: "different"} {
					s := l.fixture()
					_, b := l.lines(s)
					b.says(pairs[:len(pairs)-1]...)
					s.times[reply] = s.times[pull.reply]
					b.says(pair{pull.request, reply})
					opts := replay.Options{BrokerConfig: config}
					if want == "different" {
						opts.Settle = 3 * time.Second
					}
					verdicts, out := s.verdicts(opts)
					assert.Equal(t, append(same(len(pairs)-1), want), verdicts, out)
					assert.Equal(t, want == "different", strings.Contains(out, `/body: want "wonted", got "wanted"`), out)
				}
			}
			running.Go(func() { t.Run(fmt.Sprint(name, " after ", earlier), test) })
		}
	}
	running.Wait()
}

func TestADeliveryThatOnlyTheReplayMakesDiffers(t *testing.T) {
	t.Parallel()
	l, s := newLive(t), newFixture(t)
	l.send("t", "before the capture")
	_, b := l.lines(s)
	undone, wanted := l.transact("undone", message.RolledBack), l.transact("wanted", message.Committed)
	b.says(slices.Concat(undone, wanted, []pair{l.pull("t", "1")})...)

	// This broker takes every outcome for a commit.
	faulty := newLive(t)
	faulty.broker(protocol.UpdateAndCreateTopic, "topic=t,readQueueNums=1,writeQueueNums=1,perm=6,topicFilterType=SINGLE_TAG", "")
	m := newMock(t, func(_ *remoting.Conn, f *protocol.Frame) *protocol.Frame {
		f = f.Clone()
		if f.Code == protocol.EndTransaction {
			f.Fields = f.Fields.With("commitOrRollback", "8")
		}
		reply, _ := faulty.client.Call(t.Context(), faulty.BrokerAddr(), f)
		return reply
	})
	opts := m.options()
	opts.Settle = quick.Settle
	verdicts, out := s.verdicts(opts)
	assert.Equal(t, "different", verdicts[4], out)
	assert.Contains(t, out, "fields/maxOffset: want 1, got 2")
}

func TestARecordedCommitIsCompared(t *testing.T) {
	t.Parallel()
	for _, r := range []recording{"goddard/transactions", "4.9.7/transactions", "5.5.0/transactions"} {
		pull := int64(0)
		result, err := replay.Run(t.Context(), func(yield func(*capture.Event, error) bool) {
			for e, err := range read(t, r.bytes(t)) {
				// Without its route queries and its creation, the topic may be older than the capture.
				if e.Conn.Server.Port() == 9876 || (e.Frame != nil && cmp.Or(e.Request, e).Frame.Code == protocol.UpdateAndCreateTopic) {
					continue
				}
				if e.Frame != nil && e.Request != nil && e.Request.Frame.Code == protocol.PullMessage && len(e.Frame.Body) > 0 && pull == 0 {
					view, err := message.Parse(e.Frame.Body)
					require.NoError(t, err)
					require.Equal(t, message.Committed, view.SysFlag().Transaction())
					view.Body()[0]++
					pull = e.Request.Number
				}
				if !yield(e, err) {
					return
				}
			}
		}, replay.Options{BrokerConfig: r.config(), Settle: time.Second})
		require.NoError(t, err)
		i := slices.IndexFunc(result.Outcomes, func(o replay.Outcome) bool { return o.Request != nil && o.Request.Number == pull })
		require.GreaterOrEqual(t, i, 0)
		assert.Equal(t, replay.Different, result.Outcomes[i].Verdict, text(result, true))
		assert.Contains(t, text(result, false), "body/0/body: want")
	}
}

func TestAFilteredPullMayShowATimerThatChangedPlaces(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	created := l.broker(protocol.UpdateAndCreateTopic, "topic=t,readQueueNums=1,writeQueueNums=1,perm=6", "")
	first := l.sendWith("t", "first", "TIMER_DELAY_MS\x013000\x02TAGS\x01a\x02")
	l.awaitPull("t", "0")
	second := l.sendWith("t", "second", "TIMER_DELAY_MS\x011000\x02")
	end := l.awaitPull("t", "1")
	filtered := l.pull("t", "0")
	filtered.request.Fields = filtered.request.Fields.With("subscription", "a")
	s := l.fixture()
	_, broker := l.lines(s)
	broker.says(created, first, pair{second.request.Clone(), second.reply.Clone()}) // at once, so that the shorter delay ends first
	s.now = s.now.Add(10 * time.Second)
	broker.says(end, l.pull("t", "0"), l.call(l.BrokerAddr(), filtered.request))
	verdicts, out := s.verdicts(replay.Options{})
	assert.NotContains(t, verdicts, "different", out)
	assert.Contains(t, verdicts[len(verdicts)-1], "pace", out)
}

package replay_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

func TestADeadLetterMayBeSeenEarlyOnlyIfItComes(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	const dead = "%DLQ%g"
	end := func() pair { return l.broker(protocol.GetMaxOffset, "queueId=0,topic="+dead, "") }
	before := []pair{l.route(dead), l.route("t"), l.send("t", "1"), l.pull("t", "0")}
	empty, back, full := end(), l.broker(protocol.ConsumerSendMsgBack, "group=g,offset=0,delayLevel=-1,unitMode=false", ""), end()
	require.Equal(t, "1", full.reply.Fields.Get("offset"))
	for _, c := range []struct {
		name  string
		after time.Duration
		then  []pair
		want  string
	}{{"it comes", 0, []pair{full}, "race"}, {"it never comes", 0, nil, "different"}, {"it is long overdue", time.Minute, nil, "different"}} {
		s := newFixture(t)
		nameServer, b := l.lines(s)
		nameServer.says(before[:2]...)
		b.says(before[2], before[3], back)
		s.now = s.now.Add(c.after)
		b.says(empty)
		b.says(c.then...)
		verdicts, out := s.verdicts(replay.Options{Settle: 50 * time.Millisecond})
		assert.Equal(t, c.want, verdicts[5], "%s: %s", c.name, out)
	}
}

// The rules for a broker's own choices leave what it has no choice about.
func TestAnAlteredPopOrCheckIsReported(t *testing.T) {
	t.Parallel()
	reverse := func(f *protocol.Frame) bool {
		records, err := message.DecodeAll(f.Body)
		slices.Reverse(records)
		f.Body = nil
		for _, r := range records {
			f.Body = r.AppendTo(f.Body)
		}
		return err == nil && len(records) > 1
	}
	for r, a := range map[recording]alteration{
		"5.5.0/pop-and-timers": {protocol.PopMessage, "body/0/queueOffset", reverse},
		"5.5.0/redelivery":     inBody(protocol.CheckTransactionState, "body/0/body", "orphan", "orphen"),
	} {
		t.Run(string(r), func(t *testing.T) {
			t.Parallel()
			var altered *capture.Event
			result, err := replay.Run(t.Context(), func(yield func(*capture.Event, error) bool) {
				for e, err := range read(t, r.bytes(t)) {
					if err == nil && altered == nil && e.Frame != nil && !e.FromClient {
						request := e
						if e.Request != nil {
							request = e.Request
						}
						if changed := e.Frame.Clone(); request.Frame.Code == a.request && a.alter(changed) {
							e.Frame, altered = changed, request
						}
					} else if altered != nil {
						return
					}
					if !yield(e, err) {
						return
					}
				}
			}, r.options())
			require.NoError(t, err)
			require.NotNil(t, altered)
			assert.Equal(t, 1, result.Count(replay.Different), text(result, false))
			assert.Contains(t, text(result, false), a.path+": want")
		})
	}
}

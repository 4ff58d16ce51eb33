package diagnose_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/diagnose"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

const broker, namesrv = "10.0.0.1:10911", "10.0.0.1:9876"

func diagnosed(t *testing.T, r *capture.Reader, err error) ([]cause.Cause, []string) {
	t.Helper()
	require.NoError(t, err)
	defer r.Close()
	f := diagnose.New()
	var frames int64
	for e, err := range r.All() {
		require.NoError(t, err)
		f.Add(e)
		frames = max(frames, e.Number)
	}
	causes, notes := f.Finish(r.Stats().Last)
	for _, c := range causes {
		assert.NotContains(t, c.Evidence, "%!")
		assert.True(t, c.Evidence != "" && c.Advice != "" && c.Count > 0, "%+v", c)
		for _, frame := range c.Frames {
			assert.True(t, frame > 0 && frame <= frames, "%+v", c)
		}
	}
	return causes, notes
}

// A stage is a made-up capture, with two clients of one broker and a client of its name server.
type stage struct {
	*synth.Capture
	a, b, lookup *synth.Conn
	ports        int
}

func newStage() *stage {
	s := &stage{Capture: synth.New()}
	s.a, s.b, s.lookup = s.dial(broker), s.Dial("10.0.0.3:40000", broker), s.dial(namesrv)
	return s
}

func (s *stage) port() string {
	s.ports++
	return fmt.Sprint("10.0.0.2:", 40000+s.ports)
}

func (s *stage) dial(server string) *synth.Conn { return s.Dial(s.port(), server) }

// every repeats something, with a wait before each time.
func (s *stage) every(wait time.Duration, times int, do func()) {
	for range times {
		s.Wait(wait)
		do()
	}
}

func (s *stage) refuse(server string, seconds int) {
	s.every(time.Second, seconds, func() { s.Refuse(s.port(), server) })
}

// route answers a query for the topic "orders".
func (s *stage) route(brokers, queues string) {
	s.lookup.Call(query("orders"), synth.Reply(0, `{"brokerDatas":[{"brokerName":"broker-a","brokerAddrs":{`+brokers+`}}],`+
		`"queueDatas":[{"brokerName":"broker-a",`+queues+`}]}`))
}

const master, open = `0:"` + broker + `"`, `"readQueueNums":4,"writeQueueNums":4,"perm":6`

// A story names the causes that it must give: for each, parts of its text with "…" between them.
type story struct {
	play func(*stage)
	want []string
}

func tell(t *testing.T, stories map[string]story) {
	for name, each := range stories {
		t.Run(name, func(t *testing.T) {
			s := newStage()
			each.play(s)
			r, err := capture.Open(s.Reader(), "-")
			causes, _ := diagnosed(t, r, err)
			require.Len(t, causes, len(each.want))
			for i, c := range causes {
				for part := range strings.SplitSeq(each.want[i], "…") {
					assert.Contains(t, c.Title+": "+c.Evidence, part)
				}
			}
		})
	}
}

func gives(want ...string) []string { return want }

func ok(fields ...string) *protocol.Frame { return synth.Reply(0, "", fields...) }

func refusal(code protocol.Code, remark string) *protocol.Frame {
	f := synth.Reply(code, "")
	f.Remark = []byte(remark)
	return f
}

func query(topic string) *protocol.Frame {
	return synth.Request(protocol.GetRouteInfoByTopic, "", "topic", topic)
}

func send(topic string) *protocol.Frame {
	return synth.Request(protocol.SendMessageV2, "x", "a", "shop", "b", topic)
}

func beatAs(id, style, tags string) *protocol.Frame {
	return synth.Request(protocol.Heartbeat, `{"clientID":"`+id+`","consumerDataSet":[{"groupName":"g",`+style+
		`,"subscriptionDataSet":[{"topic":"orders","subString":"`+tags+`"}]}]}`)
}

const pushing, pulling = `"consumeType":"CONSUME_PASSIVELY"`, `"consumeType":"CONSUME_ACTIVELY"`

func beat(id, tags string) *protocol.Frame { return beatAs(id, pushing, tags) }

// about is a request of group g about queue 0 of "orders".
func about(code protocol.Code, fields ...string) *protocol.Frame {
	return synth.Request(code, "", append([]string{"consumerGroup", "g", "topic", "orders", "queueId", "0"}, fields...)...)
}

func poll() *protocol.Frame {
	return about(protocol.PullMessage, "sysFlag", "2", "suspendTimeoutMillis", "15000")
}

// stored is the message "order-N" at that offset of its queue and of the log.
func stored(offset int64, retries int32, properties string) string {
	host := netip.MustParseAddrPort(broker)
	return string((&message.Record{
		Topic: "orders", QueueOffset: offset, LogOffset: offset, ReconsumeTimes: retries, BornHost: host, StoreHost: host,
		Properties: fmt.Appendf(nil, "KEYS\x01order-%d\x02%s", offset, properties),
	}).AppendTo(nil))
}

// pull delivers the messages from one offset up to another.
func pull(conn *synth.Conn, from, to int64) {
	var records string
	for offset := from; offset < to; offset++ {
		records += stored(offset, 0, "")
	}
	conn.Call(about(protocol.PullMessage, "queueOffset", fmt.Sprint(from)), synth.Reply(0, records, "nextBeginOffset", fmt.Sprint(to)))
}

func commit(conn *synth.Conn, offset int) {
	conn.Call(about(protocol.UpdateConsumerOffset, "commitOffset", fmt.Sprint(offset)), ok())
}

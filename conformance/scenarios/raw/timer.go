package raw

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

func timerScenarios() []suite.Scenario {
	// A reply shows the end of the timer topic, which Java's POP writes to as
	// well. So these have servers of their own.
	own := func(s suite.Scenario) suite.Scenario {
		s.Broker = oracle.Settings{"recallMessageEnable": "true", "timerMaxDelaySec": "86400"}
		return from("5.5", s)
	}
	return []suite.Scenario{
		own(cases("timer/sends", timerSends)),
		own(cases("timer/recall", recalls)),
		own(slow("timer/delivery", timerDelivery)),
		from("5.5", cases("timer/refused", func(s *session) {
			b := s.dialBroker()
			b.gets(protocol.NoPermission, recall("any"))
			b.gets(protocol.NoPermission, timed("direct", "REAL_TOPIC=T~ REAL_QID=0", fmt.Sprint("TIMER_OUT_MS=", secondAfter(2*time.Hour))).with("topic=rmq_sys_wheel_timer"))
		})),
	}
}

func recall(handle string) request {
	return ask(protocol.RecallMessage, "producerGroup=P~ topic=T~ bname=broker-a").set("recallHandle", handle)
}

// timed is a send with a unique key of its own.
func timed(key string, words ...string) request {
	return send().carrying(append(words, "UNIQ_KEY="+key+"~")...).body(key)
}

func deliverAt(millis int64) string { return fmt.Sprint("TIMER_DELIVER_MS=", millis) }

// secondAfter returns the first whole second after a wait, in milliseconds.
func secondAfter(wait time.Duration) int64 { return (time.Now().Add(wait).Unix() + 1) * 1000 }

// park sends a message for a fixed time, so the two handles must be equal. It returns Java's reply.
func (c *conn) park(r request) *protocol.Frame {
	k := c.begin(r)
	reply := k.gets(protocol.Success)
	if got := k.halves[ours].Reply; got != nil && got.Fields.Get("recallHandle") != reply.Fields.Get("recallHandle") {
		c.fail("case", "%v\n  the recall handles are %q and %q", r, reply.Fields.Get("recallHandle"), got.Fields.Get("recallHandle"))
	}
	return reply
}

func timerSends(s *session) {
	b, far := s.dialBroker(), secondAfter(2*time.Hour)
	b.ok(createTopic("T~", 2))
	for _, after := range []int64{0, 1, 999} {
		id, _ := message.ParseOffsetID(b.park(timed("a", deliverAt(far+after)).with("queueId=1")).Fields.Get("msgId"))
		b.ok(ask(protocol.ViewMessageByID, "topic=T~").set("offset", id.LogOffset))
	}
	b.park(timed("b", deliverAt(far)).v2())
	b.park(timed("c", deliverAt(far)).with("topic=%RETRY%G~"))
	b.ok(timed("d", "TIMER_DELAY_SEC=7200"), send().set("properties", "TIMER_DELAY_MS\x01+7200000"))
	b.ok(timed("f", "TIMER_DELAY_SEC=86000 TIMER_DELAY_MS=x TIMER_DELIVER_MS=x"), timed("g", "TIMER_DELAY_MS=7200000 TIMER_DELIVER_MS=x"))

	for _, words := range []string{
		"TIMER_DELAY_SEC=86500", "TIMER_DELAY_MS=86500000", deliverAt(far + 86_400_000), deliverAt(1<<63 - 1),
		"TIMER_DELAY_SEC=soon", "TIMER_DELAY_MS=1.5", "TIMER_DELIVER_MS=9223372036854775808", "TIMER_DELIVER_MS=1 TIMER_DEL_UNIQKEY=a",
	} {
		b.gets(protocol.MessageIllegal, timed("refused", words))
	}
	for _, words := range []string{"TIMER_DELAY_SEC=0", "TIMER_DELAY_MS=-5", deliverAt(1), "TIMER_DELAY_SEC=7200 TIMER_OUT_MS=1000"} {
		b.store(timed("now", words))
	}
	b.ok(pull(), queueOffset(protocol.GetMaxOffset, "queueId=1"))
	b.gets(protocol.MessageIllegal, timed("overflow", "TIMER_DELAY_SEC=9223372036854775807").with("queueId=1"))
}

func recalls(s *session) {
	b, far := s.dialBroker(), secondAfter(2*time.Hour)
	b.ok(createTopic("T~", 1), createTopic("Other~", 1))
	sent := b.park(timed("a", deliverAt(far)))
	handle := sent.Fields.Get("recallHandle")
	b.ok(recall(handle), recall(handle).with("-producerGroup"), recall(strings.TrimRight(handle, "=")))
	end := number(sent, "queueOffset") + 4
	b.until(queueOffset(protocol.GetMaxOffset, "topic=rmq_sys_wheel_timer"), func(f *protocol.Frame) bool { return number(f, "offset") >= end })
	b.ok(pull("topic=rmq_sys_wheel_timer").set("queueOffset", end-4))

	forged := func(format string, args ...any) request {
		return recall(base64.URLEncoding.EncodeToString([]byte(s.name(fmt.Sprintf(format, args...)))))
	}
	words, _ := base64.URLEncoding.DecodeString(handle)
	broker := append(strings.Fields(string(words)), "", "", "")[2]
	b.ok(forged("v1 T~ %s %d unknown", broker, far), forged("v1 T~ %s %d a b", broker, far))
	for _, r := range []request{
		recall("?"), recall("").with("-recallHandle"), recall(handle).with("topic=Other~"), forged("v2 T~ %s %d a", broker, far), forged("v1 T~ %s %d", broker, far),
		forged("v1 T~ elsewhere %d a", far), forged("v1 T~ %s soon a", broker), forged("v1 T~ %s 1000 a", broker),
		forged("v1 T~ %s %d a", broker, far+86_400_000),
	} {
		b.gets(protocol.IllegalOperation, r)
	}
	b.gets(protocol.TopicNotExist, recall(handle).with("topic=Missing~"))
	b.gets(protocol.SystemError, recall(handle).with("-topic"))
}

func timerDelivery(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	due := secondAfter(5 * time.Second)
	b.ok(recall(b.park(timed("recalled", deliverAt(due))).Fields.Get("recallHandle")))
	// One for each second, since Java delivers those of one slot in any order.
	b.park(timed("first", deliverAt(due), "TAGS=a KEYS=k WAIT=true note=é").with("flag=7 reconsumeTimes=2 sysFlag=1"))
	b.park(timed("second", deliverAt(due+1)))
	b.ok(timed("relative", "TIMER_DELAY_SEC=5").with("queueId=1"))
	for queue, count := range []int64{2, 1} {
		b.until(queueOffset(protocol.GetMaxOffset).set("queueId", queue), func(f *protocol.Frame) bool { return number(f, "offset") >= count })
	}
	b.ok(pull(), pull("subscription=a"), pull("queueId=1"))
}

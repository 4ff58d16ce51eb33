package raw

import (
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

var (
	sendBacksAreStored = suite.Difference{
		Name: "A send-back needs no write permission",
		Reason: "Java refuses `CONSUMER_SEND_MSG_BACK` (36) if `brokerPermission` or the retry topic's permission forbids writes, " +
			"and the Go client then commits past the failed message. Goddard stores the retry.",
	}
	noRetriesMeansDeadLetters = suite.Difference{
		Name:   "With retryQueueNums=0 a failed message is a dead letter",
		Reason: "If a group has `retryQueueNums=0`, Goddard sends a failed message straight to the dead-letter topic. Java drops the message and reports success.",
	}
	failuresAreWithheld = suite.Difference{
		Name: "Only Java and C++ clients are told that a send-back failed",
		Reason: "The Go client treats any reply to `CONSUMER_SEND_MSG_BACK` (36) as success, and commits past the message. " +
			"So when a send-back fails, Goddard replies only to Java and C++ clients. " +
			"With no reply, the Go client keeps the message and consumes it again.",
	}
)

func sendBack(of message.Record, fields ...string) request {
	return ask(protocol.ConsumerSendMsgBack, "group=G~ delayLevel=0 originMsgId=key~ originTopic=T~ unitMode=false maxReconsumeTimes=2").
		set("offset", of.LogOffset).with(fields...)
}

func delayLevels(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	b.ok(send("queueId=1 flag=3").carrying("UNIQ_KEY=key~ DELAY=2 TAGS=red KEYS=k a=b WAIT=true"))
	b.arrives("queueId=1 subscription=red")

	// A level beyond the last counts as the last.
	for _, level := range []string{"6", "99"} {
		id, _ := message.ParseOffsetID(b.ok(send().carrying("UNIQ_KEY=key~ DELAY=" + level).v2()).Fields.Get("msgId"))
		b.ok(ask(protocol.ViewMessageByID, "topic=T~").set("offset", id.LogOffset))
	}
	b.gets(protocol.PullNotFound, pull())
	b.gets(protocol.MessageIllegal, batch("DELAY=1", "a=b").with("queueId=1").v2Batch())
}

func sendBacks(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	b.store(send("queueId=1 flag=3").carrying("UNIQ_KEY=key~ TAGS=red KEYS=k a=b WAIT=true"))
	original := b.arrives("queueId=1")
	b.ok(sendBack(original))
	b.ok(sendBack(b.arrives("topic=%RETRY%G~")))
	b.ok(sendBack(b.arrives("topic=%RETRY%G~ queueOffset=1")))
	b.arrives("topic=%DLQ%G~")

	b.ok(sendBack(original, "delayLevel=-1"))
	b.arrives("topic=%DLQ%G~ queueOffset=1")
	b.ok(sendBack(original, "delayLevel=1 -maxReconsumeTimes"))
	b.arrives("topic=%RETRY%G~ queueOffset=2")

	// The group's limit holds for a client that is too old to have its own.
	b.ok(createGroup("Strict~", `,"retryMaxTimes":0`), sendBack(original, "group=Strict~").by(protocol.V3_4_9-1))
	b.arrives("topic=%DLQ%Strict~")

	// A client whose send-back failed sends to its retry topic.
	b.ok(send("topic=%RETRY%G~ reconsumeTimes=1 maxReconsumeTimes=2").carrying("UNIQ_KEY=key~ RETRY_TOPIC=T~ DELAY=4"))
	b.arrives("topic=%RETRY%G~ queueOffset=3")
	if s.since("5") {
		b.ok(topicConfig("%RETRY%G~"), topicConfig("%DLQ%G~"))
	}
}

func sendBackErrors(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	b.store(send())
	back := sendBack(b.arrives())
	b.each(protocol.SystemError, back, "offset=60000000", "-offset", "-group", "-delayLevel", "delayLevel=x")
	b.ok(createTopic("%RETRY%Closed~", 1, "perm=4"))
	s.differs(sendBacksAreStored, b, back.with("group=Closed~"), answers(protocol.Success))
	b.ok(createGroup("None~", `,"retryQueueNums":0`), back.with("group=None~"))
	b.gets(protocol.TopicNotExist, pull("topic=%RETRY%None~"))
	s.differs(noRetriesMeansDeadLetters, b, pull("topic=%DLQ%None~"), answers(protocol.Success))

	fromGo := back.with("offset=60000000").by(goClient)
	fromGo.lang = protocol.Go
	s.leavesUnanswered(failuresAreWithheld, b, fromGo)
}

func answers(code protocol.Code) func(*protocol.Frame) bool {
	return func(f *protocol.Frame) bool { return f.Code == code }
}

// leavesUnanswered is differs for a request that only Java answers.
func (s *session) leavesUnanswered(d suite.Difference, c *conn, r request) {
	if !s.goddard {
		return
	}
	f := c.prepare(r).halves[ours].Request
	c.links[ours].write(f.AppendTo(nil))
	switch {
	case c.aside(java, r) == nil:
		s.failOn(java, "case", "%v\n  Java no longer differs in %q", r, d.Name)
	case c.links[ours].reply(s.t.Context(), 500*time.Millisecond, f.Opaque) != nil:
		s.fail("case", "%v\n  Goddard answered", r)
	default:
		s.t.SawDifference(d)
	}
}

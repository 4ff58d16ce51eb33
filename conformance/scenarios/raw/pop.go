package raw

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

// pop takes from queue 0 of T~. A bornTime of 0 stands for the request's arrival.
func pop(fields ...string) request {
	return ask(protocol.PopMessage, "consumerGroup=G~ topic=T~ queueId=0 maxMsgNums=32 invisibleTime=600000",
		"pollTime=0 bornTime=0 initMode=0 order=false").with(fields...)
}

// popped is a pop's reply from Java, from which handles are made.
type popped struct {
	*protocol.Frame
	start int
	retry int
}

func (c *conn) pops(start int, r request) popped {
	c.tick()
	defer c.tick()
	return popped{Frame: c.ok(r), start: start}
}

func (p popped) ack(offset int, fields ...string) request {
	handle := fmt.Sprintf("%d %s %s %s %d broker-a 0 %d", p.start,
		p.Fields.Get("popTime"), p.Fields.Get("invisibleTime"), p.Fields.Get("reviveQid"), p.retry, offset)
	r := ask(protocol.AckMessage, "consumerGroup=G~ topic=T~ queueId=0").set("offset", offset).set("extraInfo", handle)
	if p.retry != 0 {
		r = r.with("topic=%RETRY%G~_T~")
	}
	return r.with(fields...)
}

func (p popped) change(offset, millis int, fields ...string) request {
	return p.ack(offset, fields...).as(protocol.ChangeMessageInvisibleTime).set("invisibleTime", millis)
}

func (p popped) batch(bits byte) request {
	return ask(protocol.BatchAckMessage).json(
		`{"acks":[{"b":%q,"c":"G~","it":%s,"pt":%s,"q":0,"r":"%d","rq":%s,"so":%d,"t":"T~"}],"brokerName":"broker-a"}`,
		base64.StdEncoding.EncodeToString([]byte{bits}), p.Fields.Get("invisibleTime"), p.Fields.Get("popTime"), p.retry, p.Fields.Get("reviveQid"), p.start)
}

func peek(fields ...string) request { return pop(fields...).as(protocol.PeekMessage) }

func notification(fields ...string) request { return pop(fields...).as(protocol.Notification) }

func pollingInfo(fields ...string) request { return pop(fields...).as(protocol.PollingInfo) }

// The binary header has no room for these codes.
func popScenarios() (all []suite.Scenario) {
	for _, s := range []suite.Scenario{
		slow("pop/take", popTake), slow("pop/errors", popErrors), slow("pop/long-poll", popLongPoll),
		slow("pop/revival", popRevival), slow("pop/ordered", popOrdered), cases("pop/assignment", popAssignment),
		slow("pop/shared-retries", popSharedRetries),
	} {
		all = append(all, from("5.0.0", s))
	}
	return append(all, popHandover())
}

func popTake(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	b.each(protocol.PollingTimeout, pop(), "", "queueId=-1", "queueId=-7", "order=true consumerGroup=O~")
	b.gets(protocol.PullNotFound, peek())
	b.ok(notification(), pollingInfo())
	b.store(tagged("a"), tagged("b"), tagged("a"), tagged("c"), tagged("b"), send())
	b.each(protocol.Success, peek(), "", "maxMsgNums=2", "queueId=-1", "consumerGroup=New~")
	b.each(protocol.Success, notification(), "", "queueId=1", "queueId=-1", "expType=TAG exp=c", "expType=TAG exp=z", "exp=z")
	first := b.pops(0, pop("maxMsgNums=2"))
	b.ok(peek(), first.ack(0), first.ack(0), first.ack(6), first.batch(0b11), first.batch(0x80))
	b.pops(2, pop("queueId=-1 maxMsgNums=1"))
	second := b.pops(3, pop("expType=TAG exp=b||z"))
	changed := b.pops(4, second.change(4, 300_000))
	s.dialVIP().ok(changed.ack(4), changed.batch(1))
	b.gets(protocol.PollingTimeout, pop())
	b.until(consumerOffset(), func(f *protocol.Frame) bool { return number(f, "offset") == 6 })
	b.ok(consumerOffset(), notification())
	b.gets(protocol.PollingTimeout, pop("consumerGroup=None~ exp=z"))
	b.gets(protocol.PollingTimeout, pop("consumerGroup=None~"))
	b.pops(0, pop("consumerGroup=SQL~ expType=SQL92").set("exp", "TAGS = 'b' OR TAGS IS NULL"))
	b.gets(protocol.SubscriptionParseFailed, pop("expType=SQL92 exp=("))
	b.pops(0, pop("consumerGroup=Latest~ initMode=1"))

	b.ok(ask(protocol.InvokeBrokerToResetOffset, "topic=T~ group=G~ timestamp=0 isForce=true queueId=0 offset=4"))
	b.pops(4, pop())
	b.ok(ask(protocol.DeleteTopicInBroker, "topic=T~"))
	b.gets(protocol.TopicNotExist, pop())
	b.gets(protocol.TopicNotExist, first.ack(1))
}

func popErrors(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1), createTopic("Closed~", 1, "perm=2"), createGroup("Off~", `,"consumeEnable":false`))
	b.store(send(), send())
	for _, r := range []request{pop(), peek(), notification(), pollingInfo()} {
		b.gets(protocol.TopicNotExist, r.with("topic=Missing~"))
		b.each(protocol.NoPermission, r, "topic=Closed~", "consumerGroup=Off~")
		b.gets(protocol.InvalidParameter, r.with("queueId=1"))
		b.gets(protocol.SubscriptionGroupNotExist, r.with("consumerGroup=a.b"))
		s.dialVIP().gets(protocol.RequestCodeNotSupported, r)
	}
	b.each(protocol.InvalidParameter, pop(), "maxMsgNums=33", "maxMsgNums=0")
	b.gets(protocol.PollingTimeout, pop("bornTime=1000 pollTime=1000"))
	b.gets(protocol.SubscriptionParseFailed, pop("exp=||"))
	b.gets(protocol.SubscriptionParseFailed, notification("expType=TAG exp=||"))
	b.gets(protocol.SystemError, pop("consumerGroup=Long~ invisibleTime=999999999"))

	taken := b.pops(0, pop())
	for _, r := range []request{taken.ack(0), taken.change(0, 1000)} {
		b.gets(protocol.TopicNotExist, r.with("topic=Missing~"))
		b.each(protocol.MessageIllegal, r, "queueId=1", "queueId=-1")
		b.each(protocol.NoMessage, r, "offset=3", "offset=-1")
		b.each(protocol.SystemError, r, "extraInfo=1", "-extraInfo", "-offset")
	}
	b.gets(protocol.NoMessage, taken.change(2, 1000))
	b.gets(protocol.SystemError, taken.change(0, 999_999_999))
	b.gets(protocol.NoMessage, ask(protocol.BatchAckMessage))
	b.gets(protocol.NoMessage, ask(protocol.BatchAckMessage).body(`{"acks":[]}`))
	b.gets(protocol.SystemError, ask(protocol.BatchAckMessage).body(`{"acks":[{"b":"AQ==","c":"G~","t":"T~","r":"7"}]}`))
}

func popLongPoll(s *session) {
	b, other := s.dialBroker(), s.dialBroker()
	b.ok(createTopic("T~", 2), createGroup("G~", ""), createGroup("N~", ""))
	b.gets(protocol.PollingTimeout, pop("pollTime=300"))
	b.ok(notification("pollTime=300"))
	waiting := other.begin(pop("pollTime=120000 queueId=-1 expType=TAG exp=b"))
	b.until(pollingInfo("queueId=-1"), func(f *protocol.Frame) bool { return number(f, "pollingNum") == 1 })
	b.ok(pollingInfo()) // not that queue again: Java takes a request out of its count while it looks at it
	listening := other.begin(notification("pollTime=120000 consumerGroup=N~"))
	listening.held()
	b.store(tagged("b"))
	waiting.gets(protocol.Success)
	listening.gets(protocol.Success)
}

func popRevival(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	b.store(tagged("a"), send().carrying("TAGS=b KEYS=k x=y"), tagged("c"), tagged("d"))
	taken := b.pops(0, pop("invisibleTime=5000"))
	b.ok(taken.ack(0), taken.batch(0b100))
	b.pops(3, taken.change(3, 600_000))
	returned := func(count int64) {
		// Java looks only every few seconds.
		time.Sleep(5 * time.Second)
		b.until(ask(protocol.GetMaxOffset, "topic=%RETRY%G~_T~ queueId=0"), func(f *protocol.Frame) bool { return number(f, "offset") >= count })
	}
	returned(1)
	b.ok(ask(protocol.GetTopicConfig, "topic=%RETRY%G~_T~"), notification(), peek())
	again := b.pops(0, pop())
	again.retry = 1
	b.pops(0, again.change(0, 2000, "suspend=true"))
	returned(2)
	last := b.pops(1, pop())
	last.retry = 1
	b.ok(last.ack(1), last.batch(1))
	b.gets(protocol.PollingTimeout, pop())
}

func popOrdered(s *session) {
	b := s.dialBroker()
	ordered := pop("order=true maxMsgNums=2")
	b.ok(createTopic("T~", 1))
	b.store(send(), send(), send(), send(), send())
	b.pops(0, ordered.with("attemptId=one"))
	b.each(protocol.PollingTimeout, ordered, "", "attemptId=two")
	b.each(protocol.Success, notification("order=true"), "", "attemptId=one")
	first := b.pops(0, ordered.with("attemptId=one"))
	b.gets(protocol.MessageIllegal, first.ack(3))
	b.ok(first.ack(1), consumerOffset(), first.ack(0), consumerOffset(), first.ack(0), first.change(0, 1000))

	second := b.pops(2, ordered)
	b.ok(second.ack(2), second.change(3, 0))
	third := b.pops(3, ordered)
	b.ok(second.ack(3), consumerOffset(), third.change(3, 0), third.change(4, 1500))
	fourth := b.pops(3, ordered.with("pollTime=120000"))
	b.ok(fourth.batch(0b11), consumerOffset())

	b.ok(createGroup("Unpopped~", ""), fourth.ack(3, "consumerGroup=Unpopped~"), consumerOffset("consumerGroup=Unpopped~"))
}

func popAssignment(s *session) {
	b := s.dialBroker()
	query := func(client, strategy, model string) request {
		return ask(protocol.QueryAssignment).json(
			`{"clientId":%q,"consumerGroup":"G~","messageModel":%q,"strategyName":%q,"topic":"T~"}`, client, model, strategy)
	}
	mode := func(topic, group, rest string) request {
		return ask(protocol.SetMessageRequestMode).json(`{"consumerGroup":%q,"topic":%q%s}`, group, topic, rest)
	}
	everyone := func() {
		for member := range strings.FieldsSeq("a b c d stranger") {
			b.ok(query(member, "AVG", "CLUSTERING"), query(member, "AVG_BY_CIRCLE", "CLUSTERING"))
		}
	}
	b.ok(query("a", "AVG", "CLUSTERING"), createTopic("T~", 6))
	b.until(query("a", "AVG", "BROADCASTING"), s.mentions("T~"))
	b.ok(query("a", "AVG", "BROADCASTING"), query("a", "AVG", "CLUSTERING"))
	for member := range strings.FieldsSeq("c a d b") {
		s.dialBroker().ok(heartbeat(member, consumer("G~", "T~:*:1")))
	}
	everyone()
	b.ok(query("a", "CONSISTENT_HASH", "CLUSTERING"))
	for _, rest := range []string{`,"mode":"POP"`, `,"mode":"POP","popShareQueueNum":1`, `,"mode":"POP","popShareQueueNum":3`, ""} {
		b.ok(mode("T~", "G~", rest), ask(protocol.GetAllMessageRequestMode))
		everyone()
	}
	s.dialVIP().ok(query("a", "AVG", "CLUSTERING"), mode("T~", "H~", `,"mode":"POP"`), ask(protocol.GetAllMessageRequestMode))
	b.gets(protocol.NoPermission, mode("%RETRY%G~", "G~", ""))
	b.gets(protocol.TopicNotExist, mode("Missing~", "G~", ""))
	b.gets(protocol.SubscriptionGroupNotExist, mode("T~", "a.b", ""))
	for _, code := range []protocol.Code{protocol.QueryAssignment, protocol.SetMessageRequestMode} {
		b.gets(protocol.SystemError, ask(code))
		b.gets(protocol.SystemError, ask(code).body(`{}`))
	}
}

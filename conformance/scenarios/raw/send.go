package raw

import (
	"fmt"
	"maps"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// send is a message to queue 0 of T~, with the long field names.
func send(fields ...string) request {
	return ask(protocol.SendMessage, "producerGroup=P~ topic=T~ defaultTopic=TBW102 defaultTopicQueueNums=4 queueId=0",
		"sysFlag=0 bornTimestamp=1700000000000 flag=0 reconsumeTimes=0 unitMode=false batch=false").
		carrying("UNIQ_KEY=key~ WAIT=true").body("hello").with(fields...)
}

// carrying sets a send's properties, in which "+" stands for a space.
func (r request) carrying(words ...string) request {
	return r.set("properties", string(properties(words...)))
}

// v2 turns a send into the form whose fields are letters.
func (r request) v2() request {
	long := r.fields
	r.code, r.fields = protocol.SendMessageV2, maps.Clone(long)
	for i, name := range strings.Fields(`producerGroup topic defaultTopic defaultTopicQueueNums queueId sysFlag
		bornTimestamp flag properties reconsumeTimes unitMode maxReconsumeTimes batch bname`) {
		if value, ok := long[name]; ok {
			delete(r.fields, name)
			r.fields[string(rune('a'+i))] = value
		}
	}
	return r
}

// batch is a send of one message for each list of properties.
func batch(items ...string) request {
	var b []byte
	for i, words := range items {
		b = message.Item{Flag: int32(i), Body: fmt.Append(nil, "item ", i), Properties: properties(words)}.AppendTo(b)
	}
	return send("batch=true").binary(b)
}

func (r request) v2Batch() request { return r.v2().as(protocol.SendBatchMessage) }

func sendScenarios() []suite.Scenario {
	return []suite.Scenario{
		cases("send/forms", sendForms),
		cases("send/properties", sendProperties),
		cases("send/batches", sendBatches),
		cases("send/errors", sendErrors),
		cases("send/fields", sendFields),
		cases("send/auto-create", autoCreate),
		cases("send/retry-topic", retryTopic),
		strict(cases("send/strict", strictSends)),
		strict(cases("send/refused", refusedSends)),
	}
}

func sendForms(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	b.store(send(), send().v2(), send().by(goClient), send("bname=broker-a maxReconsumeTimes=3").v2(), send().v2Batch())
	b.store(send("flag=-7 reconsumeTimes=3 bornTimestamp=-1 unitMode=true"), send().body(awkward), send().binary([]byte{0, 0xFF}))
	for _, flag := range []message.SysFlag{message.Compressed, message.Compressed | 0x100, message.MultiTags, message.Committed} {
		b.store(send().set("sysFlag", flag))
	}
	b.ok(pull())
	b.oneWay(send("queueId=1"))
	b.soon(protocol.Success, pull("queueId=1"))

	b.ok(createTopic("One~", 1), createTopic("Multi~", 1, "topicFilterType=MULTI_TAG"), createTopic("ReadOnly~", 1, "perm=4"))
	b.store(send("topic=One~ queueId=-1"), send("topic=Multi~"), send("topic=ReadOnly~"))
	b.ok(pull("topic=One~"), pull("topic=Multi~"), pull("topic=ReadOnly~"))
	b.ok(createTopic("Uneven~", 1, "readQueueNums=3"))
	b.store(send("topic=Uneven~ queueId=2"))

	// A bit of sysFlag that no release knows is kept.
	b.store(send("topic=One~ sysFlag=4096"))
	b.ok(pull("topic=One~"))
}

func sendProperties(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	b.store(send("-properties"), send("properties="), send().carrying("TAGS=标签😀 KEYS=a+b note=é"), send().carrying("WAIT=false"))
	b.store(send().carrying("CLUSTER=Other MSG_REGION=Other TRACE_ON=false"), send().carrying("POP_CK=1 a=b"), send().carrying("a=1 a=2 empty="))
	b.store(send().carrying("DELAY=0"), send().carrying("DELAY=-1"), send().carrying("TRAN_MSG=false"))
	for _, text := range []string{"no-separator", "a\x01b", "\x01b\x02c\x01\x02\x02d\x01e\x01f\x02", "k\x01" + awkward + "\x02"} {
		b.store(send().set("properties", text))
	}
	b.ok(pull())
	b.store(send().carrying("big=" + strings.Repeat("x", 32000)))
	b.gets(protocol.MessageIllegal, send().carrying("big="+strings.Repeat("x", 32768)))
}

func sendBatches(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	three := batch("UNIQ_KEY=u1 TAGS=a", "UNIQ_KEY=u2 TAGS=标签 KEYS=k", "")
	b.store(three.v2Batch(), three, three.v2(), batch("a=b").with("-properties").v2Batch(), three.with("sysFlag=2 flag=9 reconsumeTimes=1").v2Batch())
	b.ok(pull(), pull("subscription=标签"))
	b.store(three.with("topic=New~").v2Batch())
	b.gets(protocol.InvalidParameter, three.with("queueId=2").v2Batch())
	b.gets(protocol.MessageIllegal, three.with("topic=%RETRY%G~").v2Batch())
	b.gets(protocol.MessageIllegal, three.binary(nil).v2Batch())
	b.gets(protocol.SystemError, three.binary(three.bytes[:len(three.bytes)-3]).v2Batch())
	b.gets(protocol.SystemError, three.body("not a batch").v2Batch())
	b.ok(queueOffset(protocol.GetMaxOffset))
}

func sendErrors(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	for _, form := range []func(request) request{func(r request) request { return r }, request.v2} {
		for _, change := range []string{"queueId=2", "topic=a.b", "topic=../up", "topic=中", "topic=" + strings.Repeat("t", 128)} {
			b.gets(protocol.InvalidParameter, form(send(change)))
		}
		b.gets(protocol.NoPermission, form(send("topic=SCHEDULE_TOPIC_XXXX")))
		b.gets(protocol.MessageIllegal, form(send("queueId=1").body("")))
	}
	b.each(protocol.NoPermission, send(), "topic=RMQ_SYS_TRANS_HALF_TOPIC", "topic=RMQ_SYS_TRANS_OP_HALF_TOPIC",
		"topic=TRANS_CHECK_MAX_TIME_TOPIC", "topic=SELF_TEST_TOPIC", "topic=OFFSET_MOVED_EVENT")
	b.gets(protocol.MessageIllegal, send().binary(make([]byte, 4<<20+1)))
	b.gets(protocol.MessageIllegal, send().set("sysFlag", message.InnerBatch).with("queueId=1"))
	b.ok(queueOffset(protocol.GetMaxOffset))
	b.store(send().binary(make([]byte, 4<<20-1024)), send("topic="+strings.Repeat("t", 120)+"~"))
	b.ok(pull())
}

func sendFields(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	for _, change := range []string{"-reconsumeTimes -unitMode -batch", "-producerGroup", "-defaultTopic -defaultTopicQueueNums", "unknown=1"} {
		b.store(send(change), send(change).v2())
	}
	b.ok(pull())
	// Java may store some of these, so they go to a queue that is not read.
	for _, change := range []string{
		"-topic", "-queueId", "batch=no", "queueId=one", "queueId=2147483648", "sysFlag=1.5", "bornTimestamp=now", "reconsumeTimes=x",
	} {
		b.gets(protocol.SystemError, send("queueId=1", change))
		b.gets(protocol.SystemError, send("queueId=1", change).v2())
	}
	b.gets(protocol.SystemError, ask(protocol.SendMessageV2))
	b.each(protocol.Success, send("queueId=1"), "-sysFlag", "-bornTimestamp", "-flag")
	b.each(protocol.MessageIllegal, send("queueId=1"), "sysFlag=4", "sysFlag=12")
}

func autoCreate(s *session) {
	b, n := s.dialBroker(), s.dialNameServer()
	for i, change := range []string{"", "defaultTopicQueueNums=100", "defaultTopicQueueNums=1 unitMode=true", "defaultTopic=DefaultCluster defaultTopicQueueNums=12"} {
		topic := fmt.Sprint("New", i, "~")
		b.store(send("topic="+topic, change))
		b.ok(topicConfig(topic))
		n.soon(protocol.Success, route(topic))
	}
	b.ok(createTopic("Plain~", 2))
	b.each(protocol.TopicNotExist, send(), "defaultTopic=Missing~", "defaultTopic=Plain~")
	b.gets(protocol.InvalidParameter, send("queueId=4"))
	b.ok(topicConfig("T~"), ask(protocol.GetAllTopicConfig))
	b.do(send("topic=Empty~ defaultTopicQueueNums=0"))
}

func retryTopic(s *session) {
	b := s.dialBroker()
	retry := send("topic=%RETRY%G~ defaultTopic=Missing~")
	b.store(retry, retry.with("reconsumeTimes=2 maxReconsumeTimes=3"), retry.with("reconsumeTimes=15"))
	b.ok(topicConfig("%RETRY%G~"), groupConfig("G~"), pull("topic=%RETRY%G~"))
	b.ok(retry.with("reconsumeTimes=4 maxReconsumeTimes=3"), retry.with("reconsumeTimes=17"))
	b.until(queueOffset(protocol.GetMaxOffset, "topic=%DLQ%G~"), func(f *protocol.Frame) bool { return number(f, "offset") == 2 })
	b.ok(topicConfig("%DLQ%G~"))
	if s.since("5") {
		b.ok(pull("topic=%DLQ%G~"))
		b.store(retry.with("reconsumeTimes=3 maxReconsumeTimes=3"), retry.with("reconsumeTimes=4 maxReconsumeTimes=3").by(protocol.V3_4_9-1))
	}
}

func strictSends(s *session) {
	b := s.dialBroker()
	b.gets(protocol.TopicNotExist, send())
	b.gets(protocol.TopicNotExist, batch("").v2Batch())
	b.gets(protocol.SubscriptionGroupNotExist, send("topic=%RETRY%G~"))
	b.ok(createTopic("T~", 1), createGroup("G~", ""))
	b.store(send(), send().carrying("WAIT=false"), batch("a=b", "c=d").v2Batch(), send().binary(make([]byte, 60000)))
	b.gets(protocol.MessageIllegal, send().binary(make([]byte, 65537)))
	b.ok(pull())
}

// refusedSends ask for what Goddard lacks.
func refusedSends(s *session) {
	if !s.goddard {
		return // Two Javas would differ in handles that no rule covers.
	}
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	for _, words := range []string{
		"_SYS_MSG_PRIORITY_=1", "__LITE_TOPIC=lite", "INNER_MULTI_DISPATCH=%LMQ%a",
	} {
		b.gets(protocol.RequestCodeNotSupported, send().carrying(words))
	}
}

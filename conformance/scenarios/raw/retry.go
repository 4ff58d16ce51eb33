package raw

import (
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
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
	b.gets(protocol.NoPermission, back.with("group=Closed~"))
	b.ok(createGroup("None~", `,"retryQueueNums":0`), back.with("group=None~"))
	b.gets(protocol.TopicNotExist, pull("topic=%RETRY%None~"))
}

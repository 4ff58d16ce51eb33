package raw

import (
	"fmt"
	"math"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

func queueOffset(code protocol.Code, fields ...string) request {
	return ask(code, "topic=T~ queueId=0").with(fields...)
}

func consumerOffset(fields ...string) request {
	return queueOffset(protocol.QueryConsumerOffset, "consumerGroup=G~").with(fields...)
}

func commit(fields ...string) request {
	return consumerOffset("commitOffset=1").as(protocol.UpdateConsumerOffset).with(fields...)
}

func consumeStats(fields ...string) request {
	return ask(protocol.GetConsumeStats, "consumerGroup=G~").with(fields...)
}

func query(fields ...string) request {
	return ask(protocol.QueryMessage, "topic=T~ key=k maxNum=32 beginTimestamp=0 endTimestamp=9223372036854775807").with(fields...)
}

func offsetScenarios() []suite.Scenario {
	return []suite.Scenario{
		cases("offsets/consumer", consumerOffsets),
		cases("offsets/past-the-end", offsetsPastTheEnd),
		cases("offsets/recreated", recreatedTopics),
		cases("offsets/shrunk", shrunkTopics),
		cases("offsets/queue", queueOffsets),
		cases("offsets/by-time", offsetsByTime),
		cases("offsets/statistics", statistics),
		cases("lookup/by-key", lookUpByKey),
		cases("lookup/by-offset", lookUpByOffset),
	}
}

func consumerOffsets(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2), createGroup("G~", ""))
	b.do(consumerOffset())
	b.do(consumerOffset("topic=Missing~"))
	b.store(send(), send())
	b.ok(consumerOffset(), consumerOffset("consumerGroup=Missing~"), consumerOffset("setZeroIfNotFound=true"))
	b.gets(protocol.QueryNotFound, consumerOffset("setZeroIfNotFound=false"))
	for _, offset := range []string{"2", "1", "0"} {
		b.ok(commit("commitOffset="+offset), consumerOffset())
	}
	b.ok(commit("commitOffset=-1"), consumerOffset())
	b.ok(commit("queueId=1 commitOffset=0"), consumerOffset("queueId=1 setZeroIfNotFound=false"))
	b.oneWay(commit("commitOffset=2"))
	b.until(consumerOffset(), func(f *protocol.Frame) bool { return number(f, "offset") == 2 })
	b.ok(ask(protocol.GetAllConsumerOffset))
	b.do(commit("queueId=9 commitOffset=0"))
	b.gets(protocol.SubscriptionGroupNotExist, commit("consumerGroup=Missing~"))
	b.gets(protocol.TopicNotExist, commit("topic=Missing~"))
	if s.since("5.3") { // Older releases would keep a null, which spoils their table.
		b.each(protocol.InvalidParameter, commit(), "-queueId", "-commitOffset")
		b.each(protocol.SystemError, commit(), "-topic", "-consumerGroup", "commitOffset=last")
	}
	b.each(protocol.SystemError, consumerOffset(), "-topic", "-consumerGroup", "-queueId", "queueId=x")
}

func queueOffsets(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	b.store(send(), batch("", "").v2Batch())
	for _, code := range []protocol.Code{protocol.GetMaxOffset, protocol.GetMinOffset, protocol.GetEarliestMsgStoreTime} {
		b.each(protocol.Success, queueOffset(code), "", "queueId=1", "queueId=9", "queueId=-1", "topic=Missing~", "committed=false bname=broker-a")
		b.each(protocol.SystemError, queueOffset(code), "-topic", "-queueId", "queueId=x")
	}
}

func offsetsByTime(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	for _, r := range []request{send(), batch("", "", "").v2Batch(), send()} {
		s.tick()
		b.store(r)
	}
	records, _ := message.DecodeAll(b.ok(pull()).Body)
	times := []int64{0, -1, math.MaxInt64}
	for _, r := range records {
		times = append(times, r.StoreTime-1, r.StoreTime, r.StoreTime+1)
	}
	search := queueOffset(protocol.SearchOffsetByTimestamp, "timestamp=0")
	for _, at := range times {
		b.each(protocol.Success, search.set("timestamp", at), "", "boundaryType=LOWER", "boundaryType=UPPER", "boundaryType=upper")
	}
	b.each(protocol.Success, search, "queueId=1", "queueId=9", "topic=Missing~", "boundaryType=sideways")
	b.each(protocol.SystemError, search, "-timestamp", "timestamp=noon", "-topic", "-queueId")
}

func statistics(s *session) {
	b := s.dialBroker()
	topicStats := ask(protocol.GetTopicStatsInfo, "topic=T~")
	b.gets(protocol.TopicNotExist, topicStats)
	b.gets(protocol.SystemError, topicStats.with("-topic"))
	b.ok(createTopic("T~", 2, "writeQueueNums=3"), createTopic("U~", 1), createGroup("G~", ""), topicStats, consumeStats(), consumeStats("topic=T~"))
	for _, r := range []request{send(), send(), send("queueId=2"), send("topic=U~")} {
		s.tick()
		b.store(r)
	}
	b.ok(topicStats, commit(), commit("topic=U~"), consumeStats(), pull(), consumeStats("topic=T~"), consumeStats("topic=Missing~"))
	b.ok(consumeStats("consumerGroup=Missing~"), ask(protocol.GetAllConsumerOffset))
	b.ok(heartbeat("one", consumer("G~", "U~:*:1")), consumeStats(), consumeStats("topic=T~"))
	if s.since("5.4") {
		b.ok(consumeStats("topicList=T~;U~"))
	}
	b.gets(protocol.SystemError, consumeStats("-consumerGroup"))
}

func lookUpByKey(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2), createTopic("U~", 1))
	for i, r := range []request{send(), send("queueId=1"), send("topic=U~"), send()} {
		s.tick()
		b.store(r.carrying(fmt.Sprintf("UNIQ_KEY=u%d~ KEYS=k+own%[1]d+键😀", i)))
	}
	s.tick()
	b.store(batch("UNIQ_KEY=b1 KEYS=batched", "UNIQ_KEY=b2 KEYS=batched").v2Batch(), send().carrying("UNIQ_KEY=end KEYS=last"))
	b.soon(protocol.Success, query("key=last"))
	records, _ := message.DecodeAll(b.ok(query()).Body)
	b.each(protocol.Success, query(), "key=own1", "key=键😀", "key=batched", "topic=U~", "maxNum=2", "maxNum=1000", "key=u1~ _UNIQUE_KEY_QUERY=true", "key=b2 _UNIQUE_KEY_QUERY=true")
	b.each(protocol.QueryNotFound, query(), "key=missing", "key=K", "topic=Missing~", "endTimestamp=1", "beginTimestamp=9000000000000000", "maxNum=0")
	b.do(query("key=u1~"))
	b.do(query("key=own1 _UNIQUE_KEY_QUERY=true"))
	if len(records) > 0 {
		// The index keeps whole seconds, so only a wide margin is sure.
		b.ok(query().set("beginTimestamp", records[0].StoreTime-5000).set("endTimestamp", records[0].StoreTime+600000))
		b.gets(protocol.QueryNotFound, query().set("beginTimestamp", records[0].StoreTime+600000))
	}
	b.each(protocol.SystemError, query(), "-topic", "-key", "-maxNum", "-beginTimestamp", "-endTimestamp", "maxNum=many")
}

func lookUpByOffset(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	b.store(send(), batch("a=1", "a=2").v2Batch())
	records, _ := message.DecodeAll(b.ok(pull()).Body)
	view := ask(protocol.ViewMessageByID, "topic=T~")
	for _, r := range records {
		b.each(protocol.Success, view.set("offset", r.LogOffset), "", "-topic")
	}
	b.each(protocol.SystemError, view, "offset=1099511627776", "offset=-1", "offset=x", "")
}

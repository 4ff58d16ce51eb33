package raw

import (
	"bytes"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// pull reads queue 0 of T~ from its start, with the subscription in the request.
func pull(fields ...string) request {
	return ask(protocol.PullMessage, "consumerGroup=G~ topic=T~ queueId=0 queueOffset=0 maxMsgNums=32 sysFlag=4",
		"commitOffset=0 suspendTimeoutMillis=0 subscription=* subVersion=0 expressionType=TAG").with(fields...)
}

// longPoll is a pull that may be held for longer than any scenario waits.
func longPoll(fields ...string) request {
	return pull("sysFlag=6 suspendTimeoutMillis=120000").with(fields...)
}

func tagged(tag string) request { return send().carrying("TAGS=" + tag) }

func pullScenarios() []suite.Scenario {
	return []suite.Scenario{
		cases("pull/offsets", pullOffsets),
		cases("pull/limits", pullLimits),
		cases("pull/large", pullLarge),
		cases("pull/tags", pullTags),
		cases("pull/subscriptions", pullSubscriptions),
		cases("pull/errors", pullErrors),
		cases("pull/long-poll", longPolls),
		slow("pull/long-poll-expiry", func(s *session) {
			b := s.dialBroker()
			b.ok(createTopic("T~", 1))
			b.store(send())
			waiting := b.begin(longPoll("queueOffset=1 suspendTimeoutMillis=1500"))
			waiting.gets(protocol.PullNotFound)
		}),
		strict(cases("pull/strict", func(s *session) {
			b := s.dialBroker()
			b.ok(createTopic("T~", 1))
			b.gets(protocol.SubscriptionGroupNotExist, pull())
			b.gets(protocol.SubscriptionGroupNotExist, groupConfig("G~"))
			b.ok(heartbeat("one", consumer("G~", "T~:*:1")))
			b.gets(protocol.SystemError, members("G~"))
			b.ok(createGroup("G~", ""))
			b.gets(protocol.PullNotFound, longPoll()) // Without long polling it is held only briefly.
		})),
	}
}

func pullOffsets(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2))
	for _, code := range []protocol.Code{protocol.PullMessage, protocol.LitePullMessage} {
		b.gets(protocol.PullNotFound, pull().as(code))
	}
	b.each(protocol.PullOffsetMoved, pull(), "queueOffset=1", "queueOffset=-1")
	b.store(send(), send(), send())
	b.each(protocol.Success, pull(), "", "queueOffset=2", "maxMsgNums=2", "queueOffset=1 maxMsgNums=1", "sysFlag=20", "bname=broker-a ReqT=0")
	b.ok(pull("sysFlag=20").as(protocol.LitePullMessage), pull().by(goClient))
	b.each(protocol.PullNotFound, pull(), "queueOffset=3", "queueId=1")
	b.each(protocol.PullOffsetMoved, pull(), "queueOffset=4", "queueOffset=-1", "queueOffset=9223372036854775807")
	b.ok(pull("sysFlag=5 commitOffset=2"), consumerOffset(), pull("sysFlag=4 commitOffset=3"), consumerOffset())
	b.gets(protocol.PullNotFound, pull("sysFlag=5 commitOffset=3 queueOffset=3"))
	b.ok(consumerOffset(), consumeStats())
	b.ok(createGroup("Slave~", `,"brokerId":1,"whichBrokerWhenConsumeSlowly":2,"groupSysFlag":3`), pull("consumerGroup=Slave~"))
	b.ok(createTopic("T~", 2, "topicSysFlag=1"), pull())
}

func pullLimits(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 3))
	b.store(batch(slices.Repeat([]string{"TAGS=a"}, 40)...).v2Batch())
	b.each(protocol.Success, pull(), "", "maxMsgNums=100", "maxMsgNums=31", "maxMsgBytes=1", "maxMsgBytes=400")
	b.do(pull("maxMsgNums=0"))
	b.do(pull("maxMsgNums=-1"))
	big := send("queueId=1").binary(make([]byte, 100<<10))
	b.store(big, big, big, big.binary(make([]byte, 300<<10)))
	b.each(protocol.Success, pull("queueId=1"), "", "queueOffset=2", "queueOffset=3")
	// A pull gives up after so many entries that do not match.
	b.store(batch(slices.Repeat([]string{"TAGS=a"}, 900)...).with("queueId=2").v2Batch(), tagged("b").with("queueId=2"))
	b.gets(protocol.PullRetryImmediately, pull("queueId=2 subscription=b"))
	b.ok(pull("queueId=2 subscription=b queueOffset=800"))
}

// pullLarge has replies of every size wait behind each other in one socket.
func pullLarge(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	sizes := []int{1, 3 << 20, 600, 70_000, 1}
	for _, size := range sizes {
		b.store(send().binary(bytes.Repeat([]byte("0123456"), size)[:size]))
	}
	var waiting []*call
	for i := range 3 * len(sizes) {
		waiting = append(waiting, b.begin(pull().set("queueOffset", i%len(sizes))))
	}
	for _, pulled := range waiting[:len(sizes)] {
		records, _ := message.DecodeAll(pulled.gets(protocol.Success).Body)
		waiting = append(waiting, b.begin(ask(protocol.ViewMessageByID, "topic=T~").set("offset", records[0].LogOffset)))
	}
	for _, asked := range waiting[len(sizes):] {
		asked.gets(protocol.Success)
	}
}

func pullTags(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	// Aa and BB have one hash, which is all that a broker compares.
	b.store(tagged("a"), tagged("b"), send(), tagged("标签😀"), tagged("Aa"), tagged("BB"), tagged("a+b"))
	for _, expression := range []string{"*", "", "a", "a||b", " a || 标签😀 ", "a||", "||b", "Aa", "a b", "a||*"} {
		b.ok(pull().set("subscription", expression))
	}
	b.each(protocol.Success, pull("subscription=b"), "maxMsgNums=1", "-expressionType", "expressionType=", "-subscription")
	b.each(protocol.PullRetryImmediately, pull(), "subscription=c", "subscription=A", "subscription=a queueOffset=1", "subscription=a|b")
	b.gets(protocol.SubscriptionParseFailed, pull("subscription=||"))
	b.do(pull().set("subscription", " "))
	b.do(pull().set("subscription", " * "))
	b.gets(protocol.SystemError, pull("expressionType=SQL92 subscription=a>1"))
}

func pullSubscriptions(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1), createTopic("U~", 1))
	b.store(tagged("a"), tagged("b"))
	byHeartbeat := pull("sysFlag=0 -subscription subVersion=5")
	b.gets(protocol.SubscriptionNotExist, byHeartbeat)
	b.ok(heartbeat("one", consumer("G~", "T~:a:5")), byHeartbeat, byHeartbeat.with("subVersion=0"), byHeartbeat.with("subscription=b"))
	b.gets(protocol.SubscriptionNotLatest, byHeartbeat.with("subVersion=6"))
	b.gets(protocol.SubscriptionNotExist, byHeartbeat.with("topic=U~"))
	b.ok(heartbeat("one", consumer("G~", "T~:b:5")), byHeartbeat, heartbeat("one", consumer("G~", "T~:b:6")), byHeartbeat)
	b.ok(heartbeat("one", consumer("G~", "U~:*:7")))
	b.gets(protocol.SubscriptionNotExist, byHeartbeat)

	b.ok(createGroup("H~", `,"consumeBroadcastEnable":false`), heartbeat("one", broadcasting(consumer("H~", "T~:*:5"))))
	b.gets(protocol.NoPermission, byHeartbeat.with("consumerGroup=H~"))
	b.ok(pull("consumerGroup=H~"))
}

func pullErrors(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 2), createTopic("WriteOnly~", 1, "perm=2"), createGroup("Off~", `,"consumeEnable":false`))
	b.store(send())
	for _, r := range []request{pull(), pull().as(protocol.LitePullMessage)} {
		b.gets(protocol.TopicNotExist, r.with("topic=Missing~"))
		b.each(protocol.NoPermission, r, "topic=WriteOnly~", "consumerGroup=Off~", "consumerGroup=Off~ topic=Missing~")
		b.each(protocol.InvalidParameter, r, "queueId=2", "queueId=-1")
	}
	b.each(protocol.SubscriptionGroupNotExist, pull(), "consumerGroup=a.b~", "consumerGroup=~"+strings.Repeat("g", 255))
	b.each(protocol.SystemError, pull(), "-consumerGroup", "-topic", "-queueId", "-queueOffset", "-maxMsgNums", "queueOffset=first", "maxMsgNums=1e3")
	b.gets(protocol.SubscriptionNotExist, pull("-sysFlag"))
	b.each(protocol.Success, pull(), "-commitOffset", "-suspendTimeoutMillis", "-subVersion")
}

func longPolls(s *session) {
	b, producer := s.dialBroker(), s.dialBroker()
	b.ok(createTopic("T~", 2))
	first, second, other := b.begin(longPoll()), b.begin(longPoll("consumerGroup=H~")), b.begin(longPoll("queueId=1"))
	first.held()
	producer.store(send())
	first.gets(protocol.Success)
	second.gets(protocol.Success)
	other.held()

	// What is there already, or out of range, is answered at once.
	b.ok(longPoll())
	b.gets(protocol.PullOffsetMoved, longPoll("queueOffset=5"))
	b.gets(protocol.PullRetryImmediately, longPoll("subscription=b"))

	// The commit is made on arrival, and not again on waking.
	waiting := b.begin(longPoll("queueOffset=1 sysFlag=7 commitOffset=1"))
	waiting.held()
	b.until(consumerOffset(), func(f *protocol.Frame) bool { return number(f, "offset") == 1 })
	b.ok(commit("commitOffset=0"))
	producer.store(tagged("a"))
	waiting.gets(protocol.Success)
	b.ok(consumerOffset())
}

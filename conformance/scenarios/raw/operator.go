package raw

import (
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

func operatorScenarios() []suite.Scenario {
	return []suite.Scenario{
		cases("operator/readers", readers),
		cases("operator/progress", progress),
		cases("operator/entries", entries),
		cases("operator/members", askedMembers),
		cases("operator/clone", clones),
		cases("operator/bans", bans),
		slow("operator/settings", remoteSettings),
	}
}

func readers(s *session) {
	b, member := s.dialBroker(), s.dialBroker()
	consumedTwo(b)
	who, read := ask(protocol.QueryTopicConsumeByWho, "topic=T~"), ask(protocol.QueryTopicsByConsumer, "group=G~")
	subscription := ask(protocol.QuerySubscriptionByConsumer, "group=H~ topic=T~")
	b.ok(who, who.with("topic=Missing~"), read, read.with("group=Missing~"), subscription)
	member.ok(heartbeat("one", consumer("H~", "T~:red:1")), producerHeartbeat("one", "P~"))
	s.tick()
	b.ok(producerHeartbeat("two", "P~"), producerHeartbeat("two", "Q~"), ask(protocol.GetAllProducerInfo))
	b.ok(who, subscription, subscription.with("topic=Other~"), ask(protocol.GetSystemTopicListFromBroker))
	b.gets(protocol.SystemError, who.with("-topic"))
	b.gets(protocol.SystemError, read.with("-group"))
	b.gets(protocol.SystemError, subscription.with("-group"))
}

func progress(s *session) {
	b := s.dialBroker()
	consumedTwo(b)
	s.tick()
	span := ask(protocol.QueryConsumeTimeSpan, "topic=T~ group=G~")
	b.ok(span, span.with("group=New~"), createTopic("U~", 1), span.with("topic=U~"))
	b.gets(protocol.TopicNotExist, span.with("topic=Missing~"))

	all := ask(protocol.GetBrokerConsumeStats, "isOrder=false")
	b.ok(createGroup("H~", ""), commit("consumerGroup=H~"), commit("topic=U~ commitOffset=0"), all, all.with("isOrder=true"))
	b.ok(heartbeat("one", consumer("G~", "U~:*:1")), all)

	correction := ask(protocol.QueryCorrectionOffset, "topic=T~ compareGroup=H~")
	b.ok(correction, correction.with("compareGroup=G~"), correction.with("topic=Missing~"))
	b.gets(protocol.SystemError, correction.with("-topic"))
	b.ok(correction.with("compareGroup=G~ filterGroups=H~,Missing~"))
	s.differs(suite.Difference{
		Name: "Asking for correction offsets deletes none",
		Reason: "`QUERY_CORRECTION_OFFSET` (308) can name groups to leave out of its answer. Java deletes those groups' offsets in every topic. " +
			"Goddard only leaves them out.",
	}, b, ask(protocol.GetAllConsumerOffset), s.mentions("T~@H~"))
}

func entries(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1))
	b.store(send(), send().carrying("UNIQ_KEY=two~ TAGS=red"), send().carrying("UNIQ_KEY=three~ TAGS=é"))
	listing := ask(protocol.QueryConsumeQueue, "topic=T~ queueId=0 index=0 count=10")
	b.each(protocol.Success, listing, "", "index=1 count=1", "count=0", "consumerGroup=G~")
	b.ok(heartbeat("one", consumer("G~", "T~:red:1")), listing.with("consumerGroup=G~"))
	b.each(protocol.SystemError, listing, "index=3", "index=-1", "topic=Missing~", "-topic")
}

func askedMembers(s *session) {
	b, member := s.dialBroker(), s.dialBroker()
	b.ok(createTopic("T~", 1, "topicSysFlag=2"), createGroup("G~", ""))
	id := b.store(send()).Fields.Get("msgId")
	offsets := ask(protocol.InvokeBrokerToGetConsumerStatus, "topic=T~ group=G~")
	info := ask(protocol.GetConsumerRunningInfo, "consumerGroup=G~ clientId=one jstackEnable=true")
	consume := ask(protocol.ConsumeMessageDirectly, "consumerGroup=G~ clientId=one topic=T~ msgId="+id)
	for _, r := range []request{offsets, info, consume} {
		b.gets(protocol.SystemError, r)
	}
	member.ok(heartbeat("one", consumer("G~", "T~:*:1")))
	// answered has the member answer the broker's question with a code and a body.
	answered := func(r request, question, code, outcome protocol.Code, content string) {
		k := b.begin(r)
		questions := member.asked(question)
		for side, l := range member.links {
			l.send(&protocol.Frame{Code: code, Flag: protocol.FlagResponse, Opaque: questions[side].Opaque, Version: questions[side].Version, Body: []byte(s.name(content))})
		}
		k.gets(outcome)
		member.alike(questions)
	}
	const own = `{"messageQueueTable":{{"brokerName":"broker-a","queueId":0,"topic":"T~"}:7}}`
	answered(offsets, protocol.GetConsumerStatusFromClient, protocol.Success, protocol.Success, own)
	answered(offsets.with("clientAddr=one"), protocol.GetConsumerStatusFromClient, protocol.SystemError, protocol.Success, "")
	b.ok(offsets.with("clientAddr=other"))
	answered(info, info.code, protocol.Success, protocol.Success, `{"jstack":"main","properties":{"a":"b"}}`)
	answered(info, info.code, protocol.SystemError, protocol.SystemError, "")
	answered(consume, consume.code, protocol.Success, protocol.Success, `{"consumeResult":"CR_SUCCESS","spentTimeMills":3}`)
	b.each(protocol.SystemError, info, "clientId=other", "-clientId", "-consumerGroup")
	b.each(protocol.SystemError, consume, "clientId=other", "msgId=nonsense", "msgId="+id[:16]+"0000010000000000", "-msgId")
}

func clones(s *session) {
	b := s.dialBroker()
	consumedTwo(b)
	clone, all := ask(protocol.CloneGroupOffset, "srcGroup=G~ destGroup=H~ topic=T~ offline=false"), ask(protocol.GetAllConsumerOffset)
	copied := func(group string) { b.ok(consumeStats("consumerGroup=" + group)) }
	b.ok(clone, clone.with("topic=Missing~"), clone.with("srcGroup=Missing~"))
	copied("H~")
	b.ok(heartbeat("one", consumer("G~", "Other~:*:1")), clone.with("destGroup=I~"))
	copied("I~")
	b.ok(clone.with("destGroup=I~ offline=true"))
	copied("I~")
	b.each(protocol.SystemError, clone, "-srcGroup topic=Missing~", "-destGroup topic=Missing~", "offline=perhaps topic=Missing~")
	b.gets(protocol.InvalidParameter, clone.with("destGroup=a.b~ topic=Missing~"))
	b.ok(clone.with("destGroup=J~ offline=true -topic"))
	s.differs(suite.Difference{
		Name:   "A copy of offsets without a topic copies every topic's",
		Reason: "If `CLONE_GROUP_OFFSET` (314) names no topic, Goddard copies the group's offsets in all topics. Java reports success and copies nothing.",
	}, b, all, s.mentions("T~@J~"))
	b.ok(ask(protocol.CleanExpiredConsumeQueue), ask(protocol.CleanUnusedTopic), ask(protocol.DeleteExpiredCommitLog), pull())
}

func bans(s *session) {
	b := s.dialBroker()
	ban := ask(protocol.UpdateAndGetGroupForbidden, "group=G~ topic=T~")
	b.ok(createTopic("T~", 1), createGroup("G~", ""), ban)
	if !s.since("5") {
		return
	}
	b.store(send())
	b.ok(ban.with("readable=false"), ban, ban.with("topic=U~"), ban.with("readable=true"), pull())
	b.each(protocol.SystemError, ban, "-group", "-topic")
	b.gets(protocol.InvalidParameter, ban.with("group=a.b~ readable=false"))
	b.ok(ban.with("group=a.b~ readable=true"), ban.with("readable=false"), ban.with("topic=U~ readable=false"), ban.with("topic=U~ readable=true"))
	s.differs(suite.Difference{
		Name: "Lifting one ban leaves a group's others",
		Reason: "When `UPDATE_AND_GET_GROUP_FORBIDDEN` (353) lets a group read one topic again, Java also lifts the group's bans on all other topics. " +
			"Goddard lifts only that one.",
	}, b, ban, s.mentions(`"readable":false`))
	b.ok(ban.with("readable=true"))
}

func remoteSettings(s *session) {
	b := s.dialBroker()
	update := ask(protocol.UpdateBrokerConfig)
	b.ok(update, createTopic("T~", 1), update.body("regionId=North\ntraceOn=false\n"))
	b.store(send())
	b.ok(update.body("regionId=DefaultRegion\ntraceOn=true\nbrokerPermission=2\n"))
	b.gets(protocol.NoPermission, pull())
	n := s.dialNameServer()
	n.until(route("T~"), s.mentions(`"perm":2`))
	b.ok(update.body("brokerPermission=6\n"), pull())
	n.until(route("T~"), s.mentions(`"perm":6`))
	b.gets(protocol.NoPermission, update.body("noSuchKey=1\n"))
	b.gets(protocol.SystemError, update.body("maxMessageSize=large\n"))
	if !s.since("5.3") {
		return // It would take these.
	}
	b.gets(protocol.NoPermission, update.body("configBlackList=x\n"))
	// None of these has the fields with which it would do something on Java.
	for _, code := range []protocol.Code{protocol.UpdateAndCreateStaticTopic, protocol.SwitchTimerEngine, protocol.GetColdDataFlowCtrInfo} {
		b.gets(protocol.RequestCodeNotSupported, ask(code))
	}
}

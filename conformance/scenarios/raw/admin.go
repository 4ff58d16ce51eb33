package raw

import (
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

func createTopic(topic string, queues int, fields ...string) request {
	return ask(protocol.UpdateAndCreateTopic, fmt.Sprintf("topic=%s readQueueNums=%d writeQueueNums=%[2]d", topic, queues),
		"defaultTopic=TBW102 perm=6 topicFilterType=SINGLE_TAG topicSysFlag=0 order=false").with(fields...)
}

func topicConfig(topic string) request { return ask(protocol.GetTopicConfig, "topic="+topic) }

func deleteTopic(topic string) request { return ask(protocol.DeleteTopicInBroker, "topic="+topic) }

// createGroup takes more members of the JSON object, each after a comma.
func createGroup(group, members string) request {
	return ask(protocol.UpdateAndCreateSubscriptionGroup).json(`{"groupName":%q%s}`, group, members)
}

func groupConfig(group string) request {
	return ask(protocol.GetSubscriptionGroupConfig, "group="+group)
}

func deleteGroup(group string, fields ...string) request {
	return ask(protocol.DeleteSubscriptionGroup, "groupName="+group).with(fields...)
}

func adminScenarios() []suite.Scenario {
	return []suite.Scenario{
		cases("admin/topics", topics),
		cases("admin/topic-errors", topicErrors),
		from("5", cases("admin/topic-attributes", topicAttributes)),
		cases("admin/delete-topic", topicDeletion),
		cases("admin/groups", groups),
		cases("admin/lists", listsAtOnce),
	}
}

func topics(s *session) {
	b, n := s.dialBroker(), s.dialNameServer()
	all := ask(protocol.GetAllTopicConfig)
	b.gets(protocol.TopicNotExist, topicConfig("T~"))
	b.ok(all, createTopic("T~", 4), topicConfig("T~"), topicConfig("T~").with("lo=true"), all, all)
	n.soon(protocol.Success, route("T~"))
	if s.since("5.3") { // Older releases count it as a change.
		b.ok(createTopic("T~", 4), all)
	}
	b.ok(createTopic("T~", 2, "writeQueueNums=7 perm=4 topicFilterType=MULTI_TAG topicSysFlag=2 order=true"), topicConfig("T~"), all)
	n.until(route("T~"), s.mentions(`"writeQueueNums":7`))
	n.ok(route("T~"))
	b.ok(createTopic("Bare~", 1, "-defaultTopic -topicSysFlag -order"), createTopic("None~", 0), createTopic("%RETRY%a|b-c~", 1), all)
}

func topicErrors(s *session) {
	b := s.dialBroker()
	create := createTopic("T~", 1)
	b.each(protocol.InvalidParameter, create, "topic=a.b~", "topic=../up~", "topic=中~", "topic=~"+strings.Repeat("t", 121),
		"topic=TBW102", "topic=SCHEDULE_TOPIC_XXXX", "topic=rmq_sys_mine~", "topic=DefaultCluster", "topic=broker-a", "topic=")
	b.each(protocol.SystemError, create, "-topic", "-readQueueNums", "-writeQueueNums", "-perm", "-topicFilterType", "topicFilterType=ANY_TAG", "perm=all")
	b.gets(protocol.TopicNotExist, topicConfig("T~"))
	b.gets(protocol.SystemError, topicConfig("T~").with("-topic"))
	b.gets(protocol.InvalidParameter, createTopic("Negative~", -1))
	b.do(createTopic("Perm~", 1, "perm=99"))
	b.each(protocol.InvalidParameter, deleteTopic(""), "", "topic=TBW102", "topic=rmq_sys_mine~", "topic=a.b~")
	b.gets(protocol.SystemError, deleteTopic("").with("-topic"))
}

func topicAttributes(s *session) {
	b := s.dialBroker()
	create := createTopic("T~", 1)
	b.ok(create.with("attributes=+message.type=NORMAL"), topicConfig("T~"), create.with("attributes="), topicConfig("T~"))
	b.ok(create.with("attributes=+message.type=FIFO"), topicConfig("T~"), create.with("attributes=-message.type"), topicConfig("T~"))
	b.each(protocol.SystemError, create, "attributes=+colour=red", "attributes=+message.type=ODD", "attributes=message.type",
		"attributes=-message.type", "attributes=+queue.type=BatchCQ", "attributes=+message.type=FIFO,+message.type=NORMAL")
	b.ok(topicConfig("T~"))
	for i, attribute := range []string{"+queue.type=BatchCQ", "+cleanup.policy=COMPACTION"} {
		b.gets(protocol.RequestCodeNotSupported, createTopic(fmt.Sprint("Other", i, "~"), 1, "attributes="+attribute))
	}
}

func topicDeletion(s *session) {
	b := s.dialBroker()
	b.ok(deleteTopic("T~"), createTopic("T~", 1), createTopic("U~", 1), createGroup("G~", ""))
	b.store(send(), send())
	b.ok(pull("consumerGroup=H~"), commit(), commit("topic=U~ commitOffset=0"), ask(protocol.GetAllTopicConfig), deleteTopic("T~"), ask(protocol.GetAllTopicConfig))
	b.gets(protocol.TopicNotExist, pull())
	b.ok(ask(protocol.GetAllConsumerOffset), createTopic("T~", 1), queueOffset(protocol.GetMaxOffset))
	b.store(send().body("again"))
	b.ok(pull(), consumerOffset())
}

func groups(s *session) {
	b := s.dialBroker()
	all := ask(protocol.GetAllSubscriptionGroupConfig)
	b.ok(all, createGroup("G~", ""), groupConfig("G~"), all, all)
	b.ok(createGroup("G~", `,"consumeEnable":false,"consumeFromMinEnable":false,"consumeBroadcastEnable":false,"consumeMessageOrderly":true,`+
		`"retryQueueNums":2,"retryMaxTimes":3,"brokerId":1,"whichBrokerWhenConsumeSlowly":2,"notifyConsumerIdsChangedEnable":false,`+
		`"groupSysFlag":1,"consumeTimeoutMinute":5`), groupConfig("G~"), all)
	b.ok(createGroup("H~", `,"groupRetryPolicy":{"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":1,"max":2,"multiplier":3}}`), groupConfig("H~"))
	b.ok(createGroup("H~", `,"groupRetryPolicy":{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[1,2]}}`), groupConfig("H~"))

	b.ok(createTopic("T~", 1), commit("commitOffset=0"), commit("consumerGroup=H~ commitOffset=0"), deleteGroup("G~"), deleteGroup("H~", "cleanOffset=true"), deleteGroup("Missing~"))
	b.ok(all, ask(protocol.GetAllConsumerOffset), groupConfig("Fresh~"))
	b.gets(protocol.SubscriptionGroupNotExist, groupConfig("a.b~"))
	b.gets(protocol.SystemError, groupConfig("").with("-group"))
	b.gets(protocol.SystemError, deleteGroup("", "-groupName"))
	b.gets(protocol.SystemError, createGroup("", "").body("{"))
	b.gets(protocol.SystemError, createGroup("I~", `,"retryQueueNums":"many"`))
	b.gets(protocol.InvalidParameter, createGroup("a.b~", ""))
	b.ok(createGroup("~"+strings.Repeat("g", 114), ""))
	b.gets(protocol.SystemError, createGroup("", "").body(""))
	if s.since("5") {
		b.gets(protocol.InvalidParameter, createGroup("", "").body("{}"))
		b.gets(protocol.SystemError, createGroup("J~", `,"attributes":{"+colour":"red"}`))
	}
}

func listsAtOnce(s *session) {
	b := s.dialBroker()
	topics := func(names string) request {
		return ask(protocol.UpdateAndCreateTopicList).json(`{"topicConfigList":[%s]}`, list(names, func(name string) string {
			return `{"topicName":"` + name + `","readQueueNums":2,"writeQueueNums":3,"perm":6}`
		}))
	}
	groups := func(names string) request {
		return ask(protocol.UpdateAndCreateSubscriptionGroupList).json(`{"groupConfigList":[%s]}`, list(names, func(name string) string {
			return `{"groupName":"` + name + `","retryMaxTimes":2}`
		}))
	}
	b.ok(topics("T~ U~"), groups("G~ H~"))
	if !s.since("5.3") {
		return
	}
	s.dialNameServer().soon(protocol.Success, route("U~"))
	b.gets(protocol.InvalidParameter, topics("V~ a.b~"))
	b.gets(protocol.InvalidParameter, topics("V~ TBW102"))
	b.ok(topics(""), groups(""), ask(protocol.GetAllTopicConfig), ask(protocol.GetAllSubscriptionGroupConfig))
	b.gets(protocol.InvalidParameter, groups("I~ a.b~"))
	b.gets(protocol.SystemError, topics("").body("{"))
	b.gets(protocol.SystemError, groups("").body("{"))
	// Java stops at the first topic that is unchanged, and reports success.
	b.ok(topics("T~ W~"), topicConfig("W~"))
}

package raw

import (
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// consumer is a group's entry in a heartbeat. Subscriptions are words of the form topic:tag:version.
func consumer(group, subscriptions string) string {
	return fmt.Sprintf(`{"groupName":%q,"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",`+
		`"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","unitMode":false,"subscriptionDataSet":[%s]}`,
		group, list(subscriptions, func(word string) string {
			part := strings.Split(word, ":")
			tags, codes := "", ""
			if part[1] != "*" {
				tags, codes = `"`+part[1]+`"`, fmt.Sprint(message.Hash(part[1]))
			}
			return fmt.Sprintf(`{"classFilterMode":false,"topic":%q,"subString":%q,"tagsSet":[%s],"codeSet":[%s],"subVersion":%s,"expressionType":"TAG"}`,
				part[0], part[1], tags, codes, part[2])
		}))
}

func broadcasting(consumer string) string {
	return strings.Replace(consumer, "CLUSTERING", "BROADCASTING", 1)
}

func heartbeat(client string, consumers ...string) request {
	return ask(protocol.Heartbeat).json(`{"clientID":%q,"producerDataSet":[],"consumerDataSet":[%s]}`, client, strings.Join(consumers, ","))
}

func producerHeartbeat(client, group string) request {
	return ask(protocol.Heartbeat).json(`{"clientID":%q,"producerDataSet":[{"groupName":%q}],"consumerDataSet":[]}`, client, group)
}

// edit replaces text in a request's body.
func (r request) edit(pairs ...string) request {
	return r.body(strings.NewReplacer(pairs...).Replace(r.text))
}

func members(group string) request {
	return ask(protocol.GetConsumerListByGroup, "consumerGroup="+group)
}

func connections(group string) request { return members(group).as(protocol.GetConsumerConnectionList) }

func producers(group string) request {
	return ask(protocol.GetProducerConnectionList, "producerGroup="+group)
}

func goodbye(client, fields string) request {
	return ask(protocol.UnregisterClient, "clientID="+client, fields)
}

// lock asks for queues of T~, given as words.
func lock(client, group, queues string) request {
	return ask(protocol.LockBatchMQ).json(`{"clientId":%q,"consumerGroup":%q,"mqSet":[%s]}`, client, group, list(queues, func(queue string) string {
		return `{"brokerName":"broker-a","queueId":` + queue + `,"topic":"T~"}`
	}))
}

func unlock(client, group, queues string) request {
	return lock(client, group, queues).as(protocol.UnlockBatchMQ)
}

func clientScenarios() []suite.Scenario {
	return []suite.Scenario{
		cases("clients/heartbeats", heartbeats),
		cases("clients/notices", notices),
		cases("clients/producers", producerGroups),
		from("5.1.4", cases("clients/heartbeat-v2", briefHeartbeats)),
		cases("clients/check-config", checkConfig),
		cases("clients/locks", locks),
	}
}

func heartbeats(s *session) {
	b, n := s.dialBroker(), s.dialNameServer()
	b.gets(protocol.SystemError, members("G~"))
	b.gets(protocol.ConsumerNotOnline, connections("G~"))
	b.ok(heartbeat("客户@1", consumer("G~", "T~:标签:1 U~:*:2")), members("G~"), connections("G~"), groupConfig("G~"), topicConfig("%RETRY%G~"))
	n.soon(protocol.Success, route("%RETRY%G~"))

	// The Go client quotes its hashes, counts in nanoseconds, and names a start that Java lacks.
	fromGo := heartbeat("go", consumer("H~", "T~:a:1700000000000000000")).edit(`[97]`, `["97"]`, "CONSUME_FROM_LAST_OFFSET", "UNKNOWN").by(goClient)
	fromGo.lang = protocol.Go
	s.dialBroker().ok(fromGo, connections("H~"))

	b.ok(createTopic("Ordered~", 1, "order=true"), createGroup("I~", `,"retryQueueNums":3`))
	b.ok(heartbeat("客户@1", consumer("I~", "Ordered~:*:1")).edit(`"unitMode":false`, `"unitMode":true`), topicConfig("%RETRY%I~"), members("G~"))
	b.ok(heartbeat("客户@1", broadcasting(consumer("J~", ""))), connections("J~"), topicConfig("%RETRY%J~"))
	b.ok(heartbeat("renamed", consumer("G~", "T~:a:3")), members("G~"), connections("G~"))
	b.ok(ask(protocol.Heartbeat).body(`{"clientID":"idle"}`))
	for _, text := range []string{"", "{", "[]", `{"clientID":"x","consumerDataSet":7}`} {
		b.gets(protocol.SystemError, ask(protocol.Heartbeat).body(text))
	}
	b.gets(protocol.SystemError, members("G~").with("-consumerGroup"))
	b.gets(protocol.SystemError, connections("G~").with("-consumerGroup"))
}

func notices(s *session) {
	one, two, three := s.dialBroker(), s.dialBroker(), s.dialBroker()
	both := func(first, second int, after string) {
		one.notified(first, after)
		two.notified(second, after)
	}
	member := consumer("G~", "T~:*:1")
	one.ok(heartbeat("one", member))
	one.notified(1, "the first member joins")
	two.ok(heartbeat("two", member), members("G~"), connections("G~"))
	both(1, 1, "a second member joins")
	two.ok(heartbeat("two", member), heartbeat("two", consumer("G~", "T~:a:2")))
	both(0, 0, "heartbeats with the same topics")
	two.ok(heartbeat("two", consumer("G~", "T~:a:2 U~:*:2")))
	both(1, 1, "a new topic")
	three.ok(heartbeat("three", member))
	both(1, 1, "a third member joins and drops a topic")
	three.close()
	one.until(members("G~"), s.omits("three"))
	both(1, 1, "a connection closes")
	two.ok(goodbye("two", "consumerGroup=G~"), members("G~"))
	both(1, 0, "a member unregisters")
	one.ok(goodbye("one", "consumerGroup=G~"))
	one.gets(protocol.SystemError, members("G~"))
	one.gets(protocol.ConsumerNotOnline, connections("G~"))
	both(0, 0, "the last member unregisters")

	one.ok(createGroup("Quiet~", `,"notifyConsumerIdsChangedEnable":false`), heartbeat("one", consumer("Quiet~", "T~:*:1")))
	one.notified(0, "joining a group that has notices off")
	one.ok(heartbeat("one", broadcasting(consumer("Wide~", "T~:*:1"))))
	one.notified(0, "joining a broadcast group")
}

func producerGroups(s *session) {
	b, other := s.dialBroker(), s.dialBroker()
	b.gets(protocol.SystemError, producers("P~"))
	b.gets(protocol.SystemError, producers("P~").with("-producerGroup"))
	b.ok(producerHeartbeat("one", "P~"), producers("P~"))
	other.ok(producerHeartbeat("two", "P~").by(java4), producers("P~"))
	other.close()
	b.until(producers("P~"), s.omits("two"))
	b.ok(producers("P~"), goodbye("one", ""), goodbye("one", "producerGroup=Missing~ consumerGroup=Missing~"), producers("P~"))
	b.ok(goodbye("one", "producerGroup=P~"), goodbye("one", "consumerGroup=New~"), ask(protocol.GetAllSubscriptionGroupConfig))
	b.gets(protocol.SystemError, producers("P~"))
	b.do(goodbye("one", "producerGroup=P~ -clientID"))
}

func briefHeartbeats(s *session) {
	b := s.dialBroker()
	v2 := func(fingerprint int, without bool, subscriptions string) request {
		return heartbeat("one", consumer("G~", subscriptions)).
			edit(`"clientID"`, fmt.Sprintf(`"heartbeatFingerprint":%d,"withoutSub":%t,"clientID"`, fingerprint, without))
	}
	b.ok(v2(7, false, "T~:a:1"), v2(7, true, ""), connections("G~"), v2(8, true, ""), v2(8, false, "U~:*:2"), connections("G~"))
}

func checkConfig(s *session) {
	b := s.dialBroker()
	check := func(kind, expression string) request {
		return ask(protocol.CheckClientConfig).json(
			`{"clientId":"one","group":"G~","subscriptionData":{"topic":"T~","expressionType":%q,"subString":%q}}`, kind, expression)
	}
	b.ok(check("TAG", "a||b"), check("", "*"), check("", "").body("{}"))
	b.gets(protocol.SystemError, check("SQL92", "a > 1"))
	b.gets(protocol.SystemError, check("REGEX", "a"))
	b.gets(protocol.SystemError, check("", "").body("{"))
	b.gets(protocol.SystemError, check("", "").body(""))
}

func locks(s *session) {
	b, other := s.dialBroker(), s.dialBroker()
	b.ok(lock("one", "G~", "0 1"), lock("one", "G~", "1 2"), lock("two", "G~", "0 3"), lock("two", "H~", "0"), lock("two", "G~", ""), lock("two", "G~", "4 4"))
	b.ok(unlock("two", "G~", "0"), lock("two", "G~", "0"), unlock("one", "G~", "0 9"), lock("two", "G~", "0 1"), unlock("one", "Missing~", "0"))
	b.ok(lock("two", "G~", "1").edit("broker-a", "broker-b"), lock("two", "G~", "1").edit("T~", "U~"))
	// A lock belongs to a client id, and outlives its connection.
	other.ok(lock("three", "G~", "7"))
	other.close()
	b.fence()
	b.ok(lock("one", "G~", "7"), lock("three", "G~", "7"))
	b.oneWay(unlock("three", "G~", "7"))
	b.until(lock("one", "G~", "7"), s.mentions("T~"))
	for _, r := range []request{lock("one", "G~", "0"), unlock("one", "G~", "0")} {
		b.gets(protocol.SystemError, r.body("{"))
		b.gets(protocol.SystemError, r.body(""))
		b.gets(protocol.SystemError, r.edit(`"consumerGroup":"G~",`, ""))
	}
}

package main

import (
	"slices"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// A recording is what the suite's scenarios say, one after another, to a fresh
// Java cluster. It is made once for each reference version, with that version's
// client, and becomes pcaps/VERSION/NAME.pcap.gz beside NAME.conf.
type recording struct {
	name   string
	client suite.Clients
	// scenarios are names from the suite, or from ownScenarios. One that builds
	// its own cluster must be alone. One that ends in inGo has the Go client.
	scenarios []string
	// broker holds the settings of every broker.
	broker oracle.Settings
	// java limits the versions.
	java suite.Versions
	// nameServerOnly leaves out the brokers' ports.
	nameServerOnly bool
}

const inGo = "-in-go"

func recordings() []recording { return slices.Concat(basics(), features()) }

func basics() []recording {
	everyClient := []string{
		"send/sync", "send/async", "send/one-way", "send/batch", "send/compressed", "send/auto-created-topic",
		"consume/pull", "consume/lite-pull", "consume/orderly", "consume/tag-filter", "consume/tag-filter-in-a-pull",
		"consume/long-poll", "consume/rebalance", "offsets/group-resumes",
	}
	return []recording{
		{name: "go-client", client: suite.GoClient, scenarios: everyClient},
		{name: "java-client", client: suite.JavaJSON, scenarios: slices.Concat(everyClient, []string{
			"send/vip-port", "consume/broadcast", "offsets/committed", "offsets/min-and-max", "offsets/by-time", "look-up/by-key", "look-up/by-id",
		})},
		{name: "java-client-binary", client: suite.JavaBinary, scenarios: []string{"send/batch", "consume/push", "send/unknown-topic-is-refused"},
			broker: oracle.Settings{"autoCreateTopicEnable": "false", "defaultTopicQueueNums": "2", "maxTransferCountOnMessageInMemory": "16"}},
		{name: "mqadmin", client: suite.JavaJSON, scenarios: []string{
			"admin/topic", "admin/group", "own/broker-config", "admin/progress", "admin/connections", "admin/messages",
		}},
		{name: "two-brokers", client: suite.GoClient, scenarios: []string{"own/two-brokers"}},
		{name: "name-server", client: suite.JavaJSON, scenarios: []string{"own/brokers-come-and-go"}, nameServerOnly: true},
	}
}

// ownScenarios are those that only a recording has a use for.
func ownScenarios() []suite.Scenario {
	return []suite.Scenario{
		{Name: "own/broker-config", Run: func(t *suite.T) { t.Admin("getBrokerConfig", "-c", suite.ClusterName) }},
		{Name: "own/two-brokers", On: suite.OwnCluster, Run: twoBrokers},
		{Name: "own/brokers-come-and-go", On: suite.OwnCluster, Run: brokersComeAndGo},
		{Name: "own/delay", Run: delay},
		{Name: "own/timers", Run: timers},
		{Name: "own/pop-revival", Run: func(t *suite.T) { popRevival(t, 1) }},
		{Name: "own/pop-revival-v2", Java: suite.Versions{From: "5"}, Run: func(t *suite.T) { popRevival(t, 2) }},
		{Name: "own/pop-ordered", Run: popOrdered},
		{Name: "own/pop-watching", Run: popWatching},
		{Name: "own/order-and-stop", On: suite.OwnCluster, Run: orderAndStop},
	}
}

func twoBrokers(t *suite.T) {
	t.AddNameServer(t.Java(), nil)
	t.AddBroker(t.Java(), "broker-a", nil)
	t.AddBroker(t.Java(), "broker-b", nil)
	topic := t.Topic(2)
	consumer := t.Consumer(topic)
	consumer.Receives(t.Producer().Send(topic.Messages(8)...))
	t.As(driver.Kind{Java: t.Version()}).Admin("topicStatus", "-t", topic.Name)
}

func brokersComeAndGo(t *suite.T) {
	t.AddNameServer(t.Java(), nil)
	master := t.AddBroker(t.Java(), "broker-a", nil)
	topic := t.Topic(4)
	look := func() {
		// Whether there is a route is for the name server to say.
		_, _ = t.TryAdmin("topicRoute", "-t", topic.Name)
		t.Admin("topicList")
	}
	look()
	slave := t.AddBroker(t.Java(), "broker-a", oracle.Settings{"brokerId": "1", "brokerRole": "SLAVE"})
	t.AwaitRoute(topic)
	t.Admin("updateKvConfig", "-s", "ORDER_TOPIC_CONFIG", "-k", topic.Name, "-v", "broker-a:4")
	t.Admin("wipeWritePerm", "-b", "broker-a")
	look()
	t.Admin("addWritePerm", "-b", "broker-a")
	t.Admin("deleteKvConfig", "-s", "ORDER_TOPIC_CONFIG", "-k", topic.Name)
	slave.Kill(t)
	look()
	master.Stop(t)
	look()
}

package clients

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

func admin() []suite.Scenario {
	return []suite.Scenario{
		{Name: "admin/topic", Clients: suite.JavaClients, NoNewerClient: true, Run: adminTopic},
		{Name: "admin/group", Clients: suite.JavaClients, Run: adminGroup},
		{Name: "admin/cluster", Clients: suite.JavaClients, Run: adminCluster},
		{Name: "admin/progress", Clients: suite.JavaClients, NoNewerClient: true, Run: adminProgress},
		{Name: "admin/connections", Clients: suite.JavaClients, Run: adminConnections},
		{Name: "admin/messages", Clients: suite.JavaClients, Run: adminMessages},
	}
}

// row is a pattern for a line that starts with these columns.
func row(columns ...any) string {
	var parts []string
	for _, column := range columns {
		parts = append(parts, regexp.QuoteMeta(fmt.Sprint(column)))
	}
	return `(?m)^` + strings.Join(parts, ` +`) + `\b`
}

// awaitAdmin runs a command until it prints a pattern.
func awaitAdmin(t *suite.T, pattern string, args ...string) {
	t.Eventually("mqadmin "+args[0]+" to print "+pattern, func() error {
		out, err := t.TryAdmin(args...)
		if err == nil && !regexp.MustCompile(pattern).MatchString(out) {
			err = fmt.Errorf("it printed:\n%s", out)
		}
		return err
	})
}

func adminTopic(t *suite.T) {
	topic := &suite.Topic{Name: t.Unique("topic")}
	assert.Contains(t, t.Admin("updateTopic", "-c", suite.ClusterName, "-t", topic.Name, "-r", "2", "-w", "2"), "success")
	t.AwaitRoute(topic)
	assert.Regexp(t, row(topic.Name), t.Admin("topicList"))
	assert.Regexp(t, row(suite.ClusterName), t.Admin("topicClusterList", "-t", topic.Name))

	awaitReadable(t, t.Producer().SendTo(driver.Queue{Topic: topic.Name, Broker: "broker-a", ID: 1}, topic.Messages(3)...))
	status := t.Admin("topicStatus", "-t", topic.Name)
	assert.Regexp(t, row("broker-a", 0, 0, 0), status)
	assert.Regexp(t, row("broker-a", 1, 0, 3), status)

	// Java's name server loses a change whose data version it has already seen
	// with another topic's, so each try is a new change.
	queues := 4
	t.Eventually("the route to show a change", func() error {
		queues++
		t.Admin("updateTopic", "-b", t.AddrOf(t.Cluster().Broker()), "-t", topic.Name, "-r", fmt.Sprint(queues), "-w", "3", "-p", "4")
		route := fmt.Sprintf(`"perm":4,\s*"readQueueNums":%d,\s*"topicSysFlag":0,\s*"writeQueueNums":3`, queues)
		return equal(true, regexp.MustCompile(route).MatchString(t.Admin("topicRoute", "-t", topic.Name)))
	})

	// Java's broker may still have a registration under way that lists the
	// topic, and so bring its route back.
	t.Eventually("the topic to be deleted", func() error {
		assert.Contains(t, t.Admin("deleteTopic", "-c", suite.ClusterName, "-t", topic.Name), "success")
		return equal(false, strings.Contains(t.Admin("topicList"), topic.Name))
	})
}

func adminGroup(t *suite.T) {
	group := t.Unique("group")
	assert.Contains(t, t.Admin("updateSubGroup", "-c", suite.ClusterName, "-g", group, "-r", "7", "-q", "2"), "success")
	config := t.Admin("getConsumerConfig", "-g", group)
	assert.Regexp(t, row("retryMaxTimes", "=", 7), config)
	assert.Regexp(t, row("retryQueueNums", "=", 2), config)

	t.Admin("updateSubGroup", "-c", suite.ClusterName, "-g", group, "-s", "false")
	assert.Regexp(t, row("consumeEnable", "=", false), t.Admin("getConsumerConfig", "-g", group))

	assert.Contains(t, t.Admin("deleteSubGroup", "-c", suite.ClusterName, "-g", group), "success")
	// 5.x creates a group that it is asked about, with the defaults.
	config, _ = t.TryAdmin("getConsumerConfig", "-g", group)
	assert.NotRegexp(t, row("consumeEnable", "=", false), config)
}

func adminCluster(t *suite.T) {
	broker := t.Cluster().Broker()
	// The other columns are statistics, which it goes on without.
	list, _ := t.TryAdmin("clusterList")
	assert.Regexp(t, row(suite.ClusterName, broker.Name, 0, t.AddrOf(broker)), list)

	config := t.Admin("getBrokerConfig", "-c", suite.ClusterName)
	assert.Regexp(t, row("brokerName", "=", broker.Name), config)
	assert.Regexp(t, row("namesrvAddr", "=", t.Cluster().NameServer().Addr()), config)
	assert.Regexp(t, row("flushDiskType", "=", "ASYNC_FLUSH"), config)
}

func adminProgress(t *suite.T) {
	topic := t.Topic(1)
	producer := t.Producer()
	consumer := t.Consumer(topic)
	consumer.Receives(producer.Send(topic.Messages(3)...))
	// mqadmin finds the group's brokers by the route of its retry topic.
	t.AwaitRoute(&suite.Topic{Name: "%RETRY%" + consumer.Group})
	awaitCommitted(t, consumer.Group, topic.Queues[0], 3)
	consumer.Close()
	awaitReadable(t, producer.Send(topic.Messages(4)...))

	progress := t.Admin("consumerProgress", "-g", consumer.Group)
	assert.Regexp(t, row(topic.Name, "broker-a", 0, 7, 3, 4), progress, "the broker's offset, the group's and the lag")
	assert.Regexp(t, `Diff Total: 4\b`, progress)
}

func adminConnections(t *suite.T) {
	topic := t.Topic(1)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Tags: "red || green"})
	t.As(driver.Kind{}).ConsumerWith(topic, driver.ConsumerOptions{Tags: "red || green", Group: consumer.Group})
	t.AwaitRoute(&suite.Topic{Name: "%RETRY%" + consumer.Group})
	connections := t.Admin("consumerConnection", "-g", consumer.Group)
	for _, want := range []string{`\bJAVA\b`, `\bGO\b`, topic.Name + `.* red \|\| green`, `CONSUME_PASSIVELY`, `CLUSTERING`} {
		assert.Regexp(t, want, connections)
	}

	// A producer is known by its heartbeats, and Go sends one soonest.
	group := t.Unique("producers")
	t.As(driver.Kind{}).ProducerWith(driver.ProducerOptions{Group: group}).Send(topic.Message("hello"))
	awaitAdmin(t, `@producer_\d+ .* GO\b`, "producerConnection", "-g", group, "-t", topic.Name)
}

func adminMessages(t *suite.T) {
	topic := t.Topic(1)
	assert.Contains(t, t.Admin("sendMessage", "-t", topic.Name, "-p", "héllo", "-k", "key-1", "-c", "red"), "SEND_OK")
	sent := suite.Sent{Message: keyed(tagged("red", topic.Message("héllo")), "key-1")}
	received := t.As(driver.Kind{}).Consumer(topic).Receives([]suite.Sent{sent})
	awaitAdmin(t, row(received[0].ID, 0, 0), "queryMsgByKey", "-t", topic.Name, "-k", "key-1")
	assert.Contains(t, t.Admin("printMsg", "-t", topic.Name), "BODY: héllo")
}

package mixed

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// equalRoutes takes a cluster through an operator's changes. After each, both
// name servers must tell the same of every topic, the system's included.
func equalRoutes(t *suite.T) {
	addNameServerOfEachKind(t)
	java, goddard := addBrokerOfEachKind(t)
	topic := t.Topic(4)
	awaitEqualRoutes(t, topic, java, goddard)

	reshape(t, topic, java, body.QueueData{ReadQueues: 8, WriteQueues: 2, Perm: 6})
	reshape(t, topic, goddard, body.QueueData{ReadQueues: 3, WriteQueues: 5, Perm: 4})
	awaitEqualRoutes(t, topic, java, goddard)

	foreign := t.AddBroker(t.Goddard(), "broker-foreign", oracle.Settings{"brokerClusterName": "OtherCluster"})
	reshape(t, topic, foreign, body.QueueData{ReadQueues: 1, WriteQueues: 1, Perm: 2})
	awaitEqualRoutes(t, topic, java, goddard, foreign)

	goddard.Stop(t)
	awaitEqualRoutes(t, topic, java, foreign)
	java.Stop(t)
	awaitEqualRoutes(t, topic, foreign)
	foreign.Stop(t)
	awaitEqualRoutes(t, topic)
}

// reshape sets a topic's queues on one broker, and waits for every name server
// to tell so.
func reshape(t *suite.T, topic *suite.Topic, broker *suite.Node, want body.QueueData) {
	want.BrokerName = broker.Name
	fields := protocol.Fields{}.With("topic", topic.Name).With("defaultTopic", "TBW102").
		With("readQueueNums", strconv.Itoa(int(want.ReadQueues))).With("writeQueueNums", strconv.Itoa(int(want.WriteQueues))).
		With("perm", strconv.Itoa(int(want.Perm))).With("topicFilterType", "SINGLE_TAG").With("topicSysFlag", "0").With("order", "false")
	_, err := t.Call(broker, protocol.NewRequest(protocol.UpdateAndCreateTopic, fields, nil))
	require.NoError(t, err)
	for _, nameServer := range t.Cluster().NameServers() {
		t.Eventually(fmt.Sprintf("%+v on %s", want, nameServer.Name), func() error {
			route, err := routeOf(t, nameServer, topic.Name)
			if err == nil && !slices.Contains(route.Queues, want) {
				err = fmt.Errorf("the queues are %+v", route.Queues)
			}
			return err
		})
	}
}

// awaitEqualRoutes waits until every name server routes the topic to exactly
// these brokers, and all agree on everything else.
func awaitEqualRoutes(t *suite.T, topic *suite.Topic, brokers ...*suite.Node) {
	var want []string
	for _, broker := range brokers {
		want = append(want, broker.Name+" at "+broker.Addr())
	}
	slices.Sort(want)
	t.Eventually(fmt.Sprintf("equal routes to %q", want), func() error {
		nameServers := t.Cluster().NameServers()
		views := make([][]string, len(nameServers))
		for i, nameServer := range nameServers {
			name := nameServer.Server().Name()
			route, err := routeOf(t, nameServer, topic.Name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			var got []string
			for _, broker := range route.Brokers {
				got = append(got, broker.BrokerName+" at "+broker.Addrs[body.MasterID])
			}
			if !slices.Equal(want, got) {
				return fmt.Errorf("%s routes to %q", name, got)
			}
			if views[i], err = viewOf(t, nameServer); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			if !slices.Equal(views[0], views[i]) {
				return fmt.Errorf("only %s tells %q, and only %s tells %q",
					nameServers[0].Server().Name(), without(views[0], views[i]), name, without(views[i], views[0]))
			}
		}
		return nil
	})
	t.Logf("the routes are equal, to %q", want)
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// awaitDeparture waits until a name server no longer routes to a broker.
func awaitDeparture(t *suite.T, nameServer *suite.Node, topic *suite.Topic, broker *suite.Node, limit time.Duration) {
	t.Within(limit, fmt.Sprintf("%s to drop %s", nameServer.Server().Name(), broker.Name), func() error {
		route, err := routeOf(t, nameServer, topic.Name)
		if slices.ContainsFunc(route.Brokers, func(b body.BrokerData) bool { return b.BrokerName == broker.Name }) {
			return fmt.Errorf("it routes to %+v", route.Brokers)
		}
		return err
	})
}

// viewOf returns a line for the clusters and one for each topic. The lines are
// re-encoded, as Java's lists are in hash order and 4.x lacks members of 5.x.
func viewOf(t *suite.T, nameServer *suite.Node) ([]string, error) {
	var clusters body.ClusterInfo
	if err := ask(t, nameServer, protocol.GetBrokerClusterInfo, nil, &clusters); err != nil {
		return nil, err
	}
	for _, brokers := range clusters.Clusters {
		slices.Sort(brokers)
	}
	var list body.TopicList
	if err := ask(t, nameServer, protocol.GetAllTopicListFromNameServer, nil, &list); err != nil {
		return nil, err
	}
	view := []string{string(fastjson.Marshal(clusters))}
	for _, topic := range slices.Sorted(slices.Values(list.Topics)) {
		route, err := routeOf(t, nameServer, topic)
		if err != nil {
			return nil, err
		}
		view = append(view, topic+" "+string(fastjson.Marshal(route)))
	}
	return view, nil
}

// routeOf returns a route sorted by broker, which is empty for an unknown topic.
func routeOf(t *suite.T, nameServer *suite.Node, topic string) (body.Route, error) {
	var route body.Route
	err := ask(t, nameServer, protocol.GetRouteInfoByTopic, protocol.Fields{}.With("topic", topic), &route)
	slices.SortFunc(route.Brokers, func(a, b body.BrokerData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	slices.SortFunc(route.Queues, func(a, b body.QueueData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	return route, err
}

func ask(t *suite.T, nameServer *suite.Node, code protocol.Code, fields protocol.Fields, answer any) error {
	reply, err := t.Call(nameServer, protocol.NewRequest(code, fields, nil))
	switch {
	case reply != nil && reply.Code == protocol.TopicNotExist:
		return nil
	case err != nil:
		return err
	}
	return fastjson.Unmarshal(reply.Body, answer)
}

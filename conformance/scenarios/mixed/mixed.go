// Package mixed holds the scenarios in which Java's servers and Goddard's form
// one cluster, as they do while an operator moves from one to the other.
package mixed

import (
	"cmp"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// Scenarios returns the group "mixed".
func Scenarios() []suite.Scenario {
	scenarios := []suite.Scenario{
		{Name: "mixed/goddard-name-server", Default: suite.OldestJava, Run: func(t *suite.T) { everyClientIsServed(t, t.Goddard()) }},
		{Name: "mixed/java-name-server", Run: func(t *suite.T) { everyClientIsServed(t, t.Java()) }},
		{Name: "mixed/equal-routes", Run: equalRoutes},
		{Name: "mixed/topic-changes", Run: topicChanges},
		{Name: "mixed/broker-killed", Default: suite.OldestJava, Run: brokerKilled, Timeout: 9 * time.Minute},
		{Name: "mixed/broker-cut-off", Default: suite.OldestJava, Run: brokerCutOff, Timeout: 12 * time.Minute},
		{Name: "mixed/name-server-replaced", Run: nameServerReplaced, Timeout: 8 * time.Minute},
	}
	for i := range scenarios {
		scenarios[i].On = suite.OwnCluster
		// Each may wait its turn to boot several JVMs.
		scenarios[i].Timeout = cmp.Or(scenarios[i].Timeout, 6*time.Minute)
		// The least that Java allows. It is how long a name server can go
		// without hearing of a Java broker.
		scenarios[i].Broker = oracle.Settings{"registerNameServerPeriod": "10000"}
	}
	return scenarios
}

func addNameServerOfEachKind(t *suite.T) {
	t.AddNameServer(t.Java(), nil)
	t.AddNameServer(t.Goddard(), nil)
}

func addBrokerOfEachKind(t *suite.T) (java, goddard *suite.Node) {
	return t.AddBroker(t.Java(), "broker-java", nil), t.AddBroker(t.Goddard(), "broker-goddard", nil)
}

// everyClientIsServed has each client send to every queue of both brokers, and
// each receive all of it. Copies are allowed even here: the Go client sends
// again after 3 s, which a cold Java broker on a busy machine can take.
func everyClientIsServed(t *suite.T, nameServer oracle.Server) {
	t.AddNameServer(nameServer, nil)
	addBrokerOfEachKind(t)
	topic := t.Topic(2)
	clients := t.Clients(suite.GoClient | suite.JavaJSON)
	s := newStream(t, topic, clients)
	var sent []suite.Sent
	for _, client := range clients {
		producer := t.As(client).Producer()
		for _, queue := range topic.Queues {
			sent = append(sent, producer.SendTo(queue, s.next(), s.next(), s.next())...)
		}
	}
	s.requireAll(t, sent)
}

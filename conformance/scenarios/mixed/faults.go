package mixed

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

// brokerKilled kills each kind in turn. Its connections close, so it leaves
// the routes at once, and it comes back with all that it had acknowledged.
func brokerKilled(t *suite.T) {
	addNameServerOfEachKind(t)
	java, goddard := addBrokerOfEachKind(t)
	topic := t.Topic(2)
	traffic := startTraffic(t, topic)
	traffic.flowsThrough(java, goddard)

	for _, turn := range []struct{ victim, survivor *suite.Node }{{goddard, java}, {java, goddard}} {
		turn.victim.Kill(t)
		awaitEqualRoutes(t, topic, turn.survivor)
		traffic.flowsThrough(turn.survivor)

		turn.victim.Start(t, turn.victim.Server())
		awaitEqualRoutes(t, topic, java, goddard)
		traffic.flowsThrough(java, goddard)
	}
	traffic.endsWithNothingLost()
}

const (
	// expiry is how long a name server keeps a silent broker.
	expiry = 120 * time.Second
	// The silence began at the last registration before the cut. This allows
	// for one period, and two more that a busy machine delayed.
	earliestExpiry = expiry - 30*time.Second
)

// brokerCutOff silences a broker of each kind before a name server of each
// kind, so that one wait shows all four expiries.
func brokerCutOff(t *suite.T) {
	addNameServerOfEachKind(t)
	java, goddard := addBrokerOfEachKind(t)
	survivor := t.AddBroker(t.Goddard(), "broker-spare", nil)
	topic := t.Topic(2)
	traffic := startTraffic(t, topic)
	traffic.flowsThrough(java, goddard, survivor)

	var watches []<-chan struct{}
	for _, victim := range []*suite.Node{java, goddard} {
		victim.CutOff(t)
		cut := time.Now()
		for _, nameServer := range t.Cluster().NameServers() {
			watches = append(watches, t.Go(func() {
				awaitDeparture(t, nameServer, topic, victim, expiry+suite.Patience)
				silence := time.Since(cut).Round(time.Second)
				t.Logf("%s dropped %s after %v", nameServer.Server().Name(), victim.Name, silence)
				assert.GreaterOrEqual(t, silence, earliestExpiry, "%s dropped %s early", nameServer.Server().Name(), victim.Name)
			}))
		}
	}
	traffic.flowsThrough(survivor)
	for _, watch := range watches {
		<-watch
	}
	awaitEqualRoutes(t, topic, survivor)
	traffic.flowsThrough(survivor)

	java.Reconnect(t)
	goddard.Reconnect(t)
	awaitEqualRoutes(t, topic, java, goddard, survivor)
	traffic.flowsThrough(java, goddard, survivor)
	traffic.endsWithNothingLost()
}

// nameServerReplaced swaps the only name server for Goddard's and back, on
// the same address and disk. No broker or producer is restarted.
func nameServerReplaced(t *suite.T) {
	nameServer := t.AddNameServer(t.Java(), nil)
	java, goddard := addBrokerOfEachKind(t)
	topic := t.Topic(2)
	traffic := startTraffic(t, topic)
	traffic.flowsThrough(java, goddard)

	for _, successor := range []oracle.Server{t.Goddard(), t.Java()} {
		key := protocol.Fields{}.With("namespace", "handover").With("key", "from")
		note := nameServer.Server().Name() + " 交接"
		_, err := t.Call(nameServer, protocol.NewRequest(protocol.PutKVConfig, key.With("value", note), nil))
		require.NoError(t, err)

		nameServer.Stop(t)
		traffic.flowsThrough(java, goddard)
		nameServer.Start(t, successor)

		// The brokers must come of their own accord, before a new topic prompts them.
		t.AwaitRoute(topic)
		reply, err := t.Call(nameServer, protocol.NewRequest(protocol.GetKVConfig, key, nil))
		require.NoError(t, err)
		require.Equal(t, note, reply.Fields.Get("value"), "the KV config that %s inherited", successor.Name())

		// Clients cache routes, so only a new topic shows that they use the successor.
		topic = t.Topic(2)
		traffic.moveTo(topic)
		traffic.flowsThrough(java, goddard)
	}
	traffic.endsWithNothingLost()
}

// Package failover holds the scenarios in which a controller replaces a master, or is
// itself replaced, under traffic.
package failover

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// Scenarios returns the group "failover".
func Scenarios() []suite.Scenario {
	scenarios := []suite.Scenario{
		{Name: "failover/java-brokers-under-goddard", Run: func(t *suite.T) {
			masterKilled(t, t.AddNameServersWithControllers(t.Goddard(), 3, nil), t.Java(), t.Java())
		}},
		{Name: "failover/goddard-brokers-under-java", Run: func(t *suite.T) {
			t.AddNameServer(t.Goddard(), nil)
			masterKilled(t, t.AddControllers(t.Java(), 1, nil), t.Goddard(), t.Goddard())
		}},
		{Name: "failover/mixed-group", Run: mixedGroup},
		{Name: "failover/goddard-alone", Run: func(t *suite.T) {
			masterKilled(t, t.AddNameServersWithControllers(t.Goddard(), 3, nil), t.Goddard(), t.Goddard(), t.Goddard())
		}},
		{Name: "failover/java-master-ahead-of-its-tables", Run: javaMasterAheadOfItsTables},
		{Name: "failover/cut-under-java", Run: cutUnderJava},
		{Name: "failover/controllers-down", Run: controllersDown},
		{Name: "failover/quorum-replaced", Run: quorumReplaced},
	}
	scenarios = append(scenarios, plannedScenarios()...)
	scenarios = append(scenarios, wipedScenarios()...)
	for i := range scenarios {
		scenarios[i].On, scenarios[i].Java, scenarios[i].Timeout = suite.OwnCluster, suite.Versions{From: "5.1.1"}, 8*time.Minute
	}
	return scenarios
}

const (
	pace = 100 * time.Millisecond
	// healing allows for several of Java's periods of 5 and 10 s in turn.
	healing = 2 * suite.Patience
)

// A group is the replicas of broker-a, under traffic.
type group struct {
	history.Group
	t       *suite.T
	nodes   []*suite.Node
	traffic *history.Traffic
}

// startGroup runs a replica of each server under the controllers, and returns once all
// are in sync and have the topic. The first is master.
func startGroup(t *suite.T, controllers []*suite.Node, servers ...oracle.Server) *group {
	g := &group{t: t, Group: history.Group{
		Name: "broker-a", Topic: t.Unique("topic"), NameServer: t.Cluster().NameServer().Addr(),
		Client: remoting.NewClient(remoting.Config{}, nil),
	}}
	t.Cleanup(func() { _ = g.Client.Close() })
	for _, n := range controllers {
		g.Controllers = append(g.Controllers, n.ControllerAddr())
	}
	g.state()
	for i, server := range servers {
		n := t.AddBroker(server, g.Name, suite.UnderControllers(controllers, oracle.Settings{
			"allAckInSyncStateSet": "true", "slaveReadEnable": "true", "reviveQueueNum": "1",
			"haAllowedAddresses": "192.0.2.1", // so Goddard's master lets in only those whom it finds in the group
		}))
		g.nodes, g.Brokers = append(g.nodes, n), append(g.Brokers, n.Addr())
		if i == 0 {
			g.awaitInSync(1)
			t.Eventually("the topic to be made", func() error { return g.CreateTopic(t.Context(), n.Addr()) })
		}
	}
	t.Within(healing, "every replica to have the topic", func() error {
		_, err := g.Read(t.Context())
		return err
	})
	g.traffic = g.Start(t.Context(), pace)
	t.Cleanup(func() { g.traffic.Stop() })
	g.awaitInSync(len(servers))
	g.flowsThrough(g.nodes[0])
	return g
}

// state waits for the controllers to have a leader, and returns what it says.
func (g *group) state() (state body.Replicas) {
	g.t.Within(healing, "a controller to lead", func() (err error) {
		state, _, err = g.State(g.t.Context())
		return err
	})
	return state
}

func (g *group) awaitInSync(count int) (state body.Replicas) {
	g.t.Within(healing, fmt.Sprint(count, " replicas to be in sync"), func() (err error) {
		state, err = g.InSync(g.t.Context(), count)
		return err
	})
	g.t.Logf("the controller says %+v", state)
	return state
}

func (g *group) nodeAt(addr string) *suite.Node {
	i := slices.Index(g.Brokers, addr)
	require.GreaterOrEqual(g.t, i, 0, "no replica is at %q", addr)
	return g.nodes[i]
}

// flowsThrough waits until one of these brokers, found by the route, acknowledges a new send.
func (g *group) flowsThrough(masters ...*suite.Node) {
	since := time.Now()
	g.t.Within(healing, "a send to be acknowledged", func() error {
		broker, err := g.traffic.FlowsSince(since)
		if err == nil && !slices.Contains(masters, g.nodeAt(broker)) {
			err = fmt.Errorf("sends go to %s", broker)
		}
		return err
	})
	g.t.Logf("a send was acknowledged after %.1fs", time.Since(since).Seconds())
}

// killMaster returns the old master once another has taken over.
func (g *group) killMaster() *suite.Node {
	before := g.awaitInSync(len(g.nodes))
	master := g.nodeAt(before.MasterAddr)
	master.Kill(g.t)
	g.flowsThrough(slices.DeleteFunc(slices.Clone(g.nodes), func(n *suite.Node) bool { return n == master })...)
	require.Greater(g.t, g.state().MasterEpoch, before.MasterEpoch)
	return master
}

// endsWithNothingLost stops the traffic, and holds every replica to what clients were told.
func (g *group) endsWithNothingLost() {
	g.flowsThrough(g.nodeAt(g.awaitInSync(len(g.nodes)).MasterAddr))
	seen := g.traffic.Stop()
	var stores []string
	for _, n := range g.nodes {
		stores = append(stores, n.StoreDir())
	}
	var end int64
	g.t.Eventually("the replicas to be equal, with all that clients saw", func() (err error) {
		end, err = g.Verify(g.t.Context(), seen, stores)
		return err
	})
	require.NotEmpty(g.t, seen.Consumed)
	g.t.Logf("%d sends were acknowledged and %d messages consumed; the logs are equal up to their end at %d", len(seen.Acked), len(seen.Consumed), end)
}

// masterKilled kills the first of the servers under traffic, and brings it back.
func masterKilled(t *suite.T, controllers []*suite.Node, servers ...oracle.Server) {
	g := startGroup(t, controllers, servers...)
	old := g.killMaster()
	old.Start(t, old.Server())
	g.endsWithNothingLost()
}

// mixedGroup has each kind of broker take over from the other, and then follow it.
func mixedGroup(t *suite.T) {
	g := startGroup(t, t.AddNameServersWithControllers(t.Goddard(), 1, nil), t.Java(), t.Goddard())
	for range 2 {
		old := g.killMaster()
		old.Start(t, old.Server())
	}
	g.endsWithNothingLost()

	admin := t.As(driver.Kind{Java: t.Version()})
	epochs := admin.Admin("getBrokerEpoch", "-b", g.Name)
	assert.Equal(t, 2, strings.Count(epochs, "epoch=3"), "each replica's third epoch in:\n%s", epochs)
	assert.Regexp(t, `#SlaveNum\s+1`, admin.Admin("haStatus", "-c", suite.ClusterName))
}

// controllersDown leaves a group without a quorum for longer than any of its timeouts.
func controllersDown(t *suite.T) {
	t.AddNameServer(t.Goddard(), nil)
	quorum := t.AddControllers(t.Goddard(), 3, nil)
	g := startGroup(t, quorum, t.Goddard(), t.Goddard())
	before := g.state()
	for _, n := range quorum {
		n.Kill(t)
	}
	for since := time.Now(); time.Since(since) < 20*time.Second; time.Sleep(time.Second) {
		g.flowsThrough(g.nodes[0])
	}
	for _, n := range quorum {
		n.Start(t, t.Goddard())
	}
	g.endsWithNothingLost()
	assert.Equal(t, before.MasterEpoch, g.state().MasterEpoch)
}

package dledger

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	groupName = "broker-a"
	pace      = 400 * time.Millisecond
	// healing allows for several of Java's elections, and its periods of 10 s, in turn.
	healing = 2 * suite.Patience
	// askTimeout outlasts Java's own limit on a call to another member.
	askTimeout = 5 * time.Second
	// segmentSize is small, so that every scenario crosses the ends of data files.
	segmentSize = 64 << 10
)

// A group is a DLedger group, with a name server and one topic.
type group struct {
	history.Group
	t       *suite.T
	nodes   []*suite.Node
	traffic *history.Traffic

	mu   sync.Mutex
	down map[*suite.Node]bool // stopped, killed or cut off
}

// addGroup starts no member. It starts Goddard's name server unless the cluster has one.
func addGroup(t *suite.T, count int, own oracle.Settings) *group {
	if len(t.Cluster().NameServers()) == 0 {
		t.AddNameServer(t.Goddard(), nil)
	}
	settings := oracle.Settings{
		"mappedFileSizeCommitLog": strconv.Itoa(segmentSize), "maxHashSlotNum": "1000", "maxIndexNum": "100000", "slaveReadEnable": "true",
		// Java registers no more often, and stops sooner with one revive queue.
		"registerNameServerPeriod": "10000", "reviveQueueNum": "1",
		// Java's DLedger otherwise deletes files when this machine's disk is 85% full.
		"cleanFileForciblyEnable": "false",
	}
	maps.Copy(settings, own)
	g := &group{t: t, nodes: t.AddDLedgerGroup(groupName, count, settings), down: map[*suite.Node]bool{}, Group: history.Group{
		Name: groupName, Topic: t.Unique("topic"), NameServer: t.Cluster().NameServer().Addr(),
		Client: remoting.NewClient(remoting.Config{}, nil),
	}}
	t.Cleanup(func() { _ = g.Client.Close() })
	for _, n := range g.nodes {
		g.Brokers, g.down[n] = append(g.Brokers, n.Addr()), true
	}
	return g
}

// startGroup runs a member of each server, and returns once all have the topic.
func startGroup(t *suite.T, settings oracle.Settings, servers ...oracle.Server) *group {
	g := addGroup(t, len(servers), settings)
	g.startAll(servers...)
	g.createTopics(g.Topic)
	return g
}

func (g *group) startAll(servers ...oracle.Server) {
	g.t.Together(len(servers), func(i int) { g.start(g.nodes[i], servers[i]) })
}

// bootAsSlaves is for members that start under traffic while the group has no leader. A Java member
// that wins its first round otherwise takes sends before it has reloaded its queues' ends, and
// then gives one offset to two messages.
func (g *group) bootAsSlaves() {
	for _, n := range g.nodes {
		n.Configure(oracle.Settings{"brokerRole": "SLAVE", "brokerId": "1"})
	}
}

// createTopics makes them on the leader, and waits until every member has copied them.
func (g *group) createTopics(names ...string) {
	other := g.Group
	for _, other.Topic = range names {
		g.t.Within(healing, "the leader to make "+other.Topic, func() error {
			master, err := g.master()
			if err != nil {
				return err
			}
			return other.CreateTopic(g.t.Context(), master.Addr())
		})
	}
	for _, other.Topic = range names {
		g.t.Within(healing, "every member to have "+other.Topic, func() error {
			master, err := g.master()
			if err != nil {
				return err
			}
			if _, err = other.Read(g.t.Context()); err != nil { // a busy machine may have brought an election
				return errors.Join(err, other.CreateTopic(g.t.Context(), master.Addr()))
			}
			return nil
		})
	}
}

func (g *group) setDown(n *suite.Node, down bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.down[n] = down
}

func (g *group) start(n *suite.Node, server oracle.Server) {
	n.Start(g.t, server)
	g.setDown(n, false)
}

func (g *group) stop(n *suite.Node) {
	g.setDown(n, true)
	n.Stop(g.t)
}

func (g *group) kill(n *suite.Node) {
	g.setDown(n, true)
	n.Kill(g.t)
}

// replace stops a member, and starts another server on its config and its store.
func (g *group) replace(n *suite.Node, next oracle.Server) {
	g.stop(n)
	g.start(n, next)
}

func (g *group) running() []*suite.Node {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.nodes), func(n *suite.Node) bool { return g.down[n] })
}

// others returns the members but one.
func (g *group) others(n *suite.Node) []*suite.Node {
	return slices.DeleteFunc(slices.Clone(g.nodes), func(other *suite.Node) bool { return other == n })
}

func describe(n *suite.Node) string { return fmt.Sprintf("%s (%s)", n.MemberID(), n.Server().Name()) }

func (g *group) startTraffic() {
	g.traffic = g.Start(g.t.Context(), pace)
	g.t.Cleanup(func() { g.traffic.Stop() })
	g.flows()
}

// flows waits until the master, found by the route, acknowledges a new send, and until every
// running member has committed that. It returns the master.
func (g *group) flows() (master *suite.Node) {
	since := time.Now()
	g.t.Within(healing, "a send to be acknowledged", func() error {
		broker, err := g.traffic.FlowsSince(since)
		if err == nil {
			master, err = g.master()
		}
		if err == nil && broker != master.Addr() {
			err = fmt.Errorf("%s is the master, and sends go to %s", describe(master), broker)
		}
		return err
	})
	g.t.Logf("%s acknowledged a send after %.1fs", describe(master), time.Since(since).Seconds())
	g.catchUp(master)
	return master
}

// catchUp waits until every running member shows the messages that the master shows now. It does not
// ask for the commit point, because 5.x walks its whole timer wheel to give that figure.
func (g *group) catchUp(master *suite.Node) {
	for _, topic := range []string{g.Topic, g.Name} {
		var want int64
		g.t.Eventually("the end of a queue on "+describe(master), func() (err error) {
			want, err = g.offsetOf(master, protocol.GetMaxOffset, "", topic, 0)
			return err
		})
		for _, n := range g.running() {
			g.t.Within(healing, describe(n)+" to catch up", func() error {
				end, err := g.offsetOf(n, protocol.GetMaxOffset, "", topic, 0)
				if err == nil && end < want {
					err = fmt.Errorf("it has %d of %d messages in a queue of %s", end, want, topic)
				}
				return err
			})
		}
	}
}

// endsWithNothingLost stops the traffic, and holds every member to what clients were told.
func (g *group) endsWithNothingLost() {
	g.flows()
	seen := g.traffic.Stop()
	require.NotEmpty(g.t, seen.Consumed)
	g.verify(g.Topic, seen)
}

func (g *group) stores() (dirs []string) {
	for _, n := range g.nodes {
		dirs = append(dirs, n.StoreDir())
	}
	return dirs
}

// verify waits until the ledgers are equal up to the commit point, and each member shows all of a history.
func (g *group) verify(topic string, seen history.History) {
	replicas := g.Group
	replicas.Topic = topic
	var end int64
	g.t.Within(healing, "the members to be equal, with all that clients saw", func() (err error) {
		end, err = replicas.Verify(g.t.Context(), seen, g.stores())
		return err
	})
	g.t.Logf("%d sends were acknowledged and %d messages consumed; the ledgers are equal up to the commit point at %d", len(seen.Acked), len(seen.Consumed), end)
}

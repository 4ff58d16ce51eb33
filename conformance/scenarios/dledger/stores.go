package dledger

// Stores passing from one kind of member to the other.

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// ordinaryLog makes a group of an ordinary master, by copying its store as Apache's guide says.
// Each kind switches a copy to DLedger, and then opens the one that the other kind has switched.
func ordinaryLog(t *suite.T) {
	g := addGroup(t, 3, nil)
	first, second := g.nodes[0], g.nodes[1]
	first.Configure(oracle.Settings{"enableDLegerCommitLog": "false"})
	g.start(first, t.Java())
	t.Eventually("the topic to be made", func() error { return g.CreateTopic(t.Context(), first.Addr()) })
	g.traffic = g.Start(t.Context(), pace)
	t.Cleanup(func() { g.traffic.Stop() })
	g.fill(first, 2)
	t.Eventually("sends to the ordinary log", func() error {
		if count := len(g.traffic.Acked()); count < 20 {
			return fmt.Errorf("there were %d", count)
		}
		return nil
	})
	g.stop(first)
	for _, n := range g.others(first) {
		require.NoError(t, os.CopyFS(n.StoreDir(), os.DirFS(first.StoreDir())))
	}

	first.Configure(oracle.Settings{"enableDLegerCommitLog": "true"})
	g.bootAsSlaves()
	g.startAll(t.Java(), t.Goddard(), t.Goddard())
	g.flows()
	for _, n := range g.nodes {
		assert.Equal(t, fmt.Sprintf("%020d", 3*segmentSize), filepath.Base(dataFiles(t, n)[0]), "the first data file of %s", describe(n))
	}
	g.makeLeader(g.nodes[2])
	g.replace(first, t.Goddard())
	g.flows()
	g.replace(second, t.Java())
	for _, n := range []*suite.Node{first, second} {
		g.flows()
		g.makeLeader(n)
	}
	g.endsWithNothingLost()
	g.equalQueue(groupName)
}

// killedStores kills a whole group of Java's under traffic, and starts Goddard on its stores.
func killedStores(t *suite.T) {
	g := startGroup(t, nil, t.Java(), t.Java(), t.Java())
	g.startTraffic()
	leader := g.flows()
	g.fill(leader, 4)
	// 5.x may cut its queues short when it starts after a kill, so one store goes through that first.
	follower := g.others(leader)[0]
	g.kill(follower)
	g.start(follower, t.Java())
	g.flows()
	t.Together(len(g.nodes), func(i int) { g.kill(g.nodes[i]) })
	g.startAll(t.Goddard(), t.Goddard(), t.Goddard())
	g.endsWithNothingLost()
	g.equalQueue(groupName)
}

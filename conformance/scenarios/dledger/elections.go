package dledger

// The lead passing from one kind of member to the other.

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// leaderKilled kills a leader of each kind, and brings it back.
func leaderKilled(t *suite.T) {
	g := startGroup(t, nil, t.Java(), t.Java(), t.Goddard())
	g.startTraffic()
	for _, n := range []*suite.Node{g.nodes[0], g.nodes[2]} {
		g.makeLeader(n)
		g.flows()
		g.kill(n)
		g.flows()
		g.start(n, n.Server())
		g.flows()
	}
	g.endsWithNothingLost()
}

// leaderStopped sends SIGTERM to a leader of each kind, whose followers are Java's. The official
// clients have their default periods, so they go on sending to it for up to 30 s.
func leaderStopped(t *suite.T) {
	g := addGroup(t, 3, nil)
	c := newClients(t, t.Unique("topic"))
	g.startAll(t.Goddard(), t.Java(), t.Java())
	g.createTopics(g.Topic, c.topic.Name)
	g.startTraffic()
	old := g.nodes[0]
	g.makeLeader(old)
	for _, client := range []driver.Kind{{}, {Java: t.Version()}} {
		producer := t.As(client).ProducerWith(driver.ProducerOptions{TimeoutMillis: sendMillis})
		c.start(&stream{name: "ordinary", client: client, count: 1, placed: true, send: singly(producer, nil)})
	}
	for _, next := range []oracle.Server{t.Java(), t.Goddard()} {
		g.makeLeader(old)
		c.advance(everyStream)
		failedBefore := len(c.failures())
		stopped := t.Go(func() { g.stop(old) })
		g.awaitMaster()
		replaced := time.Now()
		<-stopped
		c.advance(everyStream)
		onlyGoddard(t, old.Server(), suite.Difference{
			Name: "A DLedger leader hands over before it stops",
			Reason: "At SIGTERM, Java's leader just stops, and sends fail until the group has elected another and the clients have refreshed their routes. " +
				"Goddard's first passes the lead to a follower of either kind, and then forwards requests to it, so a stop can take 35 s.",
		}, func(t *suite.T) {
			assert.NoError(t, errors.Join(c.failures()[failedBefore:]...), "the sends of the official clients")
			isForwarded := func(e history.Event) bool { return e.Broker == old.Addr() && e.At.After(replaced) }
			assert.True(t, slices.ContainsFunc(g.traffic.Acked(), isForwarded), "the former leader acknowledged no send once another led")
		})
		g.start(old, next)
		g.flows()
	}
	c.stopSending()
	g.endsWithNothingLost()
	g.verify(c.topic.Name, c.history())
}

// preferred brings back the preferred member of a group whose other members are of the other kind.
func preferred(t *suite.T, server, others oracle.Server) {
	g := startGroup(t, oracle.Settings{"preferredLeaderId": oracle.MemberID(2)}, others, others, server)
	n := g.nodes[2]
	g.startTraffic()
	g.kill(n)
	g.commitOffset(g.flows(), 1)
	g.start(n, server)
	t.Within(healing, describe(n)+" to be given the lead", func() error {
		master, err := g.master()
		if err == nil && master != n {
			err = fmt.Errorf("%s has it", describe(master))
		}
		return err
	})
	g.assertOffset(n, 1)
	g.endsWithNothingLost()
}

// termAhead has a member come back with a higher term and a shorter log than its Java leader's,
// as after a transfer that failed. The leader of 4.9.7 takes no notice of its refusals.
func termAhead(t *suite.T) {
	g := startGroup(t, nil, t.Java(), t.Java(), t.Goddard())
	g.startTraffic()
	g.makeLeader(g.nodes[0])
	n := g.nodes[2]
	g.stop(n)
	g.flows()
	ahead := ballotOf(n).Term + 10
	file, err := filepath.Rel(n.Dir(), filepath.Join(n.LedgerDir(), "currterm"))
	require.NoError(t, err)
	n.WriteFile(t, file, fmt.Sprintf("currTerm=%d\nvoteLeader=%s\n", ahead, n.MemberID()))
	g.start(n, t.Goddard())
	assert.GreaterOrEqual(t, ballotOf(g.flows()).Term, ahead)
	g.endsWithNothingLost()
}

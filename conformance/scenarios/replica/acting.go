package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// acting kills a master that has a delayed message waiting. Its slave takes its place in
// the route, and delivers the message through another group. Then the master returns.
func acting(t *suite.T, master, slave oracle.Server) {
	t.AddNameServer(t.Goddard(), oracle.Settings{"supportActingMaster": "true"})
	p := startPair(t, master, slave, oracle.Settings{
		"enableSlaveActingMaster": "true", "enableRemoteEscape": "true", "messageDelayLevel": "10s", "lockInStrictMode": "true",
		"totalReplicas": "2", // without which Java's master takes nothing back from its slave
		// This guards the replication port, and Java's slave in this mode connects before it registers.
		"haAllowedAddresses": "192.0.2.1",
	})
	other := p.Group
	other.Name = "broker-b"
	other.Brokers = []string{t.AddBroker(t.Goddard(), other.Name, nil).Addr()}
	require.NoError(t, other.CreateTopic(t.Context(), other.Brokers[0]))
	p.locksStrictly()
	// held counts the delayed message's copies on a group's first broker.
	held := func(g history.Group) (copies int) {
		replicas, err := g.Read(t.Context())
		require.NoError(t, err)
		for _, text := range replicas[g.Brokers[0]] {
			if text == "delayed" {
				copies++
			}
		}
		return copies
	}
	require.Equal(t, protocol.Success, p.send(p.Topic, "delayed", message.AppendProperty(nil, message.PropDelayLevel, "1")))
	p.awaitEqualLogs()
	p.master.Kill(t)

	p.awaitRoute(p.slave)
	p.consumeTo(p.slave, 3)
	t.Within(healing, "the delayed message to reach the other group", func() error {
		if held(other) == 0 {
			return errors.New("it has none")
		}
		return nil
	})

	assert.Empty(t, p.lock(p.slave, "b", false, 0, 1), "locks without a majority")

	p.master.Start(t, master)
	p.awaitRoute(p.master)
	p.copies(p.slave)
	p.awaitCommitted(p.master, 3)
	// A repeat would come at once, as the message is overdue.
	time.Sleep(3 * time.Second)
	assert.Equal(t, 1, held(other)+held(p.Group), "copies of the delayed message")
	p.awaitEqualLogs()
}

// awaitRoute waits until the name server gives a broker as the group's master.
func (p *pair) awaitRoute(n *suite.Node) {
	p.t.Within(healing, "the route to name "+n.Addr(), func() error {
		addr, err := p.Routed(p.t.Context())
		if err == nil && addr != n.Addr() {
			err = fmt.Errorf("it names %s", addr)
		}
		return err
	})
}

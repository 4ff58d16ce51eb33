package replica

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// askLocks makes a request about queues, as a client or, with vote, as another broker.
func (p *pair) askLocks(n *suite.Node, code protocol.Code, client string, vote bool, queues ...int32) *protocol.Frame {
	req := body.LockRequest{Group: "orderly", ClientID: client, OnlyThisBroker: vote}
	for _, queue := range queues {
		req.Queues = append(req.Queues, body.MessageQueue{Topic: p.Topic, BrokerName: p.Name, QueueID: queue})
	}
	reply, err := p.t.Call(n, protocol.NewRequest(code, nil, fastjson.Marshal(&req)))
	require.NoError(p.t, err)
	return reply
}

// lock returns the queues that are granted.
func (p *pair) lock(n *suite.Node, client string, vote bool, queues ...int32) (granted []int32) {
	var reply body.LockReply
	require.NoError(p.t, fastjson.Unmarshal(p.askLocks(n, protocol.LockBatchMQ, client, vote, queues...).Body, &reply))
	for _, queue := range reply.Granted {
		granted = append(granted, queue.QueueID)
	}
	slices.Sort(granted)
	return granted
}

func (p *pair) awaitLock(n *suite.Node, client string, vote bool, queue int32) {
	p.t.Within(healing, fmt.Sprintf("%s to grant queue %d", n.Server().Name(), queue), func() error {
		if len(p.lock(n, client, vote, queue)) == 0 {
			return fmt.Errorf("it grants %s nothing", client)
		}
		return nil
	})
}

// locksStrictly shows that under lockInStrictMode the master's locks and unlocks reach its
// slave, and that it grants nothing that the slave has given to another client.
func (p *pair) locksStrictly() {
	p.awaitLock(p.master, "a", false, 0)
	assert.Equal(p.t, []int32{1}, p.lock(p.slave, "b", true, 0, 1))
	assert.Equal(p.t, []int32{0}, p.lock(p.master, "a", false, 0, 1))
	p.askLocks(p.master, protocol.UnlockBatchMQ, "a", false, 0)
	p.awaitLock(p.slave, "b", true, 0)
}

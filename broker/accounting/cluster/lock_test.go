package cluster

// Queue locks, and two members of one group that both want the same queue.

import (
	"fmt"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	rivalGroup = "rivals"
	// lockBelief is for how long after a grant the Java client consumes a queue.
	lockBelief = 30 * time.Second
)

func (q queueName) named() body.MessageQueue {
	return body.MessageQueue{Topic: q.topic, BrokerName: brokerName, QueueID: q.id}
}

// lock asks the master that a client knows for a queue's lock, and reports whether it was granted.
func (a *actor) lock(c *client, req *body.LockRequest) bool {
	r := a.ask(c, c.routes[mainTopic].master(), protocol.LockBatchMQ, nil, req)
	var reply body.LockReply
	if r.ok() {
		a.decodeBody(r, &reply)
	}
	a.logf("%s: locks %s/%d: %v, granted=%v", req.ClientID, req.Queues[0].Topic, req.Queues[0].QueueID, r, len(reply.Granted) > 0)
	return len(reply.Granted) > 0
}

// startRivals fails the seed if a client is granted a lock in which another still believes.
func (a *actor) startRivals() {
	var holder string
	var until time.Time
	for _, name := range []string{"rival1", "rival2"} {
		c := a.newClient(name)
		a.spawn(func(a *actor) { a.keepInTouch(c, []string{mainTopic}, &body.Heartbeat{ClientID: name}, func() {}) })
		a.spawn(func(a *actor) {
			req := &body.LockRequest{Group: rivalGroup, ClientID: name, Queues: []body.MessageQueue{queueName{mainTopic, 0}.named()}}
			for releases := 1; !a.calm; a.sleepUpTo(6 * time.Second) {
				if !a.lock(c, req) {
					continue
				}
				if holder != name && time.Now().Before(until) {
					a.failf("a queue has two holders: %s is granted the lock that %s got at %s s", name, holder, a.stamp(until.Add(-lockBelief)))
				}
				holder, until = name, time.Now().Add(lockBelief)
				a.count("grants of a contested lock")
				if a.oneIn(4) {
					until = time.Now()
					a.logf("%s: unlocks: %v", req.ClientID, a.ask(c, c.routes[mainTopic].master(), protocol.UnlockBatchMQ, nil, req))
					req.ClientID = fmt.Sprint(name, "-", releases) // so that a late release does not end its next lock
					releases++
				}
			}
		})
	}
}

package cluster

// What the operator does to topics, groups and offsets, whatever state the cluster is in.

import (
	"fmt"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// auditGroup reads every queue in the reckoning.
const auditGroup = "audit"

func (a *actor) createTopicsAndGroups() {
	a.chooseGroups()
	for _, topic := range []string{mainTopic, scratchTopic} {
		a.insist("create a topic", func() answer { return a.putTopic(topic, 2, 2, body.PermReadWrite) })
	}
	a.insist("create a group", func() answer { return a.putGroup(auditGroup, true) })
	for _, g := range a.groups {
		if g.deletable { // its consumer creates it
			continue
		}
		a.insist("create a group", func() answer { return a.putGroup(g.name, true) })
		h := &header.QueryConsumerOffset{Group: g.name, Queue: header.Queue{Topic: mainTopic}}
		a.insist("join a topic", func() answer { return a.administer(request(protocol.QueryConsumerOffset, h, nil)) })
	}
}

// startClients leaves some consumers to start after the first faults.
func (a *actor) startClients() {
	a.startProducer("p1")
	if len(a.gateways) > 0 {
		a.startSDKProducer("p2")
	} else {
		a.startProducer("p2")
	}
	if a.oneIn(2) {
		a.startRivals()
	}
	for _, g := range a.groups {
		if !a.oneIn(4) {
			a.startConsumer(g)
		}
	}
}

// operate does one thing, and then gives the cue to the faults that wait for one.
func (a *actor) operate() {
	choose(a.world, []choice[func()]{
		{6, a.resizeTopic}, {1, a.changeTopicPermission}, {3, a.deleteTopic}, {2, a.changeSpares},
		{1, a.changeGroupPermission}, {1, a.deleteGroup}, {4, a.resetOffsets}, {1, a.copyOffsets}, {3, a.restartConsumer},
		{1, a.changeBrokerPermission}, {1, a.clean},
	})()
	close(a.cue)
	a.cue = make(chan struct{})
}

// resizeTopic sends to the last queue at once, since that may be a new one.
func (a *actor) resizeTopic() {
	topic, read := pick(a.world, mainTopic, mainTopic, scratchTopic), 1+a.random.Int32N(maxQueues)
	write := read
	if a.oneIn(4) {
		write = 1 + a.random.Int32N(read)
	}
	if a.putTopic(topic, read, write, body.PermReadWrite).ok() {
		a.lookUp(a.operator, mainTopic)
		a.sendBy(a.operator, a.compose(topic, write-1))
	}
}

func (a *actor) changeTopicPermission() {
	a.putTopic(scratchTopic, 2, 2, pick(a.world, body.PermRead, body.PermWrite))
}

func (a *actor) changeGroupPermission() { a.putGroup(a.groups[a.random.IntN(2)].name, a.oneIn(2)) }

// changeBrokerPermission closes one broker to sends or to consumers for a moment.
func (a *actor) changeBrokerPermission() {
	m := pick(a.world, a.brokers...)
	set := func(perm body.Perm) answer {
		r := a.order(m.addr, protocol.NewRequest(protocol.UpdateBrokerConfig, nil, fmt.Append(nil, "brokerPermission=", int(perm))))
		a.logf("operator: sets brokerPermission=%d: %v", perm, r)
		return r
	}
	set(pick(a.world, body.PermRead, body.PermWrite))
	a.sleepUpTo(300 * time.Millisecond)
	a.insist("reopen a broker", func() answer { return set(body.PermReadWrite) })
}

// clean asks any broker to clean up, which must delete nothing, since no message is old.
func (a *actor) clean() {
	req := request(pick(a.world, protocol.DeleteExpiredCommitLog, protocol.CleanExpiredConsumeQueue, protocol.CleanUnusedTopic), nil, nil)
	a.logf("operator: sends %s: %v", req.Name(), a.order(pick(a.world, a.brokers...).addr, req))
}

func (a *actor) changeSpares() {
	for range 1 + a.random.IntN(3) {
		switch a.random.IntN(5) {
		case 0:
			a.putTopic(spareTopic, 1+a.random.Int32N(16), 1, body.PermReadWrite)
		case 1:
			a.removeTopic(spareTopic)
		case 2:
			a.putGroup(spareGroup, true)
		case 3:
			a.removeGroup(spareGroup, a.oneIn(2))
		case 4:
			a.putMode(auditGroup)
		}
	}
}

// deleteTopic deletes scratchTopic under its clients, and mostly creates it again.
func (a *actor) deleteTopic() {
	began := time.Now()
	r := a.insist("delete a topic", func() answer { return a.removeTopic(scratchTopic) })
	a.deletions = append(a.deletions, span{began, r.ended})
	a.count("deletions of topics")
	a.sleep(20 * time.Millisecond) // a pop's handle tells two topics of one name apart only by its time
	if !a.oneIn(4) && a.putTopic(scratchTopic, 2, 2, body.PermReadWrite).ok() {
		a.lookUp(a.operator, mainTopic)
		for range a.random.IntN(6) { // so that the new queue passes its consumers' old offsets
			a.sendBy(a.operator, a.compose(scratchTopic, 0))
		}
	}
}

// deleteGroup does as mqadmin does, which deletes the group's retry topic too. That gives
// up the messages that the group has sent back.
func (a *actor) deleteGroup() {
	g := a.groups[len(a.groups)-1]
	if !g.deletable {
		return
	}
	a.killConsumer(g)
	// Every try is the same. One with the offsets may drop the group's pops and keep its
	// offsets, if a failover cuts it short, and only another such try finishes that.
	withOffsets := a.oneIn(2)
	a.insist("delete a group", func() answer { return a.removeGroup(g.name, withOffsets) })
	a.insist("delete a retry topic", func() answer { return a.removeTopic(g.retryTopic()) })
	delete(a.tables, tableKey{"group", g.name}) // its consumer creates both again
	delete(a.tables, tableKey{"topic", g.retryTopic()})
	for _, m := range a.messages {
		g.excused[m] = g.excused[m] || len(g.sendBacks[m]) > 0
	}
	a.count("deletions of groups")
}

func (a *actor) restartConsumer() {
	g := pick(a.world, a.groups...)
	a.killConsumer(g)
	if !a.oneIn(3) {
		a.startConsumer(g)
	}
}

// reopenAll puts every stored message within its groups' reach, and changes no more than that takes.
func (a *actor) reopenAll() {
	queues := map[string]int32{}
	for _, m := range a.messages {
		queues[m.topic] = max(queues[m.topic], m.queue+1)
	}
	for _, topic := range []string{mainTopic, scratchTopic} {
		count := max(queues[topic], 2)
		a.insist("reopen a topic", func() answer { return a.putTopic(topic, count, count, body.PermReadWrite) })
	}
	for _, g := range a.groups {
		a.insist("reopen a group", func() answer { return a.putGroup(g.name, true) })
		a.startConsumer(g)
	}
}

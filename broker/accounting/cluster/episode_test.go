package cluster

// An episode takes a whole cluster through some faults, and waits until it is whole again.

import (
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	// masterLimit is how long sends may fail when only the master has, and slaveLimit when only a slave has.
	masterLimit = 15 * time.Second
	slaveLimit  = 20 * time.Second
	// recoveryLimit is how long sends may fail after the last of any faults has been mended.
	recoveryLimit = 40 * time.Second
)

type episode struct {
	name string
	play func(*actor)
}

func episodes() []choice[episode] {
	return []choice[episode]{
		{5, episode{"the master fails", (*actor).loseMaster}},
		{2, episode{"a slave fails", (*actor).loseSlave}},
		{3, episode{"the master is cut off from all but its clients", (*actor).strandMaster}},
		{2, episode{"a disk dies", (*actor).loseDisk}},
		{2, episode{"the operator elects a master", (*actor).electMaster}},
		{2, episode{"a broker returns with less", (*actor).loseStore}},
		{3, episode{"a restored broker starts first", (*actor).restoreAndStartFirst}},
		{1, episode{"the controllers lose their stores", (*actor).wipeControllers}},
		{1, episode{"every controller is down", (*actor).loseControllers}},
		{1, episode{"everything loses power", (*actor).blackOut}},
		{6, episode{"a storm", (*actor).storm}},
	}
}

// runEpisode has the operator at work before and during the faults. Half of the episodes
// begin in the instant in which the operator's first change has been answered.
func (a *actor) runEpisode() {
	e := choose(a.world, episodes())
	a.takeBackups()
	cue, over := a.cue, make(chan struct{})
	a.together(func(a *actor) {
		defer close(over)
		a.sleepUntil(cue, 10*time.Second)
		if a.oneIn(2) {
			a.sleepUpTo(4 * time.Second)
		}
		a.logf("EPISODE: %s", e.name)
		a.count("episodes: " + e.name)
		e.play(a)
		a.logf("EVERY FAULT IS MENDED")
		a.awaitSends(recoveryLimit, "the last fault")
	}, func(a *actor) {
		for a.sleepUpTo(2 * time.Second); !isClosed(over); a.sleepUntil(over, a.upTo(12*time.Second)) {
			a.operate()
		}
	})
	a.awaitWholeGroup()
	a.checkTables()
	for _, g := range a.groups {
		if !a.oneIn(4) {
			a.startConsumer(g)
		}
	}
}

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// master returns the broker that was last elected.
func (a *actor) master() *machine {
	elections, _, _ := a.logged()
	if len(elections) == 0 {
		a.failf("no server has logged an election")
	}
	return a.brokers[slices.Index(addrsOf(a.brokers), elections[len(elections)-1].master)]
}

func (a *actor) slave() *machine { return pick(a.world, without(a.brokers, a.master())...) }

// awaitSends sends twice a second, each time by a fresh route, until a send is acknowledged.
func (a *actor) awaitSends(limit time.Duration, after string) {
	began, acknowledged := time.Now(), make(chan struct{})
	for !isClosed(acknowledged) {
		if time.Since(began) > limit {
			a.failf("sends have not resumed %v after %s", limit, after)
		}
		a.spawn(func(a *actor) {
			a.lookUp(a.operator, mainTopic)
			if a.sendBy(a.operator, a.compose(mainTopic, 0)).ok() && !isClosed(acknowledged) {
				close(acknowledged)
			}
		})
		a.sleepUntil(acknowledged, 500*time.Millisecond)
	}
}

// askQuorum sends a request to each controller in turn, until one grants it.
func (a *actor) askQuorum(req *protocol.Frame) (r answer) {
	for _, m := range a.quorum {
		if r = a.call(a.operator, m.addr, req, time.Second); r.ok() {
			break
		}
	}
	return r
}

func (a *actor) replicas() body.Replicas {
	var data body.SyncStateData
	if r := a.askQuorum(request(protocol.ControllerGetSyncStateData, nil, []string{brokerName})); r.ok() {
		a.decodeBody(r, &data)
	}
	return data.Groups[brokerName]
}

// awaitWholeGroup waits until the controller has every broker alive and in sync, and the
// slaves have all that the master had when the wait ended.
func (a *actor) awaitWholeGroup() {
	a.within(time.Minute, "the group is not whole", func() string {
		before := a.replicas()
		alive := slices.DeleteFunc(slices.Clone(before.InSync), func(r body.Replica) bool { return !r.Alive })
		if before.MasterID == 0 || len(alive) != len(a.brokers) || len(before.InSync) != len(alive) {
			return fmt.Sprintf("the controller has %+v", before)
		}
		if master := a.lookUp(a.operator, "TBW102").master(); master != before.MasterAddr {
			return fmt.Sprintf("the name server has the master %q, and the controller %q", master, before.MasterAddr)
		}
		since, end := time.Now(), a.logEndOf(before.MasterAddr)
		a.sleep(200 * time.Millisecond)
		for _, m := range a.brokers {
			if own := a.logEndOf(m.addr); own < end || own < 0 {
				return fmt.Sprintf("the log of %v ends at %d, and the master's at %d", m, own, end)
			}
		}
		if after := a.replicas(); after.MasterEpoch != before.MasterEpoch || after.SyncStateSetEpoch != before.SyncStateSetEpoch {
			return "the in-sync set keeps changing"
		}
		a.whole = append(a.whole, since)
		return ""
	})
	a.logf("THE GROUP IS WHOLE")
}

// logEndOf returns -1 if the broker does not say.
func (a *actor) logEndOf(addr string) int64 {
	r := a.ask(a.operator, addr, protocol.GetBrokerEpochCache, nil, nil)
	if !r.ok() {
		return -1
	}
	var epochs body.EpochCache
	a.decodeBody(r, &epochs)
	return epochs.MaxOffset
}

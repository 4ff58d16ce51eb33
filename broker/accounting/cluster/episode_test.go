package cluster

// An episode takes a whole cluster through some faults, and waits until it is whole again.

import (
	"slices"
	"time"
)

// recoveryLimit is how long sends may fail after the last of any faults has been mended.
const recoveryLimit = 40 * time.Second

type episode struct {
	name string
	play func(*actor)
}

// runEpisode has the operator at work before and during the faults. Half of the episodes
// begin in the instant in which the operator's first change has been answered.
func (a *actor) runEpisode() {
	e := choose(a.world, a.mode.episodes)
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
	}, (*actor).disturbProxy)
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

// awaitWholeGroup waits until every broker is in sync, and the slaves have all that the master
// had when the wait ended.
func (a *actor) awaitWholeGroup() {
	a.within(time.Minute, "the group is not whole", func() string { return a.mode.findGap(a) })
	a.logf("THE GROUP IS WHOLE")
}

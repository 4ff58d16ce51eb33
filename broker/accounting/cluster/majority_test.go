package cluster

// The episodes that only a group with majorities has.

import (
	"slices"
	"time"
)

// someSlaves returns a number of them, at random.
func (a *actor) someSlaves(count int) []*machine {
	slaves := without(a.brokers, a.master())
	a.random.Shuffle(len(slaves), func(i, j int) { slaves[i], slaves[j] = slaves[j], slaves[i] })
	return slaves[:count]
}

// largestMinority is how many members the group can do without.
func (w *world) largestMinority() int { return len(w.brokers) - w.minInSync }

func (w *world) brokersBut(some []*machine) []*machine {
	return slices.DeleteFunc(slices.Clone(w.brokers), func(m *machine) bool { return slices.Contains(some, m) })
}

// afflict gives each of some machines a fault.
func (a *actor) afflict(some []*machine, f fault) (mend func()) {
	var mends []func()
	for _, m := range some {
		mends = append(mends, f(a, m))
	}
	return func() {
		for _, mend := range mends {
			mend()
		}
	}
}

// separate cuts some members off from the rest, and not from each other.
func (a *actor) separate(some []*machine, directions int) (heal func()) {
	rest := hostsOf(a.brokersBut(some))
	return a.afflict(some, func(a *actor, m *machine) func() { return a.cut(m, rest, directions) })
}

// splitGroup mostly leaves the leader with the minority.
func (a *actor) splitGroup() {
	minority := a.someSlaves(a.largestMinority())
	if !a.oneIn(4) {
		minority[0] = a.master()
	}
	heal := a.separate(minority, pick(a.world, bothWays, bothWays, outbound, inbound))
	a.sleepUpTo(4 * a.patience)
	heal()
}

func (a *actor) runOutOfRoom() {
	if a.oneIn(4) {
		a.outlast(a.slave(), (*actor).fillDisk, a.mode.slaveLimit, "a slave's disk filled up")
	} else {
		a.outlast(a.master(), (*actor).fillDisk, a.mode.masterLimit, "the master's disk filled up")
	}
}

// loseBareMajority has just enough members take the newest entries, and then crashes them all.
// The leader returns last, so the group depends on what the followers had synced.
func (a *actor) loseBareMajority() {
	leader, behind := a.master(), a.someSlaves(a.largestMinority())
	heal := a.separate(behind, bothWays)
	a.sleepUpTo(a.patience)
	a.awaitSends(a.mode.slaveLimit, "a minority was cut off")
	ahead := a.brokersBut(behind)
	if a.oneIn(2) { // a sync takes no time here, so only one that fails shows who waits for it
		for _, m := range without(ahead, leader) {
			a.failSyncs(m)
		}
		a.sendBy(a.operator, a.compose(mainTopic, 0))
	}
	var crashes []func(*actor)
	for _, m := range ahead {
		crashes = append(crashes, func(a *actor) { a.crash(m, true) })
	}
	a.together(crashes...)
	heal()
	for _, m := range without(ahead, leader) {
		a.sleepUpTo(a.patience)
		a.start(m)
	}
	a.awaitSends(a.mode.masterLimit, "a majority was back")
	a.start(leader)
}

// loseLeaderAheadOfMetadata keeps the metadata from some followers, or from all, until the
// operator's next change has been answered. The next leader is elected before it flows again.
func (a *actor) loseLeaderAheadOfMetadata() {
	leader := a.master()
	release := a.afflict(a.someSlaves(pick(a.world, a.largestMinority(), len(a.brokers)-1)), (*actor).holdMetadata)
	a.sleepUntil(a.cue, 12*time.Second)
	if a.oneIn(2) {
		a.sleepUpTo(2 * time.Second)
	}
	a.crash(leader, a.oneIn(2))
	a.sleepUpTo(2 * a.patience)
	release()
	a.awaitSends(a.mode.masterLimit, "the metadata flowed again")
	a.start(leader)
}

// loseLedger brings one member back with an empty disk or a backup, perhaps before it was missed.
//
// A member cannot tell a backup from its own disk, and votes as if it had lost nothing. So a
// storm follows a backup only once all the others have the entries that the member had.
func (a *actor) loseLedger() {
	m := pick(a.world, a.master(), a.master(), a.slave())
	if a.oneIn(4) {
		a.breakDisk(m)
		a.sleepUpTo(a.patience)
	}
	a.halt(m)
	stormy := a.oneIn(2)
	if a.oneIn(2) {
		a.wipe(m)
	} else {
		a.restore(m)
		if stormy {
			a.awaitCopiesWithout(m)
		}
	}
	a.startAgain(m, stormy)
}

func (a *actor) awaitCopiesWithout(absent *machine) {
	a.within(recoveryLimit, "the other members are not in sync", func() string {
		leader := a.master()
		return a.findGapAmong(leader, a.brokersBut([]*machine{leader, absent}))
	})
}

// loseLedgerAndStartFirst ends every member, and leaves one alone with less for a while. After
// an empty disk those that lag start next. After a backup they start last, since the restored
// member would elect one of them.
func (a *actor) loseLedgerAndStartFirst() {
	behind := a.someSlaves(a.largestMinority())
	heal := a.separate(behind, bothWays)
	a.sleepUpTo(2 * time.Second)
	ahead := a.brokersBut(behind)
	var halts []func(*actor)
	for _, m := range a.brokers {
		halts = append(halts, func(a *actor) { a.halt(m) })
	}
	a.together(halts...)
	heal()
	first := pick(a.world, ahead...)
	rest := slices.Concat(behind, without(ahead, first))
	if a.oneIn(2) {
		a.wipe(first)
	} else {
		a.restore(first)
		slices.Reverse(rest)
	}
	a.start(first)
	a.sleep(time.Second + a.upTo(2*a.patience))
	for _, m := range rest {
		a.start(m)
		a.sleep(time.Second + a.upTo(3*time.Second))
	}
}

package cluster

// Faults that destroy a store. Each begins with a whole group, and spares the other
// brokers' disks, so one complete copy is always left.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// outgrowBackups has the master confirm a message that no backup holds, and tell the
// controllers so in a heartbeat. Without that, nobody could tell a backup from the real thing.
func (a *actor) outgrowBackups() {
	a.awaitSends(time.Second, "the group was whole")
	a.sleep(2500 * time.Millisecond)
}

// loseStore brings one broker back with an empty disk or a backup, perhaps before it was
// missed, and perhaps in a storm.
func (a *actor) loseStore() {
	a.outgrowBackups()
	m := pick(a.world, a.master(), a.master(), a.slave())
	if a.oneIn(4) {
		a.breakDisk(m)
		a.sleepUpTo(a.patience)
	}
	a.halt(m)
	pick(a.world, a.wipe, a.restore)(m)
	a.startAgain(m, a.oneIn(2))
}

// startAgain starts a broker at once or after a while, and perhaps in a storm.
func (a *actor) startAgain(m *machine, stormy bool) {
	m.busy = true
	parts := []func(*actor){func(a *actor) {
		a.sleepUpTo(pick(a.world, 100*time.Millisecond, 2*a.patience))
		a.start(m)
		m.busy = false
	}}
	if stormy {
		parts = append(parts, (*actor).storm)
	}
	a.together(parts...)
}

// restoreAndStartFirst stops all brokers, and leaves one alone with its backup for a while.
// That is mostly the master. The controllers may be restarted meanwhile.
func (a *actor) restoreAndStartFirst() {
	a.outgrowBackups()
	master := a.master()
	restored := master
	if a.oneIn(4) { // the last to stop may have the only complete copy
		for _, m := range append([]*machine{master}, without(a.brokers, master)...) {
			a.halt(m)
		}
	} else {
		restored = pick(a.world, master, master, a.slave())
		a.crashGroup(master)
	}
	pick(a.world, a.restore, a.restore, a.restore, a.wipe)(restored)
	a.sleepUpTo(2 * a.patience)
	if a.oneIn(4) {
		for _, m := range a.quorum {
			a.takeDown(m)()
		}
	}
	a.start(restored)
	a.sleep(time.Second + a.upTo(3*a.patience))
	for _, m := range without(a.brokers, restored) {
		a.start(m)
		a.sleepUpTo(2 * time.Second)
	}
}

// crashGroup ends every broker before the controllers can drop a slave from the in-sync
// set, which would leave the master with the only complete copy.
func (a *actor) crashGroup(master *machine) {
	heal := a.cut(master, hostsOf(a.quorum), bothWays)
	var parts []func(*actor)
	for _, m := range a.brokers {
		parts = append(parts, func(a *actor) { a.crash(m, a.oneIn(2)) })
	}
	a.together(parts...)
	for _, c := range a.quorum {
		a.network.Reset(master.host, c.host)
	}
	heal()
}

// wipeControllers starts the quorum on empty stores. The brokers may run on, or be
// stopped so that one has a shorter log, which then starts first.
func (a *actor) wipeControllers() {
	var stopped []*machine
	if a.oneIn(2) {
		stopped = append(stopped, a.slave())
		a.halt(stopped[0])
		if len(a.brokers) > a.minInSync {
			a.awaitSends(a.mode.slaveLimit, "a slave failed")
		}
	}
	for _, m := range a.quorum {
		a.crash(m, a.oneIn(2))
	}
	if len(stopped) > 0 && a.oneIn(2) {
		for _, m := range without(a.brokers, stopped[0]) {
			a.halt(m)
			stopped = append(stopped, m)
		}
	}
	for _, m := range a.quorum {
		closed := m.run.closed
		a.await(func() { <-closed })
		a.must(os.RemoveAll(filepath.Join(a.dir, m.name)))
	}
	a.logf("the controllers get EMPTY STORES")
	for _, m := range a.quorum {
		a.start(m)
	}
	for _, m := range stopped {
		a.start(m)
		a.sleepUpTo(3 * a.patience)
	}
	// The quorum cannot know that every broker has returned, so the operator tells it by
	// naming a master. The operator does not know which log is the longest.
	a.sleep(3 * time.Second)
	a.within(recoveryLimit, "the new quorum has no master", func() string {
		group := a.replicas()
		if group.MasterID == 0 {
			a.electOneOf(slices.Concat(group.InSync, group.NotInSync))
			return fmt.Sprintf("it has %+v", group)
		}
		return ""
	})
}

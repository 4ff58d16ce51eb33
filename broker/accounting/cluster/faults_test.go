package cluster

// Faults that destroy no data. Each returns the function that mends it.

import (
	"net/netip"
	"slices"
	"time"
)

type fault func(*actor, *machine) (mend func())

func (a *actor) takeDown(m *machine) func() {
	a.halt(m)
	return func() { a.start(m) }
}

func (a *actor) pause(m *machine) func() {
	a.logf("%v is PAUSED", m)
	a.count("pauses")
	resume := m.run.process.Pause()
	return func() {
		a.logf("%v RESUMES", m)
		resume()
	}
}

// failDisk restarts the broker once its disk works again.
func (a *actor) failDisk(m *machine) func() {
	a.breakDisk(m)
	return func() {
		a.halt(m)
		m.forgot = time.Now()
		a.start(m)
	}
}

// The directions of a cut, as its machine sees them.
const (
	outbound = 1 << iota
	inbound
	bothWays = outbound | inbound
)

func (a *actor) cut(m *machine, others []netip.Addr, directions int) func() {
	a.logf("%v is CUT from %v (%s)", m, others, [...]string{outbound: "outbound", inbound: "inbound", bothWays: "both ways"}[directions])
	a.count("cuts")
	var heals []func()
	for _, other := range others {
		if directions&outbound != 0 {
			heals = append(heals, a.network.Cut(m.host, other))
		}
		if directions&inbound != 0 {
			heals = append(heals, a.network.Cut(other, m.host))
		}
	}
	return func() {
		a.logf("the cut of %v is HEALED", m)
		for _, heal := range heals {
			heal()
		}
	}
}

func hostsOf(machines []*machine) (hosts []netip.Addr) {
	for _, m := range machines {
		hosts = append(hosts, m.host)
	}
	return hosts
}

// peersOf returns every other host but the operator's, whose requests must not arrive out of order.
func (w *world) peersOf(m *machine) []netip.Addr {
	hosts := hostsOf(without(w.machines(), m))
	for i := 1; i < len(w.clientNames); i++ {
		hosts = append(hosts, clientHost(i))
	}
	return hosts
}

func (a *actor) isolate(m *machine) func() { return a.cut(m, a.peersOf(m), bothWays) }

func (a *actor) cutAtRandom(m *machine) func() {
	others := pick(a.world,
		hostsOf(without(a.brokers, m)),
		hostsOf(a.referees(m)),
		hostsOf(without(slices.Concat(a.brokers, a.quorum), m)),
		slices.DeleteFunc(a.peersOf(m), func(netip.Addr) bool { return a.oneIn(2) }))
	return a.cut(m, others, pick(a.world, outbound, inbound, bothWays))
}

// referees returns the controllers but for m. Where there are none, it returns one other broker.
func (w *world) referees(m *machine) []*machine {
	if len(w.quorum) == 0 {
		return []*machine{pick(w, without(w.brokers, m)...)}
	}
	return without(w.quorum, m)
}

func (a *actor) resetConnections(m *machine) func() {
	a.logf("connections of %v are RESET", m)
	a.count("resets of connections")
	for _, other := range a.peersOf(m) {
		if !a.oneIn(3) {
			a.network.Reset(m.host, other)
		}
	}
	return func() {}
}

// outlast keeps a fault on one broker until the others take sends, if enough are left for that.
func (a *actor) outlast(m *machine, f fault, limit time.Duration, what string) {
	mend := f(a, m)
	if len(a.brokers) > a.minInSync {
		a.awaitSends(limit, what)
	}
	a.sleepUpTo(2 * a.patience)
	mend()
}

func (a *actor) anyLoss() fault {
	return pick[fault](a.world, (*actor).takeDown, (*actor).takeDown, (*actor).takeDown, (*actor).pause, (*actor).isolate)
}

func (a *actor) loseMaster() {
	a.outlast(a.master(), a.anyLoss(), a.mode.masterLimit, "the master failed")
}

func (a *actor) loseSlave() { a.outlast(a.slave(), a.anyLoss(), a.mode.slaveLimit, "a slave failed") }

func (a *actor) loseDisk() {
	if a.oneIn(4) {
		a.outlast(a.slave(), (*actor).failDisk, a.mode.slaveLimit, "a slave's disk died")
	} else {
		a.outlast(a.master(), (*actor).failDisk, a.mode.masterLimit, "the master's disk died")
	}
}

// strandMaster leaves a master with the clients whose routes are stale, while another is elected.
func (a *actor) strandMaster() {
	m := a.master()
	heal := a.cut(m, hostsOf(without(slices.Concat(a.brokers, a.quorum), m)), pick(a.world, bothWays, bothWays, outbound))
	a.sleep(a.patience + 3*time.Second + a.upTo(12*time.Second))
	heal()
}

// blackOut cuts the power of every machine at once. They start again in any order.
func (a *actor) blackOut() {
	var parts []func(*actor)
	for _, m := range a.machines() {
		if m.busy { // a proxy, with a fault of its own
			continue
		}
		m.busy = true
		parts = append(parts, func(a *actor) {
			defer func() { m.busy = false }()
			a.crash(m, true)
			a.sleep(time.Second + a.upTo(8*time.Second))
			a.start(m)
		})
	}
	a.together(parts...)
}

// storm has several faults overlap, each of a random length.
func (a *actor) storm() {
	a.together(slices.Repeat([]func(*actor){(*actor).gust}, 2+a.random.IntN(5))...)
}

func (a *actor) gust() {
	a.sleepUpTo(2 * a.patience)
	m := pick(a.world, a.master(), a.master(), a.slave(), a.slave(), pick(a.world, a.referees(nil)...), pick(a.world, a.machines()...))
	faults := []fault{(*actor).cutAtRandom, (*actor).cutAtRandom, (*actor).cutAtRandom, (*actor).resetConnections}
	if !m.busy {
		faults = append(faults, (*actor).takeDown, (*actor).takeDown, (*actor).takeDown, (*actor).pause)
		if slices.Contains(a.brokers, m) {
			faults = append(faults, a.mode.brokerFaults...)
		}
		m.busy = true
		defer func() { m.busy = false }()
	}
	if a.oneIn(8) {
		a.mode.elect(a)
	}
	mend := pick(a.world, faults...)(a, m)
	a.sleepUpTo(pick(a.world, time.Second, 2*a.patience, 2*a.patience))
	mend()
}

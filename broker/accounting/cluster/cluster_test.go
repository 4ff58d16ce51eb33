package cluster

// The test itself: its flags, and the course of one seed.

import (
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var (
	seedCount = flag.Int("seeds", 50, "how many seeds to run")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	showTrace = flag.Bool("trace", false, "print the trace of a seed that passes too")
)

// hangLimit is the real time after which a seed's clock is taken to have stopped.
const hangLimit = 2 * time.Minute

func TestClusterAccounting(t *testing.T) { runSeeds(t, controllerMode()) }

func TestDLedgerAccounting(t *testing.T) { runSeeds(t, dledgerMode()) }

// A mode is a way in which the group elects its master. It holds all that the test does
// differently for that.
type mode struct {
	// choose picks the machines and the settings.
	choose   func(*world)
	episodes []choice[episode]
	// brokerFaults are those of a storm that only a broker can have.
	brokerFaults []fault
	// findGap says why the group is not whole, or returns "".
	findGap func(*actor) string
	// elect is the operator's request for another master.
	elect func(*actor)
	// resignsWhilePaused says that a paused master's timers end its term. It would then pass
	// on a request that the operator gave up long ago, so the operator resets that connection.
	resignsWhilePaused bool
	// frameSize is the bytes before each record in the log.
	frameSize int64
	// masterLimit is how long sends may fail when only the master has, and slaveLimit when only a slave has.
	masterLimit, slaveLimit time.Duration
}

func runSeeds(t *testing.T, m mode) {
	debug.SetGCPercent(400) // the heap is small
	var mu sync.Mutex
	totals := map[string]int{}
	t.Cleanup(func() {
		for _, event := range slices.Sorted(maps.Keys(totals)) {
			t.Logf("%9d %s", totals[event], event)
		}
	})
	for i := range uint64(*seedCount) {
		seed := *firstSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			defer time.AfterFunc(hangLimit, func() { reportHang(seed) }).Stop()
			dir := memoryDir(t)
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(m, seed, dir)
				w.run((*actor).play)
				w.report(t)

				mu.Lock()
				defer mu.Unlock()
				for event, count := range w.events {
					totals[event] += count
				}
			})
		})
	}
}

func reportHang(seed uint64) {
	debug.SetTraceback("all")
	panic(fmt.Sprintf("seed %d hangs: virtual time stops while a goroutine waits for a sync.Mutex, or spins", seed))
}

// play is the part of the first actor, which starts all the others.
func (a *actor) play() {
	a.startCluster()
	a.createTopicsAndGroups()
	a.startClients()
	a.sleepUpTo(3 * time.Second)
	for range 2 + a.random.IntN(3) {
		a.runEpisode()
	}
	a.reckon()
	if a.expires {
		a.outstayRetention()
	}
	a.events["seconds of virtual time"] = int(time.Since(a.began).Seconds())
}

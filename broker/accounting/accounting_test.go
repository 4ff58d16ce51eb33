package accounting

// The test itself: its flags, the table of steps, and the reckoning at the end.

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
	seedCount = flag.Int("seeds", 20, "how many seeds to run")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	showTrace = flag.Bool("trace", false, "print the trace of a seed that passes too")
)

// A step is one thing that somebody does. It may find nothing to do.
type step struct {
	weight int
	// optional steps are left out of half of the seeds, so that the others meet more often.
	optional bool
	run      func(*world)
}

func steps() []step {
	return []step{
		{40, false, (*world).sendPlain},
		{6, true, (*world).sendBatch},
		{10, true, (*world).sendDelayed},
		{10, true, (*world).sendTimer},
		{3, true, (*world).recallTimer},
		{8, true, (*world).sendHalf},
		{4, true, (*world).endTransaction},
		{16, false, (*world).publishPlain},
		{4, true, (*world).publishBatch},
		{5, true, (*world).publishDelayed},
		{5, true, (*world).publishHalf},

		{60, false, (*world).consume},
		{4, false, (*world).restartConsumer},
		{3, true, (*world).commitTooFar},

		{6, false, (*world).createTopic},
		{5, true, (*world).resizeTopic},
		{4, true, (*world).deleteTopic},
		{2, true, (*world).deleteGroup},
		{3, true, (*world).changeTopicPermission},
		{3, true, (*world).changeBrokerPermission},
		{2, true, (*world).changeGroupPermission},
		{5, true, (*world).resetOffsets},
		{2, true, (*world).copyOffsets},
		{3, true, (*world).clean},
		{3, false, (*world).checkLag},

		{16, false, (*world).passTime},
		{3, true, (*world).stepClock},
		{3, true, (*world).fillDisk},
		{2, true, (*world).dropPageCache},
		{3, true, (*world).failWrites},
		{3, true, (*world).restartCleanly},
		{2, true, (*world).stayDownForDays},
		{2, true, (*world).inflateSavedOffset},
		{2, true, (*world).damageWaitingRecord},
		{3, true, (*world).crashNow},
		{4, true, (*world).crashSoon},
	}
}

func TestAccounting(t *testing.T) {
	debug.SetGCPercent(400) // the heap is small, and collecting it took a tenth of the time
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
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed)
				defer w.end()
				w.play()
				w.reckon()

				mu.Lock()
				defer mu.Unlock()
				for event, count := range w.events {
					totals[event] += count
				}
			})
		})
	}
}

func (w *world) play() {
	var urn []func(*world)
	for _, s := range steps() {
		if !s.optional || w.oneIn(2) {
			urn = append(urn, slices.Repeat([]func(*world){s.run}, s.weight)...)
		}
	}
	w.start()
	w.createTopic()
	for range 60 + w.random.IntN(120) {
		w.take(pick(w, urn))
	}
}

// take runs a step, and starts the broker again if it crashed meanwhile.
func (w *world) take(run func(*world)) {
	run(w)
	w.observe()
	for w.server.crashed() {
		w.restart(0, nil)
	}
}

// reckon checks the lag, opens all that is closed, lets the consumers finish, and
// then wants every message accounted for.
func (w *world) reckon() {
	w.logf("the reckoning begins")
	w.calm = true
	w.server.disarm()
	w.take((*world).checkLag)
	w.reopenAll()
	if w.hasProxy() {
		w.sleep(routeDelay)
	}
	for round := 0; ; round++ {
		w.drain()
		next, waiting := w.nextDeadline()
		if !waiting {
			break
		}
		if round == 200 {
			w.failf("messages still wait after %d rounds", round)
		}
		if rest := time.Until(next); rest > 3*time.Minute {
			w.restart(rest-time.Minute, nil) // a stopped broker's time costs nothing
		} else {
			w.sleep(max(rest, 0) + time.Millisecond)
		}
	}
	for _, r := range w.readings {
		w.closeBooks(r)
	}
	w.checkNoLag()
	w.checkWaitingSkips()
	w.checkSkipMetric()
}

// drain runs the consumers until they find nothing more to do.
func (w *world) drain() {
	for round, busy := 0, true; busy; round++ {
		if round == 500 {
			w.failf("the consumers never finish")
		}
		busy = false
		for _, g := range w.groups {
			busy = g.consumer.act() || busy
		}
	}
}

//go:build linux && conformance

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

// A schedule's choices follow from its seed. Which server a choice such as "the master"
// falls on, and what it is doing then, do not.
type schedule struct {
	*cluster
	random *rand.Rand
	active []fault
	counts map[string]int

	master, leader *node // as last heard
}

type fault struct {
	what    string
	stopped *node // which was killed or paused, if any
	until   time.Time
	undo    func()
}

func (s *schedule) logf(format string, args ...any) {
	s.t.Logf("%s %s", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (s *schedule) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(limit)))
}

// victim favours the servers whose loss calls for an election.
func (s *schedule) victim() *node {
	ctx, cancel := context.WithTimeout(s.t.Context(), 200*time.Millisecond)
	defer cancel()
	if state, leader, err := s.State(ctx); err == nil {
		s.leader = s.controllers[leader]
		if i := slices.Index(s.Brokers, state.MasterAddr); i >= 0 {
			s.master = s.brokers[i]
		}
	}
	choices := slices.Concat(s.controllers, s.brokers, s.brokers, []*node{s.leader, s.leader}, slices.Repeat([]*node{s.master}, 6))
	return choices[s.random.IntN(len(choices))]
}

// inject adds a fault, which overlaps those that are still active.
func (s *schedule) inject() {
	victim, kind, f := s.victim(), s.random.IntN(10), fault{until: time.Now().Add(s.upTo(3500 * time.Millisecond))}
	others := slices.DeleteFunc(s.all(), func(n *node) bool { return n == victim })
	s.random.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	some, oneWay, reset := 1+s.random.IntN(len(others)), s.random.IntN(4) == 0, s.random.IntN(2) == 0
	if kind < 5 {
		f.stopped = victim
		s.undo(func(other fault) bool { return other.stopped == victim })
		s.requireNoCrash(victim)
	}
	switch {
	case kind < 3:
		victim.kill()
		f.what, f.undo = "kill", func() { victim.start(s.t) }
	case kind < 5:
		require.NoError(s.t, victim.process.Pause())
		f.what, f.undo = "pause", func() { require.NoError(s.t, victim.process.Resume()) }
	default:
		if f.what = "partition"; kind >= 7 {
			others = others[:some]
		}
		var ways []direction
		for _, other := range others {
			if ways = append(ways, direction{victim, other}); !oneWay {
				ways = append(ways, direction{other, victim})
			}
		}
		f.undo = s.net.cut(ways, reset)
	}
	s.counts[f.what]++
	if f.what += " " + victim.name; f.stopped == nil {
		f.what += fmt.Sprintf(" (one way %t, reset %t) from", oneWay, reset)
		for _, other := range others {
			f.what += " " + other.name
		}
	}
	s.logf("%s; %s was master and %s leader", f.what, s.master.name, s.leader.name)
	s.active = append(s.active, f)
}

func (s *schedule) undo(due func(fault) bool) {
	s.active = slices.DeleteFunc(s.active, func(f fault) bool {
		if !due(f) {
			return false
		}
		s.logf("undo %.30s", f.what)
		f.undo()
		return true
	})
}

// wait lets time pass, and ends the faults whose time comes.
func (s *schedule) wait(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		s.undo(func(f fault) bool { return time.Now().After(f.until) })
	}
}

// burst injects some faults, and returns when all have ended.
func (s *schedule) burst(faults int) {
	for range faults {
		s.inject()
		s.wait(s.upTo(1200 * time.Millisecond))
	}
	for len(s.active) > 0 {
		s.wait(10 * time.Millisecond)
	}
}

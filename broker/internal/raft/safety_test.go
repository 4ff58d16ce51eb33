package raft

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
)

var (
	seeds     = flag.Uint64("seeds", 200, "how many seeds the simulation runs")
	firstSeed = flag.Uint64("seed", 0, "the first of them")
)

// simulate runs a group through a minute of faults under load, heals it, and returns what went wrong, or "".
func simulate(seed uint64, p plant) string {
	var preferred []string
	if seed%4 == 1 {
		preferred = []string{"n1"}
	}
	s := newSimulation(seed, []int{3, 3, 3, 5, 3, 2, 3, 4}[seed%8], p, preferred...)
	loaded := true
	var load func()
	load = func() {
		for _, n := range s.nodes {
			if loaded && n.m != nil && n.m.role == Leader {
				n.propose()
				n.step(nil)
			}
		}
		s.after(s.upTo(100*time.Millisecond), load)
	}
	load()
	for s.now < time.Minute {
		s.fault()
		s.run(s.upTo([]time.Duration{30 * time.Millisecond, 300 * time.Millisecond, 3 * time.Second}[s.random.IntN(3)]))
	}
	clear(s.cut)
	s.loss, s.repeat, s.slow = 0, 0, 0
	for _, n := range s.nodes {
		n.fitness = Fit
		if n.m == nil {
			n.start()
		}
	}
	s.run(20 * time.Second)
	loaded = false
	s.run(3 * time.Second)
	leader := s.leader()
	for _, n := range s.nodes {
		if leader == nil || n.extent().Last != leader.extent().Last || n.m.Committed() != leader.extent().Last.Index {
			s.violate("the group has not recovered: %s is %+v with %+v", n.cfg.Self, n.m.Status(), n.extent())
		}
	}
	return s.violation
}

func (s *simulation) fault() {
	n, other := s.nodes[s.random.IntN(len(s.nodes))], s.nodes[s.random.IntN(len(s.nodes))]
	if leader := s.leader(); leader != nil && s.chance(0.5) {
		n = leader
	}
	if n.m == nil {
		n.start()
		return
	}
	crash := func(n *node, power bool) {
		n.crash(power)
		s.after(s.upTo([]time.Duration{20 * time.Millisecond, 4 * time.Second}[s.random.IntN(2)]), func() {
			if n.m == nil {
				n.start()
			}
		})
	}
	switch s.random.IntN(14) {
	case 0, 1:
		crash(n, false)
	case 2:
		crash(n, true)
	case 3:
		for _, each := range s.nodes {
			if each.m != nil && s.chance(0.8) {
				crash(each, true)
			}
		}
	case 4:
		s.isolate(n)
	case 5:
		s.cut[[2]string{n.cfg.Self, other.cfg.Self}] = true
	case 6, 7, 8:
		clear(s.cut)
	case 9:
		bad := float64(s.random.IntN(2))
		s.loss, s.repeat, s.slow = bad*0.05*s.random.Float64(), bad*0.3*s.random.Float64(), bad*0.1*s.random.Float64()
	case 10:
		n.expire()
	case 11:
		n.fitness = []Fitness{Fit, Fit, Reluctant, Broken}[s.random.IntN(4)]
		n.transfer()
		s.after(s.upTo(5*time.Second), func() { n.fitness = Fit })
	case 12:
		n.step(func(m *Machine) { m.Resign(n.ballot.Term, 0) })
	default: // the followers lose their connections at one moment, though the leader lives
		for _, each := range s.nodes {
			if each.m != nil {
				each.step((*Machine).Disconnected)
			}
		}
	}
}

func TestATermHasOneLeaderAndCommittedEntriesStay(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		require.Empty(t, simulate(seed, plant{}), "to repeat it: go test ./broker/internal/raft -run %s -seed %d -seeds 1", t.Name(), seed)
	}
}

func TestTheSimulationCatchesPlantedBugs(t *testing.T) {
	const twoLeaders, entryGone = "two leaders", "a committed entry is gone"
	for name, c := range map[string]struct {
		plant
		want string
	}{
		"a member votes twice in a term":           {plant{vote: func(m *Machine) { m.ballot.Vote, m.leader = "", "" }}, twoLeaders},
		"a member votes for a shorter log":         {plant{vote: func(m *Machine) { m.log = dledger.NoEntries(0) }}, entryGone},
		"a follower takes entries without a match": {plant{push: func(m *Machine) { m.following.matched = m.log.Last.Index }}, entryGone},
		"a follower answers before its sync":       {plant{skipsSync: true}, entryGone},
		"a leader counts copies of an older term":  {plant{count: func(m *Machine) { m.leading.opened = new(dledger.Point) }}, entryGone},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var found []string
			for seed := range uint64(3000) {
				if violation := simulate(seed, c.plant); violation != "" {
					found = append(found, fmt.Sprint("seed ", seed, " ", violation))
					if strings.Contains(violation, c.want) {
						t.Log(found)
						return
					}
				}
			}
			t.Fatalf("no seed shows %q, only %q", c.want, found)
		})
	}
}

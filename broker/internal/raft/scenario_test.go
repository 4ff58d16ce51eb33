package raft

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
)

// settled returns a group of three whose leader has committed some entries, and its members.
func settled(t *testing.T, seed uint64, preferred ...string) (s *simulation, leader, first, second *node) {
	s = newSimulation(seed, 3, plant{}, preferred...)
	t.Cleanup(func() { assert.Empty(t, s.violation) })
	s.run(2 * time.Second)
	leader = s.leader()
	require.NotNil(t, leader)
	commit(leader, 5)
	others := leader.m.others()
	return s, leader, s.node(others[0]), s.node(others[1])
}

func commit(leader *node, count int) {
	for range count {
		leader.propose()
	}
	leader.s.run(time.Second)
}

func TestAKilledLeaderIsReplacedWithinHalfASecond(t *testing.T) {
	for seed := range uint64(50) {
		s, leader, _, _ := settled(t, seed)
		leader.crash(false)
		s.run(500 * time.Millisecond)
		require.NotNil(t, s.leader(), "seed %d", seed)
		assert.Equal(t, s.leader().extent().Last.Index, s.leader().m.Committed())
	}
}

func TestAFollowerThatIsCutOffKeepsItsTermAndDisturbsNobody(t *testing.T) {
	s, leader, follower, _ := settled(t, 1)
	term := leader.ballot.Term
	s.isolate(follower)
	s.run(time.Minute)
	clear(s.cut)
	s.run(5 * time.Second)
	assert.Equal(t, Status{Follower, term, leader.cfg.Self, leader.cfg.Self}, follower.m.Status())
}

func TestAMemberWithAHigherTermAndAShorterLogRejoins(t *testing.T) {
	s, leader, follower, _ := settled(t, 1)
	follower.crash(false)
	commit(leader, 5)
	follower.ballot.Term += 7
	follower.start()
	s.run(2 * time.Second)
	assert.Equal(t, Follower, follower.m.role)
	assert.Equal(t, s.leader().extent(), follower.extent())
}

func TestALeaderThatComesBackEmptyDoesNotElectTheMemberThatLags(t *testing.T) {
	for seed := range uint64(20) {
		s, leader, lagging, complete := settled(t, seed)
		s.isolate(lagging)
		commit(leader, 5)
		clear(s.cut)
		s.isolate(complete)
		leader.crash(true)
		leader.wipe()
		s.run(refillPatience - time.Second)
		require.Nil(t, s.leader())
		clear(s.cut)
		s.run(5 * time.Second)
		assert.Same(t, complete, s.leader())
		assert.False(t, leader.ballot.Refilling)
	}
}

func TestAMemberThatIsRefillingVotesInTheEnd(t *testing.T) {
	s, leader, survivor, lost := settled(t, 1)
	lost.crash(true)
	leader.crash(true)
	leader.wipe()
	s.run(refillPatience + 2*time.Second)
	assert.Same(t, survivor, s.leader())
}

func TestALeaderRestoredFromABackupDoesNotElectTheMemberThatLags(t *testing.T) {
	for seed := range uint64(20) {
		s, leader, lagging, complete := settled(t, seed)
		backup := len(leader.log)
		s.isolate(lagging)
		commit(leader, 5)
		leader.crash(false)
		leader.log = leader.log[:backup]
		clear(s.cut)
		leader.start()
		s.run(5 * time.Second)
		assert.Same(t, complete, s.leader())
	}
}

func TestALongDivergedTailIsFoundWithFewComparisons(t *testing.T) {
	s, old, _, _ := settled(t, 1)
	s.isolate(old)
	commit(old, 3000)
	s.run(5 * time.Second)
	commit(s.leader(), 4000)
	pushes := 0
	s.plant.push = func(m *Machine) {
		if m == old.m && !m.Matched() {
			pushes++
		}
	}
	clear(s.cut)
	s.run(30 * time.Second)
	assert.Equal(t, s.leader().log, old.log)
	assert.Less(t, pushes, 30)
}

func TestOnlyAFitPreferredMemberIsASuccessor(t *testing.T) {
	s, leader, _, _ := settled(t, 1, "n2")
	require.Equal(t, "n2", leader.cfg.Self, "it stands first")
	assert.Empty(t, leader.m.Successor(leader.ballot.Term))

	leader.fitness = Reluctant
	leader.transfer()
	s.run(time.Second)
	next := s.leader()
	require.NotSame(t, leader, next)
	assert.Empty(t, next.m.Successor(next.ballot.Term))

	leader.fitness = Fit
	s.run(time.Second)
	assert.Equal(t, "n2", next.m.Successor(next.ballot.Term))
}

func TestAGroupWhoseDisksAreAllCrowdedStillHasALeader(t *testing.T) {
	s, leader, first, second := settled(t, 1)
	first.fitness, second.fitness = Reluctant, Reluctant
	leader.crash(false)
	s.run(reluctance - time.Second)
	assert.Nil(t, s.leader())
	s.run(2 * time.Second)
	assert.NotNil(t, s.leader())
}

func TestEntriesWaitForTheFollowersMetadataUnlessTheyCannotGetItElected(t *testing.T) {
	_, leader, follower, _ := settled(t, 1)
	limit := func(bool) int64 { return 0 }
	leader.propose()
	leader.observe()
	order, found := leader.m.NextPush(leader.ballot.Term, follower.cfg.Self, limit)
	assert.False(t, found && order.Push.Type == dledger.Append)

	order = Order{Push: dledger.Push{CommitIndex: 10}}
	assert.True(t, order.Allows(dledger.Point{Index: 8, End: 800}))
	assert.False(t, order.Allows(dledger.Point{Index: 9, End: 900}))
}

func TestABrokenMemberWithTheLongestLogLeadsOnlyUntilAnotherHasIt(t *testing.T) {
	s, leader, broken, lagging := settled(t, 1)
	s.isolate(lagging)
	commit(leader, 5)
	leader.crash(true)
	clear(s.cut)
	broken.fitness = Broken
	s.run(2*leaderTimeout + reluctance + brokenLead + 2*time.Second)
	assert.Same(t, lagging, s.leader())
	term := lagging.ballot.Term
	s.run(time.Minute)
	assert.Equal(t, Status{Role: Leader, Term: term, Leader: lagging.cfg.Self}, lagging.m.Status())
}

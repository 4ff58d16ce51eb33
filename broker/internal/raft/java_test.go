package raft

// One machine, with the test in the part of its Java peers.

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
)

type lone struct {
	*Machine
	now time.Duration
	log dledger.Extent
}

// newLone returns n0 in term 5, with the entries 0 to 9 of term 4.
func newLone() *lone {
	l := &lone{log: dledger.Extent{Last: entryAt(9, 4, "a").Point()}}
	l.Machine = New(Config{Group: "g", Self: "n0", Members: []string{"n0", "n1", "n2"}}, dledger.Ballot{Term: 5, Vote: "n1"}, l.log, -1)
	l.wait(0)
	return l
}

func (l *lone) wait(d time.Duration) []Message {
	l.now += d
	l.Observe(Observation{Now: l.now, Log: l.log, BrokerAddr: "n0:10911"})
	return l.Advance()
}

func entryAt(index, term int64, text string) dledger.Entry {
	return append(dledger.AppendHeader(nil, index, term, index*49, 1), text...)
}

func from(id string, term int64) dledger.Head {
	return dledger.Head{Group: "g", From: id, To: "n0", Leader: id, Term: term, Code: dledger.OK}
}

func (l *lone) follow(id string, term int64) dledger.Code {
	return l.Heartbeat(&dledger.Heartbeat{Head: from(id, term)}, true).Code
}

func (l *lone) push(kind dledger.PushType, commit int64, e dledger.Entry, held int) Verdict {
	return l.Push(&dledger.Push{Head: from("n1", 5), Type: kind, CommitIndex: commit, Entries: dledger.Entries(e)}, held)
}

func (l *lone) answerVotes(requests []Message, result dledger.VoteResult) []Message {
	for _, request := range requests {
		l.VoteAnswered(request, &dledger.VoteReply{Head: dledger.Head{Code: dledger.OK}, Result: result})
	}
	return l.wait(0)
}

// lead has Java's two steps elect it in term 6.
func (l *lone) lead(t *testing.T) (heartbeats []Message) {
	votes := l.answerVotes(l.wait(time.Second), dledger.RejectAlreadyVoted)
	require.Equal(t, dledger.Ballot{Term: 6, Vote: "n0"}, l.Ballot())
	require.Empty(t, l.answerVotes(votes, dledger.RejectTermNotReady))
	heartbeats = l.answerVotes(l.wait(TickPeriod), dledger.Accept)
	require.Equal(t, Status{Role: Leader, Term: 6, Leader: "n0"}, l.Status())
	l.log.Last = entryAt(10, 6, "m").Point()
	l.Opened(6, l.log.Last)
	l.wait(0)
	return heartbeats
}

func TestVotesAreJudgedInJavasOrder(t *testing.T) {
	for want, vote := range map[dledger.VoteResult]dledger.Vote{
		dledger.RejectUnknownLeader:       {Head: from("n7", 9), LastIndex: 9, LastTerm: 4},
		dledger.RejectUnexpectedLeader:    {Head: from("n0", 9), LastIndex: 9, LastTerm: 4},
		dledger.RejectExpiredLedgerTerm:   {Head: from("n2", 1), LastIndex: 99, LastTerm: 3},
		dledger.RejectSmallLedgerEndIndex: {Head: from("n2", 9), LastIndex: 8, LastTerm: 4},
		dledger.RejectExpiredVoteTerm:     {Head: from("n2", 4), LastIndex: 9, LastTerm: 4},
		dledger.RejectAlreadyVoted:        {Head: from("n2", 5), LastIndex: 9, LastTerm: 4},
		dledger.Accept:                    {Head: from("n1", 5), LastIndex: 9, LastTerm: 4},
		dledger.NoResult:                  {Head: from("n2", math.MaxInt64), LastIndex: 9, LastTerm: 4},
	} {
		l := newLone()
		assert.Equal(t, want, l.Vote(&vote).Result)
		assert.Equal(t, dledger.Ballot{Term: 5, Vote: "n1"}, l.Ballot(), want)
	}
}

func TestAnEmptyLedgerDoesNotVoteForAMemberThatLacksItsOrdinaryLog(t *testing.T) {
	m := New(Config{Group: "g", Self: "n0", Members: []string{"n0", "n1", "n2"}}, dledger.Ballot{}, dledger.NoEntries(4096), -1)
	vote := dledger.Vote{Head: from("n1", 1), LastIndex: -1, LastTerm: -1}
	assert.Equal(t, dledger.RejectSmallLedgerEndIndex, m.Vote(&vote).Result)
	vote.Start = 4096
	assert.Equal(t, dledger.Accept, m.Vote(&vote).Result)
}

func TestAJavaLeaderGetsSixSecondsBetweenHeartbeats(t *testing.T) {
	l := newLone()
	require.Equal(t, dledger.OK, l.follow("n1", 5))
	assert.Empty(t, l.wait(5900*time.Millisecond))
	assert.Equal(t, dledger.InconsistentLeader, l.follow("n2", 5))
	l.wait(100 * time.Millisecond)
	assert.Equal(t, Candidate, l.Status().Role)
}

func TestAHeartbeatWithAnEndlessAddressChangesNothing(t *testing.T) {
	l := newLone()
	beat := dledger.Heartbeat{Head: from("n1", 9), BrokerAddr: strings.Repeat("a", 1<<20)}
	assert.Equal(t, dledger.UnexpectedArgument, l.Heartbeat(&beat, true).Code)
	assert.Equal(t, Status{Role: Candidate, Term: 5}, l.Status())
}

func TestAMemberWhoseTermRanAheadMakesAJavaLeaderEnterIt(t *testing.T) {
	l := newLone()
	for range staleHeartbeatLimit {
		assert.Empty(t, l.outbox)
		assert.Equal(t, dledger.ExpiredTerm, l.follow("n2", 4))
	}
	require.Len(t, l.outbox, 1)
	assert.Equal(t, &dledger.Heartbeat{Head: dledger.Head{Group: "g", From: "n0", To: "n2", Leader: "n0", Term: 5, Code: dledger.OK}}, l.outbox[0].Body)
}

func TestAppendsWaitForAMatchAndForTheirTurn(t *testing.T) {
	l := newLone()
	assert.Equal(t, dledger.NotFollower, l.push(dledger.Compare, -1, entryAt(9, 4, "a"), 1).Code, "406 would have the leader cut the log")
	l.follow("n1", 5)
	assert.Equal(t, dledger.InconsistentState, l.push(dledger.Append, 9, entryAt(10, 5, "b"), 0).Code)
	assert.Equal(t, dledger.InconsistentState, l.push(dledger.Commit, 5, nil, 0).Code)
	assert.EqualValues(t, -1, l.Committed())

	assert.Equal(t, dledger.OK, l.push(dledger.Compare, -1, entryAt(9, 4, "a"), 1).Code)
	assert.Equal(t, Park, l.push(dledger.Append, 9, entryAt(11, 5, "c"), 0).Work)
	assert.Equal(t, Extend, l.push(dledger.Append, 99, entryAt(10, 5, "b"), 0).Work)
	assert.EqualValues(t, 10, l.Committed(), "it is never past the log's end")
	assert.Equal(t, Verdict{Code: dledger.OK}, l.push(dledger.Truncate, -1, entryAt(9, 4, "a"), 1), "a late TRUNCATE cuts nothing")
}

func TestAJavaLeaderThatWinsItsTermAgainCanReplaceItsOwnEntries(t *testing.T) {
	l := newLone()
	l.follow("n1", 5)
	l.push(dledger.Compare, -1, entryAt(9, 4, "a"), 1)
	l.push(dledger.Append, 10, entryAt(10, 5, "b"), 0)
	l.log.Last = entryAt(10, 5, "b").Point()
	l.Wrote(l.log, true)

	assert.Equal(t, dledger.InconsistentState, l.push(dledger.Compare, -1, entryAt(10, 5, "x"), 0).Code)
	assert.Equal(t, Cut, l.push(dledger.Truncate, -1, entryAt(9, 4, "a"), 1).Work)
	assert.EqualValues(t, 9, l.Committed())
}

func TestPushesGoOnlyToAPeerThatAcceptsHeartbeats(t *testing.T) {
	l := newLone()
	heartbeats := l.lead(t)
	pushes := func() bool {
		_, found := l.NextPush(6, "n1", func(bool) int64 { return math.MaxInt64 })
		return found
	}
	l.HeartbeatAnswered(heartbeats[0], &dledger.HeartbeatReply{Head: dledger.Head{Code: dledger.TermNotReady}})
	assert.False(t, pushes())
	again := l.wait(TickPeriod)
	require.Len(t, again, 1)
	l.HeartbeatAnswered(again[0], &dledger.HeartbeatReply{Head: dledger.Head{Code: dledger.OK}})
	assert.True(t, pushes())

	l.HeartbeatAnswered(heartbeats[1], &dledger.HeartbeatReply{Head: dledger.Head{Code: dledger.ExpiredTerm, Term: 9}})
	assert.Equal(t, Status{Role: Candidate, Term: 9}, l.Status(), "one member's higher term is enough")
}

func TestAFollowerThatRefusesBatchesGetsSingleEntries(t *testing.T) {
	l := newLone()
	l.HeartbeatAnswered(l.lead(t)[0], &dledger.HeartbeatReply{Head: dledger.Head{Code: dledger.OK}})
	exchange := func(e dledger.Entry, code dledger.Code, last int64) Order {
		l.wait(100 * time.Millisecond)
		order, found := l.NextPush(6, "n1", func(bool) int64 { return math.MaxInt64 })
		require.True(t, found)
		order.Push.Entries = dledger.Entries(e)
		require.True(t, l.Sending(&order))
		l.Pushed(&order, &dledger.PushReply{Head: dledger.Head{Code: code}, LastIndex: last})
		return order
	}
	for _, batch := range []bool{true, false} {
		exchange(entryAt(10, 6, "m"), dledger.InconsistentState, 9)
		exchange(entryAt(9, 4, "a"), dledger.OK, 9)
		assert.Equal(t, batch, exchange(entryAt(10, 6, "m"), dledger.UnexpectedArgument, 9).Push.Batch)
	}
}

func TestAJavaSuccessorGetsNoHeartbeatWhileItPreparesToStand(t *testing.T) {
	l := newLone()
	heartbeats := l.lead(t)
	assert.False(t, l.Hush(6, "n1"), "one is on its way")
	for _, heartbeat := range heartbeats {
		l.HeartbeatAnswered(heartbeat, &dledger.HeartbeatReply{Head: dledger.Head{Code: dledger.OK}})
	}
	assert.True(t, l.Hush(6, "n1"))
	next := l.wait(time.Second)
	require.Len(t, next, 1)
	assert.Equal(t, "n2", next[0].To)

	require.Equal(t, dledger.Accept, l.Vote(&dledger.Vote{Head: from("n1", 7), LastIndex: 10, LastTerm: 6}).Result)
	assert.Empty(t, l.wait(1500*time.Millisecond), "a busy Java takes this long to send its first heartbeat")
}

package dledger

// The DLedger port, request by request.

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
)

// ledTerm is the term in which the scenario leads, as the member n1.
const ledTerm = 5

// port plays the other two members of a group to a member of each kind.
func port(t *suite.T) {
	w := startTwins(t, 3)
	w.strangers()
	w.heartbeats()
	w.pushes()
	w.transfers()
	w.votes()
}

// from returns the head of a member's request to n0.
func from(id string, term int64) dledger.Head {
	return dledger.Head{Group: groupName, From: id, To: "n0", Leader: id, Term: term, Code: dledger.OK}
}

func heartbeat(id string, term int64) *protocol.Frame {
	return dledger.Request(dledger.SendHeartbeat, new(from(id, term)))
}

func vote(id string, term, lastTerm, lastIndex int64) *protocol.Frame {
	return dledger.Request(dledger.RequestVote, &dledger.Vote{Head: from(id, term), LastTerm: lastTerm, LastIndex: lastIndex})
}

func transfer(term int64, old, successor string, lastIndex int64) *protocol.Frame {
	return dledger.Request(dledger.TransferLeadership, &dledger.Transfer{Head: from("n1", term), Old: old, Successor: successor, LastIndex: lastIndex})
}

func push(head dledger.Head, kind dledger.PushType, committed int64, entries ...dledger.Entries) *protocol.Frame {
	p := dledger.Push{Head: head, Type: kind, CommitIndex: committed, Entries: slices.Concat(entries...), Batch: len(entries) > 1}
	return protocol.NewRequest(dledger.PushEntries, nil, p.AppendTo(nil))
}

// entry returns one of a log in which all have the same size. The letter is the message's body.
func entry(index int64, letter byte) dledger.Entries {
	host := netip.MustParseAddrPort("127.0.0.1:10911")
	record := message.Record{Topic: groupName, QueueOffset: index, BornHost: host, StoreHost: host, StoreTime: 1 << 41, Body: []byte{letter}}
	pos := index * int64(dledger.HeaderSize+record.Size())
	record.LogOffset = pos + dledger.HeaderSize
	return record.AppendTo(dledger.AppendHeader(nil, index, ledTerm, pos, record.Size()))
}

// strangers sends each request as if it were meant for another member, and for another group.
func (w *twins) strangers() {
	w.same("a request for the metadata", dledger.OK, dledger.Request(dledger.GetMetadata, new(from("n1", -1))))
	otherMember, otherGroup := from("n1", ledTerm), from("n1", ledTerm)
	otherMember.To, otherGroup.Group = "n2", "another"
	for want, head := range map[dledger.Code]dledger.Head{dledger.UnknownMember: otherMember, dledger.UnknownGroup: otherGroup} {
		for _, code := range []protocol.Code{dledger.GetMetadata, dledger.RequestVote, dledger.SendHeartbeat, dledger.TransferLeadership} {
			w.same(fmt.Sprintf("request %d with %v", code, want), want, dledger.Request(code, &head))
		}
		w.same(fmt.Sprint("a push with ", want), want, push(head, dledger.Append, -1, entry(0, 'a')))
	}
}

// lead has both members follow n1, for the next 6 s.
func (w *twins) lead() {
	for _, g := range w.both() {
		w.t.Eventually(describe(g.nodes[0])+" to follow", func() error {
			if outcome := g.answer(heartbeat("n1", ledTerm)).outcome(); outcome != dledger.OK {
				return fmt.Errorf("it answers %v", outcome)
			}
			return nil
		})
	}
}

// led is same for members that follow n1.
func (w *twins) led(what string, want dledger.Code, request *protocol.Frame) answer {
	w.lead()
	return w.same(what, want, request)
}

func (w *twins) heartbeats() {
	w.differ(suite.Difference{
		Name: "A DLedger member accepts a higher term at once",
		Reason: "Java answers a heartbeat or a vote of a higher term with `TERM_NOT_READY`, adopts the term a moment later, and has to be asked again. " +
			"Goddard saves the term and answers the request in it, which shortens an election.",
	}, heartbeat("n1", ledTerm), func(t *suite.T, a answer) { assert.Equal(t, dledger.OK, a.outcome()) })
	w.led("a heartbeat", dledger.OK, heartbeat("n1", ledTerm))
	w.led("a heartbeat of an earlier term", dledger.ExpiredTerm, heartbeat("n2", ledTerm-1))
	w.led("a heartbeat of a second leader", dledger.InconsistentLeader, heartbeat("n2", ledTerm))
	w.led("a heartbeat of no member", dledger.UnknownMember, heartbeat("n7", ledTerm))
	w.led("a heartbeat in its own name", dledger.UnexpectedMember, heartbeat("n0", ledTerm))
	w.led("a follower's metadata", dledger.OK, dledger.Request(dledger.GetMetadata, new(from("n1", -1))))
}

// pushes leaves the entries 0 to 3.
func (w *twins) pushes() {
	leader := from("n1", ledTerm)
	w.led("a COMPARE with an empty log", dledger.InconsistentState, push(leader, dledger.Compare, -1, entry(0, 'a')))
	w.led("a TRUNCATE of an empty log", dledger.OK, push(leader, dledger.Truncate, -1, entry(0, 'a')))
	w.led("an APPEND", dledger.OK, push(leader, dledger.Append, -1, entry(1, 'a')))
	w.led("a repeated APPEND", dledger.OK, push(leader, dledger.Append, -1, entry(1, 'a')))
	w.led("a batch", dledger.OK, push(leader, dledger.Append, 0, entry(2, 'a'), entry(3, 'a'), entry(4, 'a')))
	w.led("a COMMIT", dledger.OK, push(leader, dledger.Commit, 1))
	w.led("an APPEND behind a gap", dledger.InconsistentState, push(leader, dledger.Append, 1, entry(7, 'a')))
	w.led("a COMPARE of the last entry", dledger.OK, push(leader, dledger.Compare, 1, entry(4, 'a')))
	w.led("a COMPARE past the end", dledger.InconsistentState, push(leader, dledger.Compare, 1, entry(5, 'a')))
	w.led("an APPEND of another entry at an index", dledger.InconsistentState, push(leader, dledger.Append, 1, entry(4, 'b')))
	w.led("a COMPARE of another entry", dledger.InconsistentState, push(leader, dledger.Compare, 1, entry(3, 'b')))
	w.led("a COMPARE of an earlier entry", dledger.OK, push(leader, dledger.Compare, 1, entry(2, 'a')))
	w.led("a TRUNCATE", dledger.OK, push(leader, dledger.Truncate, 1, entry(2, 'a')))
	w.led("an APPEND after it", dledger.OK, push(leader, dledger.Append, 1, entry(3, 'b')))

	w.lead()
	w.differ(suite.Difference{
		Name: "A DLedger follower answers only its leader's pushes",
		Reason: "Java confirms an entry that it already has to any sender, whatever the term. Goddard refuses every push that is not from the leader of its current term, " +
			"so a leader that has been replaced gets no confirmation.",
	}, push(from("n2", ledTerm), dledger.Compare, 1, entry(3, 'b')), func(t *suite.T, a answer) { assert.Equal(t, dledger.NotFollower, a.outcome()) })
}

func (w *twins) transfers() {
	w.led("a transfer from a follower", dledger.NotLeader, transfer(ledTerm, "n0", "n2", 0))
	w.led("a transfer in another term", dledger.InconsistentTerm, transfer(ledTerm-1, "n0", "n2", 0))
	w.led("a transfer to no member", dledger.UnknownMember, transfer(ledTerm, "n0", "n7", 0))
	w.led("a transfer between others", dledger.UnexpectedArgument, transfer(ledTerm, "n1", "n2", 0))
	w.led("an offer from a follower", dledger.InconsistentLeader, transfer(ledTerm, "n2", "n0", 0))
	w.led("an offer to a member that is behind", dledger.TakeLeadershipFailed, transfer(ledTerm, "n1", "n0", 100))
}

func (w *twins) votes() {
	// Java grants its vote in a term that has a leader, if it has cast none. This makes sure that it has.
	w.lead()
	w.java.answer(vote("n1", ledTerm, ledTerm, 3))
	for _, c := range []struct {
		want    dledger.VoteResult
		request *protocol.Frame
	}{
		{dledger.RejectUnknownLeader, vote("n7", ledTerm, ledTerm, 3)},
		{dledger.RejectUnexpectedLeader, vote("n0", ledTerm, ledTerm, 3)},
		{dledger.RejectExpiredLedgerTerm, vote("n2", ledTerm+1, ledTerm-1, 9)},
		{dledger.RejectSmallLedgerEndIndex, vote("n2", ledTerm+1, ledTerm, 2)},
		{dledger.RejectExpiredVoteTerm, vote("n2", ledTerm-1, ledTerm, 3)},
		{dledger.RejectAlreadyHasLeader, vote("n2", ledTerm, ledTerm, 3)},
	} {
		assert.EqualValues(w.t, c.want, w.led(fmt.Sprint("a vote that gets ", c.want), dledger.OK, c.request).Body["voteResult"])
	}

	// Java votes for itself soon after it has adopted a term, and must then be asked in the next.
	term := int64(ledTerm + 1)
	w.t.Eventually("Java to grant its vote", func() error {
		for range 100 {
			switch w.java.answer(vote("n2", term, ledTerm, 3)).Body["voteResult"] {
			case string(dledger.Accept):
				return nil
			case string(dledger.RejectAlreadyVoted):
				term++
			}
			time.Sleep(20 * time.Millisecond)
		}
		return fmt.Errorf("it has not by term %d", term)
	})
	assert.EqualValues(w.t, dledger.Accept, w.same("a vote", dledger.OK, vote("n2", term, ledTerm, 3)).Body["voteResult"])
	assert.EqualValues(w.t, dledger.RejectAlreadyVoted, w.same("a second vote", dledger.OK, vote("n1", term, ledTerm, 3)).Body["voteResult"])
}

// groupOfOne compares two leaders.
func groupOfOne(t *suite.T) {
	w := startTwins(t, 1)
	for _, g := range w.both() {
		n := g.nodes[0]
		t.Eventually(describe(n)+" to take a send", func() error {
			_, err := g.send(n, []byte("first"))
			return err
		})
		onlyGoddard(t, n.Server(), suite.Difference{
			Name: "A DLedger leader writes markers",
			Reason: "Goddard's leader appends a record to `rmq_sys_DLEDGER_MARKER` when it is elected, and before it answers a change to a topic or a group. No queue or index has these records, on either server. " +
				"Java's leader commits the entries of earlier terms without an entry of its own, so a later leader can overwrite them.",
		}, func(t *suite.T) { assert.Equal(t, 1, countMarkers(t, n)) })
	}
	w.same("a leader's metadata", dledger.OK, dledger.Request(dledger.GetMetadata, new(from("n0", -1))))

	type clientRequest struct {
		dledger.Head
		Body       string `fastjson:"body"` // in base64
		BeginIndex int64  `fastjson:"beginIndex"`
	}
	before := lastEntryOf(t, w.goddard.nodes[0])
	for _, code := range []protocol.Code{dledger.ClientGet, dledger.Pull, dledger.ClientAppend} {
		request := dledger.Request(code, &clientRequest{Head: from("n0", -1), Body: "bm8gcmVjb3Jk"})
		for _, g := range w.both() {
			reply, err := g.call(g.nodes[0], request.Clone())
			onlyGoddard(t, g.nodes[0].Server(), suite.Difference{
				Name: "The DLedger port serves only what members send",
				Reason: "On Java, anyone who can reach the port can put any bytes into the log with request 50001, and read it with 50002. " +
					"Goddard answers those, and the unused 51003, with `REQUEST_CODE_NOT_SUPPORTED` (3).",
			}, func(t *suite.T) {
				if assert.NoError(t, err) {
					assert.Equal(t, protocol.RequestCodeNotSupported, reply.Code)
				}
			})
		}
	}
	assert.Equal(t, before, lastEntryOf(t, w.goddard.nodes[0]))
}

package diagnose_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

func TestAHealthyDLedgerGroupHasOnlyNotes(t *testing.T) {
	for name, want := range map[string]string{
		"dledger":             `^DLedger group broker-a elected n\d in term 1, .*\nDLedger group broker-a handed the lead to n\d, for term 2, in [^\n]*$`,
		"dledger-controllers": `^DLedger group broker-a elected n\d in term 1, [^\n]*$`,
	} {
		file := "../testdata/" + name + ".pcap.gz"
		r, err := capture.Open(nil, file)
		causes, notes := diagnosed(t, r, err)
		assert.Empty(t, causes, name)
		assert.Regexp(t, want, strings.Join(notes, "\n"))

		header, packets := packetsOf(t, file)
		random := rand.New(rand.NewPCG(2, 7))
		for range 40 {
			from := random.IntN(len(packets))
			r, err := capture.Open(bytes.NewReader(slices.Concat(slices.Concat([][]byte{header}, packets[min(from, len(packets)*3/4):])...)), "-")
			causes, _ := diagnosed(t, r, err)
			assert.Empty(t, causes, "%s from packet %d", name, from)
		}
	}
}

func TestJavasFailoversAreNamed(t *testing.T) {
	r, err := capture.Open(nil, "../testdata/dledger-failover.pcap.gz")
	causes, _ := diagnosed(t, r, err)
	var kinds []cause.Kind
	for _, c := range causes {
		kinds = append(kinds, c.Kind)
	}
	require.Equal(t, []cause.Kind{cause.ServerDown, cause.Election, cause.NotReplicated}, slices.Compact(kinds), "%+v", causes)
	assert.Regexp(t, `^Member n\d of DLedger group broker-a at \S+ was down`, causes[0].Title)
	assert.Regexp(t, `no leader for up to \d\d\.\ds, and elected n\d in term 2$`, causes[len(causes)-3].Title)
	assert.Regexp(t, `no leader for up to \d\.\d+s, and elected n\d in term 3$`, causes[len(causes)-2].Title)
}

// A link is a connection from one member of the DLedger group g to another.
type link struct {
	*synth.Conn
	from, to string
}

func portOf(member int) string { return fmt.Sprintf("10.0.1.%d:40911", member+1) }

func (s *stage) link(from, to int) link {
	return link{s.dial(portOf(to)), fmt.Sprint("n", from), fmt.Sprint("n", to)}
}

func (l link) head(term int64) dledger.Head {
	return dledger.Head{Group: "g", From: l.from, To: l.to, Leader: l.from, Term: term, Code: dledger.OK}
}

func answer(code dledger.Code) *protocol.Frame {
	return dledger.Reply(&dledger.Head{Term: -1, Code: code})
}

func (l link) beat(term int64, code dledger.Code) {
	l.Call(dledger.Request(dledger.SendHeartbeat, new(l.head(term))), answer(code))
}

func (l link) stand(term int64) {
	l.Call(dledger.Request(dledger.RequestVote, new(l.head(term))), answer(dledger.OK))
}

func (l link) offer(term int64) {
	l.Call(dledger.Request(dledger.TransferLeadership, &dledger.Transfer{Head: l.head(term), Successor: l.to}), answer(dledger.OK))
}

func (l link) pushOf(term int64, kind dledger.PushType) *protocol.Frame {
	push := dledger.Push{Head: l.head(term), Type: kind, Entries: dledger.AppendHeader(nil, 0, 1, 0, 0)}
	return synth.Request(dledger.PushEntries, string(push.AppendTo(nil)))
}

func (l link) push(term int64, kind dledger.PushType, code dledger.Code) {
	l.Call(l.pushOf(term, kind), answer(code))
}

func TestElections(t *testing.T) {
	replace := func(s *stage, wait time.Duration, before func(link)) {
		old, next := s.link(0, 1), s.link(1, 2)
		old.beat(1, dledger.OK)
		before(old)
		s.Wait(wait)
		next.stand(2)
		next.beat(2, dledger.OK)
		old.beat(1, dledger.ExpiredTerm)
	}
	tell(t, map[string]story{
		"a leader is replaced": {func(s *stage) { replace(s, 7*time.Second, func(link) {}) },
			gives("group g had no leader for up to 7.0…elected n1 in term 2…n0 led in term 1…n1 asked for votes")},
		"a handover":            {func(s *stage) { replace(s, time.Second, func(l link) { l.offer(1) }) }, nil},
		"a handover that fails": {func(s *stage) { replace(s, 20*time.Second, func(l link) { l.offer(1) }) }, gives("no leader for up to 20.0")},
		"a leader wins its own term again": {func(s *stage) {
			l := s.link(0, 1)
			l.beat(1, dledger.OK)
			s.Wait(8 * time.Second)
			l.stand(1)
			l.beat(1, dledger.OK)
			l.beat(1, dledger.OK)
		}, gives("no leader for up to 8.0…elected n0 in term 1")},
		"nobody wins": {func(s *stage) {
			l := s.link(2, 1)
			s.every(time.Second, 21, func() { l.stand(4) })
		}, gives("group g has had no leader for at least 20.0…n2 asked for votes, up to term 4")},
		"one member stands while the leader is followed": {func(s *stage) {
			leader, stray := s.link(0, 1), s.link(2, 1)
			s.every(time.Second, 30, func() {
				leader.beat(1, dledger.OK)
				stray.stand(1)
			})
		}, nil},
		"a member restarts cleanly": {func(s *stage) {
			l := s.link(0, 1)
			l.beat(1, dledger.OK)
			s.lookup.Call(synth.Request(protocol.UnregisterBroker, "", "brokerAddr", "10.0.1.2:10911", "brokerName", "b"), ok())
			l.Close(synth.Server)
			s.refuse(portOf(1), 10)
			s.link(0, 1).beat(1, dledger.OK)
		}, nil},
	})
}

func TestFollowersThatRefusePushes(t *testing.T) {
	repeat := func(wait time.Duration, round func(link)) func(*stage) {
		return func(s *stage) {
			l := s.link(0, 1)
			s.every(wait, 10, func() { round(l) })
		}
	}
	refuse := func(l link) { l.push(1, dledger.Append, dledger.InconsistentState) }
	tell(t, map[string]story{
		"every append": {repeat(time.Second, func(l link) {
			l.push(1, dledger.Compare, dledger.OK)
			refuse(l)
		}), gives("Member n1 of DLedger group g keeps refusing…APPEND from n0, the leader of term 1, with INCONSISTENT_STATE")},
		"a burst":       {repeat(time.Millisecond, refuse), nil},
		"now and then":  {repeat(time.Minute, refuse), nil},
		"a long search": {repeat(time.Second, func(l link) { l.push(1, dledger.Compare, dledger.InconsistentState) }), nil},
		"with progress": {repeat(time.Second, func(l link) {
			refuse(l)
			l.push(1, dledger.Append, dledger.OK)
		}), nil},
		"a parked push is dropped": {repeat(time.Second, func(l link) {
			l.Ask(l.pushOf(1, dledger.Append))
			l.push(1, dledger.Compare, dledger.OK)
		}), nil},
		"no push is answered": {repeat(time.Second, func(l link) {
			l.Ask(l.pushOf(1, dledger.Append))
			l.beat(1, dledger.OK)
		}), gives("did not answer DLEDGER_PUSH")},
	})
}

func TestADeadBrokersVIPPortIsNoCauseOfItsOwn(t *testing.T) {
	tell(t, map[string]story{"killed": {func(s *stage) {
		s.route(master, open)
		s.a.Call(send("orders"), ok())
		s.a.Close(synth.Server)
		s.b.Close(synth.Server)
		s.refuse(broker, 2)
		s.refuse("10.0.0.1:10909", 1)
	}, gives("was down")}})
}

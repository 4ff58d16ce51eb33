package handover

import (
	"fmt"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const commit, rollBack = message.Committed, message.RolledBack

// A transaction's id is its text.
type transaction struct {
	*pendingMessage
	half    header.Half
	outcome message.SysFlag
	immune  bool
	checks  int
	ended   bool
	// endedIn is the turn, and byJava who served it.
	endedIn int
	byJava  bool
}

// transactions is the producer's side. It knows an outcome from the turn after it sent the half.
type transactions struct {
	byID map[string]*transaction
	// rounds counts the checks of one open transaction since any was ended.
	rounds int

	mu    sync.Mutex
	asked []*protocol.Frame
}

func (t *transactions) heard(check *protocol.Frame) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.asked = append(t.asked, check)
}

// latestChecks returns the last check of each transaction since the last call.
func (s *handover) latestChecks() map[string]header.Half {
	s.mu.Lock()
	asked := s.asked
	s.asked = nil
	s.mu.Unlock()
	latest := map[string]header.Half{}
	for _, check := range asked {
		var h header.CheckTransaction
		require.NoError(s, header.Decode(check.Fields, &h))
		latest[h.TransactionID] = h.Half
	}
	return latest
}

func (s *handover) prepare(label string, outcome message.SysFlag, immune bool) *transaction {
	kind, f, properties := "checked transaction", comes, []string{message.PropTransaction, "true", "PGROUP", producerGroup}
	if immune {
		kind, properties = "transaction", append(properties, "CHECK_IMMUNITY_TIME_IN_SECONDS", "3600")
	}
	if outcome == rollBack {
		f = neverComes
	}
	x := &transaction{pendingMessage: s.owe(kind, laterTopic, name(label, s.turn), time.Time{}, f), outcome: outcome, immune: immune}
	x.half = s.send(laterTopic, 0, x.text, append(properties, message.PropUniqKey, x.text)...).Half
	if s.byID == nil {
		s.byID = map[string]*transaction{}
	}
	s.byID[x.text] = x
	return x
}

func endRequest(x *transaction, outcome message.SysFlag) *protocol.Frame {
	return ask(protocol.EndTransaction, "producerGroup", producerGroup, "topic", laterTopic, "msgId", x.text, "transactionId", x.text,
		"tranStateTableOffset", x.half.QueueOffset, "commitLogOffset", x.half.LogOffset, "commitOrRollback", int32(outcome), "fromTransactionCheck", x.checks > 0)
}

func (s *handover) end(x *transaction) {
	s.ok(endRequest(x, x.outcome))
	x.ended, x.endedIn, x.byJava, s.rounds = true, s.turn, s.onJava(), 0
}

func (s *handover) answerChecks() {
	for id, half := range s.latestChecks() {
		x := s.byID[id]
		require.NotNil(s, x, "a check of the unknown transaction %q", id)
		switch x.half, x.checks = half, x.checks+1; {
		case x.ended:
			// A real producer would commit again, and the message come twice. Java asks again by
			// itself when an answer crosses a check, and only a rollback leaves no trace if it is killed.
			if x.endedIn < s.turn && (s.clean || !x.byJava || x.outcome == commit) {
				s.Errorf("%s asked about %v, which ended in turn %d", s.broker.Server().Name(), x.pendingMessage, x.endedIn)
			}
			s.Logf("%v was checked after its end", x.pendingMessage)
			s.call(endRequest(x, rollBack))
			s.rounds = 0
		case x.turn < s.turn:
			s.end(x)
		case x.text == name("open", s.turn):
			s.rounds++
		}
	}
}

// openTransactions leaves some open, with copies that checks have made of them and
// of one that has ended, all behind one that no check moves.
func (s *handover) openTransactions() {
	s.prepare("immune", commit, true)
	s.end(s.prepare("committed", commit, false))
	s.end(s.prepare("rolled_back", rollBack, false))
	slow := s.prepare("slow", commit, false)
	s.prepare("open", commit, false)
	s.prepare("doomed", rollBack, false)
	s.await("two checks of a transaction", func() error { return atLeast(2, slow.checks) })
	s.end(slow)
	s.await("two rounds of checks with no news", func() error { return atLeast(2, s.rounds) })
}

// endImmune commits by the receipt that the last server gave.
func (s *handover) endImmune() { s.end(s.byID[name("immune", s.turn-1)]) }

func atLeast(want, got int) error {
	if got < want {
		return fmt.Errorf("there were %d", got)
	}
	return nil
}

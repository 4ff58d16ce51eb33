package store

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/store/internal/ledger"
)

// LedgerState is where a member of a DLedger group stands. An index is -1 if there is no such entry.
type LedgerState struct {
	Member string `json:"member"`
	Term   int64  `json:"term"`
	Vote   string `json:"vote"`
	// Refilling says that the member may lack entries which it had acknowledged.
	Refilling bool `json:"refilling"`

	First     int64 `json:"firstIndex"`
	Last      int64 `json:"lastIndex"`
	LastTerm  int64 `json:"lastTerm"`
	Committed int64 `json:"committedIndex"`
	// OrdinaryBytes is how much of an ordinary log lies before the ledger.
	OrdinaryBytes int64 `json:"ordinaryBytes"`
}

func (l *LedgerState) String() string {
	text := fmt.Sprintf("member %s; term %d, voted for %s; ", l.Member, l.Term, cmp.Or(l.Vote, "nobody"))
	if l.Last < 0 {
		text += "no entries"
	} else {
		text += fmt.Sprintf("entries %d to %d, the last of term %d; committed index %d", l.First, l.Last, l.LastTerm, l.Committed)
	}
	if l.OrdinaryBytes > 0 {
		text += fmt.Sprintf("; after %d bytes of an ordinary log", l.OrdinaryBytes)
	}
	if l.Refilling {
		text += "; waiting to be refilled"
	}
	return text
}

// ledgerState goes by the entries up to where the plan has found the log's end.
func (r *recovery) ledgerState() (*LedgerState, error) {
	l, start := r.ledger, ledger.Start(r.log)
	st := &LedgerState{
		Member: r.cfg.Ledger.Member, Term: l.ballot.Term, Vote: l.ballot.Vote, First: -1, Last: -1, LastTerm: -1,
		OrdinaryBytes: max(0, min(start, r.end)-r.log.Start()),
	}
	offset, err := r.lastRecordBefore(r.end)
	if offset >= start {
		first, firstErr := ledger.HeaderAt(r.log, start)
		last, lastErr := ledger.HeaderAt(r.log, r.log.FrameStart(offset))
		if err := errors.Join(firstErr, lastErr); err != nil {
			return nil, err
		}
		st.First, st.Last, st.LastTerm = first.Index(), last.Index(), last.Term()
	}
	st.Committed, st.Refilling = min(l.checkpoint.Committed, st.Last), l.ballot.Refilling || r.lostAcknowledged(st.Last)
	return st, err
}

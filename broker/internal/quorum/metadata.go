package quorum

// Making metadata as safe as a send.
//
// Topics, groups and the rest are not in the log, and an election looks only at logs. So the
// leader ties the two together. It pushes a Goddard follower no entry that was appended after a
// change which that follower has not saved: see raft.Machine.NextPush. And before it answers a
// change, it appends a marker and waits until that is committed. Every member that can be
// elected then has the marker, and so the change.

import (
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/raft"
)

// consumerPatience is well within the 3 s after which clients give up.
const consumerPatience = time.Second

// marker is the newest entry that was appended for the sake of the metadata.
type marker struct {
	mu     sync.Mutex
	change int64 // the number of the last change before it
	end    int64
	made   time.Time
	closed bool // the term has ended
}

// HoldsEntriesBack reports whether a follower's greeting would count in the term that this member
// leads. The broker may still be ending an earlier term, and then forgets all who have greeted it.
func (m *Member) HoldsEntriesBack() bool {
	status, l := m.Status(), m.leader.Load()
	return l != nil && status.Role == raft.Leader && status.Term == l.term
}

// markChanges returns the end of an entry that follows every change so far, and when that was made.
func (l *Leader) markChanges() (end int64, made time.Time, err error) {
	k := &l.marker
	k.mu.Lock()
	defer k.mu.Unlock()
	last := l.cfg.Changes.Last()
	if last == k.change || l.isAlone() {
		return k.end, k.made, nil
	}
	if k.closed {
		return 0, k.made, appender.ErrDeposed
	}
	point, err := l.ledger.Mark(l.term)
	if err != nil {
		return 0, k.made, err
	}
	k.change, k.end, k.made = last, point.End, time.Now()
	return k.end, k.made, nil
}

// ChangesCopied waits until every change to the metadata is as safe as an acknowledged send.
func (l *Leader) ChangesCopied() error {
	if l.Fenced() {
		return errFenced
	}
	end, _, err := l.markChanges()
	if err != nil {
		return err
	}
	return l.Confirmed(end)
}

// PauseForChanges is ChangesCopied for a consumer's request, which must go on whatever the
// followers do. A marker that is not committed holds consumers up only for its first second.
func (l *Leader) PauseForChanges() {
	if l.Fenced() {
		return
	}
	end, made, err := l.markChanges()
	if deadline := made.Add(consumerPatience); err == nil && time.Now().Before(deadline) {
		_ = l.waitUntil(end, deadline) // the consumer goes on in any case
	}
}

package offsets

import (
	"errors"
	"fmt"
	"time"
)

// staleWindow is how long after a consumer is told of a reset that its commits
// are taken for stale, unless it pulls again. The Go and 4.x clients go on
// committing their old offset for 10 s. It is also how long a reset is repeated.
const staleWindow = time.Minute

// ErrUnsaved is for a reset that has taken effect in memory alone.
var ErrUnsaved = errors.New("the offsets were reset, but not saved")

type place struct {
	Key
	queue int32
}

// reset is a reset that a queue's consumer has not yet acted on. The offset
// itself is the committed one.
type reset struct{ firstTold, told time.Time }

// Reset commits offsets, on disk too, and shields them from their consumers' commits.
func (t *Table) Reset(key Key, targets map[int32]int64) error {
	t.mu.Lock()
	if t.committed.entries-len(t.committed.offsets[key])+len(targets) > MaxEntries {
		t.mu.Unlock()
		return errFull()
	}
	for queue, offset := range targets {
		if err := t.committed.set(key, queue, offset); err == nil {
			t.resets[place{key, queue}] = reset{}
		}
	}
	t.changes++
	t.mu.Unlock()
	if err := t.Flush(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnsaved, err)
	}
	return nil
}

// TakeReset is for each pull. It returns the offset of a reset that the queue's consumer
// must be told of. A later pull from that offset shows that it has acted. Any other is told
// too, since the first reply may have been lost, or have gone to a member that had given the
// queue up. That ends after staleWindow, for the sake of a program that keeps its own offsets.
func (t *Table) TakeReset(key Key, queue int32, from int64) (offset int64, pending bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := place{key, queue}
	r, exists := t.resets[at]
	if !exists {
		return 0, false
	}
	offset, now := t.committed.offsets[key][queue], time.Now()
	if r.told.IsZero() {
		r.firstTold = now
	} else if from == offset || now.Sub(r.firstTold) >= staleWindow {
		delete(t.resets, at)
		return 0, false
	}
	r.told = now
	t.resets[at] = r
	return offset, true
}

// IsResetUntold reports whether a queue has a reset that no pull has met yet.
func (t *Table) IsResetUntold(key Key, queue int32) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, exists := t.resets[place{key, queue}]
	return exists && r.told.IsZero()
}

// IsShielded reports whether a commit would undo a reset, and so has no effect.
func (t *Table) IsShielded(key Key, queue int32) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.shielded(key, queue)
}

// shielded is IsShielded with t.mu held.
func (t *Table) shielded(key Key, queue int32) bool {
	r, exists := t.resets[place{key, queue}]
	return exists && (r.told.IsZero() || time.Since(r.told) < staleWindow)
}

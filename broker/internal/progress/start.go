package progress

// Where a group starts and resumes, and the moves that the broker itself makes.

import (
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/skips"
)

// Resume returns where a group goes on in a queue: its committed offset, or else
// its start. If neither is decided, the caller follows with Begin or Defer.
func (t *Table) Resume(key offsets.Key, queue int32) (offset int64, decided bool, err error) {
	err = t.with(key, true, func(r *reader) error {
		p := t.place(r, queue)
		p.hasRequested = true
		p.skipExpired()
		offset, decided = p.committed, p.decided()
		if offset < 0 {
			offset = max(p.start, p.first)
		}
		return nil
	})
	return offset, decided, err
}

// Begin starts a group at an offset, unless another request has decided that
// meanwhile, and returns where it resumes.
func (t *Table) Begin(key offsets.Key, queue int32, offset int64) (resume int64, err error) {
	err = t.with(key, true, func(r *reader) error {
		p := t.place(r, queue)
		if !p.decided() {
			p.begin(offset, true)
		}
		resume = p.resume()
		return nil
	})
	return resume, err
}

// Defer leaves the start to the group's next pull or commit in the queue.
func (t *Table) Defer(key offsets.Key, queue int32) error {
	return t.with(key, true, func(r *reader) error {
		if c := t.cursor(r, queue); c.start == undecided {
			c.start = choosing
			t.record(r, queue)
		}
		return nil
	})
}

// Popped notes what a pop has handed out, which for an ordered pop is ahead of
// the committed offset.
func (t *Table) Popped(key offsets.Key, queue int32, from, to int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.find(key); r != nil && r.deletion == 0 && t.deleting[key.Topic] == 0 {
		t.cursor(r, queue).account(span{from, to})
	}
}

// Expire moves a group past messages that retention is about to delete.
func (t *Table) Expire(key offsets.Key, queue int32, to int64) error {
	return t.with(key, true, func(r *reader) error {
		t.place(r, queue).skip(to, skips.Expired)
		return nil
	})
}

// Reset runs reset, which commits the targets or has the group's members do so,
// and counts what the group passes if that works.
func (t *Table) Reset(key offsets.Key, targets map[int32]int64, reset func() error) error {
	var places []place
	err := t.with(key, true, func(r *reader) error {
		for queue := range targets {
			p := t.place(r, queue)
			p.skipExpired()
			places = append(places, p)
		}
		// A copy of another group's offsets drops the rest, and then the start decides.
		for queue, committed := range t.cfg.Offsets.Of(key) {
			if _, named := targets[queue]; !named && committed >= 0 {
				t.cursor(r, queue).start = committed
				t.record(r, queue)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	// Once the offsets have moved, any request would take the new ones as read.
	t.mu.Lock()
	before := make([]cursor, len(places))
	for i, p := range places {
		before[i] = cursor{accounted: p.accounted, ahead: append([]span(nil), p.ahead...)}
		if !p.decided() {
			before[i].account(span{0, p.first})
		}
	}
	t.mu.Unlock()

	err = reset()
	if err != nil && !errors.Is(err, offsets.ErrUnsaved) {
		return err
	}
	t.mu.Lock()
	for i, p := range places {
		p.report(before[i].pass(targets[p.id]), skips.Reset)
		p.account(span{0, targets[p.id]})
	}
	change := t.noteReset(key, places, targets)
	t.mu.Unlock()
	t.save(change)
	return err
}

// noteReset has the slaves copy a reset, and returns the journal's number for it. A
// consumer may still hold its offset from before, and only this process knows that it must
// be told. So that a restart or a failover does not undo the reset, the offset is stale.
func (t *Table) noteReset(key offsets.Key, places []place, targets map[int32]int64) int64 {
	r := t.find(key)
	if r == nil {
		return 0
	}
	var ids []int32
	for _, p := range places {
		if targets[p.id] < p.end && r.cursors[p.id] == p.cursor {
			p.stale = staleCursor(p.cursor, p.end, nil).stale
			ids = append(ids, p.id)
		}
	}
	t.record(r, ids...)
	return r.change
}

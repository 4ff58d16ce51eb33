package ha

// What a master holds back for the sake of the metadata. A Goddard slave copies that by
// change, and its copy of the log counts only as far as no record depends on a change that
// it lacks. Java's slave copies whole tables when it likes, and nothing waits for that.

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/changes"
)

// consumerPatience is well within the 3 s after which clients give up.
const consumerPatience = time.Second

// markOf returns how much of the metadata a slave has, in controller mode. mu is held.
func (m *Master) markOf(f *feed) changes.Mark {
	mark, present := m.Changes.MarkOf(changes.Slave{ID: f.id})
	f.copiesChanges = f.copiesChanges || present
	switch {
	case !f.copiesChanges:
		return changes.Complete()
	case !present && !mark.IsComplete() && time.Since(mark.Since) > changes.Silence:
		f.close() // Java may have taken its place, and the next link will show that
	}
	return mark
}

// sharedMark returns the metadata that as many slaves have as a send waits for. mu is held.
func (m *Master) sharedMark() changes.Mark {
	shared := changes.Complete()
	if m.inSync != nil {
		m.inSync.awaited(func(id int64) {
			var mark changes.Mark
			if f := m.feedOf(id); f != nil {
				mark = m.markOf(f)
			}
			if mark.Change < shared.Change {
				shared = mark
			}
		})
		return shared
	}
	if !m.Waits() {
		return shared
	}
	// The classic stream does not say whose link is whose. The links beyond the number of
	// subscriptions are Java's.
	marks, links := m.Changes.AppendMarks(make([]changes.Mark, 0, 8)), 0
	for _, f := range *m.feeds.Load() {
		if f.votes() {
			links++
		}
	}
	need := min(m.need()-1-max(0, links-len(marks)), len(marks))
	if need <= 0 {
		return shared
	}
	slices.SortFunc(marks, func(a, b changes.Mark) int { return cmp.Compare(b.Change, a.Change) })
	return marks[need-1]
}

// marksMoved answers the waits that a slave's report of its metadata has ended.
func (m *Master) marksMoved() {
	m.change(func() {
		for _, f := range *m.feeds.Load() {
			if m.inSync != nil && f.reported >= m.Store.End() {
				m.kept(f) // its next report may be long in coming
			}
		}
	})
}

// ChangesCopied waits until every change to the metadata is as safe as an acknowledged send.
// A SYNC_MASTER that has no slave to wait for does not fail it, since that master
// acknowledges no send either until a slave has caught up with the metadata too.
func (m *Master) ChangesCopied() error {
	if m.Fenced() {
		return appender.ErrFenced
	}
	err := m.wait(parked{end: m.Store.End(), change: m.Changes.Last()})
	if errors.Is(err, appender.ErrNoSlave) {
		return nil
	}
	return err
}

// PauseForChanges is ChangesCopied for a consumer's request, which must go on whatever the
// slaves do, and holds up its connection. It waits only until the oldest change that a slave
// lacks is consumerPatience old, so a slave that has stalled costs all consumers that once.
func (m *Master) PauseForChanges() {
	m.mu.Lock()
	mark := m.sharedMark()
	m.mu.Unlock()
	left := consumerPatience - time.Since(mark.Since)
	if mark.IsComplete() || mark.Since.IsZero() || left <= 0 {
		return
	}
	copied := make(chan struct{})
	m.park(parked{change: m.Changes.Last(), done: func(error) { close(copied) }})
	select {
	case <-copied:
	case <-time.After(left):
	}
}

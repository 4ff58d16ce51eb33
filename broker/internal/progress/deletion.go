package progress

// What happens to readers when a queue is deleted, and its offsets come to mean other messages.

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/skips"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/store"
)

// maxDeletedReaders limits the readers of deleted topics. The oldest are forgotten.
const maxDeletedReaders = 50_000

// stale says that consumers may hold offsets of a queue that was deleted or cut back, or
// from before a reset.
type stale struct {
	// End is where the queue ended.
	End int64 `fastjson:"end"`
	// Members have not yet pulled the new queue from a sound offset. They are the
	// client ids of a group that broadcasts, or one empty string for any other group.
	Members []string `json:",omitempty" fastjson:"members,omitzero"`
}

// Members returns the client ids of a group that broadcasts, and nil for any other.
type Members func(group string) []string

func errDeleting(topic string) error {
	return protocol.Errorf(protocol.TopicNotExist, "topic %.255q is being deleted", topic)
}

// clearStale notes that a member has pulled from a sound offset.
func (p place) clearStale(member string) {
	s := p.stale
	if s == nil {
		return
	}
	at := slices.Index(s.Members, member)
	switch {
	case at >= 0:
		s.Members = slices.Delete(s.Members, at, at+1)
		if member == "" {
			p.doubted, p.doubtEnds = 1, time.Now().Add(lateCommits)
		}
	case member == "" && p.reader.tracked && p.resume() < s.End: // see doubts
		return
	case len(s.Members) == 0 && p.end >= s.End:
		p.stale = nil
	default:
		return
	}
	p.table.record(p.reader, p.id)
}

// addReadersWithOffsets makes readers of the groups that have only offsets in the topics that match.
func (t *Table) addReadersWithOffsets(match func(topic string) bool) {
	for _, key := range t.cfg.Offsets.Keys() {
		if key.Group != "" && match(key.Topic) && t.find(key) == nil {
			_, _ = t.join(key, true) // without room, only an offset past the end is doubted
		}
	}
}

// staleCursor returns the cursor that a reader has once a queue that ended at end is deleted.
func staleCursor(old *cursor, end int64, members []string) *cursor {
	if old != nil && old.stale != nil {
		end = max(end, old.stale.End)
	}
	if members == nil {
		members = []string{""}
	}
	return &cursor{stale: &stale{End: end, Members: slices.Clone(members)}}
}

// Delete runs drop, which removes topics' offsets and queues. It counts what each
// group had not read, and from then on doubts the offsets that consumers hold.
func (t *Table) Delete(topics []string, members Members, drop func() error) error {
	isSoleSource := t.cfg.SoleSource()
	t.mu.Lock()
	t.deletions++
	maps.DeleteFunc(t.justDeleted, func(_ string, at time.Time) bool { return time.Since(at) >= staleRoutes })
	t.addReadersWithOffsets(func(topic string) bool { return slices.Contains(topics, topic) })
	changed := false
	for _, topic := range topics {
		t.deleting[topic]++
		if !isSoleSource || t.cut && time.Since(t.ledSince) < staleRoutes {
			t.justDeleted[strings.Clone(topic)] = time.Now()
		}
		queues := t.cfg.Store.QueuesOf(topic)
		for _, r := range t.readers[topic] {
			t.markDeleted(r, queues, members(r.key.Group))
			changed = true
		}
	}
	trimmed, change := changed && t.trimDeleted(), t.journal.changes
	t.mu.Unlock()

	var err error
	if trimmed {
		err = t.rewrite()
	} else if changed {
		t.save(change)
		err = t.Flush()
	}
	err = errors.Join(err, drop())

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, topic := range topics {
		t.deleting[topic]--
		if t.deleting[topic] == 0 {
			delete(t.deleting, topic)
		}
		t.resend(topic)
		delete(t.inherited, topic)
	}
	return err
}

// resend has the slaves copy a topic's readers, whose queues have gone. A slave marks its
// own, but may then apply an earlier copy that was on its way.
func (t *Table) resend(topic string) {
	for _, r := range t.readers[topic] {
		t.cfg.Changes.Record(Key(r.key))
	}
}

// markDeleted turns a reader into one of a deleted topic.
func (t *Table) markDeleted(r *reader, queues []store.QueueEnd, members []string) {
	cursors := map[int32]*cursor{}
	for id, c := range r.cursors {
		if c.stale != nil {
			cursors[id] = &cursor{stale: c.stale}
		}
	}
	for _, queue := range queues {
		p := t.place(r, queue.Queue)
		if r.tracked && r.deletion == 0 && p.decided() {
			p.skipExpired()
			p.skip(p.end, skips.Deleted)
		}
		cursors[queue.Queue] = staleCursor(p.cursor, queue.End, members)
	}
	t.entries += len(cursors) - len(r.cursors)
	touched := slices.AppendSeq(slices.Collect(maps.Keys(r.cursors)), maps.Keys(cursors))
	r.cursors, r.deletion = cursors, t.deletions
	l := r.line()
	for _, id := range touched {
		l.Queues[id] = savedCursor{} // which is as good as none
		if c := cursors[id]; c != nil {
			l.Queues[id] = savedCursor{Stale: c.stale}
		}
	}
	t.journal.add(l)
}

// trimDeleted reports whether it has removed readers. It makes room for a tenth of the
// limit, since the journal must then be written afresh.
func (t *Table) trimDeleted() bool {
	if t.entries <= maxDeletedReaders {
		return false
	}
	var deleted []*reader
	for r := range t.all() {
		if r.deletion != 0 {
			deleted = append(deleted, r)
		}
	}
	if len(deleted) <= maxDeletedReaders {
		return false
	}
	slices.SortFunc(deleted, func(a, b *reader) int { return cmp.Compare(a.deletion, b.deletion) })
	for _, r := range deleted[:len(deleted)-maxDeletedReaders*9/10] {
		t.remove(r)
	}
	return true
}

// DeleteExpired runs drop, which deletes queues whose messages have all expired.
// Their offsets begin again at 0, and so do their readers'.
func (t *Table) DeleteExpired(members Members, drop func() ([]store.QueueID, error)) error {
	ends := map[store.QueueID]int64{}
	for _, queue := range t.cfg.Store.Queues() {
		ends[queue.QueueID] = queue.End
	}
	dropped, err := drop()
	if len(dropped) == 0 {
		return err
	}
	topics := map[string]bool{}
	for _, queue := range dropped {
		topics[queue.Topic] = true
	}
	t.mu.Lock()
	t.addReadersWithOffsets(func(topic string) bool { return topics[topic] })
	for _, queue := range dropped {
		delete(t.inherited[queue.Topic], queue.Queue)
		for _, r := range t.readers[queue.Topic] {
			t.restart(r, queue.Queue, ends[queue], members(r.key.Group))
		}
	}
	for topic := range topics {
		t.resend(topic)
	}
	t.mu.Unlock()
	return errors.Join(err, t.rewrite(), t.cfg.Offsets.Flush())
}

// Restarted is for queues that a slave's master has begun again.
func (t *Table) Restarted(queues []store.QueueID, members Members) error {
	return t.DeleteExpired(members, func() ([]store.QueueID, error) { return queues, nil })
}

// restart takes a reader to the front of a queue that ended at end, and has gone.
func (t *Table) restart(r *reader, queue int32, end int64, members []string) {
	p := t.place(r, queue)
	if r.tracked && r.deletion == 0 && p.decided() {
		p.account(span{0, min(p.resume(), end)})
		p.skip(end, skips.Expired)
	}
	if p.committed > 0 {
		_ = t.cfg.Offsets.Advance(r.key, queue, p.committed, 0) // it has its entry
	}
	if r.cursors[queue] != nil {
		r.cursors[queue] = staleCursor(p.cursor, end, members)
	}
}

// Forget drops the readers that match, so that their groups are new to those topics.
func (t *Table) Forget(match func(offsets.Key) bool) error {
	t.mu.Lock()
	before := t.entries
	for r := range t.all() {
		if match(r.key) {
			t.remove(r)
		}
	}
	changed := t.entries != before
	t.mu.Unlock()
	if !changed {
		return nil
	}
	return t.rewrite()
}

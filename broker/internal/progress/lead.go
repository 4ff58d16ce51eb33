package progress

// What happens to readers when the broker becomes master, or its log is cut.

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/store"
)

// Lead is for a broker that becomes master, before it serves and once all of its log
// is visible. cut says that the log may have lost messages that consumers had read.
func (t *Table) Lead(cut bool) error {
	inherited := map[string]map[int32]int64{}
	for _, queue := range t.cfg.Store.Queues() {
		if inherited[queue.Topic] == nil {
			inherited[queue.Topic] = map[int32]int64{}
		}
		inherited[queue.Topic][queue.Queue] = queue.End
	}
	t.mu.Lock()
	t.inherited, t.cut, t.ledSince = inherited, cut, time.Now()
	for r := range t.all() {
		r.isNew = false
		for id, c := range r.cursors {
			r.cursors[id] = &cursor{start: min(c.start, inherited[r.key.Topic][id]), stale: c.stale}
			if r.cursors[id].start != c.start {
				t.record(r, id)
			}
		}
	}
	t.mu.Unlock()
	return t.TakeBack()
}

// TakeBack brings back the offsets that lie past their queues, and would skip the
// messages that come to lie there. Nothing may be appended meanwhile.
func (t *Table) TakeBack() error {
	for _, key := range t.cfg.Offsets.Keys() {
		for id, offset := range t.cfg.Offsets.Of(key) {
			if end := t.cfg.Store.Stored(store.QueueID{Topic: key.Topic, Queue: id}); offset > end {
				t.takeBack(key, id, offset, end)
			}
		}
	}
	t.mu.Lock()
	change := t.journal.changes
	t.mu.Unlock()
	t.save(change)
	return t.cfg.Offsets.Flush()
}

func (t *Table) takeBack(key offsets.Key, queue int32, offset, end int64) {
	t.cfg.Log.Warn("a saved offset lay past the end of its queue, and was taken back",
		"topic", key.Topic, "group", key.Group, "queue", queue, "offset", offset, "end", end)
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.cfg.Offsets.Advance(key, queue, offset, end) // it has its entry
	if r, err := t.join(key, true); err == nil {
		t.cursor(r, queue).stale = &stale{End: offset, Members: []string{""}}
		t.record(r, queue)
	}
}

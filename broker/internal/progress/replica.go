package progress

// Copying readers to a slave. Without them a new master would take a group that has no
// offset yet for a new one, and would not know of a reset.

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
)

// Key names a reader among the changes that slaves copy.
func Key(reader offsets.Key) changes.Key {
	return changes.Key{Kind: changes.Reader, Topic: reader.Topic, Group: reader.Group}
}

// A Copy is one reader as a master sends it.
type Copy struct {
	Topic    string `fastjson:"topic"`
	Group    string `fastjson:"group"`
	Tracked  bool   `fastjson:"tracked"`
	Deletion int64  `fastjson:"deletion,omitzero"`
	// Starts and Stale leave out the queues that start at 0, and those that are not stale.
	Starts map[int32]int64  `fastjson:"starts,omitzero"`
	Stale  map[int32]*stale `fastjson:"stale,omitzero"`
	// Offsets are those that are committed. A slave only lowers its own to them: an offset
	// may rest on records, such as a pop's checkpoint, that the slave does not have yet.
	Offsets map[int32]int64 `fastjson:"offsets,omitzero"`
}

// Key returns the reader's key.
func (c *Copy) Key() offsets.Key { return offsets.Key{Topic: c.Topic, Group: c.Group} }

// Keys lists the readers, and the groups that have only offsets in a topic.
func (t *Table) Keys() []offsets.Key {
	keys := t.cfg.Offsets.Keys()
	t.mu.Lock()
	defer t.mu.Unlock()
	keys = slices.DeleteFunc(keys, func(key offsets.Key) bool { return key.Group == "" || t.find(key) != nil })
	for r := range t.all() {
		keys = append(keys, r.key)
	}
	return keys
}

// Export returns a reader's Copy, unless the group is new to the topic.
func (t *Table) Export(key offsets.Key) (c Copy, exists bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c = Copy{Topic: key.Topic, Group: key.Group, Tracked: true, Offsets: t.cfg.Offsets.Of(key)}
	r := t.find(key)
	if r == nil {
		return c, len(c.Offsets) > 0
	}
	c.Tracked, c.Deletion, c.Starts, c.Stale = r.tracked, r.deletion, map[int32]int64{}, map[int32]*stale{}
	for id, cursor := range r.cursors {
		start := cursor.start
		// The slave may have no offset yet, and then goes by the start.
		if committed, has := c.Offsets[id]; has && committed >= 0 && (start < 0 || committed < start) {
			start = committed
		}
		if start != 0 {
			c.Starts[id] = start
		}
		if s := cursor.stale; s != nil {
			c.Stale[id] = &stale{End: s.End, Members: slices.Clone(s.Members)}
		}
	}
	return c, true
}

// Adopt makes a master's readers this slave's, on disk too. With lower it also goes back
// to their offsets, in memory, before any commit can come between. lowered says that one moved.
func (t *Table) Adopt(copies []Copy, lower bool) (lowered bool, err error) {
	t.mu.Lock()
	for i := range copies {
		if lower && t.cfg.Offsets.Lower(copies[i].Key(), copies[i].Offsets) {
			lowered = true
		}
		err = cmp.Or(err, t.adopt(&copies[i]))
	}
	change := t.journal.changes
	t.mu.Unlock()
	t.save(change)
	return lowered, errors.Join(err, t.Flush())
}

func (t *Table) adopt(c *Copy) error {
	if t.entries+1+len(c.Starts)+len(c.Stale) > MaxEntries {
		return errFull()
	}
	r := t.find(c.Key())
	changed := r == nil || r.tracked != c.Tracked || r.deletion != c.Deletion
	if r == nil {
		r = t.add(c.Key())
	}
	r.tracked, r.deletion = c.Tracked, c.Deletion
	t.deletions = max(t.deletions, c.Deletion)
	for id := range c.Starts {
		t.cursor(r, id)
	}
	for id := range c.Stale {
		t.cursor(r, id)
	}
	var ids []int32
	for id, cursor := range r.cursors {
		if start, stale := c.Starts[id], c.Stale[id]; cursor.start != start || !reflect.DeepEqual(cursor.stale, stale) {
			cursor.start, cursor.stale = start, stale
			ids = append(ids, id)
		}
		// What this slave has handed out does not vouch for an offset from before a reset.
		if s := cursor.stale; s != nil && slices.Contains(s.Members, "") {
			cursor.accounted, cursor.ahead = 0, nil
		}
	}
	if changed || len(ids) > 0 {
		t.record(r, ids...)
	}
	return nil
}

// MissReaders says whether this slave's master keeps its readers to itself, as Java does. A
// group that is new here after a failover may then have been reading there.
func (t *Table) MissReaders(miss bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.missesReaders = miss
}

// awaitCopy waits until the slaves have one of the journal's changes. Consumers must go on
// when a slave does not answer, so it waits only once, and not for long. The
// messages that are acknowledged later wait for the change themselves.
func (t *Table) awaitCopy(change int64) {
	if t.copied.Load() >= change || !t.cfg.Master() {
		return
	}
	t.mu.Lock()
	last := t.journal.changes
	t.mu.Unlock()
	t.cfg.WaitCopied()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.copied.Store(max(t.copied.Load(), last))
}

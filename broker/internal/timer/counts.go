package timer

// How many messages wait: for each topic, which is Java's config/timermetrics, and
// for each slot, which timerCongestNumEachSlot limits. As on Java, a recall's
// marker counts as minus one.

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"sync"

	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
)

// maxRecount is the most bytes of the timer log that a start reads for the counts'
// sake. Beyond it the file is believed, which a crash leaves a second behind.
const maxRecount = 256 << 20

// topicCounts is the counts by topic. It has no entry for a topic with none.
type topicCounts struct {
	clock *clock.Clock

	mu      sync.Mutex
	table   body.TimerMetrics
	unsaved bool
}

// Metrics returns how many messages wait for each topic. Any goroutine may call it.
func (t *Timers) Metrics() *body.TimerMetrics {
	t.counts.mu.Lock()
	defer t.counts.mu.Unlock()
	table := t.counts.table
	table.Topics = maps.Clone(table.Topics)
	return &table
}

func (u unit) weight() int64 {
	if u.flags&flagMarker != 0 {
		return -1
	}
	return 1
}

func destination(record *message.Record) []byte { return record.Properties.Get(message.PropRealTopic) }

func (c *topicCounts) add(topic string, change int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(topic, c.table.Topics[topic].Count+change)
}

// nameOf returns the one topic with waiting messages that has a hash, or else the timer topic.
func (c *topicCounts) nameOf(hash int32) (name string, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	matches := 0
	for topic := range c.table.Topics {
		if message.Hash(topic) == hash {
			name = topic
			matches++
		}
	}
	if matches != 1 {
		return message.TimerTopic, false
	}
	return name, true
}

// replace makes these the only counts.
func (c *topicCounts) replace(counts map[string]int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic := range c.table.Topics {
		c.set(topic, counts[topic])
	}
	for topic, count := range counts {
		c.set(topic, count)
	}
}

// set is called with c.mu held.
func (c *topicCounts) set(topic string, count int64) {
	entry, now := c.table.Topics[topic], c.clock.Now()
	if entry.Count != count {
		entry.Count, entry.Time = count, now.UnixMilli()
		c.table.Topics[topic], c.table.DataVersion, c.unsaved = entry, c.table.DataVersion.Next(now), true
	}
	if count == 0 {
		delete(c.table.Topics, topic)
	}
}

func (t *Timers) metricsPath() string { return filepath.Join(t.root, "config", "timermetrics") }

// loadCounts reads the file for its version, and for the names behind the units' hashes.
func (t *Timers) loadCounts() {
	var table body.TimerMetrics
	data, err := vfs.ReadFile(t.fs, t.metricsPath())
	if err == nil {
		err = fastjson.Unmarshal(data, &table)
	}
	if err != nil {
		table = body.TimerMetrics{}
		if !errors.Is(err, fs.ErrNotExist) {
			t.log.Warn("the counts of waiting timer messages are unreadable, and will be made again", "file", t.metricsPath(), "cause", err)
		}
	}
	if table.Topics == nil {
		table.Topics = map[string]body.TimerCount{}
	}
	t.counts.mu.Lock()
	defer t.counts.mu.Unlock()
	t.counts.table = table
}

// recount counts the units from a position on whose slots are still to come. It
// reads one record for each topic, and more only where two known names share a hash.
func (t *Timers) recount(from int64) error {
	if t.units.end()-from > maxRecount {
		return nil
	}
	known := map[int32]int{}
	for topic := range t.Metrics().Topics {
		known[message.Hash(topic)]++
	}
	names, counts := map[int32]string{}, map[string]int64{}
	for position := t.units.fit(from); position < t.units.end(); position = t.units.fit(position + unitSize) {
		u, err := t.units.at(position)
		if err != nil && !errors.Is(err, errNoUnit) {
			return err
		}
		if err != nil || !t.waits(u) {
			continue
		}
		if _, named := names[u.topicHash]; !named || known[u.topicHash] > 1 {
			// A broker that has no role yet cannot read its records.
			record, err := t.recordOf(u)
			if record != nil {
				names[u.topicHash] = string(destination(record))
			} else if name, ok := t.counts.nameOf(u.topicHash); ok {
				names[u.topicHash] = name
			} else if err != nil {
				return err
			} else {
				continue
			}
		}
		counts[names[u.topicHash]] += u.weight()
	}
	t.counts.replace(counts)
	return nil
}

// saveCounts only logs a failure, as no message depends on the file.
func (t *Timers) saveCounts() {
	t.counts.mu.Lock()
	unsaved := t.counts.unsaved
	t.counts.unsaved = false
	t.counts.mu.Unlock()
	if !unsaved {
		return
	}
	if err := vfs.WriteFile(t.fs, t.metricsPath(), fastjson.Marshal(t.Metrics())); err != nil {
		t.log.Error("cannot save the counts of waiting timer messages", "error", err)
		t.counts.mu.Lock()
		defer t.counts.mu.Unlock()
		t.counts.unsaved = true
	}
}

// slotCounts is the counts of the waiting slots, for senders and for Figures.
type slotCounts struct {
	limit int32

	mu     sync.Mutex
	bySlot map[int64]int32
}

func (c *slotCounts) set(slot int64, count int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if count > 0 {
		c.bySlot[slot] = count
	} else {
		delete(c.bySlot, slot)
	}
}

func (c *slotCounts) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.bySlot)
}

// admit refuses some messages for a slot that is past the limit, and all at twice
// that. It knows only of those that have been enqueued.
func (c *slotCounts) admit(slot int64) error {
	if c.limit == math.MaxInt32 {
		return nil
	}
	c.mu.Lock()
	count := c.bySlot[slot]
	c.mu.Unlock()
	if count <= c.limit || count-c.limit <= rand.Int32N(max(c.limit, 1)) {
		return nil
	}
	return protocol.Errorf(protocol.SystemError,
		"flow control: %d timer messages are due in that slot, and timerCongestNumEachSlot is %d", count, c.limit)
}

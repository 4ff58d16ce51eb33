package pop

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/longlock"
	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/store"
)

// orderLife is how many milliseconds Java remembers a queue's last ordered pop.
const orderLife = 24 * 3600 * 1000

// orderFile is consumerOrderInfo.json.
type orderFile struct {
	Table   map[string]map[int32]orderedPop `fastjson:"table"` // by topic@group and queue
	Unknown []fastjson.Member               `fastjson:",unknown"`
}

// orderedPop is a queue's last ordered pop. Its maps are replaced, never changed.
type orderedPop struct {
	PopTime   int64           `fastjson:"popTime"`
	Invisible int64           `fastjson:"i"`
	Offsets   []int64         `fastjson:"o"` // the first, and then distances from it
	VisibleAt map[int64]int64 `fastjson:"ot,omitzero"`
	Repeats   map[int64]int32 `fastjson:"oc,omitzero"`
	LastUse   int64           `fastjson:"l"`
	Acked     int64           `fastjson:"cm"`
	AttemptID string          `fastjson:"a,omitzero"`

	Unknown []fastjson.Member `fastjson:",unknown"`

	// clock is how far the wall clock was ahead of steady time at the pop. All its
	// times are by that clock, whatever has been done to the wall clock since.
	clock int64
}

// now returns the time by a pop's own clock.
func (t *orders) now(o *orderedPop) int64 { return t.cfg.steady() + o.clock }

// onWallClock returns a pop as the file has it, given the wall clock's offset.
func (o *orderedPop) onWallClock(offset int64) orderedPop {
	saved, step := *o, offset-o.clock
	if max(step, -step) <= clock.Tolerance.Milliseconds() {
		return saved
	}
	saved.LastUse, saved.VisibleAt = o.LastUse+step, map[int64]int64{}
	for _, popped := range o.offsets() {
		saved.VisibleAt[popped] = o.visibleAt(popped) + step
	}
	return saved
}

func (o *orderedPop) visibleAt(offset int64) int64 {
	if at, changed := o.VisibleAt[offset]; changed {
		return at
	}
	return deadline(o.PopTime, o.Invisible)
}

func (o *orderedPop) offsets() []int64 {
	all := slices.Clone(o.Offsets)
	for i := 1; i < len(all); i++ {
		all[i] += all[0]
	}
	return all
}

// freeAt returns when the last of its unacknowledged messages becomes visible, or 0.
func (o *orderedPop) freeAt() (at int64) {
	for i, offset := range o.offsets() {
		if o.Acked&(1<<i) == 0 {
			at = max(at, o.visibleAt(offset))
		}
	}
	return at
}

// orders keeps a queue from being popped while an ordered pop of it is in flight.
// The group's offset stays at the first message that is not acknowledged, so losing
// this table repeats messages and skips none. It has no more entries than the offsets.
type orders struct {
	cfg     *Config
	path    string
	unknown []fastjson.Member

	flushing longlock.Mutex // taken before mu
	saved    int64          // the value of changes that is on disk

	mu      sync.Mutex
	last    map[Place]orderedPop
	alarms  map[Place]*time.Timer // each wakes the waiters when its queue is free
	changes int64
	offset  time.Duration // of the wall clock, at the last export
}

func openOrders(cfg *Config) (*orders, error) {
	t := &orders{
		cfg: cfg, path: filepath.Join(cfg.Settings.StorePathRootDir, "config", "consumerOrderInfo.json"),
		last: map[Place]orderedPop{}, alarms: map[Place]*time.Timer{},
	}
	var file orderFile
	if _, err := statefile.Load(cfg.FS, cfg.Log, t.path, func(data []byte) error { return fastjson.Unmarshal(data, &file) }); err != nil {
		return nil, err
	}
	for name, queues := range file.Table {
		topic, group, _ := strings.Cut(name, "@")
		for queue, o := range queues {
			if len(o.Offsets) > 0 && len(o.Offsets) <= MaxCount {
				// Java may have saved a pop and lost the end of its log. Its acks must not
				// count for the messages that come to lie there.
				if slices.Max(o.offsets()) >= cfg.Store.Stored(store.QueueID{Topic: topic, Queue: queue}) {
					o.PopTime, o.VisibleAt = 0, nil
				}
				// A pop in the future means that the clock has been set back since.
				o.clock = max(cfg.offset(), o.LastUse-cfg.steady())
				t.put(Place{offsets.Key{Topic: topic, Group: group}, queue}, o)
			}
		}
	}
	t.unknown, t.saved = file.Unknown, t.changes
	return t, nil
}

func (t *orders) get(at Place) (orderedPop, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	o, exists := t.last[at]
	return o, exists
}

// put is called under the group's lock.
func (t *orders) put(at Place, o orderedPop) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(at)
	t.last[at] = o
	if wait := o.freeAt() - t.now(&o); wait > 0 {
		t.alarms[at] = time.AfterFunc(time.Duration(min(wait, 365*orderLife))*time.Millisecond, func() { t.cfg.Waiters.WakeGroup(originKey(at.Key)) })
	}
}

// drop removes an entry. t.mu is held.
func (t *orders) drop(at Place) {
	if alarm := t.alarms[at]; alarm != nil {
		alarm.Stop()
	}
	delete(t.alarms, at)
	delete(t.last, at)
	t.changes++
}

func (t *orders) remove(match func(Place) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for at := range t.last {
		if match(at) {
			t.drop(at)
		}
	}
}

func (t *orders) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, alarm := range t.alarms {
		alarm.Stop()
	}
}

// blocked reports whether a pop must wait. One that repeats the last attempt need not.
func (t *orders) blocked(at Place, attemptID string) bool {
	o, _ := t.get(at)
	return (attemptID == "" || attemptID != o.AttemptID) && t.now(&o) < o.freeAt()
}

// begin records a pop, and returns how often its messages were popped before.
func (t *orders) begin(h *Handle, attemptID string, popped []int64) OrderCount {
	o := orderedPop{PopTime: h.PopTime, Invisible: h.Invisible, Offsets: slices.Clone(popped), LastUse: h.PopTime, AttemptID: attemptID}
	o.clock = t.cfg.offset()
	for i := 1; i < len(popped); i++ {
		o.Offsets[i] -= popped[0]
	}
	if old, exists := t.get(h.place()); attemptID != "" && attemptID == old.AttemptID {
		o.Repeats = old.Repeats
	} else if exists {
		o.Repeats = map[int64]int32{}
		for _, offset := range old.offsets() {
			if slices.Contains(popped, offset) {
				o.Repeats[offset] = old.Repeats[offset] + 1
			}
		}
	}
	t.put(h.place(), o)
	count := OrderCount{RetryMark: retrytopic.Version(h.Topic), Queue: h.Queue}
	if len(o.Repeats) == len(popped) {
		count.Least = slices.Min(slices.Collect(maps.Values(o.Repeats)))
	}
	for _, offset := range slices.Sorted(maps.Keys(o.Repeats)) {
		count.Repeats = append(count.Repeats, Repeat{offset, o.Repeats[offset]})
	}
	return count
}

// ack moves the group's offset to the first message that is still in flight. An ack
// of any pop but the last does nothing. If there is no last, Java commits past the
// message, which skips those before it and undoes a reset.
func (t *orders) ack(h *Handle, offset int64) error {
	committed, _ := t.cfg.Offsets.Get(h.Key, h.Queue)
	o, exists := t.get(h.place())
	if offset < committed || !exists || o.PopTime != h.PopTime {
		return nil
	}
	popped := o.offsets()
	i := slices.Index(popped, offset)
	if i < 0 {
		return protocol.Errorf(protocol.MessageIllegal, "the pop of that handle did not take offset %d", offset)
	}
	o.Acked |= 1 << i
	t.put(h.place(), o)
	next := popped[len(popped)-1] + 1
	for i, offset := range popped {
		if o.Acked&(1<<i) == 0 {
			next = min(next, offset)
		}
	}
	err := t.cfg.Offsets.Advance(h.Key, h.Queue, committed, max(committed, next))
	if !t.blocked(h.place(), "") {
		t.cfg.Waiters.WakeGroup(originKey(h.Key))
	}
	return err
}

// change sets when one message becomes visible. As in Java, the handle keeps its
// pop time, and is zero if the message is behind the group's offset.
func (t *orders) change(h *Handle, offset, invisible int64) Handle {
	if committed, _ := t.cfg.Offsets.Get(h.Key, h.Queue); offset < committed {
		return Handle{}
	}
	visibleAt := deadline(t.cfg.wall(), invisible)
	if o, _ := t.get(h.place()); o.PopTime == h.PopTime && slices.Contains(o.offsets(), offset) {
		visibleAt = deadline(t.now(&o), invisible)
		changed := map[int64]int64{}
		maps.Copy(changed, o.VisibleAt)
		changed[offset], o.VisibleAt = visibleAt, changed
		t.put(h.place(), o)
		if !t.blocked(h.place(), "") {
			t.cfg.Waiters.WakeGroup(originKey(h.Key))
		}
	}
	next := *h
	next.Invisible = visibleAt - h.PopTime
	return next
}

func (t *orders) flush() error {
	t.flushing.Lock()
	defer t.flushing.Unlock()
	file, changes := t.export()
	if changes == t.saved {
		return nil
	}
	// An entry that outlived its messages could let an ack skip those that take their place.
	_ = t.cfg.Appender.WaitDurable()
	if err := statefile.Save(t.cfg.FS, t.path, fastjson.Pretty.Marshal(&file)); err != nil {
		return fmt.Errorf("save ordered pops: %w", err)
	}
	t.saved = changes
	return nil
}

func (t *orders) export() (file orderFile, changes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	file = orderFile{map[string]map[int32]orderedPop{}, t.unknown}
	if _, step := t.cfg.Clock.Read(t.offset); step != 0 && len(t.last) > 0 {
		t.offset += step
		t.changes++
	}
	for at, o := range t.last {
		if now := t.now(&o); now-o.LastUse > orderLife && now >= o.freeAt() {
			t.drop(at)
			continue
		}
		name := at.String()
		if file.Table[name] == nil {
			file.Table[name] = map[int32]orderedPop{}
		}
		file.Table[name][at.Queue] = o.onWallClock(t.offset.Milliseconds())
	}
	return file, t.changes
}

package inspect

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// A Queue is the offsets whose records are in the log: from Min up to, but not including, Max.
type Queue struct {
	Topic string `json:"topic"`
	ID    int32  `json:"queue"`
	Min   int64  `json:"minOffset"`
	Max   int64  `json:"maxOffset"`
}

// Contents are the queues as a start would leave them.
type Contents struct {
	// Start and End are log offsets, and the times are store times, or 0.
	Start, End             int64
	OldestTime, NewestTime int64

	s      *Store
	queues map[store.QueueID]*content
}

type content struct {
	Queue
	// The files have the entries below filed. Of the rest, tail has those of readable topics.
	filed int64
	tail  []queue.Entry
}

// Contents finds the queues' bounds. Their files lag behind a broker that runs or
// has crashed, so it reads the log's tail too, and keeps 24 bytes for each record
// there whose topic is readable.
func (s *Store) Contents(readable func(topic string) bool) (*Contents, error) {
	if err := cmp.Or(s.readable(), s.StartError()); err != nil {
		return nil, err
	}
	c := &Contents{Start: s.log.Start(), End: s.End, s: s, queues: map[store.QueueID]*content{}}
	from := max(c.Start, s.Derived)
	s.meter.Begin("reading the queues", 0)
	set, _, err := queue.Load(s.fs, s.path(queueDir), s.Config.QueueFileSize, queue.Window{Start: c.Start, End: from, SizeKnown: true})
	if err != nil {
		return nil, err
	}
	defer set.Close()
	for _, q := range set.All() {
		first, end := q.Bounds()
		c.queues[store.QueueID{Topic: q.Topic, Queue: q.ID}] = &content{Queue: Queue{q.Topic, q.ID, first, end}, filed: end}
	}
	s.meter.Begin("reading the log's tail", s.End-from)
	_, err = s.walk(from, s.End, func(v message.View) error {
		c.add(v, readable)
		return nil
	}, func(Gap) error { return nil })
	if err != nil {
		return nil, err
	}
	return c, c.findTimes()
}

func (c *Contents) add(v message.View, readable func(string) bool) {
	c.NewestTime = max(c.NewestTime, v.StoreTime())
	id, n := store.QueueID{Topic: string(v.Topic()), Queue: v.Queue()}, v.QueueOffset()
	if !c.s.isQueued(v) {
		return
	}
	q := c.queues[id]
	if q == nil || (n != q.Max && (n == 0 || q.Min == q.Max)) {
		q = &content{Queue: Queue{id.Topic, id.Queue, n, n}, filed: n}
		c.queues[id] = q
	}
	if n < q.Max {
		return
	}
	q.Max++
	if readable(id.Topic) {
		q.tail = append(q.tail, queue.Entry{Offset: v.LogOffset(), Size: int32(len(v))})
	}
}

// isQueued reports whether a record should have an entry in its queue.
func (s *Store) isQueued(v message.View) bool {
	const most = 1 << 56 // so that an entry's place in its files is a number
	return v.SysFlag().Queued() && v.LogOffset() >= s.Deleted[string(v.Topic())] &&
		v.Queue() >= 0 && v.QueueOffset() >= 0 && v.QueueOffset() < most && queue.SafeTopic(string(v.Topic()))
}

func (c *Contents) findTimes() error {
	newest := int64(-1)
	for id, q := range c.queues {
		if c.NewestTime == 0 && q.filed > q.Min {
			e, err := (&entries{s: c.s, id: id, ahead: 1}).at(q.filed - 1)
			if err != nil {
				return err
			}
			newest = max(newest, e.Offset)
		}
	}
	var errs [2]error
	c.OldestTime, errs[0] = c.timeAt(c.s.log.RecordOffset(c.Start))
	if c.NewestTime == 0 {
		c.NewestTime, errs[1] = c.timeAt(newest)
	}
	return errors.Join(errs[:]...)
}

// timeAt returns 0 where there is no record.
func (c *Contents) timeAt(offset int64) (int64, error) {
	v, err := c.s.log.RecordAt(offset, c.End)
	if errors.Is(err, commitlog.ErrNoRecord) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return v.StoreTime(), nil
}

// Queues returns them all, by topic and number.
func (c *Contents) Queues() []Queue {
	all := make([]Queue, 0, len(c.queues))
	for _, id := range slices.SortedFunc(maps.Keys(c.queues), compareIDs) {
		all = append(all, c.queues[id].Queue)
	}
	return all
}

// Read visits the records of a readable topic's queue from an offset on, and passes
// over those that are damaged or have expired meanwhile.
func (c *Contents) Read(id store.QueueID, from int64, visit func(message.View) error) error {
	q := c.queues[id]
	if q == nil {
		return nil
	}
	c.s.meter.Begin("reading "+id.Topic, 0)
	files := entries{s: c.s, id: id, ahead: 1024}
	for n := max(from, q.Min); n < q.filed+int64(len(q.tail)); n++ {
		var e queue.Entry
		var err error
		if n >= q.filed {
			e = q.tail[n-q.filed]
		} else if e, err = files.at(n); err != nil {
			return err
		}
		v, err := c.s.recordOf(e, c.End)
		if v != nil && v.QueueOffset() == n && string(v.Topic()) == id.Topic {
			err = visit(v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// recordOf returns the whole record that an entry points at, or nil.
func (s *Store) recordOf(e queue.Entry, limit int64) (message.View, error) {
	if isBlank(e) || e.Offset >= limit {
		return nil, nil
	}
	v, err := s.log.RecordAt(e.Offset, min(limit, s.log.FrameEnd(e.Offset, int(e.Size))))
	if errors.Is(err, commitlog.ErrNoRecord) || (err == nil && len(v) != int(e.Size)) {
		return nil, nil
	}
	return v, err
}

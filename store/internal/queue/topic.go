package queue

import (
	"maps"
	"slices"
)

// topic is the queues of one topic. Their numbers nearly always run from 0, and index a
// slice. Any that would leave the slice mostly empty are in a map.
type topic struct {
	name   string
	count  int
	dense  []*Queue
	sparse map[int32]*Queue
}

func (t *topic) get(id int32) *Queue {
	switch {
	case t == nil:
		return nil
	case uint(id) < uint(len(t.dense)):
		return t.dense[id]
	}
	return t.sparse[id]
}

// add takes a queue whose number is free.
func (t *topic) add(q *Queue) {
	t.count++
	if int(q.ID) >= len(t.dense) && int(q.ID)/8 <= t.count {
		t.grow(max(int(q.ID)+1, 2*len(t.dense)))
	}
	if int(q.ID) < len(t.dense) {
		t.dense[q.ID] = q
		return
	}
	if t.sparse == nil {
		t.sparse = map[int32]*Queue{}
	}
	t.sparse[q.ID] = q
}

func (t *topic) grow(size int) {
	t.dense = append(t.dense, make([]*Queue, size-len(t.dense))...)
	for id, q := range t.sparse {
		if int(id) < size {
			t.dense[id] = q
			delete(t.sparse, id)
		}
	}
	if len(t.sparse) == 0 {
		t.sparse = nil
	}
}

func (t *topic) remove(id int32) {
	t.count--
	if int(id) < len(t.dense) {
		t.dense[id] = nil
	}
	delete(t.sparse, id)
}

// appendTo adds the queues in the order of their numbers.
func (t *topic) appendTo(dst []*Queue) []*Queue {
	if t == nil {
		return dst
	}
	for _, q := range t.dense {
		if q != nil {
			dst = append(dst, q)
		}
	}
	if t.sparse != nil {
		for _, id := range slices.Sorted(maps.Keys(t.sparse)) {
			dst = append(dst, t.sparse[id])
		}
	}
	return dst
}

// Of returns a topic's queues, in the order of their numbers.
func (s *Set) Of(topic string) []*Queue {
	s.tableMu.RLock()
	defer s.tableMu.RUnlock()
	return s.topics[topic].appendTo(nil)
}

// All returns every queue, by topic and number. It locks the table for one topic at a
// time, so that an appender with a new queue does not wait for long.
func (s *Set) All() []*Queue {
	s.tableMu.RLock()
	names := slices.Collect(maps.Keys(s.topics))
	s.tableMu.RUnlock()
	slices.Sort(names)
	all := make([]*Queue, 0, s.Len())
	for _, name := range names {
		s.tableMu.RLock()
		all = s.topics[name].appendTo(all)
		s.tableMu.RUnlock()
	}
	return all
}

// DropBefore forgets those of a topic's queues whose records all end by an offset
// in the log. It is for the appender.
func (s *Set) DropBefore(topic string, offset int64) {
	for _, q := range s.Of(topic) {
		if q.logEnd <= offset {
			s.DropQueue(q)
		}
	}
}

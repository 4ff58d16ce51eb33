package queue

import (
	"hash/fnv"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Set is all the queues of a store. It has one appender at a time, who alone
// adds entries and makes or drops queues. Anyone may read, Write and Sync.
//
// Lock order: writeMu, a Queue's mu, dirtyMu.
type Set struct {
	fs      vfs.FS
	dir     string
	perFile int64 // entries

	tableMu sync.RWMutex // the appender reads without it
	topics  map[string]map[int32]*Queue

	pending atomic.Int64 // bytes in tails
	listed  atomic.Int64 // the length of dirty when it last grew

	dirtyMu  sync.Mutex
	dirty    []*Queue
	removals map[string]bool // directories of dropped queues

	writeMu  sync.Mutex
	unsynced map[*Queue]span

	handles [openFiles]handle
}

// span is the offsets that were written since the last sync.
type span struct {
	from, to int64
	newNames bool
}

// SafeTopic reports whether a name can be one directory under the set's. Java
// keeps topics named after clusters and hosts, so this allows more than clients may use.
func SafeTopic(name string) bool {
	return len(name) <= 255 && name != "." && filepath.IsLocal(name) &&
		!strings.ContainsFunc(name, func(c rune) bool { return c < ' ' || c == '/' || c == '\\' })
}

func (s *Set) fileStart(offset int64) int64 { return offset - offset%s.perFile }

// FileEnd returns the offset after the last entry of the file that holds offset.
func (s *Set) FileEnd(offset int64) int64 { return s.fileStart(offset) + s.perFile }

// Pending returns the bytes that wait for Write.
func (s *Set) Pending() int64 { return s.pending.Load() }

// Listed returns about how many queues have had entries lately.
func (s *Set) Listed() int64 { return s.listed.Load() }

// Get returns a queue, or nil.
func (s *Set) Get(topic string, id int32) *Queue {
	s.tableMu.RLock()
	defer s.tableMu.RUnlock()
	return s.topics[topic][id]
}

// All returns every queue, in no order.
func (s *Set) All() []*Queue {
	s.tableMu.RLock()
	defer s.tableMu.RUnlock()
	var all []*Queue
	for _, queues := range s.topics {
		for _, q := range queues {
			all = append(all, q)
		}
	}
	return all
}

// Ensure returns a queue, making it in memory if need be, or nil if its name can't be a path.
func (s *Set) Ensure(topic []byte, id int32) *Queue {
	if q := s.topics[string(topic)][id]; q != nil {
		return q
	}
	if id < 0 || !SafeTopic(string(topic)) {
		return nil
	}
	return s.put(string(topic), id, 0)
}

func (s *Set) put(topic string, id int32, first int64) *Queue {
	name := fnv.New64a()
	_, _ = name.Write(strconv.AppendInt([]byte(topic+"/"), int64(id), 10)) // never fails
	q := &Queue{
		Topic: topic, ID: id, set: s, serial: mix(name.Sum64()),
		min: first, visible: first, written: first, end: first, unpadded: first > 0,
	}
	s.tableMu.Lock()
	defer s.tableMu.Unlock()
	if s.topics[topic] == nil {
		s.topics[topic] = map[int32]*Queue{}
	}
	s.topics[topic][id] = q
	return q
}

// Restart replaces q with an empty queue whose first entry gets the given offset.
func (s *Set) Restart(q *Queue, first int64) *Queue {
	s.drop(q)
	s.scheduleRemoval(q.dir())
	return s.put(q.Topic, q.ID, first)
}

// Drop forgets a topic, and reports whether it had queues. The next Write removes its files.
func (s *Set) Drop(topic string) bool {
	s.tableMu.Lock()
	queues := s.topics[topic]
	delete(s.topics, topic)
	s.tableMu.Unlock()
	for _, q := range queues {
		s.drop(q)
	}
	if queues != nil {
		s.scheduleRemoval(filepath.Join(s.dir, topic))
	}
	return queues != nil
}

func (s *Set) drop(q *Queue) {
	q.mu.Lock()
	s.pending.Add(-int64(len(q.tail)))
	q.dropped, q.tail = true, nil
	q.mu.Unlock()
	s.closeHandle(q)
}

func (s *Set) scheduleRemoval(dir string) {
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	if s.removals == nil {
		s.removals = map[string]bool{}
	}
	s.removals[dir] = true
}

func (s *Set) list(queues ...*Queue) {
	s.dirtyMu.Lock()
	defer s.dirtyMu.Unlock()
	s.dirty = append(s.dirty, queues...)
	s.listed.Store(int64(len(s.dirty)))
}

// Digest sums up the bounds of every queue, so that a lost or shortened one is
// noticed at the next start. It is never 0. It is for the appender.
func (s *Set) Digest() uint64 {
	var sum uint64
	for _, queues := range s.topics {
		for _, q := range queues {
			if !q.Empty() {
				sum += mix(mix(q.serial+uint64(q.min)) + uint64(q.end))
			}
		}
	}
	return sum | 1
}

// LogEnd returns the offset after the last byte that any queue points to, which need
// not be a boundary of the log. It is for the appender.
func (s *Set) LogEnd() (end int64) {
	for _, q := range s.All() {
		end = max(end, q.logEnd)
	}
	return end
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// Reaches reports whether a queue has an entry for a record at or past a log offset. It is for the appender.
func (s *Set) Reaches(topic []byte, id int32, logOffset int64) bool {
	q := s.topics[string(topic)][id]
	return q != nil && q.logEnd > logOffset
}

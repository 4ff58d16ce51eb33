package queue

import (
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Set is all the queues of a store. It has one appender at a time, who alone
// adds entries and makes or drops queues. Anyone may read, Write and Sync.
//
// Lock order: writeMu, a Queue's mu, then dirtyMu or filesMu.
type Set struct {
	fs      vfs.FS
	dir     string
	perFile int64 // entries

	tableMu  sync.RWMutex // the appender reads without it
	topics   map[string]*topic
	count    atomic.Int64 // of queues
	logStart atomic.Int64 // every queue's first offset is right for a log that starts here
	digest   uint64       // the appender's

	added, removed atomic.Int64 // entries that have come to tails, and left them
	listed         atomic.Int64 // the length of dirty

	dirtyMu  sync.Mutex
	dirty    []dirtyQueue
	removals map[string]bool    // directories of dropped queues
	damaged  map[*Queue][]int64 // see TakeDamage

	writeMu   sync.Mutex
	unchecked []*Queue
	checks    atomic.Int64 // that writes have made since the last Check

	// Several goroutines may work for the holder of writeMu. They share these under filesMu.
	filesMu  sync.Mutex
	unsynced map[*Queue]span
	stale    map[*Queue][]string // files that Trim removes
	buffered []*Queue            // written, and left with a buffer

	handles [openFiles]handle
}

func newSet(fsys vfs.FS, dir string, fileSize int64) *Set {
	return &Set{
		fs: fsys, dir: dir, perFile: fileSize / EntrySize, topics: map[string]*topic{},
		damaged: map[*Queue][]int64{}, unsynced: map[*Queue]span{}, stale: map[*Queue][]string{},
	}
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

// Pending returns how many entries wait in tails.
func (s *Set) Pending() int64 {
	removed := s.removed.Load()
	return s.added.Load() - removed
}

// Added returns how many entries have been added in all.
func (s *Set) Added() int64 { return s.added.Load() }

// Len returns the number of queues.
func (s *Set) Len() int { return int(s.count.Load()) }

// Get returns a queue, or nil.
func (s *Set) Get(topic string, id int32) *Queue {
	s.tableMu.RLock()
	defer s.tableMu.RUnlock()
	return s.topics[topic].get(id)
}

// Ensure returns a queue, making it in memory if need be, or nil if its name can't be a path.
func (s *Set) Ensure(topic []byte, id int32) *Queue {
	if q := s.topics[string(topic)].get(id); q != nil {
		return q
	}
	if id < 0 || !SafeTopic(string(topic)) {
		return nil
	}
	return s.put(string(topic), id, 0)
}

// put makes a queue, in place of any that has its name.
func (s *Set) put(name string, id int32, first int64) *Queue {
	s.tableMu.Lock()
	defer s.tableMu.Unlock()
	t := s.topics[name]
	if t == nil {
		t = &topic{name: name}
		s.topics[name] = t
	}
	if t.get(id) != nil {
		t.remove(id)
	}
	q := &Queue{
		Topic: t.name, ID: id, set: s, serial: serialOf(name, id),
		min: first, visible: first, written: first, end: first, unpadded: first > 0,
	}
	t.add(q)
	s.count.Add(1)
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
	queues := s.topics[topic].appendTo(nil)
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
	s.removed.Add(int64(q.tail.len()))
	q.dropped, q.tail = true, tail{}
	q.mu.Unlock()
	s.digest -= q.term()
	s.count.Add(-1)
	s.forgetDamage(q)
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

// LogEnd returns the offset after the last byte that any queue points to, which need
// not be a boundary of the log. It is for the appender.
func (s *Set) LogEnd() (end int64) {
	for _, q := range s.All() {
		end = max(end, q.logEnd)
	}
	return end
}

// Reaches reports whether a queue has an entry for a record at or past a log offset. It is for the appender.
func (s *Set) Reaches(topic []byte, id int32, logOffset int64) bool {
	q := s.topics[string(topic)].get(id)
	return q != nil && q.logEnd > logOffset
}

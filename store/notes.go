package store

import (
	"sort"
	"sync"
)

// Limits on what appends note for an indexer that has fallen behind.
const (
	maxNotedRecords = 1 << 15
	maxNotedHashes  = 1 << 17
)

// notes is what appends have worked out for the index, about an unbroken run of the log.
// It only spares the indexer a reading: what is not noted, that finds in the log.
type notes struct {
	from, to int64
	records  []notedRecord
	hashes   []int32
}

type notedRecord struct {
	offset, storeTime  int64
	size, keys, hashAt int32
}

func (n *notes) restart(at int64) { *n = notes{at, at, n.records[:0], n.hashes[:0]} }

// noteboard is where appends leave notes, and the indexer collects them.
type noteboard struct {
	mu sync.Mutex
	notes
}

// post notes a batch that took the log from start to end.
func (n *noteboard) post(b *Batch, start, end int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.records)+len(b.items) > maxNotedRecords || len(n.hashes)+len(b.hashes) > maxNotedHashes {
		return
	}
	if n.to != start {
		n.restart(start)
	}
	at := int32(len(n.hashes))
	for i := range b.items {
		it := &b.items[i]
		n.records = append(n.records, notedRecord{it.logOffset, b.storeTime, int32(it.to - it.from), it.keys, at})
		at += it.keys
	}
	n.hashes, n.to = append(n.hashes, b.hashes...), end
}

// collect swaps the board's notes for spent ones, whose memory it uses again.
func (n *noteboard) collect(spent *notes) {
	n.mu.Lock()
	defer n.mu.Unlock()
	spent.restart(n.to)
	n.notes, *spent = *spent, n.notes
}

// forgetNotes runs under indexMu and the gate, when the log's end moves back.
func (s *Store) forgetNotes() {
	s.board.collect(&s.indexer.notes)
	s.indexer.notes.restart(0)
}

// indexNoted indexes the noted records that come next and end by limit, if there are any.
func (s *Store) indexNoted(limit int64) error {
	x, n := s.index, &s.indexer.notes
	if n.to <= x.Next() {
		s.board.collect(n)
	}
	if x.Next() < n.from {
		return nil
	}
	next := x.Next()
	for _, r := range n.records[sort.Search(len(n.records), func(i int) bool { return n.records[i].offset >= next }):] {
		end := s.log.FrameEnd(r.offset, int(r.size))
		if end > limit {
			break
		}
		if err := x.Add(s.log.FrameStart(r.offset), r.offset, r.storeTime, n.hashes[r.hashAt:][:r.keys]); err != nil {
			return err
		}
		x.Advance(end)
	}
	return nil
}

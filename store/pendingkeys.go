package store

import (
	"sort"
	"sync"
)

// Limits on the keys that appends leave for an indexer that has fallen behind.
const (
	maxPendingRecords = 1 << 15
	maxPendingHashes  = 1 << 17
)

// keyRun is what appends have worked out for the index, about an unbroken run of the log.
// It only saves time: the indexer reads the log for whatever is not in a run.
type keyRun struct {
	from, to int64
	records  []pendingRecord
	hashes   []int32
}

type pendingRecord struct {
	offset, storeTime  int64
	size, keys, hashAt int32
}

func (n *keyRun) reset(at int64) { *n = keyRun{at, at, n.records[:0], n.hashes[:0]} }

// pendingKeys is where appends leave their keys, and the indexer collects them.
type pendingKeys struct {
	mu sync.Mutex
	keyRun
}

// add takes the keys of a batch that took the log from start to end.
func (n *pendingKeys) add(b *Batch, start, end int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.records)+len(b.items) > maxPendingRecords || len(n.hashes)+len(b.hashes) > maxPendingHashes {
		return
	}
	if n.to != start {
		n.reset(start)
	}
	at := int32(len(n.hashes))
	for i := range b.items {
		it := &b.items[i]
		n.records = append(n.records, pendingRecord{it.logOffset, b.storeTime, int32(it.to - it.from), it.keys, at})
		at += it.keys
	}
	n.hashes, n.to = append(n.hashes, b.hashes...), end
}

// swap exchanges the pending run for a spent one, whose memory it uses again.
func (n *pendingKeys) swap(spent *keyRun) {
	n.mu.Lock()
	defer n.mu.Unlock()
	spent.reset(n.to)
	n.keyRun, *spent = *spent, n.keyRun
}

// dropPendingKeys runs under indexMu and appendMu, when the log's end moves back.
func (s *Store) dropPendingKeys() {
	s.pendingKeys.swap(&s.indexer.run)
	s.indexer.run.reset(0)
}

// indexPending indexes the pending records that come next and end by limit, if there are any.
func (s *Store) indexPending(limit int64) error {
	x, n := s.index, &s.indexer.run
	if n.to <= x.Next() {
		s.pendingKeys.swap(n)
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

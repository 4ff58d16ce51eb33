package catalog

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"sync/atomic"
)

const minCells = 64

// index is a hash table with one writer at a time, whose readers take no lock.
//
// It probes linearly, and at most half of its cells are in use. A node never changes: the
// writer stores another in its cell. A removal leaves a node with no entry, so that no probe
// ends early. When the cells fill up, the live nodes move to a new array, and a reader that
// still holds the old one sees the table as it was a moment ago.
type index[E any] struct {
	seed  maphash.Seed
	cells atomic.Pointer[[]atomic.Pointer[node[E]]]
	live  atomic.Int64
	used  int // cells, with those of removed entries
}

type node[E any] struct {
	hash  uint64
	name  string
	entry *E // nil once removed
}

func newIndex[E any]() *index[E] {
	x := &index[E]{seed: maphash.MakeSeed()}
	x.cells.Store(new(make([]atomic.Pointer[node[E]], minCells)))
	return x
}

// probe returns the cell that has a name, or else the free one where it belongs.
func probe[E any, N string | []byte](cells []atomic.Pointer[node[E]], hash uint64, name N) (*atomic.Pointer[node[E]], *E) {
	for i := hash; ; i++ {
		cell := &cells[i&uint64(len(cells)-1)]
		switch n := cell.Load(); {
		case n == nil:
			return cell, nil
		case n.hash == hash && n.name == string(name):
			return cell, n.entry
		}
	}
}

func (x *index[E]) get(name string) *E {
	_, entry := probe(*x.cells.Load(), maphash.String(x.seed, name), name)
	return entry
}

func (x *index[E]) lookup(name []byte) *E {
	_, entry := probe(*x.cells.Load(), maphash.Bytes(x.seed, name), name)
	return entry
}

// set stores an entry, or removes it if that is nil.
func (x *index[E]) set(name string, entry *E) {
	hash := maphash.String(x.seed, name)
	cell, old := probe(*x.cells.Load(), hash, name)
	switch {
	case old == nil && entry == nil:
		return
	case old == nil:
		x.live.Add(1)
	case entry == nil:
		x.live.Add(-1)
	}
	if cell.Swap(&node[E]{hash, name, entry}) == nil {
		x.used++
	}
	if 2*x.used > len(*x.cells.Load()) {
		x.rebuild()
	}
}

func (x *index[E]) rebuild() {
	x.used = int(x.live.Load())
	old, cells := *x.cells.Load(), make([]atomic.Pointer[node[E]], max(minCells, 1<<bits.Len(uint(3*x.used))))
	for i := range old {
		if n := old[i].Load(); n != nil && n.entry != nil {
			cell, _ := probe(cells, n.hash, n.name)
			cell.Store(n)
		}
	}
	x.cells.Store(&cells)
}

// all yields each entry that is there throughout, once, and may yield those that come or go meanwhile.
func (x *index[E]) all() iter.Seq2[string, *E] {
	return func(yield func(string, *E) bool) {
		cells := *x.cells.Load()
		for i := range cells {
			if n := cells[i].Load(); n != nil && n.entry != nil && !yield(n.name, n.entry) {
				return
			}
		}
	}
}

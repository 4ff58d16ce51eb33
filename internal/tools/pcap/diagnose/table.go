package diagnose

import (
	"iter"

	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/queue"
)

// A table holds up to maxEntries values, and forgets the one that was used longest ago.
type table[K comparable, V any] struct {
	entries map[K]*entry[K, V]
	order   queue.List[*entry[K, V]]
	// forget is told of a value that had to make room. It may be nil.
	forget func(*V)
}

type entry[K comparable, V any] struct {
	key   K
	value V
	link  queue.Link[*entry[K, V]]
}

// newTable returns a table whose overflow is reported as a loss of what.
func newTable[K comparable, V any](l *losses, what string) *table[K, V] {
	return &table[K, V]{forget: func(*V) { l.forgot(what) }}
}

// peek returns a key's value, or nil.
func (t *table[K, V]) peek(key K) *V {
	if e := t.entries[key]; e != nil {
		return &e.value
	}
	return nil
}

// use returns a key's value, which is a zero one if the key is new.
func (t *table[K, V]) use(key K) *V {
	e := t.entries[key]
	if e == nil {
		if t.entries == nil {
			t.entries = map[K]*entry[K, V]{}
		} else if len(t.entries) == maxEntries {
			t.evict()
		}
		e = &entry[K, V]{key: key}
		e.link.Item, t.entries[key] = e, e
	}
	t.order.Push(&e.link)
	return &e.value
}

// evict forgets the value that was used longest ago. The table must not be empty.
func (t *table[K, V]) evict() {
	oldest := t.order.First().Item
	t.remove(oldest.key)
	if t.forget != nil {
		t.forget(&oldest.value)
	}
}

func (t *table[K, V]) remove(key K) {
	if e := t.entries[key]; e != nil {
		e.link.Remove()
		delete(t.entries, key)
	}
}

// all yields the entries, beginning with the one that was used longest ago.
func (t *table[K, V]) all() iter.Seq2[K, *V] {
	return func(yield func(K, *V) bool) {
		for k := t.order.First(); k != nil && yield(k.Item.key, &k.Item.value); k = k.Next() {
			continue
		}
	}
}

// findings holds one finding for each of the first maxCauses subjects.
type findings[K comparable, V any] struct {
	losses   *losses
	subjects []K
	values   map[K]*V
}

func newFindings[K comparable, V any](l *losses) *findings[K, V] {
	return &findings[K, V]{losses: l, values: map[K]*V{}}
}

// about returns a subject's finding, and whether it is new. Beyond the limit it
// returns one that is not kept, and not called new.
func (f *findings[K, V]) about(subject K) (finding *V, isNew bool) {
	if finding = f.values[subject]; finding != nil {
		return finding, false
	}
	if len(f.subjects) == maxCauses {
		f.losses.causes = true
		return new(V), false
	}
	finding = new(V)
	f.subjects, f.values[subject] = append(f.subjects, subject), finding
	return finding, true
}

func (f *findings[K, V]) all() iter.Seq2[K, *V] {
	return func(yield func(K, *V) bool) {
		for _, subject := range f.subjects {
			if !yield(subject, f.values[subject]) {
				return
			}
		}
	}
}

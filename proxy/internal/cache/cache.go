// Package cache keeps what a proxy has asked of name servers and brokers.
package cache

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/goddard-mq/goddard/protocol"
)

const (
	// A value is used as it is while it is fresh. Until it is stale it is used while a new one is fetched.
	fresh, stale = 2 * time.Second, 6 * time.Second
	// stalePatience is how long a caller waits for a new value when there is a stale one.
	stalePatience = 500 * time.Millisecond
	fetchPatience = 3 * time.Second
	// MaxEntries limits a Table. Beyond it, each new entry displaces another.
	MaxEntries = 100_000
)

// A Table holds values by name. A refusal by the server is never kept, and removes the
// name's value. If the server cannot be reached, the last value stands, however old.
type Table[V any] struct {
	life    context.Context
	fetches singleflight.Group

	mu      sync.RWMutex
	entries map[string]entry[V]
}

type entry[V any] struct {
	value V
	at    time.Time
}

// Fetch asks a server for a value.
type Fetch[V any] func(ctx context.Context, name string) (V, error)

// New returns an empty Table, whose fetches end with life.
func New[V any](life context.Context) *Table[V] {
	return &Table[V]{life: life, entries: map[string]entry[V]{}}
}

// Get returns a name's value, which nobody may change.
func (t *Table[V]) Get(ctx context.Context, name string, fetch Fetch[V]) (V, error) {
	t.mu.RLock()
	e, known := t.entries[name]
	t.mu.RUnlock()
	age := time.Since(e.at)
	if known && age < fresh {
		return e.value, nil
	}
	fetched := t.fetches.DoChan(name, func() (any, error) { return t.refresh(name, fetch) })
	if known && age < stale {
		return e.value, nil
	}
	var giveUp <-chan time.Time
	if known {
		giveUp = time.After(stalePatience)
	}
	select {
	case result := <-fetched:
		return result.Val.(V), result.Err
	case <-giveUp:
		return e.value, nil
	case <-ctx.Done():
		return e.value, ctx.Err()
	}
}

func (t *Table[V]) refresh(name string, fetch Fetch[V]) (V, error) {
	ctx, cancel := context.WithTimeout(t.life, fetchPatience)
	defer cancel()
	value, err := fetch(ctx, name)

	t.mu.Lock()
	defer t.mu.Unlock()
	last, known := t.entries[name]
	if _, refused := errors.AsType[*protocol.Error](err); refused || err != nil && !known {
		delete(t.entries, name)
		return value, err
	}
	if err != nil {
		value = last.value
	}
	if !known && len(t.entries) >= MaxEntries {
		for other := range t.entries {
			delete(t.entries, other)
			break
		}
	}
	t.entries[name] = entry[V]{value, time.Now()}
	return value, nil
}

// Last returns a name's value, however old, without asking for it.
func (t *Table[V]) Last(name string) (value V, known bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	e, known := t.entries[name]
	return e.value, known
}

// Doubt has the next Get of a name wait for a new value.
func (t *Table[V]) Doubt(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e, known := t.entries[name]; known {
		t.entries[name] = entry[V]{value: e.value}
	}
}

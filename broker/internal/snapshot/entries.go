package snapshot

import (
	"fmt"

	"github.com/goddard-mq/goddard/broker/internal/changes"
)

// Entries describes a table T that is mainly a map of named entries E, such as topics.
type Entries[T, E any] struct {
	Plural string // what an error calls them
	Max    int
	Of     func(*T) map[string]E
	Name   func(E) string
	Key    func(name string) changes.Key
	// Successor returns the table's next version, with a map of its own.
	Successor func(*T) *T
}

// Put stores all of the entries that pick returns, given those in the file, or none.
// It returns those that it stored. A table that is over the limit already, as Java may
// have left it, can be changed but cannot grow.
func (e Entries[T, E]) Put(f *File[T], log *changes.Log, pick func(old map[string]E) ([]E, error)) ([]E, error) {
	var picked []E
	changed, err := f.Change(log, func(old *T) (_ *T, keys []changes.Key, err error) {
		picked, err = pick(e.Of(old))
		if err != nil || len(picked) == 0 {
			return nil, nil, err
		}
		next := e.Successor(old)
		for _, entry := range picked {
			e.Of(next)[e.Name(entry)] = entry
			keys = append(keys, e.Key(e.Name(entry)))
		}
		if len(e.Of(next)) > max(e.Max, len(e.Of(old))) {
			return nil, nil, fmt.Errorf("a broker holds at most %d %s", e.Max, e.Plural)
		}
		return next, keys, nil
	})
	if !changed {
		return nil, err
	}
	return picked, nil
}

package snapshot

import "fmt"

// Entries describes a table T that is mainly a map of named entries E, such as topics.
type Entries[T, E any] struct {
	Plural string // what an error calls them
	Max    int
	Of     func(*T) map[string]E
	Name   func(E) string
	// Successor returns the table's next version, with a map of its own.
	Successor func(*T) *T
}

// Put stores all of the entries that pick returns, given those in the file, or none.
// It returns those that it stored. A table that is over the limit already, as Java may
// have left it, can be changed but cannot grow.
func (e Entries[T, E]) Put(f *File[T], pick func(old map[string]E) ([]E, error)) ([]E, error) {
	var picked []E
	changed, err := f.Update(func(old *T) (_ *T, err error) {
		picked, err = pick(e.Of(old))
		if err != nil || len(picked) == 0 {
			return nil, err
		}
		next := e.Successor(old)
		for _, entry := range picked {
			e.Of(next)[e.Name(entry)] = entry
		}
		if len(e.Of(next)) > max(e.Max, len(e.Of(old))) {
			return nil, fmt.Errorf("a broker holds at most %d %s", e.Max, e.Plural)
		}
		return next, nil
	})
	if !changed {
		return nil, err
	}
	return picked, nil
}

package catalog

import "github.com/goddard-mq/goddard/protocol/body"

// Adopt makes an edit that a slave has from its master, unless the table is like that already.
// same compares two entries.
func (t *Table[T, E]) Adopt(entries map[string]*E, whole bool, version *body.DataVersion, same func(a, b *E) bool) (changed bool, err error) {
	return t.Change(func() (*Edit[E], error) {
		differs := t.format.Versioned && (version == nil || *version != t.Version())
		present := 0
		for name, entry := range entries {
			old := t.Get(name)
			if old != nil && entry != nil {
				present++
				differs = differs || !same(old, entry)
			} else if old != entry {
				differs = true
			}
		}
		if !differs && (!whole || present == t.Len()) {
			return nil, nil
		}
		return &Edit[E]{Entries: entries, Whole: whole, Version: version}, nil
	})
}

package catalog

// Saving a change, in part or whole. Table.changing is held throughout.

import (
	"errors"
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

func (t *Table[T, E]) save(edit *Edit[E]) error {
	t.touched = true
	err := statefile.ErrCannotPatch
	if t.layout != nil && !edit.Whole && t.place(edit) {
		err = t.pair.Apply(t.layout.takePatches())
		if errors.Is(err, statefile.ErrCannotPatch) && !t.warned {
			t.warned = true
			t.log.Warn("writing a whole table for one change", "cause", err)
		}
	}
	if errors.Is(err, statefile.ErrCannotPatch) {
		err = t.rewrite(edit)
	}
	if err != nil {
		t.layout, t.pair = nil, nil // nobody knows what the files hold, so the next change replaces them
	}
	return err
}

// place puts an edit into the layout, and reports whether that is still fit for use.
func (t *Table[T, E]) place(edit *Edit[E]) bool {
	for _, name := range slices.Sorted(maps.Keys(edit.Entries)) {
		for i, section := range t.format.Sections {
			var value any
			if entry := edit.Entries[name]; entry != nil {
				value = section.Value(entry)
			}
			if !t.layout.set(i, name, value) {
				return false
			}
		}
	}
	if t.format.Versioned {
		t.layout.setVersion(edit.Version)
	}
	return !t.layout.isBloated()
}

// rewrite saves the table as it will be after an edit.
func (t *Table[T, E]) rewrite(edit *Edit[E]) (err error) {
	get := func(name string) *E {
		if entry, edited := edit.Entries[name]; edited {
			return entry
		}
		return t.Get(name)
	}
	names := slices.Collect(maps.Keys(edit.Entries))
	for name := range t.Entries() {
		names = append(names, name)
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return get(name) == nil })
	version := edit.Version
	if !t.format.Versioned {
		version = nil
	}
	var text []byte
	text, t.layout = layOut(t.format.Sections, names, get, version, t.unknown)
	t.pair, err = statefile.NewPair(t.fs, t.path, text)
	return err
}

// Close leaves a file that has changed as Java would write it. The file is complete without
// that, so a failure is only logged.
func (t *Table[T, E]) Close() {
	t.changing.Lock()
	defer t.changing.Unlock()
	if !t.touched {
		return
	}
	t.touched, t.layout, t.pair = false, nil, nil
	table, _ := t.Snapshot()
	if err := statefile.Save(t.fs, t.path, fastjson.Pretty.Marshal(table)); err != nil {
		t.log.Warn("cannot tidy a table's file, which is complete as it is", "error", err)
	}
}

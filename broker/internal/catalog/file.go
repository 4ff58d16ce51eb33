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

// sources returns the file's maps as they will be after an edit.
func (t *Table[T, E]) sources(edit *Edit[E]) (sources []source) {
	for _, section := range t.format.Sections {
		sources = append(sources, source{section.Name, func(name string) any {
			entry, edited := edit.Entries[name]
			if !edited {
				entry = t.Get(name)
			}
			if entry == nil {
				return nil
			}
			return section.Value(entry)
		}, section.Row})
	}
	return sources
}

// place puts an edit into the layout, and reports whether that is still fit for use.
func (t *Table[T, E]) place(edit *Edit[E]) bool {
	names := slices.Sorted(maps.Keys(edit.Entries))
	for i, s := range t.sources(edit) {
		for _, name := range names {
			if !t.layout.set(i, s, name) {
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
	names := slices.Collect(maps.Keys(edit.Entries))
	for name := range t.Entries() {
		names = append(names, name)
	}
	slices.Sort(names)
	version := edit.Version
	if !t.format.Versioned {
		version = nil
	}
	var text []byte
	text, t.layout = layOut(t.sources(edit), slices.Compact(names), version, t.unknown)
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

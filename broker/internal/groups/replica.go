package groups

// Copying the table from a master.

import (
	"iter"
	"maps"
	"reflect"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Key names a group among the changes to metadata.
func Key(name string) changes.Key { return changes.Key{Kind: changes.Group, Group: name} }

// Names yields each name that has a Copy. One that comes or goes meanwhile may be left out.
func (t *Table) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range t.file.Entries() {
			if !yield(name) {
				return
			}
		}
	}
}

// Export returns a name's Copy, whose parts nobody may change.
func (t *Table) Export(name string) (c Copy, exists bool) {
	if entry := t.file.Get(name); entry != nil {
		return *entry, true
	}
	return Copy{Name: name}, false
}

// Replace makes a master's table this one.
func (t *Table) Replace(table body.GroupTable) error {
	_, err := t.file.Adopt(entriesOf(&table), true, &table.DataVersion, same)
	return err
}

// Adopt makes a master's changes.
func (t *Table) Adopt(patch changes.Patch[Copy]) error {
	if patch.IsEmpty() {
		return nil
	}
	entries := map[string]*Copy{}
	for _, key := range patch.Remove {
		entries[key.Group] = nil
	}
	for _, c := range patch.Put {
		entries[c.Name] = c.entry()
	}
	_, err := t.file.Adopt(entries, patch.Whole, patch.Version, same)
	return err
}

func same(a, b *Copy) bool {
	return maps.Equal(a.Forbidden, b.Forbidden) && reflect.DeepEqual(a.Settings, b.Settings)
}

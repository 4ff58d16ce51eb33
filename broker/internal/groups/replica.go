package groups

// Copying the table from a master.

import (
	"iter"
	"maps"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Key names a group among the changes to metadata.
func Key(name string) changes.Key { return changes.Key{Kind: changes.Group, Group: name} }

// A Copy is all that the table has under one name. A name can be banned from topics
// without being a group's.
type Copy struct {
	Name      string            `fastjson:"name"`
	Settings  *body.GroupConfig `fastjson:"settings,omitzero"`
	Forbidden map[string]int32  `fastjson:"forbidden,omitzero"`
}

// Names yields each name that has a Copy.
func (t *Table) Names() iter.Seq[string] {
	table := t.All()
	return func(yield func(string) bool) {
		for name := range table.Groups {
			if !yield(name) {
				return
			}
		}
		for name := range table.Forbidden {
			if _, isGroup := table.Groups[name]; !isGroup && !yield(name) {
				return
			}
		}
	}
}

// Export returns a name's Copy.
func (t *Table) Export(name string) (c Copy, exists bool) {
	table := t.All()
	c = Copy{Name: name, Forbidden: table.Forbidden[name]}
	if group, isGroup := table.Groups[name]; isGroup {
		c.Settings = &group
	}
	return c, c.Settings != nil || len(c.Forbidden) > 0
}

// Replace makes a master's table this one.
func (t *Table) Replace(table body.GroupTable) error {
	_, err := t.file.Update(func(old *body.GroupTable) (*body.GroupTable, error) {
		table.Unknown = old.Unknown
		return &table, nil
	})
	return err
}

// Adopt makes a master's changes.
func (t *Table) Adopt(patch changes.Patch[Copy]) error {
	if patch.IsEmpty() {
		return nil
	}
	_, err := t.file.Update(func(old *body.GroupTable) (*body.GroupTable, error) {
		next := successor(old)
		next.Forbidden = map[string]map[string]int32{}
		if patch.Whole {
			clear(next.Groups)
		} else {
			maps.Copy(next.Forbidden, old.Forbidden)
		}
		for _, key := range patch.Remove {
			Copy{Name: key.Group}.putIn(next)
		}
		for _, c := range patch.Put {
			c.putIn(next)
		}
		if patch.Version != nil {
			next.DataVersion = *patch.Version
		}
		return next, nil
	})
	return err
}

func (c Copy) putIn(table *body.GroupTable) {
	delete(table.Groups, c.Name)
	delete(table.Forbidden, c.Name)
	if c.Settings != nil {
		table.Groups[c.Name] = *c.Settings
	}
	if len(c.Forbidden) > 0 {
		table.Forbidden[c.Name] = c.Forbidden
	}
}

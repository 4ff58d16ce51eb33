package topics

// Copying the table from a master.

import (
	"maps"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Key names a topic among the changes to metadata. The empty name stands for the table's version.
func Key(name string) changes.Key { return changes.Key{Kind: changes.Topic, Topic: name} }

// Replace makes a master's table this one.
func (t *Table) Replace(table body.TopicTable) error {
	_, err := t.file.Update(func(old *body.TopicTable) (*body.TopicTable, error) {
		table.Unknown = old.Unknown
		return &table, nil
	})
	return err
}

// Adopt makes a master's changes.
func (t *Table) Adopt(patch changes.Patch[body.TopicConfig]) (changed bool, err error) {
	if patch.IsEmpty() {
		return false, nil
	}
	return t.file.Update(func(old *body.TopicTable) (*body.TopicTable, error) {
		next := successor(old)
		if patch.Whole {
			clear(next.Topics)
		}
		for _, key := range patch.Remove {
			delete(next.Topics, key.Topic)
		}
		for _, topic := range patch.Put {
			next.Topics[topic.Name] = topic
		}
		if patch.Version != nil {
			next.DataVersion = *patch.Version
		}
		if next.DataVersion == old.DataVersion && maps.EqualFunc(next.Topics, old.Topics, same) {
			return nil, nil
		}
		return next, nil
	})
}

// AdvanceVersion gives the table a new version, of a master's epoch.
func (t *Table) AdvanceVersion(epoch int64) error {
	_, err := t.file.Change(t.changes, func(old *body.TopicTable) (*body.TopicTable, []changes.Key, error) {
		next := successor(old)
		next.DataVersion.StateVersion = epoch
		return next, []changes.Key{Key("")}, nil
	})
	return err
}

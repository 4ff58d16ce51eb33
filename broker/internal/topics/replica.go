package topics

// Copying the table from a master.

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Key names a topic among the changes to metadata. The empty name stands for the table's version.
func Key(name string) changes.Key { return changes.Key{Kind: changes.Topic, Topic: name} }

// Replace makes a master's table this one.
func (t *Table) Replace(table body.TopicTable) error {
	_, err := t.file.Adopt(entriesOf(table.Topics), true, &table.DataVersion, same)
	return err
}

// Adopt makes a master's changes.
func (t *Table) Adopt(patch changes.Patch[body.TopicConfig]) (changed bool, err error) {
	if patch.IsEmpty() {
		return false, nil
	}
	entries := map[string]*body.TopicConfig{}
	for _, key := range patch.Remove {
		entries[key.Topic] = nil
	}
	for _, topic := range patch.Put {
		entries[topic.Name] = &topic
	}
	return t.file.Adopt(entries, patch.Whole, patch.Version, same)
}

// AdvanceVersion gives the table a new version, of a master's epoch.
func (t *Table) AdvanceVersion(epoch int64) error {
	_, err := t.file.Change(func() (*edit, error) {
		version := t.Version().Next(time.Now())
		version.StateVersion = epoch
		return &edit{Version: &version, Keys: []changes.Key{Key("")}}, nil
	})
	return err
}

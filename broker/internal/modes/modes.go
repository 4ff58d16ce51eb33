// Package modes owns config/messageRequestMode.json, which says whether a group pulls
// or pops a topic whose queues the broker assigns.
package modes

import (
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"reflect"

	"github.com/goddard-mq/goddard/broker/internal/catalog"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

// MaxModes limits what requests may set.
const MaxModes = 200_000

// byGroup is the modes in one topic, which are one entry of the table.
type byGroup = map[string]body.ModeSetting

// Table is the request modes that operators have set.
type Table struct {
	file  *catalog.Table[body.ModeTable, byGroup]
	count int // of modes, which only a change reads or writes
}

// Open loads the modes of the store at root.
func Open(fs vfs.FS, log *slog.Logger, root string, changed *changes.Log) (*Table, error) {
	t := new(Table)
	var err error
	t.file, err = catalog.Open(fs, log, filepath.Join(root, "config", "messageRequestMode.json"), changed, catalog.Format[body.ModeTable, byGroup]{
		Sections: []catalog.Section[byGroup]{{Name: "messageRequestModeMap", Value: func(modes *byGroup) any { return modes }}},
		Load:     load, Join: join,
		Observe: func(_ string, old, next *byGroup) { t.count += len(modesOf(next)) - len(modesOf(old)) },
	})
	return t, err
}

func load(table *body.ModeTable) catalog.Content[byGroup] {
	content := catalog.Content[byGroup]{Entries: map[string]*byGroup{}, Unknown: table.Unknown}
	for topic, modes := range table.Modes {
		content.Entries[topic] = &modes
	}
	return content
}

func join(content catalog.Content[byGroup]) *body.ModeTable {
	table := &body.ModeTable{Modes: map[string]byGroup{}, Unknown: content.Unknown}
	for topic, modes := range content.Entries {
		table.Modes[topic] = *modes
	}
	return table
}

func modesOf(entry *byGroup) byGroup {
	if entry == nil {
		return nil
	}
	return *entry
}

// Get returns a group's mode in a topic, if that has been set.
func (t *Table) Get(topic, group string) (body.ModeSetting, bool) {
	setting, isSet := modesOf(t.file.Get(topic))[group]
	return setting, isSet
}

// All returns a copy of the table, which nobody may change. Its cost grows with the table.
func (t *Table) All() *body.ModeTable {
	table, _ := t.file.Snapshot()
	return table
}

// Set saves one group's mode in one topic.
func (t *Table) Set(setting body.ModeSetting) error {
	setting.Unknown = nil // only the file's unknown members are kept
	_, err := t.file.Change(func() (*catalog.Edit[byGroup], error) {
		if _, known := t.Get(setting.Topic, setting.Group); !known && t.count >= MaxModes {
			return nil, fmt.Errorf("a broker holds at most %d request modes", MaxModes)
		}
		modes := byGroup{}
		maps.Copy(modes, modesOf(t.file.Get(setting.Topic)))
		modes[setting.Group] = setting
		return &catalog.Edit[byGroup]{
			Entries: map[string]*byGroup{setting.Topic: &modes},
			Keys:    []changes.Key{{Kind: changes.Mode, Topic: setting.Topic, Group: setting.Group}},
		}, nil
	})
	return err
}

// Replace takes the master's table.
func (t *Table) Replace(table body.ModeTable) error {
	_, err := t.file.Adopt(load(&table).Entries, true, nil, same)
	return err
}

// Adopt makes a master's changes.
func (t *Table) Adopt(patch changes.Patch[body.ModeSetting]) error {
	if patch.IsEmpty() {
		return nil
	}
	entries := map[string]*byGroup{}
	edited := func(topic string) byGroup {
		if entries[topic] == nil {
			entries[topic] = &byGroup{}
			if !patch.Whole {
				maps.Copy(*entries[topic], modesOf(t.file.Get(topic)))
			}
		}
		return *entries[topic]
	}
	for _, key := range patch.Remove {
		delete(edited(key.Topic), key.Group)
	}
	for _, setting := range patch.Put {
		edited(setting.Topic)[setting.Group] = setting
	}
	for topic, modes := range entries {
		if len(*modes) == 0 {
			entries[topic] = nil
		}
	}
	_, err := t.file.Adopt(entries, patch.Whole, nil, same)
	return err
}

func same(a, b *byGroup) bool { return reflect.DeepEqual(*a, *b) }

// Close tidies the file.
func (t *Table) Close() { t.file.Close() }

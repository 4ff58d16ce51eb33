// Package modes owns config/messageRequestMode.json, which says whether a group pulls
// or pops a topic whose queues the broker assigns.
package modes

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/catalog"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

// MaxModes limits what requests may set.
const MaxModes = 200_000

type (
	content = catalog.Content[body.ModeSetting]
	edit    = catalog.Edit[body.ModeSetting]
)

// Table is the request modes that operators have set.
type Table struct {
	file *catalog.Table[body.ModeTable, body.ModeSetting]
}

// Open loads the modes of the store at root.
func Open(fs vfs.FS, log *slog.Logger, root string, changed *changes.Log) (*Table, error) {
	file, err := catalog.Open(fs, log, filepath.Join(root, "config", "messageRequestMode.json"), changed, catalog.Format[body.ModeTable, body.ModeSetting]{
		Load: load, Join: join,
		Sections: []catalog.Section[body.ModeSetting]{
			{Name: "messageRequestModeMap", Value: func(setting *body.ModeSetting) any { return setting }, Row: split},
		},
	})
	return &Table{file}, err
}

// nameOf names an entry. The length keeps any topic apart from any group.
func nameOf(topic, group string) string { return strconv.Itoa(len(topic)) + " " + topic + group }

// split undoes nameOf.
func split(name string) (topic, group string) {
	digits, both, _ := strings.Cut(name, " ")
	length, _ := strconv.Atoi(digits)
	return both[:length], both[length:]
}

func load(table *body.ModeTable) content {
	c := content{Entries: map[string]*body.ModeSetting{}, Unknown: table.Unknown}
	for topic, byGroup := range table.Modes {
		for group, setting := range byGroup {
			c.Entries[nameOf(topic, group)] = &setting
		}
	}
	return c
}

func join(c content) *body.ModeTable {
	table := &body.ModeTable{Modes: map[string]map[string]body.ModeSetting{}, Unknown: c.Unknown}
	for name, setting := range c.Entries {
		topic, group := split(name)
		if table.Modes[topic] == nil {
			table.Modes[topic] = map[string]body.ModeSetting{}
		}
		table.Modes[topic][group] = *setting
	}
	return table
}

// Get returns a group's mode in a topic, if that has been set.
func (t *Table) Get(topic, group string) (body.ModeSetting, bool) {
	if setting := t.file.Get(nameOf(topic, group)); setting != nil {
		return *setting, true
	}
	return body.ModeSetting{}, false
}

// All returns a copy of the table, which nobody may change. Its cost grows with the table.
func (t *Table) All() *body.ModeTable {
	table, _ := t.file.Snapshot()
	return table
}

// Set saves one group's mode in one topic.
func (t *Table) Set(setting body.ModeSetting) error {
	setting.Unknown = nil // only the file's unknown members are kept
	_, err := t.file.Change(func() (*edit, error) {
		name := nameOf(setting.Topic, setting.Group)
		if t.file.Get(name) == nil && t.file.Len() >= MaxModes {
			return nil, fmt.Errorf("a broker holds at most %d request modes", MaxModes)
		}
		return &edit{
			Entries: map[string]*body.ModeSetting{name: &setting},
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
	entries := map[string]*body.ModeSetting{}
	for _, key := range patch.Remove {
		entries[nameOf(key.Topic, key.Group)] = nil
	}
	for _, setting := range patch.Put {
		entries[nameOf(setting.Topic, setting.Group)] = &setting
	}
	_, err := t.file.Adopt(entries, patch.Whole, nil, same)
	return err
}

func same(a, b *body.ModeSetting) bool { return reflect.DeepEqual(a, b) }

// Close tidies the file.
func (t *Table) Close() { t.file.Close() }

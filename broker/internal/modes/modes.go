// Package modes owns config/messageRequestMode.json, which says whether a group pulls
// or pops a topic whose queues the broker assigns.
package modes

import (
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"reflect"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/snapshot"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

// MaxModes limits what requests may set.
const MaxModes = 200_000

// Table is the request modes that operators have set.
type Table struct {
	file    *snapshot.File[body.ModeTable]
	changes *changes.Log
}

// Open loads the modes of the store at root.
func Open(fs vfs.FS, log *slog.Logger, root string, changed *changes.Log) (*Table, error) {
	file, err := snapshot.Open(fs, log, filepath.Join(root, "config", "messageRequestMode.json"), func(table *body.ModeTable) {
		if table.Modes == nil {
			table.Modes = map[string]map[string]body.ModeSetting{}
		}
	})
	return &Table{file, changed}, err
}

// All returns the table, which nobody may change.
func (t *Table) All() *body.ModeTable { return t.file.Get() }

// Set saves one group's mode in one topic.
func (t *Table) Set(setting body.ModeSetting) error {
	setting.Unknown = nil // only the file's unknown members are kept
	_, err := t.file.Change(t.changes, func(old *body.ModeTable) (*body.ModeTable, []changes.Key, error) {
		if _, known := old.Modes[setting.Topic][setting.Group]; !known && count(old) >= MaxModes {
			return nil, nil, fmt.Errorf("a broker holds at most %d request modes", MaxModes)
		}
		byGroup := map[string]body.ModeSetting{}
		maps.Copy(byGroup, old.Modes[setting.Topic])
		byGroup[setting.Group] = setting
		next := *old
		next.Modes = maps.Clone(old.Modes)
		next.Modes[setting.Topic] = byGroup
		return &next, []changes.Key{{Kind: changes.Mode, Topic: setting.Topic, Group: setting.Group}}, nil
	})
	return err
}

func count(table *body.ModeTable) (n int) {
	for _, byGroup := range table.Modes {
		n += len(byGroup)
	}
	return n
}

// Replace takes the master's table.
func (t *Table) Replace(table body.ModeTable) error {
	_, err := t.file.Update(func(old *body.ModeTable) (*body.ModeTable, error) {
		if len(old.Modes)+len(table.Modes) == 0 || reflect.DeepEqual(old.Modes, table.Modes) {
			return nil, nil
		}
		next := body.ModeTable{Modes: map[string]map[string]body.ModeSetting{}, Unknown: old.Unknown}
		maps.Copy(next.Modes, table.Modes)
		return &next, nil
	})
	return err
}

// Adopt makes a master's changes.
func (t *Table) Adopt(patch changes.Patch[body.ModeSetting]) error {
	if patch.IsEmpty() {
		return nil
	}
	next := map[string]map[string]body.ModeSetting{}
	if !patch.Whole {
		for topic, byGroup := range t.All().Modes {
			next[topic] = maps.Clone(byGroup)
		}
	}
	for _, key := range patch.Remove {
		delete(next[key.Topic], key.Group)
		if len(next[key.Topic]) == 0 {
			delete(next, key.Topic)
		}
	}
	for _, setting := range patch.Put {
		if next[setting.Topic] == nil {
			next[setting.Topic] = map[string]body.ModeSetting{}
		}
		next[setting.Topic][setting.Group] = setting
	}
	return t.Replace(body.ModeTable{Modes: next})
}

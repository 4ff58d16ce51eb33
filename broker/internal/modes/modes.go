// Package modes owns config/messageRequestMode.json, which says whether a group pulls
// or pops a topic whose queues the broker assigns.
package modes

import (
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"reflect"

	"github.com/goddard-mq/goddard/broker/internal/snapshot"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

const maxModes = 200_000

// Table is the request modes that operators have set.
type Table struct {
	file *snapshot.File[body.ModeTable]
}

// Open loads the modes of the store at root.
func Open(fs vfs.FS, log *slog.Logger, root string) (*Table, error) {
	file, err := snapshot.Open(fs, log, filepath.Join(root, "config", "messageRequestMode.json"), func(table *body.ModeTable) {
		if table.Modes == nil {
			table.Modes = map[string]map[string]body.ModeSetting{}
		}
	})
	return &Table{file}, err
}

// All returns the table, which nobody may change.
func (t *Table) All() *body.ModeTable { return t.file.Get() }

// Set saves one group's mode in one topic.
func (t *Table) Set(setting body.ModeSetting) error {
	setting.Unknown = nil // only the file's unknown members are kept
	_, err := t.file.Update(func(old *body.ModeTable) (*body.ModeTable, error) {
		if _, known := old.Modes[setting.Topic][setting.Group]; !known && count(old) >= maxModes {
			return nil, fmt.Errorf("a broker holds at most %d request modes", maxModes)
		}
		byGroup := map[string]body.ModeSetting{}
		maps.Copy(byGroup, old.Modes[setting.Topic])
		byGroup[setting.Group] = setting
		next := *old
		next.Modes = maps.Clone(old.Modes)
		next.Modes[setting.Topic] = byGroup
		return &next, nil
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

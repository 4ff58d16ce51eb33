package topics

// A deletion takes several files, and the table goes first. So that a crash cannot
// leave the messages to a later topic of the same name, goddard/deleting.json names
// the topics from before the first step until after the last.

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs"
)

const deletionVersion = 1

type deletion struct {
	Version int
	Topics  []string
}

// Delete removes those of the topics that exist, and then calls clean, which removes
// what else they have. No topic is made until that returns, so clean cannot take a
// namesake's first messages.
func (t *Table) Delete(names []string, clean func() error) (changed bool, err error) {
	t.deleting.Lock()
	defer t.deleting.Unlock()
	// Those of a deletion that failed stay named, for the next start to finish.
	pending := slices.Concat(t.absent(t.unfinished), names)
	slices.Sort(pending)
	pending = slices.Compact(pending)
	text, _ := json.Marshal(deletion{deletionVersion, pending}) // a number and strings
	if err := vfs.WriteFile(t.fs, t.deletionPath, text); err != nil {
		return false, fmt.Errorf("save %s: %w", t.deletionPath, err)
	}
	t.unfinished = pending
	changed, err = t.file.Change(func() (*edit, error) {
		e, exists := &edit{Entries: map[string]*body.TopicConfig{}}, false
		for _, name := range names {
			e.Entries[name], e.Keys = nil, append(e.Keys, Key(name))
			exists = exists || t.file.Get(name) != nil
		}
		if !exists {
			return nil, nil
		}
		return e, nil
	})
	if err != nil {
		return false, err
	}
	if changed {
		t.log.Info("topics deleted", "topics", names)
	}
	if err := clean(); err != nil {
		return changed, err
	}
	t.unfinished = slices.DeleteFunc(t.unfinished, func(name string) bool { return slices.Contains(names, name) })
	return changed, t.endDeletion()
}

func (t *Table) absent(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, exists := t.Get(name)
		return exists
	})
}

func (t *Table) endDeletion() error {
	if len(t.unfinished) > 0 {
		return nil
	}
	if err := t.fs.Remove(t.deletionPath); err != nil {
		return err
	}
	return t.fs.SyncDir(filepath.Dir(t.deletionPath))
}

// FinishDeletion is for the start. It calls clean for the topics whose deletion was
// cut short, unless Java has served the store since, which current denies.
func (t *Table) FinishDeletion(current bool, clean func(names []string) error) error {
	text, err := vfs.ReadFile(t.fs, t.deletionPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var file deletion
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	switch {
	case err != nil:
		return fmt.Errorf("read %s: %w", t.deletionPath, err)
	case file.Version > deletionVersion:
		return fmt.Errorf("%s has format %d and this Goddard reads %d: use a newer one", t.deletionPath, file.Version, deletionVersion)
	}
	if names := t.absent(file.Topics); current && len(names) > 0 {
		t.log.Info("finishing the deletion of topics", "topics", names)
		if err := clean(names); err != nil {
			t.unfinished = names
			return err
		}
	}
	return t.endDeletion()
}

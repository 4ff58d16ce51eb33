// Package backfill has a new master create the topics, queues and consumer groups that
// its log shows to exist, and that its copy of the old master's tables lacks.
package backfill

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/relay"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	markVersion = 1
	// savePeriod is how old the saved mark may get while the tables stay as they are.
	savePeriod = time.Minute
	// maxJavaBytes is how much of the log's end is searched in a store that Java served last.
	maxJavaBytes = 1 << 30
)

// Config is what Tables needs.
type Config struct {
	FS     vfs.FS
	Root   string
	Log    *slog.Logger
	Store  *store.Store
	Relay  *relay.Relay
	Topics *topics.Table
	Groups *groups.Table
}

// A mark is goddard/tablemark.json. The tables account for each record that lies before
// Offset, and for each that was stored by Time.
type mark struct {
	Version int
	Offset  int64
	Time    int64 `json:",omitempty"`
}

// Tables knows how far into the log a broker's topic and group tables are current.
//
// A slave's log can be ahead of its tables, since they are copied apart. A record in a
// queue that the table lacks then means one of two things. If the record came before the
// point at which the table was last current, the operator has deleted or shrunk the topic
// since. If it came after, the master had a newer table when it accepted the send, and a
// new master must make the queue. Tables keeps that point, which it calls the mark.
//
// A master's tables are its own and always current, so it has no mark. A broker gets one
// as it becomes a slave, and loses it once it has backfilled as the master. The mark is
// saved after the tables, so a crash can leave it too early and never too late. That may
// bring back a queue, and cannot hide a message.
//
// Java keeps no mark. In a store that it served last, the time of the topic table's
// version takes the mark's place.
type Tables struct {
	cfg  Config
	path string

	wasSlave bool

	mu   sync.Mutex
	mark *mark // nil on a master
	// ofMaster says that the mark came from the master that the broker follows now.
	ofMaster bool
	// saved is what the file holds, and savedWith the tables' versions when it was written.
	saved     mark
	savedWith [2]body.DataVersion
	savedAt   time.Time
}

// Open reads the mark.
func Open(cfg Config) (*Tables, error) {
	t := &Tables{cfg: cfg, path: filepath.Join(cfg.Root, "goddard", "tablemark.json")}
	text, err := vfs.ReadFile(cfg.FS, t.path)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return nil, err
	}
	damaged := !missing && (json.Unmarshal(text, &t.saved) != nil || t.saved.Version < 1)
	switch end := cfg.Store.End(); {
	case t.saved.Version > markVersion:
		return nil, fmt.Errorf("%s has format %d and this Goddard reads %d: use a newer one", t.path, t.saved.Version, markVersion)
	case missing && (end == 0 || cfg.Store.LastRun().Ours):
	case damaged || !cfg.Store.LastRun().Ours:
		t.mark = &mark{markVersion, max(0, end-maxJavaBytes), cfg.Topics.Version().Timestamp}
		t.save()
	default:
		t.mark, t.wasSlave = new(t.saved), t.saved.Time == 0
	}
	return t, nil
}

// WasSlave reports whether Goddard last served the store as a slave.
func (t *Tables) WasSlave() bool { return t.wasSlave }

// Follow is for a broker that is about to copy a master's log on from where its own ends.
func (t *Tables) Follow() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ofMaster = false
	t.lower()
}

// Cut is for a slave whose log has been cut back. A mark that the master gave stays, since it
// is an offset in the log that will take the place of what was cut.
func (t *Tables) Cut() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ofMaster {
		t.lower()
	}
}

func (t *Tables) lower() {
	end := t.cfg.Store.End()
	if t.mark == nil {
		t.mark = &mark{Version: markVersion, Offset: end}
	}
	t.mark.Offset = min(t.mark.Offset, end)
	t.save()
}

// A Copy says that the tables are saved, and are no older than the master's were when the log ended at LogEnd.
type Copy struct {
	LogEnd int64 // 0 says nothing
	// OfMaster says that LogEnd is the master's word, and was not measured in the log here.
	OfMaster bool
	// Changed says that topics or groups came. Their versions need not show that, since the master reads those first.
	Changed bool
}

// Copied moves the mark.
func (t *Tables) Copied(c Copy) {
	if c.LogEnd <= 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark, t.ofMaster = &mark{Version: markVersion, Offset: c.LogEnd}, c.OfMaster
	if c.Changed || t.savedWith != t.versions() || time.Since(t.savedAt) >= savePeriod {
		t.save()
	}
}

// Current returns a log offset before which the tables account for every record. It is the
// log's end on a master that has backfilled, and 0 if it is not known.
func (t *Tables) Current() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.mark == nil:
		return t.cfg.Store.End()
	case t.mark.Time > 0:
		return 0
	}
	return t.mark.Offset
}

func (t *Tables) versions() [2]body.DataVersion {
	return [2]body.DataVersion{t.cfg.Topics.Version(), t.cfg.Groups.Version()}
}

// save only logs a failure, since the mark in memory serves until the next start.
func (t *Tables) save() {
	t.savedWith, t.savedAt = t.versions(), time.Now()
	if *t.mark == t.saved {
		return
	}
	text, _ := json.Marshal(t.mark) // numbers
	if err := vfs.WriteFile(t.cfg.FS, t.path, text); err != nil {
		t.cfg.Log.Error("cannot save how far the topic table is current", "error", err)
		t.saved = mark{}
		return
	}
	t.saved = *t.mark
}

// Lead is for a broker that becomes master, before it serves and once all of its log is
// visible. It fails only if the disk does, and may then be called again.
func (t *Tables) Lead() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mark == nil {
		return nil
	}
	found, err := search(t.cfg, *t.mark)
	if err != nil {
		return fmt.Errorf("search the log for topics that the table lacks: %w", err)
	}
	if err := t.create(found); err != nil {
		if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk {
			return err
		}
		t.cfg.Log.Error("cannot create all the topics and groups that the log has messages for", "error", err)
	}
	t.saved = mark{}
	if err := errors.Join(t.cfg.FS.Remove(t.path), t.cfg.FS.SyncDir(filepath.Dir(t.path))); err != nil {
		return err
	}
	t.mark = nil
	return nil
}

func (t *Tables) create(found *findings) error {
	for _, name := range slices.Sorted(maps.Keys(found.queues)) {
		old, exists := t.cfg.Topics.Get(name)
		t.cfg.Log.Warn("the log has messages for queues that the copy of the old master's topics lacks; creating them, so check the topic's settings",
			"topic", name, "newTopic", !exists, "queuesBefore", old.ReadQueues, "queues", found.queues[name])
	}
	var wanted []body.GroupConfig
	for _, name := range slices.Sorted(maps.Keys(found.groups)) {
		t.cfg.Log.Warn("the log has retries or pops of a group that the copy of the old master's groups lacks; creating it, so check its settings", "group", name)
		wanted = append(wanted, body.NewGroupConfig(name))
	}
	return errors.Join(t.cfg.Topics.Widen(found.queues), t.cfg.Groups.Put(wanted))
}

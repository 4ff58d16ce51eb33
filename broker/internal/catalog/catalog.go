// Package catalog holds a table of named entries, such as topics, and the JSON file in which
// Java keeps it. Entries are read without a lock, and are in the file before any reader sees
// them. The cost of a change does not grow with the table.
package catalog

import (
	"iter"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/store/vfs"
)

// maxRecent is how many changed names a table remembers at the least, for [Table.Since].
const maxRecent = 4096

// Content is all that a table holds.
type Content[E any] struct {
	Entries map[string]*E
	Version body.DataVersion
	Unknown []fastjson.Member // the file's other members, which are kept
}

// A Format says how entries of type E lie in a file of type T.
type Format[T, E any] struct {
	Versioned bool // the file has a dataVersion
	Sections  []Section[E]
	// Load takes a file apart, and fills in what it lacks. Join puts one together.
	Load func(*T) Content[E]
	Join func(Content[E]) *T
	// Observe, unless nil, hears of each entry just before it is seen or goes, one at a time.
	// old or next may be nil.
	Observe func(name string, old, next *E)
}

// A Section is one of a file's maps.
type Section[E any] struct {
	Name string
	// Value returns what the map has for an entry, or nil.
	Value func(*E) any
	// Row is nil unless the section is a map of maps. It returns the outer and inner keys of a name.
	Row func(name string) (row, key string)
}

// An Edit is one change to a table, which is saved whole or not at all.
type Edit[E any] struct {
	// Entries has the new value of each name, or nil to remove it. Nobody may change them afterwards.
	Entries map[string]*E
	// Whole says that the table is to hold nothing else.
	Whole bool
	// Version is the table's new version, or nil for the next one.
	Version *body.DataVersion
	// Keys are what slaves are to copy. They are in the log of changes before the edit is seen.
	Keys []changes.Key
}

// Table is the entries and their file.
//
// An [index] holds the entries for readers. A change is turned into patches by the file's
// [layout], made durable by a [statefile.Pair], and only then shown, so one that fails leaves
// no trace in memory. The file is written whole at the first change of a run, when its room is
// used up, when it is mostly spaces, and after a failure.
//
// A reader that takes no lock may see some entries of an edit before the others, and sees the
// version last. Snapshot and Since see whole edits only.
//
// Locks are taken in this order: changing, showing, and that of the log of changes.
type Table[T, E any] struct {
	fs      vfs.FS
	path    string
	log     *slog.Logger
	changes *changes.Log
	format  Format[T, E]
	unknown []fastjson.Member

	entries *index[E]
	version atomic.Pointer[body.DataVersion]

	changing sync.Mutex // held through a change
	layout   *layout    // nil, like pair, while the file must be written whole
	pair     *statefile.Pair
	touched  bool // the file has been written to
	warned   bool

	showing  sync.Mutex
	serial   int64    // rises with every edit
	recent   []string // the names edited, one for each of the last serials
	snapshot weak.Pointer[T]
}

// Open reads the file at path, if there is one. Nothing is written until the first change.
func Open[T, E any](fs vfs.FS, log *slog.Logger, path string, changed *changes.Log, format Format[T, E]) (*Table[T, E], error) {
	file := new(T)
	if _, err := statefile.Load(fs, log, path, func(data []byte) error { return fastjson.Unmarshal(data, file) }); err != nil {
		return nil, err
	}
	content := format.Load(file)
	if content.Version.Timestamp == 0 {
		content.Version.Timestamp = time.Now().UnixMilli()
	}
	t := &Table[T, E]{fs: fs, path: path, log: log, changes: changed, format: format, unknown: content.Unknown, entries: newIndex[E]()}
	t.show(&Edit[E]{Entries: content.Entries, Whole: true, Version: new(content.Version)})
	return t, nil
}

// Get returns an entry, which nobody may change, or nil.
func (t *Table[T, E]) Get(name string) *E { return t.entries.get(name) }

// Lookup is Get for a name in a buffer. It allocates nothing.
func (t *Table[T, E]) Lookup(name []byte) *E { return t.entries.lookup(name) }

// Len returns the number of entries.
func (t *Table[T, E]) Len() int { return int(t.entries.live.Load()) }

// Version returns the table's version.
func (t *Table[T, E]) Version() body.DataVersion { return *t.version.Load() }

// Entries yields each entry once. One that comes or goes meanwhile may be left out.
func (t *Table[T, E]) Entries() iter.Seq2[string, *E] { return t.entries.all() }

// Change saves and shows the edit that plan returns, unless that is nil. No other change is
// made while plan runs.
func (t *Table[T, E]) Change(plan func() (*Edit[E], error)) (changed bool, err error) {
	t.changing.Lock()
	defer t.changing.Unlock()
	planned, err := plan()
	if err != nil || planned == nil {
		return false, err
	}
	edit := t.complete(*planned)
	if err := t.save(edit); err != nil {
		return false, err
	}
	t.show(edit)
	return true, nil
}

// complete spells out an edit's version and removals, and gives it names of its own.
func (t *Table[T, E]) complete(edit Edit[E]) *Edit[E] {
	entries := make(map[string]*E, len(edit.Entries))
	if edit.Whole {
		for name := range t.Entries() {
			entries[name] = nil
		}
	}
	for name, entry := range edit.Entries {
		entries[strings.Clone(name)] = entry
	}
	version := t.Version().Next(time.Now())
	if edit.Version != nil {
		version = *edit.Version
	}
	edit.Entries, edit.Version = entries, &version
	return &edit
}

func (t *Table[T, E]) show(edit *Edit[E]) {
	t.showing.Lock()
	defer t.showing.Unlock()
	if t.format.Observe != nil {
		for name, entry := range edit.Entries {
			t.format.Observe(name, t.Get(name), entry)
		}
	}
	store := func() {
		for name, entry := range edit.Entries {
			t.entries.set(name, entry)
		}
		t.version.Store(edit.Version)
	}
	if len(edit.Keys) > 0 {
		t.changes.Publish(edit.Keys, store)
	} else {
		store()
	}
	t.snapshot = weak.Pointer[T]{}
	t.remember(edit)
}

func (t *Table[T, E]) remember(edit *Edit[E]) {
	if edit.Whole || len(edit.Entries) == 0 || len(edit.Entries) > maxRecent {
		t.serial++
		t.recent = nil
		return
	}
	t.recent = t.recent[max(0, len(t.recent)-maxRecent):]
	for name := range edit.Entries {
		t.serial++
		t.recent = append(t.recent, name)
	}
}

// Snapshot returns the table as it is now, which nobody may change, and a serial number for
// Since. It copies the table, unless someone still holds a copy that is current.
func (t *Table[T, E]) Snapshot() (table *T, serial int64) {
	t.showing.Lock()
	defer t.showing.Unlock()
	if table = t.snapshot.Value(); table == nil {
		content := Content[E]{Entries: make(map[string]*E, t.Len()), Version: t.Version(), Unknown: t.unknown}
		for name, entry := range t.Entries() {
			content.Entries[name] = entry
		}
		table = t.format.Join(content)
		t.snapshot = weak.Make(table)
	}
	return table, t.serial
}

// Since returns a table of only the entries that have been stored since a serial number, and
// the present number. The table is nil if that is too long ago, or if an edit since has been
// of the whole table or of its version alone.
func (t *Table[T, E]) Since(serial int64) (part *T, next int64) {
	t.showing.Lock()
	defer t.showing.Unlock()
	count := t.serial - serial
	if count < 0 || count > int64(len(t.recent)) {
		return nil, t.serial
	}
	content := Content[E]{Entries: map[string]*E{}, Version: t.Version()}
	for _, name := range t.recent[len(t.recent)-int(count):] {
		if entry := t.Get(name); entry != nil {
			content.Entries[name] = entry
		}
	}
	return t.format.Join(content), t.serial
}

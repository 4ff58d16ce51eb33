package catalog

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/store/vfs"
)

const path = "/config/table.json"

// A test's entries are strings. Those that begin with a star are in the file's second map,
// in the row that is named by their first character.
type document struct {
	Version body.DataVersion  `fastjson:"dataVersion" json:"dataVersion"`
	Plain   map[string]string `fastjson:"plain"       json:"plain"`
	Starred map[string]model  `fastjson:"starred"     json:"starred"`
	Unknown []fastjson.Member `fastjson:",unknown"    json:"-"`
}

type (
	table = Table[document, string]
	edit  = Edit[string]
	model = map[string]string
)

func (d *document) entries() model {
	all := model{}
	maps.Copy(all, d.Plain)
	for row, entries := range d.Starred {
		for key, entry := range entries {
			all[row+key] = entry
		}
	}
	return all
}

func isStarred(entry *string) bool { return strings.HasPrefix(*entry, "*") }

func rowOf(name string) (row, key string) {
	_, size := utf8.DecodeRuneInString(name)
	return name[:size], name[size:]
}

func section(name string, starred bool, row func(string) (string, string)) Section[string] {
	return Section[string]{Name: name, Row: row, Value: func(entry *string) any {
		if isStarred(entry) != starred {
			return nil
		}
		return entry
	}}
}

func open(t testing.TB, disk vfs.FS) *table {
	tb, err := Open(disk, slog.New(slog.DiscardHandler), path, changes.New(func() int64 { return 0 }), Format[document, string]{
		Versioned: true, Sections: []Section[string]{section("plain", false, nil), section("starred", true, rowOf)},
		Load: func(d *document) Content[string] {
			c := Content[string]{Entries: map[string]*string{}, Version: d.Version, Unknown: d.Unknown}
			for name, entry := range d.entries() {
				c.Entries[name] = &entry
			}
			return c
		},
		Join: func(c Content[string]) *document {
			d := &document{Version: c.Version, Plain: model{}, Starred: map[string]model{}, Unknown: c.Unknown}
			for name, entry := range c.Entries {
				if !isStarred(entry) {
					d.Plain[name] = *entry
					continue
				}
				row, key := rowOf(name)
				if d.Starred[row] == nil {
					d.Starred[row] = model{}
				}
				d.Starred[row][key] = *entry
			}
			return d
		},
	})
	require.NoError(t, err)
	return tb
}

func apply(tb *table, e *edit) error {
	_, err := tb.Change(func() (*edit, error) { return e, nil })
	return err
}

func setting(name, entry string) *edit { return &edit{Entries: map[string]*string{name: &entry}} }

func removing(name string) *edit { return &edit{Entries: map[string]*string{name: nil}} }

func held(tb *table) model {
	d, _ := tb.Snapshot()
	return d.entries()
}

// after returns what an edit makes of a model.
func after(old model, e *edit) model {
	next := model{}
	if !e.Whole {
		maps.Copy(next, old)
	}
	for name, entry := range e.Entries {
		delete(next, name)
		if entry != nil {
			next[name] = *entry
		}
	}
	return next
}

// onDisk reads a file as standard JSON, with no backup and no repair.
func onDisk(t testing.TB, disk vfs.FS, path string) *document {
	text, err := vfs.ReadFile(disk, path)
	require.NoError(t, err)
	d := new(document)
	require.NoError(t, json.Unmarshal(text, d))
	return d
}

// randomEdit has entries from a few bytes to several pages.
func randomEdit(random *rand.Rand) *edit {
	e := &edit{Entries: map[string]*string{}, Whole: random.IntN(40) == 0}
	for range random.IntN(4) {
		name := fmt.Sprintf("%d-%d", random.IntN(3), random.IntN(4))
		e.Entries[name] = nil
		if random.IntN(3) > 0 {
			e.Entries[name] = new(strings.Repeat("*", random.IntN(2)) + strings.Repeat(string(rune('a'+random.IntN(26))), random.IntN(2<<random.IntN(13))))
		}
	}
	return e
}

// meteredFS counts the bytes that are read and written.
type meteredFS struct {
	vfs.FS
	bytes int
}

type meteredFile struct {
	vfs.File
	fs *meteredFS
}

func (m *meteredFS) meter(f vfs.File, err error) (vfs.File, error) { return meteredFile{f, m}, err }

func (m *meteredFS) Open(path string) (vfs.File, error) { return m.meter(m.FS.Open(path)) }
func (m *meteredFS) Edit(path string) (vfs.File, error) { return m.meter(m.FS.Edit(path)) }

func (m *meteredFS) Create(path string, size int64) (vfs.File, error) {
	return m.meter(m.FS.Create(path, size))
}

func (f meteredFile) ReadAt(p []byte, off int64) (int, error) {
	f.fs.bytes += len(p)
	return f.File.ReadAt(p, off)
}

func (f meteredFile) WriteAt(p []byte, off int64) (int, error) {
	f.fs.bytes += len(p)
	return f.File.WriteAt(p, off)
}

package ha

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/goddard-mq/goddard/store/vfs"
)

const rosterFormat = 1

// A roster is the brokers that may have gone on with the log where this one left off: the
// last master that it knew, and that master's in-sync set. A master adds a slave to its own
// before it proposes it. So a quorum that has lost its state can follow the rosters from any
// broker to the last master, and knows when it has heard from all that matter.
//
// Nothing else depends on it. Without one, an operator ends such a recovery.
type roster struct {
	fs   vfs.FS
	path string
	ids  []int64                // as on disk; belongs to Run
	text atomic.Pointer[string] // for heartbeats
}

type rosterFile struct {
	Version int
	IDs     []int64
}

// load drops a roster that is damaged, or is stale because Java has run since.
func (r *roster) load(fsys vfs.FS, root string, stale bool) error {
	r.fs, r.path = fsys, filepath.Join(root, "goddard", "roster.json")
	r.publish(nil)
	data, err := vfs.ReadFile(fsys, r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var file rosterFile
	if stale || err != nil || json.Unmarshal(data, &file) != nil || file.Version != rosterFormat {
		return r.drop()
	}
	r.publish(file.IDs)
	return nil
}

// save makes the roster the union of some lists.
func (r *roster) save(lists ...[]int64) error {
	ids := slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
	if slices.Equal(ids, r.ids) {
		return nil
	}
	data, _ := json.Marshal(rosterFile{rosterFormat, ids}) // it holds only numbers
	err := vfs.MkdirAll(r.fs, filepath.Dir(r.path))
	if err == nil {
		err = vfs.WriteFile(r.fs, r.path, data)
	}
	if err != nil {
		return errors.Join(err, r.drop())
	}
	r.publish(ids)
	return nil
}

func (r *roster) drop() error {
	r.publish(nil)
	return r.fs.Remove(r.path)
}

func (r *roster) publish(ids []int64) {
	r.ids = ids
	r.text.Store(new(joinIDs(ids)))
}

// joinIDs writes a list as heartbeats carry it.
func joinIDs(ids []int64) string {
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = strconv.FormatInt(id, 10)
	}
	return strings.Join(words, ";")
}

// remember saves the roster. A disk that fails must not keep a master from gaining a successor.
func (m *Member) remember(lists ...[]int64) {
	had := m.roster.ids != nil
	if err := m.roster.save(append(lists, []int64{m.self.Load()})...); err != nil && had {
		m.Log.Warn("cannot save which brokers are in sync; if the controllers lose their stores, an operator must name the master", "cause", err)
	}
}

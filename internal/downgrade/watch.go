package downgrade

import (
	"encoding/json"
	"log/slog"
	"maps"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/store/vfs"
)

// A Watch tells the operator when a store from 4.x is first used for a feature of
// 5.x. Any other store has a nil *Watch, which does nothing.
type Watch struct {
	fs   vfs.FS
	path string
	log  *slog.Logger

	mu       sync.Mutex // held through a change
	firstUse atomic.Pointer[map[Feature]time.Time]
}

// Open is for the broker that holds the store's lock, before it saves any table.
func Open(fs vfs.FS, log *slog.Logger, root string) (*Watch, error) {
	r := reader{fs: fs, root: root}
	if !r.from4() {
		return nil, r.err
	}
	uses := r.uses()
	if r.err != nil {
		return nil, r.err
	}
	w, firstUse := &Watch{fs: fs, path: notesPath(root), log: log}, map[Feature]time.Time{}
	for _, use := range uses {
		if firstUse[use.Feature] = use.Since; use.Since.IsZero() {
			firstUse[use.Feature] = time.Now()
		}
		w.warn(use.Feature, firstUse[use.Feature])
	}
	if len(firstUse) == 0 {
		log.Info("this store came from RocketMQ 4.x, which can still serve it")
	}
	w.save(firstUse)
	return w, nil
}

// Stored is told of each topic that has grown. It is cheap but for a first use.
func (w *Watch) Stored(topic string) {
	if w == nil {
		return
	}
	if feature, ok := featureOf(topic); ok {
		w.Note(feature)
	}
}

// Note records a use. Only the first waits for the disk.
func (w *Watch) Note(feature Feature) {
	if w == nil || w.knows(feature) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.knows(feature) {
		firstUse := maps.Clone(*w.firstUse.Load())
		firstUse[feature] = time.Now()
		w.warn(feature, firstUse[feature])
		w.save(firstUse)
	}
}

func (w *Watch) knows(feature Feature) bool {
	_, known := (*w.firstUse.Load())[feature]
	return known
}

func (w *Watch) warn(feature Feature, since time.Time) {
	w.log.Warn("this store came from RocketMQ 4.x, and has been used for a feature that 4.x lacks",
		"feature", string(feature), "since", since.Format(time.RFC3339), "onGoingBack", feature.Effect())
}

// save only logs a failure: a full disk must not keep consumers out, and the next
// start finds the uses again.
func (w *Watch) save(firstUse map[Feature]time.Time) {
	w.firstUse.Store(&firstUse)
	data, _ := json.Marshal(notes{noteVersion, firstUse}) // strings and times
	err := vfs.MkdirAll(w.fs, filepath.Dir(w.path))
	if err == nil {
		err = vfs.WriteFile(w.fs, w.path, append(data, '\n'))
	}
	if err != nil {
		w.log.Error("cannot note what stands between this store and RocketMQ 4.x", "file", w.path, "error", err)
	}
}

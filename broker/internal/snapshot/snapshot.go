// Package snapshot holds a small value that is read without a lock, and is in its
// JSON file before any reader sees it.
package snapshot

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/store/vfs"
)

// File is a value and the file that keeps it.
type File[T any] struct {
	fs      vfs.FS
	path    string
	mu      sync.Mutex // held through a change
	current atomic.Pointer[T]
}

// Open reads the file at path, if there is one. Nothing is written until the first change.
func Open[T any](fs vfs.FS, log *slog.Logger, path string) (*File[T], error) {
	value := new(T)
	if _, err := statefile.Load(fs, log, path, func(data []byte) error { return fastjson.Unmarshal(data, value) }); err != nil {
		return nil, err
	}
	f := &File[T]{fs: fs, path: path}
	f.current.Store(value)
	return f, nil
}

// Get returns the value, which nobody may change.
func (f *File[T]) Get() *T { return f.current.Load() }

// Update replaces the value with what change makes of it, or leaves it if that is
// nil. If change or the disk fails, nothing has happened.
func (f *File[T]) Update(change func(old *T) (*T, error)) (changed bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	next, err := change(f.Get())
	if err != nil || next == nil {
		return false, err
	}
	if err := statefile.Save(f.fs, f.path, fastjson.Pretty.Marshal(next)); err != nil {
		return false, err
	}
	f.current.Store(next)
	return true, nil
}

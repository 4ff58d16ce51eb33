package inspect

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/store/vfs"
)

var errReadOnly = errors.New("an inspection writes nothing")

// readOnly is the only disk that a view has. It also meters and cancels its reads.
type readOnly struct {
	vfs.FS
	ctx   context.Context
	meter *Meter

	// Closing a second descriptor of the lock file would release the lock on macOS.
	lockPath string
	lock     vfs.File

	// short holds the true sizes of the segments that are shown padded with zeros.
	short       map[string]int64
	segmentSize int64
}

func (r *readOnly) Edit(string) (vfs.File, error)          { return nil, errReadOnly }
func (r *readOnly) Create(string, int64) (vfs.File, error) { return nil, errReadOnly }
func (r *readOnly) Lock(string) (vfs.File, error)          { return nil, errReadOnly }
func (r *readOnly) Mkdir(string) error                     { return errReadOnly }
func (r *readOnly) Rename(_, _ string) error               { return errReadOnly }
func (r *readOnly) Link(_, _ string) error                 { return errReadOnly }
func (r *readOnly) Remove(string) error                    { return errReadOnly }
func (r *readOnly) SyncDir(string) error                   { return errReadOnly }
func (r *readOnly) SyncAll(string) error                   { return errReadOnly }

func (r *readOnly) shortPaths() []string { return slices.Sorted(maps.Keys(r.short)) }

func (r *readOnly) List(dir string) (entries []vfs.Entry, err error) {
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	// A listing fails if a broker removes a file in the middle of it.
	for try := 1; try == 1 || (try <= 3 && err != nil && !errors.Is(err, fs.ErrNotExist)); try++ {
		entries, err = r.FS.List(dir)
	}
	for i := 0; len(r.short) > 0 && i < len(entries); i++ {
		if _, ok := r.short[filepath.Join(dir, entries[i].Name)]; ok {
			entries[i].Size = r.segmentSize
		}
	}
	return entries, err
}

func (r *readOnly) Open(path string) (vfs.File, error) {
	if r.lock != nil && path == r.lockPath {
		return borrowed{r.lock}, nil
	}
	f, err := r.FS.Open(path)
	if err != nil {
		return nil, err
	}
	_, padded := r.short[path]
	return meteredFile{f, r, padded}, nil
}

type borrowed struct{ vfs.File }

func (borrowed) Close() error { return nil }

type meteredFile struct {
	vfs.File
	fs     *readOnly
	padded bool
}

func (f meteredFile) ReadAt(p []byte, off int64) (int, error) {
	if err := f.fs.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := f.File.ReadAt(p, off)
	f.fs.meter.done.Add(int64(n))
	if f.padded && errors.Is(err, io.EOF) {
		clear(p[n:])
		return len(p), nil
	}
	return n, err
}

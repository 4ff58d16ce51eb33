package vfs

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
)

// MkdirAll makes dir and its missing parents, durably.
func MkdirAll(fsys FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	err := fsys.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = MkdirAll(fsys, parent); err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return SyncError(fsys.SyncDir(parent))
}

// ReadFile returns the content of a file.
func ReadFile(fsys FS, path string) ([]byte, error) {
	f, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // only read
	size, err := f.Size()
	if err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := f.ReadAt(data, 0); err != nil {
		return nil, err
	}
	return data, nil
}

// WriteFile replaces path durably, by way of path.tmp: a crash leaves the old
// content or the new. Calls for one path must not overlap.
func WriteFile(fsys FS, path string, data []byte) error {
	tmp := path + ".tmp"
	if err := fsys.Remove(tmp); err != nil {
		return err
	}
	f, err := fsys.Create(tmp, 0)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(tmp, path)
	}
	if err != nil {
		return errors.Join(err, fsys.Remove(tmp))
	}
	return fsys.SyncDir(filepath.Dir(path))
}

const zeroChunk = 4096

var zeroBuffers = sync.Pool{New: func() any { return new([64 * zeroChunk]byte) }}

// Zero clears the bytes of f in [from, to). It writes only over pages that hold
// something, so it needs no free space and leaves a clean file untouched.
func Zero(f File, from, to int64) error {
	buf := zeroBuffers.Get().(*[64 * zeroChunk]byte)
	defer zeroBuffers.Put(buf)
	for from < to {
		start, end, err := f.Extent(from)
		if err != nil || start >= end {
			return err
		}
		for from, end = start, min(end, to); from < end; {
			p := buf[:min(end-from, int64(len(buf))-from%zeroChunk)]
			if _, err := f.ReadAt(p, from); err != nil {
				return err
			}
			for len(p) > 0 {
				page := p[:min(int64(len(p)), zeroChunk-from%zeroChunk)]
				if bytes.Count(page, []byte{0}) != len(page) {
					clear(page)
					if _, err := f.WriteAt(page, from); err != nil {
						return err
					}
				}
				p, from = p[len(page):], from+int64(len(page))
			}
		}
	}
	return nil
}

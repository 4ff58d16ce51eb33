package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"
)

// OS returns the real file system.
func OS() FS { return osFS{} }

// The umask narrows these, as it does for a JVM.
const (
	fileMode = 0o666
	dirMode  = 0o777
)

type osFS struct{}

func openFile(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, fileMode)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (osFS) Open(path string) (File, error) { return openFile(path, os.O_RDONLY) }
func (osFS) Edit(path string) (File, error) { return openFile(path, os.O_RDWR) }
func (osFS) Mkdir(path string) error        { return os.Mkdir(path, dirMode) }
func (osFS) Rename(from, to string) error   { return os.Rename(from, to) }
func (osFS) Link(from, to string) error     { return os.Link(from, to) }
func (osFS) Remove(path string) error       { return os.RemoveAll(path) }
func (osFS) SyncDir(dir string) error       { return syncDir(dir) }
func (osFS) SyncAll(dir string) error       { return syncAll(dir) }

func (osFS) Create(path string, size int64) (File, error) {
	if size > 0 && linkSized(path, size) {
		return openFile(path, os.O_RDWR)
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return nil, err
	}
	if size > 0 {
		if err := f.Truncate(size); err != nil {
			return nil, errors.Join(err, f.Close(), os.Remove(path))
		}
	}
	return osFile{f}, nil
}

func (osFS) Lock(path string) (File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	if err := lock(f); err != nil {
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: path, Err: err}, f.Close())
	}
	return osFile{f}, nil
}

func (osFS) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(found))
	for _, e := range found {
		if e.IsDir() {
			entries = append(entries, Entry{Name: e.Name(), Dir: true})
			continue
		}
		switch info, err := os.Stat(filepath.Join(dir, e.Name())); {
		case err == nil:
			entries = append(entries, Entry{Name: e.Name(), Size: info.Size(), Dir: info.IsDir()})
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		case e.Type()&fs.ModeSymlink != 0:
			// Not wrapped: callers would take it for a missing, so empty, directory.
			return nil, errors.New(err.Error())
		default: // a running broker has just renamed or removed it
		}
	}
	return entries, nil
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Map() (Mapping, error) {
	m, err := mmap.Map(f.File, mmap.RDONLY, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return &osMapping{m}, nil
}

// wholeExtent is Extent where holes can't be found.
func (f osFile) wholeExtent(off int64) (start, end int64, err error) {
	size, err := f.Size()
	return off, max(off, size), err
}

type osMapping struct{ data mmap.MMap }

func (m *osMapping) Bytes() []byte { return m.data }
func (m *osMapping) Close() error  { return m.data.Unmap() }

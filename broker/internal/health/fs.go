package health

import (
	"strings"

	"github.com/goddard-mq/goddard/store/vfs"
)

// FS returns the file system whose writes are watched.
func (d *Disk) FS() vfs.FS {
	watched := watchedFS{d.fs, d}
	if stat, ok := d.fs.(vfs.StatFS); ok {
		return struct {
			vfs.FS
			vfs.StatFS
		}{watched, stat}
	}
	return watched
}

// watchedFS does not time reads, deletions and SyncAll, which take as long as they have bytes to deal with.
type watchedFS struct {
	vfs.FS
	disk *Disk
}

func (w watchedFS) Open(path string) (vfs.File, error) {
	f, err := w.FS.Open(path)
	if err != nil {
		return nil, err
	}
	return &watchedFile{f, w.disk, path}, nil
}

func (w watchedFS) Edit(path string) (vfs.File, error) {
	return w.open("open", path, func() (vfs.File, error) { return w.FS.Edit(path) })
}

func (w watchedFS) Create(path string, size int64) (vfs.File, error) {
	return w.open("create", path, func() (vfs.File, error) { return w.FS.Create(path, size) })
}

func (w watchedFS) open(op, path string, open func() (vfs.File, error)) (vfs.File, error) {
	c := w.disk.begin()
	f, err := open()
	if w.disk.end(c, access{op, path}, err) != nil {
		return nil, err
	}
	return &watchedFile{f, w.disk, path}, nil
}

func (w watchedFS) Mkdir(path string) error {
	c := w.disk.begin()
	return w.disk.end(c, access{"create", path}, w.FS.Mkdir(path))
}

func (w watchedFS) Rename(from, to string) error {
	c := w.disk.begin()
	return w.disk.end(c, access{"rename", from}, w.FS.Rename(from, to))
}

// Link is only timed, since a sound file system may have no hard links.
func (w watchedFS) Link(from, to string) error {
	defer w.disk.begin().Add(-1)
	return w.FS.Link(from, to)
}

func (w watchedFS) Remove(path string) error {
	if strings.HasSuffix(path, ".tmp") { // the first step of replacing a small file
		defer w.disk.begin().Add(-1)
	}
	return w.disk.note(access{"remove", path}, w.FS.Remove(path))
}

func (w watchedFS) SyncDir(dir string) error {
	c := w.disk.begin()
	return w.disk.end(c, access{"sync", dir}, w.FS.SyncDir(dir))
}

type watchedFile struct {
	vfs.File
	disk *Disk
	path string
}

func (f *watchedFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.File.ReadAt(p, off)
	return n, f.disk.note(access{"read", f.path}, err)
}

func (f *watchedFile) WriteAt(p []byte, off int64) (int, error) {
	c := f.disk.begin()
	n, err := f.File.WriteAt(p, off)
	return n, f.disk.end(c, access{"write", f.path}, err)
}

func (f *watchedFile) Sync() error {
	c := f.disk.begin()
	return f.disk.end(c, access{"sync", f.path}, f.File.Sync())
}

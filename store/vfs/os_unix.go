//go:build linux || darwin

package vfs

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func lock(f *os.File) error {
	err := unix.FcntlFlock(f.Fd(), setLock, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return ErrLocked
	}
	return err
}

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

func (f osFile) Extent(off int64) (start, end int64, err error) {
	start, err = unix.Seek(int(f.Fd()), off, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return off, off, nil
	}
	if err == nil {
		end, err = unix.Seek(int(f.Fd()), start, unix.SEEK_HOLE)
	}
	if err != nil {
		return f.wholeExtent(off)
	}
	return start, end, nil
}

// residentPages is how many pages one mincore call asks about.
const residentPages = 512

func (m *osMapping) Resident(off, n int64) bool {
	var pages [residentPages]byte
	page := int64(os.Getpagesize())
	for at, end := off-off%page, off+n; at < end; at += residentPages * page {
		b := m.data[at:min(end, at+residentPages*page)]
		if !mincore(b, &pages) {
			return false
		}
		for _, p := range pages[:(int64(len(b))+page-1)/page] {
			if p&1 == 0 {
				return false
			}
		}
	}
	return true
}

func (osFS) Space(path string) (Space, error) {
	var s unix.Statfs_t
	if err := unix.Statfs(path, &s); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return Space{Used: int64(s.Blocks-s.Bfree) * blockSize(&s), Free: int64(s.Bavail) * blockSize(&s)}, nil
}

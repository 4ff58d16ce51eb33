package vfs

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

func lock(f *os.File) error {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrLocked
	}
	return err
}

// Windows can't sync a directory.
func syncDir(string) error { return nil }

func (f osFile) Extent(off int64) (start, end int64, err error) { return f.wholeExtent(off) }

// Resident can't tell on Windows, so every read goes through the map.
func (m *osMapping) Resident(_, _ int64) bool { return true }

func (osFS) Space(path string) (Space, error) {
	var usable, total, free uint64
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &usable, &total, &free)
	}
	if err != nil {
		return Space{}, &fs.PathError{Op: "measure", Path: path, Err: err}
	}
	return Space{Used: int64(total - usable), Free: int64(usable)}, nil // both count the caller's quota
}

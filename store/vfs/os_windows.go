package vfs

import (
	"errors"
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

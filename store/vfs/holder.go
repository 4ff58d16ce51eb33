package vfs

import (
	"errors"
	"io/fs"
	"os"
)

// IsLocked reports whether a process has the lock that [FS.Lock] takes on the real
// disk. It only asks, so it can keep no broker from starting. On macOS, asking
// releases this process's own lock.
func IsLocked(path string) (bool, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer f.Close() //nolint:errcheck // only read
	locked, err := isLocked(f)
	if err != nil {
		return false, &fs.PathError{Op: "test the lock of", Path: path, Err: err}
	}
	return locked, nil
}

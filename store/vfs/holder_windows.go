package vfs

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/windows"
)

// Windows lets nobody else read a locked byte.
func isLocked(f *os.File) (bool, error) {
	_, err := f.ReadAt(make([]byte, 1), 0)
	if locked := errors.Is(err, windows.ERROR_LOCK_VIOLATION); locked || errors.Is(err, io.EOF) {
		return locked, nil
	}
	return false, err
}

//go:build linux || darwin

package vfs

import (
	"os"

	"golang.org/x/sys/unix"
)

func isLocked(f *os.File) (bool, error) {
	other := unix.Flock_t{Type: unix.F_WRLCK, Len: 1}
	err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &other)
	return other.Type != unix.F_UNLCK, err
}

//go:build unix

package pidfile

import (
	"os"

	"golang.org/x/sys/unix"
)

func lock(f *os.File) error {
	if err := unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return err
	}
	// A child inherits the descriptor, but never the lock.
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETFD, 0)
	return err
}

func holder(f *os.File) (pid int, held bool, err error) {
	asked := unix.Flock_t{Type: unix.F_RDLCK}
	err = unix.FcntlFlock(f.Fd(), unix.F_GETLK, &asked)
	return int(asked.Pid), asked.Type != unix.F_UNLCK, err
}

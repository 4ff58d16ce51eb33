//go:build unix

package pidfile

import (
	"os"

	"golang.org/x/sys/unix"
)

func lock(f *os.File) error {
	return unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

func holder(f *os.File) (pid int, held bool, err error) {
	asked := unix.Flock_t{Type: unix.F_RDLCK}
	err = unix.FcntlFlock(f.Fd(), unix.F_GETLK, &asked)
	return int(asked.Pid), asked.Type != unix.F_UNLCK, err
}

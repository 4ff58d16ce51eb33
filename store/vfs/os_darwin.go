package vfs

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// setLock is F_OFD_SETLK, which ties the lock to the open file.
const setLock = 90

func mincore(b []byte, pages *[residentPages]byte) bool {
	_, _, errno := syscall.Syscall(syscall.SYS_MINCORE, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), uintptr(unsafe.Pointer(pages)))
	return errno == 0
}

func blockSize(s *unix.Statfs_t) int64 { return int64(s.Bsize) }

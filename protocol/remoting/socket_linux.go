package remoting

// Reading and writing a socket that never blocks, without telling Go's scheduler. After an
// ordinary system call its monitor wakes every 20 µs to look for one that is stuck, which
// takes a tenth of a busy server's CPU.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hasDirectIO = true

// vectors is memory for one call of writeSome.
type vectors []unix.Iovec

// writeSome writes what the socket takes of some pieces. The kernel does the reading, so a
// mapped page that the disk cannot give is an error.
func (v *vectors) writeSome(fd uintptr, pieces [][]byte) (int, syscall.Errno) {
	if len(pieces) == 1 {
		return transfer(unix.SYS_SENDTO, fd, pieces[0])
	}
	for _, piece := range pieces {
		vector := unix.Iovec{Base: unsafe.SliceData(piece)}
		vector.SetLen(len(piece))
		*v = append(*v, vector)
	}
	n, _, errno := unix.RawSyscall(unix.SYS_WRITEV, fd, uintptr(unsafe.Pointer(unsafe.SliceData(*v))), uintptr(len(*v)))
	clear(*v)
	*v = (*v)[:0]
	return int(n), errno
}

// readSome reads what has arrived.
func readSome(fd uintptr, into []byte) (int, syscall.Errno) {
	return transfer(unix.SYS_RECVFROM, fd, into)
}

func transfer(call, fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), 0, 0, 0)
	return int(n), errno
}

// unacknowledged returns how many bytes the kernel holds for the peer.
func unacknowledged(socket syscall.RawConn) (bytes int) {
	_ = socket.Control(func(fd uintptr) { bytes, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }) // 0 shows no progress
	return bytes
}

package remoting

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const canGather = true

// vectors is memory for one call of writeSome.
type vectors []unix.Iovec

// writeSome writes what the socket takes of some pieces without waiting for the peer. The
// kernel does the reading, so a mapped page that is not in memory stalls only this
// goroutine, and one that the disk cannot give is an error.
func (v *vectors) writeSome(fd uintptr, pieces [][]byte) (int, error) {
	for _, piece := range pieces {
		vector := unix.Iovec{Base: unsafe.SliceData(piece)}
		vector.SetLen(len(piece))
		*v = append(*v, vector)
	}
	n, _, errno := unix.Syscall(unix.SYS_WRITEV, fd, uintptr(unsafe.Pointer(unsafe.SliceData(*v))), uintptr(len(*v)))
	clear(*v)
	*v = (*v)[:0]
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// unacknowledged returns how many bytes the kernel holds for the peer.
func unacknowledged(socket syscall.RawConn) (bytes int) {
	_ = socket.Control(func(fd uintptr) { bytes, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }) // 0 shows no progress
	return bytes
}

//go:build linux || darwin

package remoting

import (
	"math"
	"syscall"

	"golang.org/x/sys/unix"
)

func descriptorLimit() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// limitUnsent keeps the kernel from taking megabytes for a peer that does not read, which
// would count against a container's memory. What is on its way is not limited.
func limitUnsent(socket syscall.RawConn) {
	_ = socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, highWater) // it only saves memory
	})
}

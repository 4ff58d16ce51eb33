package remoting

import "syscall"

// reservedDescriptors is how many file descriptors peers cannot take, or half of all if
// that is less. It covers the store's files, a read from the disk for each slow request,
// replication, and the connections that the process makes itself.
const reservedDescriptors = 512

// peerDescriptors returns how many descriptors the process may have open and still accept a peer.
func peerDescriptors() int {
	limit := descriptorLimit()
	return limit - min(reservedDescriptors, limit/2)
}

// isReserved reports whether a new socket or file has taken one of the descriptors that are
// kept from peers. The system always gives out the lowest free number, so the number alone
// tells, for all the servers in a process together.
func isReserved(opened any) (reserved bool) {
	holder, ok := opened.(syscall.Conn)
	if !ok {
		return false
	}
	if raw, err := holder.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { reserved = fd >= uintptr(peerDescriptors()) }) // it fails only once closed
	}
	return reserved
}

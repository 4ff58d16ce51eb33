package remoting

// Moving input out of the socket.

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// maxReceive bounds one read, during which a direct one cannot be preempted.
const maxReceive = 1 << 20

// isDirect reports whether frames go straight to and from a socket's descriptor.
func (c *Conn) isDirect() bool { return hasDirectIO && c.raw != nil && c.stream == c.socket }

// read reads once. nudged says that it was interrupted for the caller to look up.
func (r *reader) read(into []byte) (n int, nudged bool, err error) {
	if r.isDirect() {
		n, err = r.receiving.read(r.raw, into[:min(len(into), maxReceive)])
	} else {
		n, err = r.stream.Read(into)
	}
	if n > 0 {
		now := r.now()
		r.lastActive.Store(now)
		r.lastRead.Store(now)
	}
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		return n, true, r.socket.SetReadDeadline(time.Time{})
	}
	return n, false, err
}

// receiving is the state of a direct read, which as a closure would be allocated each time.
type receiving struct {
	bound func(fd uintptr) bool // its method try
	into  []byte
	n     int
	errno syscall.Errno
}

func (r *receiving) read(socket syscall.RawConn, into []byte) (int, error) {
	if r.bound == nil {
		r.bound = r.try
	}
	r.into = into
	err := socket.Read(r.bound)
	r.into = nil
	switch {
	case err != nil:
		return 0, err
	case r.errno != 0:
		return 0, os.NewSyscallError("read", r.errno)
	case r.n == 0:
		return 0, io.EOF
	}
	return r.n, nil
}

// try returns false to be called again when something has arrived.
func (r *receiving) try(fd uintptr) bool {
	for r.errno = syscall.EINTR; r.errno == syscall.EINTR; {
		r.n, r.errno = readSome(fd, r.into)
	}
	return r.errno != syscall.EAGAIN
}

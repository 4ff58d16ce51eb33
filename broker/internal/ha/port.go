package ha

import (
	"errors"
	"net"
	"time"
)

// Port is the replication port. It is open in every role, as Java's is.
type Port struct {
	listener net.Listener
	done     chan struct{}
}

// Serve hands each connection to the master that current returns, or closes it if that is nil.
func Serve(listener net.Listener, current func() *Master) *Port {
	p := &Port{listener, make(chan struct{})}
	go func() {
		defer close(p.done)
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // such as a lack of descriptors
				time.Sleep(100 * time.Millisecond)
			} else if m := current(); m == nil || !m.admit(conn) {
				_ = conn.Close() // nothing was written
			}
		}
	}()
	return p
}

// Close stops accepting. The links that are open belong to their Master.
func (p *Port) Close() error {
	err := p.listener.Close()
	<-p.done
	return err
}

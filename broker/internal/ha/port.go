package ha

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// Port is the replication port. It is open in every role, as Java's is.
type Port struct {
	listener net.Listener
	current  func() *Master
	guard    *Guard
	waiting  chan struct{} // an element for each connection that waits for the guard
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// Serve hands each connection to the master that current returns, or closes it if
// that is nil. Unless guard is nil, it hands over only those that guard allows.
func Serve(listener net.Listener, current func() *Master, guard *Guard) *Port {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Port{listener: listener, current: current, guard: guard, waiting: make(chan struct{}, MaxLinks), cancel: cancel}
	p.running.Go(func() {
		for {
			switch conn, err := listener.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // such as a lack of descriptors
				time.Sleep(100 * time.Millisecond)
			default:
				p.accept(ctx, conn)
			}
		}
	})
	return p
}

func (p *Port) accept(ctx context.Context, conn net.Conn) {
	switch {
	case p.current() == nil:
		_ = conn.Close() // nothing was written
		return
	case p.guard == nil || p.guard.knows(endsOf(conn), memberLife):
		p.handOver(conn)
		return
	}
	select {
	case p.waiting <- struct{}{}:
	default:
		p.guard.refuse(conn, errors.New("too many unknown peers are waiting to be looked up"))
		return
	}
	p.running.Go(func() {
		defer func() { <-p.waiting }()
		if err := p.guard.await(ctx, endsOf(conn)); ctx.Err() != nil {
			_ = conn.Close() // nothing was written
		} else if err != nil {
			p.guard.refuse(conn, err)
		} else {
			p.handOver(conn)
		}
	})
}

func (p *Port) handOver(conn net.Conn) {
	if m := p.current(); m == nil || !m.admit(conn) {
		_ = conn.Close() // nothing was written
	}
}

// Close stops accepting. The links that are open belong to their Master.
func (p *Port) Close() error {
	err := p.listener.Close()
	p.cancel()
	p.running.Wait()
	return err
}

package ha

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/body"
)

const (
	dialTimeout           = 3 * time.Second
	firstRetry, lastRetry = 50 * time.Millisecond, time.Second
)

// SlaveConfig is what a Slave needs.
type SlaveConfig struct {
	Replica
	ID   int64                                                    // in controller mode
	Dial func(ctx context.Context, addr string) (net.Conn, error) // nil for TCP
	// Locate returns the master's replication address.
	Locate func(ctx context.Context) (string, error)
	// Cut cuts the log back, with all that depends on it. It is for controller mode.
	Cut func(offset int64) error
	// Begin readies an empty log for bytes from an offset above 0.
	Begin func(offset int64) error
	// Lost says that a link has ended or could not be made. It must not block.
	Lost func()
}

// Slave copies a master's log.
type Slave struct {
	SlaveConfig
	redial  chan struct{}
	meter   meter
	matches atomic.Bool

	mu     sync.Mutex
	status body.MasterLink
	hangUp context.CancelFunc // of the attempt under way
	// linkEnded is closed when the latest link has ended, and nil before the first.
	linkEnded chan struct{}
}

// NewSlave returns a Slave that does nothing until Run.
func NewSlave(cfg SlaveConfig) *Slave {
	if cfg.Dial == nil {
		cfg.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
	}
	return &Slave{SlaveConfig: cfg, redial: make(chan struct{}, 1), hangUp: func() {}}
}

// Moved says that the master is at addr, which ends a link to any other and the wait for the next try.
func (s *Slave) Moved(addr string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status.MasterAddr != addr {
		s.hangUp()
	}
	wakeup.Send(s.redial)
}

// Matches reports whether there is a link, and it has found this log to be a part of the master's.
func (s *Slave) Matches() bool { return s.matches.Load() }

// Status describes the link.
func (s *Slave) Status() body.HAStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	link := s.status
	link.End, link.BytesPerSecond = s.Store.Marks().Written, s.meter.perSecond()
	return body.HAStatus{Slaves: []body.SlaveLink{}, Link: link}
}

func (s *Slave) update(change func(*body.MasterLink)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.status)
}

// Run copies until ctx ends. It leaves the log at the end of a record.
func (s *Slave) Run(ctx context.Context) {
	for retry, complaint := firstRetry, ""; ; retry = min(2*retry, lastRetry) {
		attempt, hangUp := context.WithCancel(ctx)
		s.update(func(*body.MasterLink) { s.hangUp = hangUp })
		copied, err := s.attempt(attempt)
		cancelled := attempt.Err() != nil
		hangUp()
		if err = errors.Join(err, s.dropPartial()); ctx.Err() != nil {
			return
		}
		if copied {
			retry, complaint = firstRetry, ""
		}
		if s.Lost(); !cancelled && err.Error() != complaint {
			complaint = err.Error()
			s.Log.Warn("cannot copy the master's log; trying until it works", "cause", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.redial:
		case <-time.After(retry):
		}
	}
}

func (s *Slave) dropPartial() error {
	if written := s.Store.Marks().Written; written > s.Store.End() {
		return s.Store.Truncate(written)
	}
	return nil
}

// attempt makes one link, and always returns why it ended. copied says that it worked for a time.
func (s *Slave) attempt(ctx context.Context) (copied bool, err error) {
	dialling, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addr, err := s.Locate(dialling)
	if err != nil {
		return false, err
	}
	s.update(func(link *body.MasterLink) { link.MasterAddr = addr })
	conn, err := s.Dial(dialling, addr)
	if err != nil {
		return false, err
	}
	defer conn.Close()                                          //nolint:errcheck // only reports were written
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })() // to end a read
	l := &link{Slave: s, frames: frames{conn: conn, stream: s.stream(), buf: make([]byte, 0, 2*writeSize)}, reporter: newReporter(s, conn)}
	ended := make(chan struct{})
	defer close(ended)
	s.update(func(*body.MasterLink) { s.linkEnded = ended })
	if err = l.begin(); err == nil {
		err = l.run()
	}
	s.matches.Store(false)
	if errors.Is(err, errDiverged) {
		err = l.resync(err)
	}
	return l.working, fmt.Errorf("%s: %w", addr, err)
}

package ha

import (
	"context"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// maxLease is the least that a controller which has just become the leader waits for a
// master whose connection it has lost, whatever that master's timeout is.
const maxLease = 5 * time.Second

// waiverLength is for how long a master takes no lease once a controller has asked that of
// it. It is longer than the controller takes to commit an election or give it up.
const waiverLength = 10 * time.Second

// A lease is a Member's promise to its Master that the controller will not replace it.
//
// The leader replaces a master when its heartbeats have stopped for
// controllerHeartBeatTimeoutMills, or when its connection closes. So once the leader has
// answered a heartbeat, and has then named this broker as the master, the lease lasts for
// that timeout from when the heartbeat was sent. A slow answer only shortens what is left.
//
// The end of a connection to any controller revokes the lease, since that controller may
// have become the leader. An answer counts only if no revocation has come since its question.
//
// An operator can have a live master replaced at any time, so Goddard's controller first
// asks that master to waive its lease.
type lease struct {
	due chan struct{} // it should be renewed now

	mu          sync.Mutex
	master      *Master // nil while the broker has no term as master
	epoch       int32
	revocations int
	waivers     int       // while there is one, the broker wants to be replaced
	waivedUntil time.Time // at a controller's request
}

// holdFor revokes the lease, and keeps the next ones for a master, which may be nil.
func (l *lease) holdFor(master *Master, epoch int32) {
	l.revokeAnd(func() { l.master, l.epoch = master, epoch })
}

// waive revokes the lease, and takes no other until end is called.
func (l *lease) waive() (end func()) {
	l.revokeAnd(func() { l.waivers++ })
	return func() { l.revokeAnd(func() { l.waivers-- }) }
}

// holder returns the master for which leases are kept, or nil.
func (l *lease) holder() *Master {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.master
}

func (l *lease) revoke() { l.revokeAnd(func() {}) }

func (l *lease) revokeAnd(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.master != nil {
		l.master.Lease(time.Time{})
	}
	l.revocations++
	change()
	wakeup.Send(l.due)
}

// apply comes before a question. It returns the master's epoch and a function that
// grants the lease, or nil if there is no master.
func (l *lease) apply() (epoch int32, grant func(until time.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.master == nil {
		return 0, nil
	}
	asked := l.revocations
	return l.epoch, func(until time.Time) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.revocations == asked && l.waivers == 0 && !time.Now().Before(l.waivedUntil) {
			l.master.Lease(until)
		}
	}
}

// keepLease renews a master's lease until ctx ends. It has its own goroutine, because
// Run may be waiting for the disk.
func (m *Member) keepLease(ctx context.Context) {
	defer m.lease.holdFor(nil, 0)
	length := min(m.Settings.ControllerHeartbeatTimeout, maxLease) * 9 / 10 // clocks run at different rates
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.lease.due:
		case <-time.After(length / 4):
		}
		if m.renewLease(ctx, length) != nil {
			pause(ctx, min(firstRetry, length/4)) // each connection that fails revokes the lease again
		}
	}
}

func (m *Member) renewLease(ctx context.Context, length time.Duration) error {
	epoch, grant := m.lease.apply()
	if grant == nil {
		return nil
	}
	asked := time.Now()
	term, err := m.consult(ctx)
	switch {
	case codeOf(err) == protocol.ControllerBrokerIDInvalid: // another broker has taken the id
		m.lease.revoke()
		m.Poke()
	case err != nil:
	case term.Epoch == epoch && term.Master == term.Self:
		grant(asked.Add(length))
	default:
		m.lease.revoke()
		m.Poke()
		return errNotMaster
	}
	return err
}

// controllerConn handles a connection to a controller.
type controllerConn struct {
	remoting.Handler
	lease *lease
}

func (l *lease) watch(conn *remoting.Conn) remoting.Handler {
	return controllerConn{remoting.Answer(l.answer)(conn), l}
}

func (l *lease) answer(conn *remoting.Conn, req *protocol.Frame) *protocol.Frame {
	if req.Code != protocol.WaiveLease {
		return refuseRequest(conn, req)
	}
	l.revokeAnd(func() { l.waivedUntil = time.Now().Add(waiverLength) })
	return protocol.NewResponse(protocol.Success, nil, nil)
}

// Closed implements remoting.Handler.
func (c controllerConn) Closed(error) { c.lease.revoke() }

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

package ha

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	wire "github.com/goddard-mq/goddard/protocol/ha"
)

const (
	// writeSize is how many bytes of frames a feed gathers for one write.
	writeSize = 256 << 10
	// confirmDelay is how long a new confirm offset waits for data to ride with.
	confirmDelay = 20 * time.Millisecond
)

// feed is a master's link to one slave. One goroutine reads reports, and another sends the log.
type feed struct {
	master *Master
	conn   net.Conn
	wake   chan struct{}
	closed chan struct{}
	close  func()
	meter  meter

	// The rest is under Master.mu.
	streaming     bool
	id            int64 // in controller mode
	learner       bool
	copiesChanges bool // in controller mode, it has been seen to subscribe
	sent          int64
	reported      int64
	acked         int64     // as much of reported as this master can have given it
	heard         time.Time // when it last reported

	// The slave last had all that the master had at caughtUp. The next such moment
	// will be lapTime, once it has reached lap.
	caughtUp, lapTime time.Time
	lap               int64
}

func newFeed(m *Master, conn net.Conn) *feed {
	f := &feed{master: m, conn: conn, wake: make(chan struct{}, 1), closed: make(chan struct{})}
	f.close = sync.OnceFunc(func() {
		close(f.closed)
		_ = conn.Close() // the slave asks again for what it lacks
	})
	return f
}

// votes reports whether the slave's copy counts for a send.
func (f *feed) votes() bool { return f.streaming && !f.learner }

func (f *feed) run() {
	defer f.close()
	m := f.master
	log := m.Log.With("slave", f.conn.RemoteAddr())
	in := &frames{conn: f.conn, stream: m.stream(), fromSlave: true, buf: make([]byte, 0, 1024)}
	first, err := in.await(f.deadline())
	if err != nil && len(in.buf) == 0 { // a probe of the port
		return
	}
	var from int64
	if err == nil {
		from, err = f.greet(in, first)
	}
	if err != nil {
		log.Error("a slave was refused", "cause", err)
		return
	}
	log.Info("a slave is copying the log", "from", from, "end", m.Store.End())
	sending := make(chan error, 1)
	go func() {
		defer f.close()
		sending <- f.send(from)
	}()
	err = f.listen(in)
	f.close()
	if err = cmp.Or(unlessClosed(err), unlessClosed(<-sending)); err != nil {
		log.Warn("the link to a slave has ended", "cause", err)
	}
}

func unlessClosed(err error) error {
	if errors.Is(err, net.ErrClosed) || errors.Is(err, io.ErrClosedPipe) {
		return nil
	}
	return err
}

func (f *feed) deadline() time.Time { return time.Now().Add(f.master.Settings.HAHousekeepingInterval) }

// greet takes what a slave says first, and returns where its copy goes on.
func (f *feed) greet(in *frames, first wire.Frame) (from int64, err error) {
	m := f.master
	hello, report := wire.Frame{FromLastFile: true}, first
	if m.Epochs != nil {
		if hello = first; hello.Kind != wire.Hello {
			return 0, errors.New("it did not begin with a handshake")
		}
		epochs := m.Epochs.All()
		reply := wire.Frame{Stream: wire.Controller, Kind: wire.Handshake, Offset: m.Store.End(), Epochs: epochs, Epoch: epochs[len(epochs)-1]}
		if err := send(f.conn, reply.AppendTo(nil), m.Settings.HAHousekeepingInterval); err != nil {
			return 0, err
		}
		// Java's slave reports only when it has news, or at its next heartbeat.
		if report, err = in.await(f.deadline()); err != nil {
			return 0, err
		} else if report.Kind != wire.Report {
			return 0, errors.New("it repeated its handshake")
		}
	}
	m.change(func() {
		if from, err = m.resume(report.Offset, hello.FromLastFile); err != nil {
			return
		}
		f.streaming, f.id, f.learner, f.sent = true, hello.BrokerID, hello.AsyncLearner, from
		m.fed.Store(true)
		f.caughtUp, f.lapTime, f.lap = time.Now(), time.Now(), m.Store.End()
		if m.inSync != nil {
			m.supersede(f)
		}
		f.note(report.Offset)
	})
	return from, err
}

// resume runs under mu.
func (m *Master) resume(reported int64, fromLastFile bool) (from int64, err error) {
	start, end := m.Store.Marks().Start, m.Store.End()
	switch {
	case reported > end:
		if m.inSync == nil && !slices.Contains(m.strangers, reported) {
			m.strangers = append(m.strangers[max(0, len(m.strangers)-MaxLinks):], reported)
		}
		fallthrough
	case slices.Contains(m.strangers, reported):
		return 0, fmt.Errorf("its log reaches offset %d with bytes that this master never had (ours ends at %d): "+
			"save what you need of its store, and start it empty", reported, end)
	case reported == 0 && fromLastFile:
		return max(start, m.Store.SegmentStart(max(0, end-1))), nil
	case reported == 0:
		return start, nil
	case reported < start:
		return 0, fmt.Errorf("its log ends at offset %d, and ours now starts at %d: start it empty", reported, start)
	}
	return reported, nil
}

func (f *feed) listen(in *frames) error {
	for {
		last, err := in.await(f.deadline())
		for more := true; more && err == nil; {
			if last.Kind != wire.Report {
				return errors.New("it repeated its handshake")
			}
			var next wire.Frame
			if next, more, err = in.take(); more {
				last = next
			}
		}
		if err != nil {
			return err
		}
		f.master.change(func() {
			if last.Offset > f.sent {
				err = fmt.Errorf("it reports offset %d, and was sent the log only up to %d", last.Offset, f.sent)
				return
			}
			f.note(last.Offset)
		})
		if err != nil {
			return err
		}
	}
}

// note takes a report that has been checked. Master.mu is held.
func (f *feed) note(offset int64) {
	m := f.master
	now := time.Now()
	f.reported, f.acked, f.heard = offset, min(offset, m.offered), now
	if offset < f.lap {
		return
	}
	end := m.Store.End()
	if f.caughtUp = f.lapTime; offset >= end {
		f.caughtUp = now
	}
	if f.lap, f.lapTime = end, now; m.inSync != nil {
		m.kept(f)
	}
}

func (f *feed) send(at int64) error {
	m := f.master
	beat := time.NewTimer(m.Settings.HASendHeartbeatInterval)
	defer beat.Stop()
	var out, data []byte
	told, hurried := int64(-1), false // the confirm offset that the slave has
	for due := m.Epochs != nil; ; {   // a slave with no data to copy learns the epoch from a heartbeat
		confirmed := m.Store.Marks().Visible
		for out = out[:0]; len(out) < writeSize; due = false {
			frame := wire.Frame{Stream: m.stream(), Kind: wire.Transfer, Offset: at, Confirmed: confirmed}
			limit := int64(m.Settings.HATransferBatchSize)
			if m.Epochs != nil {
				var end int64
				frame.Epoch, end = m.Epochs.at(at)
				limit = min(limit, end-at)
			}
			var err error
			if data, err = m.Store.ReadRaw(data[:0], at, int(limit)); err != nil {
				return err
			}
			if len(data) == 0 && !due {
				break
			}
			frame.Data, at = data, at+int64(len(data))
			out = frame.AppendTo(out)
		}
		if len(out) > 0 {
			if err := f.write(out, at); err != nil {
				return err
			}
			told, hurried = confirmed, false
			beat.Reset(m.Settings.HASendHeartbeatInterval)
		}
		if m.Store.End() > at {
			continue
		}
		if m.Epochs != nil && !hurried && told < m.Store.Marks().Visible {
			hurried = true
			beat.Reset(confirmDelay)
		}
		select {
		case <-f.closed:
			return nil
		case <-f.wake:
		case <-beat.C:
			due = true
		}
	}
}

func (f *feed) write(out []byte, end int64) error {
	m := f.master
	m.mu.Lock()
	f.sent, m.offered = end, max(m.offered, end)
	m.mu.Unlock()
	if err := send(f.conn, out, m.Settings.HAHousekeepingInterval); err != nil {
		return err
	}
	if f.meter.add(len(out)); m.Settings.HAFlowControlEnable {
		select {
		case <-f.closed:
		case <-time.After(time.Duration(len(out)) * time.Second / time.Duration(m.Settings.MaxHATransferBytes)):
		}
	}
	return nil
}

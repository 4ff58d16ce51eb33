// Package ha owns the copying of the commit log from a master to its slaves, on
// both of Java's streams, and a broker's dealings with its controller.
//
// A [Master] lasts for one term in that role. It feeds each slave that the [Port]
// hands it, and parks sends until their copies exist. A [Slave] is the other end.
// In controller mode both keep [Epochs], and a [Member] says which of the two to be.
//
// Lock order: Master.mu, then the store's or that of the changes.
package ha

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/internal/conf"
	wire "github.com/goddard-mq/goddard/protocol/ha"
	"github.com/goddard-mq/goddard/store"
)

// Replica is a broker's log, and what both ends of a link need with it.
type Replica struct {
	Store    *store.Store
	Settings *conf.Replication
	Changes  *changes.Log
	Log      *slog.Logger
	Epochs   *Epochs // nil outside controller mode
	// SyncFlush has a slave report only what it has synced.
	SyncFlush bool
}

func (r *Replica) stream() wire.Stream {
	if r.Epochs != nil {
		return wire.Controller
	}
	return wire.Classic
}

// frames reads one direction of a link.
type frames struct {
	conn      net.Conn
	stream    wire.Stream
	fromSlave bool
	buf       []byte // its capacity grows only with the bytes that arrive
	next      int
}

// fill reads once. Frames that were taken before it are no longer valid.
func (r *frames) fill(deadline time.Time) error {
	r.buf, r.next = r.buf[:copy(r.buf, r.buf[r.next:])], 0
	if len(r.buf) == cap(r.buf) {
		r.buf = slices.Grow(r.buf, len(r.buf))
	}
	if err := r.conn.SetReadDeadline(deadline); err != nil {
		return err
	}
	n, err := r.conn.Read(r.buf[len(r.buf):cap(r.buf)])
	if r.buf = r.buf[:len(r.buf)+n]; n > 0 {
		return nil
	} else if errors.Is(err, io.EOF) {
		return errors.New("the other end hung up")
	}
	return err
}

// take returns the next frame, if it has all arrived.
func (r *frames) take() (f wire.Frame, ok bool, err error) {
	f, size, err := r.stream.Decode(r.buf[r.next:], r.fromSlave)
	r.next += size
	return f, size > 0, err
}

// await returns the next frame.
func (r *frames) await(deadline time.Time) (wire.Frame, error) {
	for {
		if f, ok, err := r.take(); ok || err != nil {
			return f, err
		}
		if err := r.fill(deadline); err != nil {
			return wire.Frame{}, err
		}
	}
}

func send(conn net.Conn, data []byte, patience time.Duration) error {
	if err := conn.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := conn.Write(data)
	return err
}

// meter counts a link's bytes by the second.
type meter struct {
	mu          sync.Mutex
	second      int64
	now, before int64
}

// add returns the count of the second before this one.
func (m *meter) add(n int) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch second := time.Now().Unix(); second {
	case m.second:
	case m.second + 1:
		m.second, m.now, m.before = second, 0, m.now
	default:
		m.second, m.now, m.before = second, 0, 0
	}
	m.now += int64(n)
	return m.before
}

func (m *meter) perSecond() int64 { return m.add(0) }

package ha

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
	"github.com/goddard-mq/goddard/protocol/body"
	wire "github.com/goddard-mq/goddard/protocol/ha"
	"github.com/goddard-mq/goddard/store"
)

// A reporter tells the master how far a slave's copy reaches, on a goroutine of its own
// so that the copying never waits for the disk. Under SYNC_FLUSH it reports only what has
// been synced: an acknowledged message then outlives a power cut on every broker that
// could be elected, and not only on the master.
type reporter struct {
	*Slave
	conn    net.Conn
	reached atomic.Int64 // by the stream
	news    chan struct{}
	frame   []byte
}

func newReporter(s *Slave, conn net.Conn) *reporter {
	return &reporter{Slave: s, conn: conn, news: make(chan struct{}, 1)}
}

// first makes the report that tells the master where to go on.
func (r *reporter) first(offset int64) error {
	r.reached.Store(offset)
	if err := r.sync(); err != nil {
		return err
	}
	return r.report(offset)
}

// advance says that the log holds the stream up to an offset. It does not block.
func (r *reporter) advance(offset int64) {
	r.reached.Store(offset)
	wakeup.Send(r.news)
}

// run reports until done is closed, or the link or the disk fails.
func (r *reporter) run(done <-chan struct{}) error {
	beat := time.NewTimer(r.Settings.HASendHeartbeatInterval)
	defer beat.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-r.news:
		case <-beat.C:
		}
		// Of the stream up to here, the sync leaves out at most an unfinished record, which
		// nobody waits for.
		offset := r.reached.Load()
		if err := r.sync(); err != nil {
			return err
		}
		if err := r.report(offset); err != nil {
			return err
		}
		beat.Reset(r.Settings.HASendHeartbeatInterval)
	}
}

func (r *reporter) sync() error {
	if !r.SyncFlush {
		return nil
	}
	synced := make(chan error, 1)
	r.Store.Await(store.Condition{Synced: r.Store.End()}, r.Settings.HAHousekeepingInterval, func(err error) { synced <- err })
	return <-synced
}

func (r *reporter) report(offset int64) error {
	r.update(func(link *body.MasterLink) { link.LastWrite = time.Now().UnixMilli() })
	frame := wire.Frame{Stream: r.stream(), Kind: wire.Report, Offset: offset}
	r.frame = frame.AppendTo(r.frame[:0])
	return send(r.conn, r.frame, r.Settings.HAHousekeepingInterval)
}

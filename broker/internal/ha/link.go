package ha

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/goddard-mq/goddard/protocol/body"
	wire "github.com/goddard-mq/goddard/protocol/ha"
)

// overlap is how much of its log a slave asks for again, and compares. The
// classic stream has no other way to show that the master's log is another.
const overlap = 4 << 10

var errDiverged = errors.New("the master's log differs from this one")

// link is a slave's connection to its master.
type link struct {
	*Slave
	frames   frames
	reporter *reporter
	// at is where the stream has reached. It is before the log's end until the overlap has been compared.
	at      int64
	epochs  []wire.Epoch // the master's
	working bool
	scratch []byte
}

// begin finds where the copy goes on.
func (l *link) begin() error {
	floor := int64(1) // a report of 0 means an empty log
	if l.Epochs != nil {
		if err := l.shakeHands(); err != nil {
			return err
		}
		floor = max(floor, l.epochs[0].Start) // Java serves nothing older
	}
	end := l.Store.End()
	l.at = min(end, max(end-overlap, l.Store.SegmentStart(end), floor))
	l.matches.Store(end == l.Store.Marks().Start) // an idle master would not say so before its next heartbeat
	return l.reporter.first(l.at)
}

func (l *link) shakeHands() error {
	s := l.Settings
	hello := wire.Frame{Stream: wire.Controller, Kind: wire.Hello, BrokerID: l.ID, FromLastFile: s.SyncFromLastFile, AsyncLearner: s.AsyncLearner}
	if err := send(l.frames.conn, hello.AppendTo(nil), s.HAHousekeepingInterval); err != nil {
		return err
	}
	reply, err := l.frames.await(time.Now().Add(s.HAHousekeepingInterval))
	if err != nil {
		return err
	}
	if l.epochs = reply.Epochs; reply.Kind != wire.Handshake || len(l.epochs) == 0 {
		return errors.New("it did not answer the handshake with its epochs")
	}
	if err := checkOrder(l.epochs); err != nil {
		return err
	}
	start, end, ours := l.Store.Marks().Start, l.Store.End(), l.Epochs.All()
	shared, ok := sharedEnd(ours, end, l.epochs, reply.Offset)
	switch {
	case end == start, len(ours) == 0: // a log from before controller mode has only the overlap to go by
		return nil
	case !ok || shared < start:
		return errors.New("its log shares no epoch with this one: save what you need of this store, and start it empty")
	}
	return l.cutTo(shared)
}

func (l *link) cutTo(offset int64) error {
	if end := l.Store.End(); offset < end {
		l.Log.Warn("cutting the log back to what the master has too", "offset", offset, "bytes", end-offset)
		return l.Cut(offset)
	}
	return nil
}

// resync deals with a log that differs within an epoch, as when the master lost
// its tail in a power cut and wrote on. All of that epoch is copied again.
func (l *link) resync(cause error) error {
	if l.Epochs != nil {
		if older := upTo(l.Epochs.All(), l.Store.End()-1); len(older) > 0 {
			return errors.Join(cause, l.cutTo(max(older[len(older)-1].Start, l.Store.Marks().Start)))
		}
	}
	return fmt.Errorf("%w: save what you need of this store, and start it empty", cause)
}

// run copies and reports until one of the two fails.
func (l *link) run() error {
	done, reporting := make(chan struct{}), make(chan error, 1)
	go func() {
		reporting <- l.reporter.run(done)
		_ = l.frames.conn.Close() // which ends the copying
	}()
	err := l.copy()
	close(done)
	_ = l.frames.conn.Close() // which ends a report's write
	if failed := <-reporting; unlessClosed(err) == nil && failed != nil {
		return failed
	}
	return err
}

func (l *link) copy() error {
	var gathered []byte
	for began := time.Now(); ; {
		err := l.frames.fill(time.Now().Add(l.Settings.HAHousekeepingInterval))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.New("it has been silent for haHousekeepingInterval")
		} else if err != nil {
			return err
		}
		l.update(func(link *body.MasterLink) { link.LastRead = time.Now().UnixMilli() })
		before := l.at
		if gathered, err = l.apply(gathered[:0]); err != nil {
			return err
		}
		if l.at < l.Store.End() && time.Since(began) >= l.Settings.HAHousekeepingInterval {
			return fmt.Errorf("its log ends before this one, which reaches offset %d", l.Store.End())
		}
		if l.at > before {
			l.reporter.advance(l.at)
		}
	}
}

// apply stores the frames that have arrived, in one append. data is memory to use.
func (l *link) apply(data []byte) (_ []byte, err error) {
	confirmed, arrived := int64(0), false
	for {
		f, ok, err := l.frames.take()
		if err != nil {
			return data, err
		} else if !ok {
			break
		}
		if marks := l.Store.Marks(); marks.Written == marks.Start && len(data) == 0 && len(f.Data) > 0 {
			l.at = f.Offset // an empty log starts wherever the master says
		}
		if want := l.at + int64(len(data)); f.Kind != wire.Transfer || f.Offset != want && want != 0 {
			return data, fmt.Errorf("it sent %s for offset %d, and the copy has reached %d", f.Name(), f.Offset, want)
		}
		if l.Epochs != nil && f.Epoch.Number > l.epochs[len(l.epochs)-1].Number { // it was elected again
			if l.epochs = append(l.epochs, f.Epoch); checkOrder(l.epochs) != nil {
				return data, checkOrder(l.epochs)
			}
		}
		data, confirmed, arrived = append(data, f.Data...), f.Confirmed, true
	}
	if !arrived {
		return data, nil
	}
	l.meter.add(len(data))
	fresh, err := l.compare(data)
	if err != nil || l.at < l.Store.Marks().Written {
		return data, err
	}
	if !l.working {
		l.Log.Info("copying the master's log", "master", l.frames.conn.RemoteAddr(), "from", l.at)
	}
	if marks := l.Store.Marks(); marks.Written == marks.Start && l.at > 0 && len(fresh) > 0 {
		if err := l.Begin(l.at); err != nil {
			return data, err
		}
	}
	l.matches.Store(true)
	if l.Epochs != nil {
		// An epoch is on disk before its bytes, or they would pass for the one before's.
		if reached := upTo(l.epochs, l.at+int64(len(fresh))); len(reached) > 0 {
			if err := l.Epochs.set(reached); err != nil {
				return data, err
			}
		}
		defer l.Store.Confirm(confirmed)
	}
	if len(fresh) > 0 {
		if err := l.Store.AppendRaw(l.at, fresh); err != nil {
			return data, err
		}
	}
	l.at, l.working = l.at+int64(len(fresh)), true
	return data, nil
}

// compare checks the part of data that the log has already, and returns the rest.
func (l *link) compare(data []byte) (fresh []byte, err error) {
	known := int(min(int64(len(data)), l.Store.End()-l.at))
	if known <= 0 {
		return data, nil
	}
	if l.scratch, err = l.Store.ReadRaw(l.scratch[:0], l.at, known); err != nil {
		return nil, err
	}
	if !bytes.Equal(l.scratch, data[:known]) {
		return nil, fmt.Errorf("%w before offset %d", errDiverged, l.at+int64(known))
	}
	l.at += int64(known)
	return data[known:], nil
}

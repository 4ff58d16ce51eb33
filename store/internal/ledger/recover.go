package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/vfs"
)

// NotBegun is the [commitlog.Layout.From] of a log that has only ordinary segments so far.
const NotBegun = math.MaxInt64

// recoverChunk is how much of the log Recover reads at a time.
const recoverChunk = 256 << 10

// Load lists the segments of the ledger, and those of the ordinary log that the store may
// have had before it. dirs.Writable are the ledger's own. It changes nothing.
func (l *Ledger) Load(dirs commitlog.Dirs, segmentSize int64) (*commitlog.Log, error) {
	log, err := commitlog.Load(l.fs, dirs, segmentSize, l)
	if err != nil {
		return nil, err
	}
	for i, base := range log.Segments() {
		var head [dledger.HeaderSize + commitlog.MarkerSize]byte
		if err := log.ReadAt(head[:], base); err != nil {
			return nil, err
		}
		isEntry := binary.BigEndian.Uint32(head[:]) == dledger.Magic
		if !isEntry && !slices.Contains(dirs.Writable, filepath.Dir(log.Path(base))) {
			log.BeginFraming(NotBegun)
			continue
		}
		if i > 0 {
			log.BeginFraming(base)
		}
		return log, checkFirstEntry(head[:], log.Path(base), base)
	}
	return log, nil
}

// checkFirstEntry refuses what recovery would take for a torn write, and erase.
func checkFirstEntry(head []byte, path string, base int64) error {
	e, start := dledger.Entry(head), [commitlog.MarkerSize]byte(head)
	if start == [commitlog.MarkerSize]byte{} {
		return nil
	}
	if err := checkKind(e, path, base); err != nil {
		return err
	}
	if err := dledger.CheckHeader(head); err != nil {
		return fmt.Errorf("%s is not a data file of DLedger 0.1 to 0.3, or its start is damaged: %w", path, err)
	}
	magic := binary.BigEndian.Uint32(e.Body()[4:])
	switch {
	case e.Pos() != base:
		return fmt.Errorf("%s begins with an entry for position %d: give the file its own name back", path, e.Pos())
	case e.Size() < dledger.HeaderSize+message.MinSize || magic != message.MagicV1 && magic != message.MagicV2 && magic != 0:
		return fmt.Errorf("%s begins with an entry that holds no message, so it is not a broker's ledger and may be a controller's: "+
			"check storePathRootDir and storePathDLedgerCommitLog", path)
	}
	return nil
}

// checkKind refuses the no-op of DLedger 0.4, which no crash can make of an entry of ours.
func checkKind(e dledger.Entry, path string, pos int64) error {
	const noOp = 2
	if binary.BigEndian.Uint32(e) != noOp || e.Pos() != pos {
		return nil
	}
	return fmt.Errorf("%s has an entry with the magic number %d at log offset %d, so DLedger 0.4 or later wrote it, "+
		"and Goddard reads the ledgers of 0.1 to 0.3: serve it with the Java that wrote it", path, noOp, pos)
}

// CheckEnd fails if a scan has stopped at a boundary only because the entry there is of a foreign kind.
func CheckEnd(log *commitlog.Log, end int64) error {
	if end < Start(log) || end >= log.Contiguous() || log.Room(end) < dledger.HeaderSize {
		return nil
	}
	e := make(dledger.Entry, dledger.HeaderSize)
	if err := log.ReadAt(e, end); err != nil {
		return err
	}
	return checkKind(e, log.Path(end), end)
}

// HeaderAt returns the header of the entry at a boundary.
func HeaderAt(log *commitlog.Log, pos int64) (dledger.Entry, error) {
	e := make(dledger.Entry, dledger.HeaderSize)
	if err := log.ReadAt(e, pos); err != nil {
		return nil, err
	}
	if dledger.CheckHeader(e) != nil || e.Pos() != pos {
		return nil, fmt.Errorf("%w: %s has no entry at log offset %d", commitlog.ErrNoRecord, log.Path(pos), pos)
	}
	return e, nil
}

// Start returns the log offset of the ledger's oldest entry.
func Start(log *commitlog.Log) int64 { return max(log.Start(), log.FramingFrom()) }

// CheckRecover fails where Recover would for a log that ends at end, and changes nothing.
func (l *Ledger) CheckRecover(log *commitlog.Log, indexed, end int64) error {
	if Start(log) >= end {
		return nil
	}
	files, _ := l.fs.List(l.IndexDir()) // Recover meets any error again
	if slices.ContainsFunc(files, func(e vfs.Entry) bool { return e.Size != indexFileSize }) {
		indexed = 0
	}
	return l.eachHeader(log, l.lastTrusted(log, min(indexed, end-1)), end, func(dledger.Entry) {}, func() error { return nil })
}

// Recover finds the extent of a log that ends at its written mark, and completes the index. Up
// to the boundary indexed, a unit is trusted if the first of its segment and of the next are right.
func (l *Ledger) Recover(log *commitlog.Log, indexed int64) error {
	l.extent, l.tail = dledger.NoEntries(0), nil
	if err := l.removeIndexFiles(func(_, size int64) bool { return size != indexFileSize }); err != nil {
		return err
	}
	start, end := Start(log), log.Written()
	if start >= end {
		return l.purge()
	}
	first, err := HeaderAt(log, start)
	if err != nil {
		return err
	}
	err = l.eachHeader(log, l.lastTrusted(log, min(indexed, end-1)), end, l.Stage, func() error {
		l.Publish()
		return l.Flush()
	})
	if err != nil {
		return err
	}
	l.extent.First, l.term = first.Index(), l.extent.Last.Term
	l.newNames = true // a killed process may have left them unsynced
	return errors.Join(l.purge(), l.Sync())
}

// lastTrusted returns where an entry starts up to which the index is good.
func (l *Ledger) lastTrusted(log *commitlog.Log, indexed int64) int64 {
	trusted := Start(log)
	agrees := func(pos int64) bool {
		e, err := HeaderAt(log, pos)
		return err == nil && l.isIndexed(e)
	}
	for base := trusted; base <= indexed; base += log.Room(base) {
		if !agrees(base) {
			return trusted
		}
		trusted = base
	}
	if indexed > trusted && agrees(indexed) {
		return indexed
	}
	return trusted
}

// eachHeader visits the entries between two boundaries, and calls afterChunk now and then and at the
// end. It looks only at headers, so that damage to an old record does not keep the broker from starting.
func (l *Ledger) eachHeader(log *commitlog.Log, at, end int64, visit func(dledger.Entry), afterChunk func() error) error {
	buf := make([]byte, recoverChunk)
	var previous dledger.Entry
	for at < end {
		chunk := buf[:min(recoverChunk, log.Room(at), end-at)]
		if err := log.ReadAt(chunk, at); err != nil {
			return err
		}
		for more := true; more; more = len(chunk) >= dledger.HeaderSize {
			if len(chunk) >= commitlog.MarkerSize && l.DecodePrefix(chunk).Kind == commitlog.EndMarker {
				at += log.Room(at)
				break
			}
			err := l.CheckFrame(chunk, at, previous)
			if err == nil && int64(dledger.Entry(chunk).Size()) > min(end-at, log.Room(at)) {
				err = errors.New("an entry runs past the end")
			}
			if err != nil {
				return fmt.Errorf("%w: the ledger's index cannot be rebuilt past log offset %d in %s: %w; "+
					"start this member with an empty store, and the leader refills it", commitlog.ErrNoRecord, at, log.Path(at), err)
			}
			previous = append(previous[:0], chunk[:dledger.HeaderSize]...)
			visit(previous)
			at, chunk = at+int64(previous.Size()), chunk[min(len(chunk), previous.Size()):]
		}
		if err := afterChunk(); err != nil {
			return err
		}
	}
	return nil
}

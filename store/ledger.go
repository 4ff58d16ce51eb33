package store

// What a store in DLedger's format offers to the member of a group.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/ledger"
)

// LedgerConfig makes a store the ledger of one member of a DLedger group.
type LedgerConfig struct {
	Member string
	// DataDirs hold the segments, and are Root/dledger-Member/data by default. The store's
	// other log directories then hold only the ordinary log that it may have had before.
	DataDirs []string
}

// MarkerTopic is the topic of the records that [Ledger.Mark] appends. No queue has them.
const MarkerTopic = "rmq_sys_DLEDGER_MARKER"

// IsMarker reports whether a record is one of those.
func IsMarker(v message.View) bool {
	return string(v.Topic()) == MarkerTopic && v.SysFlag().Transaction() == message.RolledBack
}

// A Ledger is a store's log as numbered entries. The store is always capped: see [Store.Confirm].
type Ledger struct {
	store *Store
	files *ledger.Ledger

	ballot     dledger.Ballot    // as Open found it
	checkpoint ledger.Checkpoint // as last saved; under checkpointMu
}

// Ledger returns nil unless the store is in DLedger's format.
func (s *Store) Ledger() *Ledger { return s.ledger }

// Extent returns the entries that the log holds. It never waits for the disk.
func (l *Ledger) Extent() dledger.Extent {
	if x := l.files.Extent(); !x.Empty() {
		return x
	}
	return dledger.NoEntries(ledger.Start(l.store.log))
}

// Ballot returns the member's term and vote as Open found them.
func (l *Ledger) Ballot() dledger.Ballot { return l.ballot }

// SaveBallot replaces them durably. Calls must not overlap.
func (l *Ledger) SaveBallot(b dledger.Ballot) error { return l.files.SaveBallot(b) }

// Committed returns the index of the last entry that readers can see, or -1.
func (l *Ledger) Committed() (int64, error) {
	last, err := l.files.LastBefore(l.store.visible.Load())
	return last.Index, err
}

// Locate returns the place of an entry.
func (l *Ledger) Locate(index int64) (dledger.Point, error) {
	point, _, err := l.files.Locate(index)
	return point, err
}

// Entry returns a copy of one entry.
func (l *Ledger) Entry(index int64) (dledger.Entry, error) {
	point, pos, err := l.files.Locate(index)
	if err != nil {
		return nil, err
	}
	if pos < l.store.log.Start() && l.Extent().Has(index) || pos > l.store.End() || point.End <= pos {
		return nil, l.files.Misplaced(index)
	}
	e, err := l.store.ReadRaw(nil, pos, int(min(point.End-pos, dledger.MaxEntry)))
	if err == nil && (dledger.CheckHeader(e) != nil || dledger.Entry(e).Point() != point || dledger.Entry(e).Size() != len(e)) {
		err = l.files.Misplaced(index)
	}
	return e, err
}

// ReadAfter returns the entries that follow one which is not the last, in the memory of buf.
// They are as many as fit limit bytes, and at least one.
func (l *Ledger) ReadAfter(buf []byte, after dledger.Point, limit int) (_ dledger.Entries, err error) {
	s, pos := l.store, after.End
	buf, err = s.ReadRaw(buf[:0], pos, max(limit, dledger.HeaderSize))
	if err == nil && len(buf) >= commitlog.MarkerSize && binary.BigEndian.Uint32(buf) == dledger.EndMagic {
		pos += s.log.Room(pos)
		buf, err = s.ReadRaw(buf[:0], pos, max(limit, dledger.HeaderSize))
	}
	if err == nil && dledger.CheckHeader(buf) == nil && dledger.Entry(buf).Size() > len(buf) {
		buf, err = s.ReadRaw(buf[:0], pos, dledger.Entry(buf).Size())
	}
	if err != nil {
		return nil, err
	}
	whole := 0
	for e := dledger.Entry(buf); dledger.CheckHeader(e) == nil && e.Size() <= len(e); e = e[e.Size():] {
		if e.Pos() != pos+int64(whole) || dledger.CheckOrder(after, e) != nil {
			break
		}
		whole, after = whole+e.Size(), e.Point()
	}
	if whole == 0 {
		return nil, s.damagedLog(pos, fmt.Errorf("entry %d is not there", after.Index+1))
	}
	return buf[:whole], nil
}

// Mark appends an entry that means nothing to readers, and has the store's later appends
// made in its term. Unlike those, it goes into a log that is following.
//
// Java skips records that it finds behind an empty entry, so the entry holds a record. Its
// transaction is rolled back, which keeps it out of the queues and the key index. Its body is
// the member's id, which tells a conversion who led the term.
func (l *Ledger) Mark(term int64) (dledger.Point, error) {
	s, nowhere := l.store, netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	b := &Batch{markedTerm: &term}
	b.Add(&message.Record{
		Topic: MarkerTopic, SysFlag: message.RolledBack, BornTime: s.cfg.Clock.Now().UnixMilli(), BornHost: nowhere, StoreHost: nowhere,
		Body: []byte(s.cfg.Ledger.Member),
	})
	if err := s.Append(b); err != nil {
		return dledger.Point{}, err
	}
	return l.files.LastBefore(b.End())
}

// admit decides whether a batch of the broker's own may be appended. It runs under appendMu.
func (s *Store) admit(b *Batch) error {
	if b.markedTerm == nil {
		if s.following.Load() {
			return ErrFollowing
		}
		return nil
	}
	files := s.ledger.files
	if *b.markedTerm < max(files.Term(), files.Extent().Last.Term) {
		return ErrFollowing
	}
	files.SetTerm(*b.markedTerm)
	return nil
}

// Append adds a leader's entries, which must follow the last, or begin an empty ledger. It
// checks them all before it writes any.
func (l *Ledger) Append(entries dledger.Entries) error {
	s := l.store
	if err := s.throttle(); err != nil {
		return err
	}
	s.appendMu.Lock()
	ends, err := l.append(entries)
	s.appendMu.Unlock()
	err = errors.Join(err, s.SettleRestarts())
	s.notifyVisible(ends)
	return s.classify(err)
}

func (l *Ledger) append(entries dledger.Entries) ([]QueueEnd, error) {
	s := l.store
	if err := s.writable(); err != nil {
		return nil, err
	}
	start := s.wholeEnd.Load()
	records, err := l.check(entries, start)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	end, err := l.write(entries, start)
	if err != nil {
		return nil, s.undo(start, err)
	}
	return s.finishCopy(records, start, end, end)
}

// check returns the records of entries that are to follow the boundary end.
func (l *Ledger) check(entries dledger.Entries, end int64) (records []message.View, _ error) {
	log, last := l.store.log, l.files.Extent().Last
	records = make([]message.View, 0, entries.Count())
	for e := range entries.All() {
		if last.Index >= 0 {
			if err := dledger.CheckOrder(last, e); err != nil {
				return nil, err
			}
		}
		offset, next := log.Place(end, len(e.Body()), 0)
		if pos := log.FrameStart(offset); pos != e.Pos() || !log.Fits(pos, next) {
			return nil, fmt.Errorf("entry %d lies at position %d on the leader, and would lie at %d here: "+
				"give every member the same mappedFileSizeCommitLog", e.Index(), e.Pos(), pos)
		}
		v, err := commitlog.Check(e.Body(), offset, true)
		if err == nil && len(v) != len(e.Body()) {
			err = errors.New("there are bytes after its record")
		}
		if err != nil {
			return nil, fmt.Errorf("the leader's entry %d is damaged: %w", e.Index(), err)
		}
		records, last, end = append(records, v), e.Point(), next
	}
	return records, nil
}

// write takes one call for the entries of each segment.
func (l *Ledger) write(entries dledger.Entries, end int64) (int64, error) {
	log := l.store.log
	for len(entries) > 0 {
		start, size := entries.First().Pos(), 0
		if start != end {
			if err := log.Write(log.AppendEndMarker(nil, end), end); err != nil {
				return 0, err
			}
		}
		for e := range entries.All() {
			if e.Pos() != start+int64(size) {
				break
			}
			l.files.Stage(e)
			size += len(e)
		}
		if err := log.Write(entries[:size], start); err != nil {
			return 0, err
		}
		entries, end = entries[size:], start+int64(size)
	}
	return end, nil
}

// Package ledger owns what DLedger adds to a commit log, in Java's directory dledger-ID: the
// header around each record, the index of those entries, and the files currterm and checkpoint.
// The data files are the segments of a [commitlog.Log].
package ledger

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"sort"
	"sync"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/vfs"
)

// DirPrefix, and then a member's id, is the name of its directory in the store's root.
const DirPrefix = "dledger-"

// Dir returns a member's directory.
func Dir(root, member string) string { return filepath.Join(root, DirPrefix+member) }

// DataDir returns where a member's data files lie, unless its settings move them.
func DataDir(root, member string) string { return filepath.Join(Dir(root, member), "data") }

// A Ledger is the [commitlog.Framing] that makes each record an entry, and knows where each
// entry lies.
//
// The log's writer stages an entry, through AppendFrame or Stage, before it writes it.
// Publish then adds the staged entries to the Extent, and Truncate drops them. The index units
// of the newest entries are a tail in memory, which Flush moves to the files. Like the consume
// queues, the index is derived from the log: it is synced before each checkpoint, and Recover
// derives what a crash or Java left out.
//
// Until Recover it serves only to read the log.
type Ledger struct {
	fs  vfs.FS
	dir string

	// These are the writer's.
	term   int64
	staged []byte

	filesMu  sync.Mutex // before mu; held while the index files change
	unsynced map[int64]bool
	newNames bool

	mu     sync.Mutex
	extent dledger.Extent
	tail   []byte // the units that the files lack, which are the last
}

// New returns the Ledger in a member's directory. It reads nothing.
func New(fsys vfs.FS, dir string) *Ledger {
	return &Ledger{fs: fsys, dir: dir, unsynced: map[int64]bool{}, extent: dledger.NoEntries(0)}
}

// Layout implements Framing. Load works out where the ledger begins.
func (*Ledger) Layout() commitlog.Layout {
	return commitlog.Layout{Header: dledger.HeaderSize, MaxFrame: dledger.MaxEntry}
}

// AppendEndMarker implements Framing. The fields are those of a plain marker, in reverse.
func (*Ledger) AppendEndMarker(dst []byte, room int64) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, dledger.EndMagic), uint32(room))
}

// DecodePrefix implements Framing.
func (*Ledger) DecodePrefix(b []byte) commitlog.Prefix {
	p := commitlog.Prefix{Magic: binary.BigEndian.Uint32(b), Size: int64(binary.BigEndian.Uint32(b[4:]))}
	switch {
	case p.Magic == dledger.Magic && p.Size <= dledger.MaxEntry:
		p.Kind = commitlog.Frame
	case p.Magic == dledger.EndMagic:
		p.Kind = commitlog.EndMarker
	}
	return p
}

// CheckFrame implements Framing. Java erases nothing when it truncates, so an old entry may
// lie just behind a new one. Its index or its term gives it away.
func (*Ledger) CheckFrame(frame []byte, start int64, previous []byte) error {
	if err := dledger.CheckHeader(frame); err != nil {
		return err
	}
	e := dledger.Entry(frame)
	if e.Pos() != start {
		return fmt.Errorf("entry %d says that it lies at %d", e.Index(), e.Pos())
	}
	if len(previous) == 0 {
		return nil
	}
	return dledger.CheckOrder(dledger.Entry(previous).Point(), e)
}

// Term returns the term of the entries that AppendFrame makes. It is for the writer.
func (l *Ledger) Term() int64 { return l.term }

// SetTerm sets that term. It is for the writer.
func (l *Ledger) SetTerm(term int64) { l.term = term }

// AppendFrame implements Framing.
func (l *Ledger) AppendFrame(dst []byte, start int64, record message.View) []byte {
	// Only the writer changes the last entry, so it can read it without the lock.
	index, at := l.extent.Last.Index+1+int64(len(l.staged)/unitSize), len(dst)
	dst = dledger.AppendHeader(dst, index, l.term, start, len(record))
	l.Stage(dst[at:])
	return append(dst, record...)
}

// Stage notes the header of the next entry, which another member has made.
func (l *Ledger) Stage(e dledger.Entry) { l.staged = appendUnit(l.staged, e) }

// Publish says that the staged entries are in the log.
func (l *Ledger) Publish() {
	if len(l.staged) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.extent.Empty() {
		l.extent.First = unit(l.staged).point().Index
	}
	l.extent.Last = unit(l.staged[len(l.staged)-unitSize:]).point()
	l.tail, l.staged = append(l.tail, l.staged...), l.staged[:0]
}

// Extent returns the entries that are published. With none, it does not know where they will begin.
func (l *Ledger) Extent() dledger.Extent {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.extent
}

// Truncate implements Framing. Units past the last entry stay in their file, and mean nothing.
func (l *Ledger) Truncate(end int64) error {
	l.staged = l.staged[:0]
	if x := l.Extent(); x.Empty() || x.Last.End <= end {
		return nil
	}
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	last, err := l.LastBefore(end)
	if err != nil {
		return err
	}
	l.mu.Lock()
	dropped := (l.extent.Last.Index - last.Index) * unitSize
	l.extent.Last, l.tail = last, l.tail[:max(0, int64(len(l.tail))-dropped)]
	if last.Index < 0 {
		l.extent, l.tail = dledger.NoEntries(0), nil
	}
	l.mu.Unlock()
	return l.purge()
}

// LastBefore returns the last entry that ends by a log offset. Its index is -1 if there is none.
func (l *Ledger) LastBefore(end int64) (last dledger.Point, err error) {
	x, last := l.Extent(), dledger.NoEntries(0).Last
	if x.Empty() || x.Last.End <= end {
		return x.Last, nil
	}
	sort.Search(int(x.Last.Index-x.First), func(i int) bool {
		point, _, failed := l.Locate(x.First + int64(i))
		if failed != nil {
			err = failed
		}
		if failed != nil || point.End > end {
			return true
		}
		last = point // each that qualifies is later than the one before
		return false
	})
	return last, err
}

// Expire forgets the entries before an index, and deletes the index files that have only those.
func (l *Ledger) Expire(first int64) error {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	if l.extent.Has(first) {
		l.extent.First = first
	}
	l.mu.Unlock()
	return l.purge()
}

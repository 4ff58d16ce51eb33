package ledger

// The index: unit n, at byte 32n of a series of files, says where entry n lies.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	unitSize = 32
	// indexFileSize cannot be set for a broker, and Java exits on a file of another size.
	indexFileSize = 160 << 20
)

// ErrNoEntry means that an index is outside the ledger's extent.
var ErrNoEntry = errors.New("the ledger has no such entry")

// ErrMisplaced means that an entry is not where its unit says.
var ErrMisplaced = errors.New("the ledger's index is damaged")

// A unit is the entry's magic, position, size, index and term.
type unit []byte

func appendUnit(dst []byte, e dledger.Entry) []byte {
	dst = binary.BigEndian.AppendUint32(dst, dledger.Magic)
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Pos()))
	dst = binary.BigEndian.AppendUint32(dst, uint32(e.Size()))
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.Index()))
	return binary.BigEndian.AppendUint64(dst, uint64(e.Term()))
}

func (u unit) pos() int64 { return int64(binary.BigEndian.Uint64(u[4:])) }

func (u unit) point() dledger.Point {
	return dledger.Point{
		Index: int64(binary.BigEndian.Uint64(u[16:])), Term: int64(binary.BigEndian.Uint64(u[24:])),
		End: u.pos() + int64(binary.BigEndian.Uint32(u[12:])),
	}
}

// IndexDir returns the directory of the index files.
func (l *Ledger) IndexDir() string { return filepath.Join(l.dir, "index") }

// fileOf returns the offset at which the file with an entry's unit starts.
func fileOf(index int64) int64 { return index * unitSize / indexFileSize * indexFileSize }

func (l *Ledger) indexPath(file int64) string {
	return filepath.Join(l.IndexDir(), vfs.OffsetName(file))
}

// Locate returns an entry's place, and the log offset of its header.
func (l *Ledger) Locate(index int64) (_ dledger.Point, pos int64, err error) {
	u := make(unit, unitSize)
	l.mu.Lock()
	has, at := l.extent.Has(index), int64(len(l.tail))-(l.extent.Last.Index-index+1)*unitSize
	if has && at >= 0 {
		copy(u, l.tail[at:])
	}
	l.mu.Unlock()
	if !has {
		return dledger.Point{}, 0, fmt.Errorf("%w: %d", ErrNoEntry, index)
	}
	if at < 0 {
		err = l.readUnit(u, index)
	}
	if lost := errors.Is(err, fs.ErrNotExist); lost || err == nil && (binary.BigEndian.Uint32(u) != dledger.Magic || u.point().Index != index) {
		err = l.Misplaced(index)
	}
	return u.point(), u.pos(), err
}

// Misplaced returns the error for an entry that is not where its unit says.
func (l *Ledger) Misplaced(index int64) error {
	return fmt.Errorf("%w: %s does not lead to entry %d: stop the broker and remove %s, which the next start builds again",
		ErrMisplaced, l.indexPath(fileOf(index)), index, l.IndexDir())
}

func (l *Ledger) readUnit(u unit, index int64) error {
	f, err := l.fs.Open(l.indexPath(fileOf(index)))
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	_, err = f.ReadAt(u, index*unitSize%indexFileSize)
	return err
}

// isIndexed reports whether the files have an entry's unit.
func (l *Ledger) isIndexed(e dledger.Entry) bool {
	u := make(unit, unitSize)
	return l.readUnit(u, e.Index()) == nil && slices.Equal(u, appendUnit(nil, e))
}

// An IndexCheck compares the index files with entries, which come in their order.
type IndexCheck struct {
	ledger *Ledger
	first  int64 // the entry of the first of units
	units  []byte
	want   []byte
}

// CheckIndex returns an IndexCheck, which only reads.
func (l *Ledger) CheckIndex() *IndexCheck { return &IndexCheck{ledger: l} }

// Path returns the file that has an entry's unit.
func (c *IndexCheck) Path(index int64) string { return c.ledger.indexPath(fileOf(index)) }

// Has reports whether the files have an entry's unit.
func (c *IndexCheck) Has(e dledger.Entry) (bool, error) {
	const ahead = 2048 * unitSize
	index := e.Index()
	if index < c.first || index >= c.first+int64(len(c.units)/unitSize) {
		c.first, c.units = index, make([]byte, min(ahead, indexFileSize-index*unitSize%indexFileSize))
		if err := c.ledger.readUnit(c.units, index); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, io.EOF) {
			return false, err
		}
	}
	c.want = appendUnit(c.want[:0], e)
	return bytes.HasPrefix(c.units[(index-c.first)*unitSize:], c.want), nil
}

// Flush writes the tail to the files.
func (l *Ledger) Flush() error {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	units := l.tail // the writer only adds to it while filesMu is held here
	l.mu.Unlock()
	for rest := units; len(rest) > 0; {
		index := unit(rest).point().Index
		n := min(int64(len(rest)), indexFileSize-index*unitSize%indexFileSize)
		if err := l.writeUnits(rest[:n], index); err != nil {
			return err
		}
		rest = rest[n:]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = slices.Delete(l.tail, 0, len(units))
	return nil
}

func (l *Ledger) writeUnits(units []byte, index int64) error {
	path := l.indexPath(fileOf(index))
	f, err := l.fs.Edit(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = vfs.MkdirAll(l.fs, l.IndexDir()); err == nil {
			l.newNames = true
			f, err = l.fs.Create(path, indexFileSize)
		}
	}
	if err != nil {
		return err
	}
	l.unsynced[fileOf(index)] = true
	_, err = f.WriteAt(units, index*unitSize%indexFileSize)
	return errors.Join(err, f.Close())
}

// Sync makes the units of all published entries durable.
func (l *Ledger) Sync() error {
	if err := l.Flush(); err != nil {
		return err
	}
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	for file := range l.unsynced {
		if err := vfs.SyncFile(l.fs, l.indexPath(file)); err != nil {
			return vfs.SyncError(err)
		}
		delete(l.unsynced, file)
	}
	if l.newNames {
		if err := vfs.SyncDirAndName(l.fs, l.IndexDir()); err != nil {
			return vfs.SyncError(err)
		}
		l.newNames = false
	}
	return nil
}

// purge deletes the index files that have no unit of the extent, since Java refuses a
// series with a gap. filesMu is held.
func (l *Ledger) purge() error {
	x := l.Extent()
	return l.removeIndexFiles(func(file, _ int64) bool {
		return x.Empty() || file < fileOf(x.First) || file > fileOf(x.Last.Index)
	})
}

func (l *Ledger) removeIndexFiles(unwanted func(file, size int64) bool) error {
	entries, err := l.fs.List(l.IndexDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if file, named := vfs.ParseOffsetName(e.Name); named && unwanted(file, e.Size) {
			delete(l.unsynced, file)
			l.newNames = true
			err = errors.Join(err, l.fs.Remove(l.indexPath(file)))
		}
	}
	return err
}

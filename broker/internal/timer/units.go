package timer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	unitSize = 52
	// endSize is that of the mark which closes a file. Every file keeps room for it.
	endSize = 16
	noUnit  = -1
	// blockSize is how much of a file is read at once: whole units, in about a page.
	blockSize = 78 * unitSize

	flagBase   = 1
	flagRoll   = 2
	flagMarker = 4
)

var errNoUnit = errors.New("the timer log has no unit")

// A unit points at a record of the timer topic.
type unit struct {
	previous       int64 // the position of the slot's unit before this one
	enqueued, slot int64
	logOffset      int64
	flags          int32
	size           int32
	topicHash      int32 // for Java's metrics
}

// cancels reports whether u is a marker that has reached the slot it is for.
func (u unit) cancels() bool { return u.flags&(flagMarker|flagRoll) == flagMarker }

func (u unit) appendTo(b []byte) []byte {
	be := binary.BigEndian
	b = be.AppendUint64(be.AppendUint32(b, unitSize), uint64(u.previous))
	b = be.AppendUint64(be.AppendUint32(b, uint32(u.flags)), uint64(u.enqueued))
	b = be.AppendUint64(be.AppendUint32(b, uint32(u.slot-u.enqueued)), uint64(u.logOffset))
	b = be.AppendUint32(be.AppendUint32(b, uint32(u.size)), uint32(u.topicHash))
	return be.AppendUint64(b, 0)
}

func int32At(b []byte, at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func int64At(b []byte, at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

// parseUnit reads the unit at a position. There is no checksum, but a torn unit
// has zeros for its own size or for its record's.
func parseUnit(b []byte, position int64) (u unit, ok bool) {
	if len(b) < unitSize {
		return u, false
	}
	u = unit{
		previous: int64At(b, 4), flags: int32At(b, 12), enqueued: int64At(b, 16),
		logOffset: int64At(b, 28), size: int32At(b, 36), topicHash: int32At(b, 40),
	}
	u.slot = u.enqueued + int64(int32At(b, 24))
	return u, int32At(b, 0) == unitSize && u.flags&^(flagRoll|flagMarker|flagVoid) == flagBase &&
		noUnit <= u.previous && u.previous < position && u.slot >= 0 && u.size > 0
}

// unitLog is timerlog/: files of one size, each named by its first position.
type unitLog struct {
	fs       vfs.FS
	dir      string
	fileSize int64

	synced int64
	tail   []byte         // what follows synced. It is kept until a sync succeeds.
	voided map[int64]bool // by position, likewise

	file     vfs.File // the last one used
	fileBase int64
	block    []byte // the last one read
	blockAt  int64
}

func (l *unitLog) end() int64   { return l.synced + int64(len(l.tail)) }
func (l *unitLog) unsaved() int { return len(l.tail) / unitSize }

func (l *unitLog) room(position int64) int64 { return l.fileSize - position%l.fileSize }

// fit returns where a unit goes that follows position.
func (l *unitLog) fit(position int64) int64 {
	if room := l.room(position); room < unitSize+endSize {
		return position + room
	}
	return position
}

// before returns the position of the unit that precedes another.
func (l *unitLog) before(position int64) int64 {
	if position%l.fileSize == 0 {
		position -= endSize + (l.fileSize-endSize)%unitSize
	}
	return position - unitSize
}

func (l *unitLog) add(u unit) (position int64) {
	position = l.fit(l.end())
	if room := position - l.end(); room > 0 {
		mark := make([]byte, room)
		binary.BigEndian.PutUint32(mark, uint32(room))
		binary.BigEndian.PutUint32(mark[12:], message.MagicSegmentEnd)
		l.tail = append(l.tail, mark...)
	}
	l.tail = u.appendTo(l.tail)
	return position
}

// at returns a unit, or errNoUnit.
func (l *unitLog) at(position int64) (unit, error) {
	var b []byte
	switch inFile := position % l.fileSize; {
	case position < 0 || position >= l.end() || inFile%unitSize != 0:
	case position >= l.synced:
		b = l.tail[position-l.synced:]
	default:
		if err := l.readBlock(position - inFile%blockSize); err == nil {
			b = l.block[inFile%blockSize:]
		} else if !errors.Is(err, fs.ErrNotExist) {
			return unit{}, err
		}
	}
	u, ok := parseUnit(b, position)
	if !ok {
		return u, fmt.Errorf("%w at position %d of %s", errNoUnit, position, l.dir)
	}
	if l.voided[position] {
		u.flags = voidFlags
	}
	return u, nil
}

// chain returns up to count units of a slot, from the one at a position backwards.
func (l *unitLog) chain(position int64, count int) (run []unit, err error) {
	for position != noUnit && len(run) < count {
		u, err := l.at(position)
		if err != nil {
			return run, err
		}
		run, position = append(run, u), u.previous
	}
	return run, nil
}

// lastOf searches for a slot's last unit from first up to before, past damaged ones.
func (l *unitLog) lastOf(slot, first, before int64) (position int64, err error) {
	for position = min(before, l.end()); position > max(first, 0); {
		position = l.before(position)
		u, err := l.at(position)
		if err == nil && u.slot == slot {
			return position, nil
		}
		if err != nil && !errors.Is(err, errNoUnit) {
			return noUnit, err
		}
	}
	return noUnit, nil
}

func (l *unitLog) readBlock(position int64) error {
	if len(l.block) > 0 && l.blockAt == position {
		return nil
	}
	if err := l.use(position); err != nil {
		return err
	}
	l.blockAt, l.block = position, append(l.block[:0], make([]byte, min(blockSize, l.room(position)))...)
	_, err := l.file.ReadAt(l.block, position-l.fileBase)
	if err != nil {
		l.block = l.block[:0]
	}
	return err
}

func (l *unitLog) path(position int64) string {
	return filepath.Join(l.dir, vfs.OffsetName(position-position%l.fileSize))
}

// use opens the file that holds a position.
func (l *unitLog) use(position int64) error {
	base := position - position%l.fileSize
	if l.file != nil && l.fileBase == base {
		return nil
	}
	l.close()
	f, err := l.fs.Edit(l.path(base))
	if err == nil {
		l.file, l.fileBase = f, base
	}
	return err
}

// save syncs each file before it makes the next, since Java drops all that follows a gap.
func (l *unitLog) save() error {
	l.block = l.block[:0]
	for len(l.tail) > 0 {
		if l.synced%l.fileSize == 0 {
			l.close()
			if err := create(l.fs, l.path(l.synced), l.fileSize); err != nil {
				return err
			}
		}
		if err := l.use(l.synced); err != nil {
			return err
		}
		n := min(int64(len(l.tail)), l.room(l.synced))
		if _, err := l.file.WriteAt(l.tail[:n], l.synced-l.fileBase); err != nil {
			return err
		}
		if err := l.file.Sync(); err != nil {
			return err
		}
		l.synced, l.tail = l.synced+n, l.tail[n:]
	}
	l.tail = nil
	return l.saveVoids()
}

// load visits the units from a position on, and erases whatever follows the last.
func (l *unitLog) load(from int64, visit func(u unit, position int64) error) error {
	entries, err := l.fs.List(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var bases []int64
	for _, entry := range entries {
		base, ok := vfs.ParseOffsetName(entry.Name)
		if !ok {
			continue
		}
		if entry.Size == l.fileSize {
			bases, l.synced = append(bases, base), base+l.fileSize
		} else if entry.Size > 0 { // an empty one was being made, and will be made again
			return fmt.Errorf("%s has %d bytes, and mappedFileSizeTimerLog is %d", filepath.Join(l.dir, entry.Name), entry.Size, l.fileSize)
		}
	}
	end := from
	for {
		position := l.fit(end)
		u, err := l.at(position)
		if errors.Is(err, errNoUnit) {
			break
		}
		if err == nil {
			err = visit(u, position)
		}
		if err != nil {
			return err
		}
		end = position + unitSize
	}
	l.close()
	l.synced = end
	for _, base := range bases {
		if base >= end {
			err = l.fs.Remove(l.path(base))
		} else if base+l.fileSize > from {
			err = l.seal(base)
		}
		if err != nil {
			return err
		}
	}
	if len(bases) == 0 {
		return nil
	}
	return vfs.SyncDirAndName(l.fs, l.dir)
}

// seal zeroes a file past the log's end, and syncs what a killed process wrote to it.
func (l *unitLog) seal(base int64) error {
	if err := l.use(base); err != nil {
		return err
	}
	if err := vfs.Zero(l.file, l.synced-base, l.fileSize); err != nil {
		return err
	}
	return l.file.Sync()
}

func (l *unitLog) close() {
	if l.file != nil {
		_ = l.file.Close() // what matters in it has been synced, or is still in tail
	}
	l.file, l.block = nil, l.block[:0]
}

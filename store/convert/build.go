package convert

// The first step: the new store, with all that holds log offsets besides the log itself.

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/inspect"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

// A timer log's unit, and where it has its record's offset and size. Each file keeps room for an end mark.
const timerUnitSize, atTimerOffset, atTimerSize, timerEndSize = 52, 28, 36, 16

// copyChunk holds whole queue entries and whole timer units.
const copyChunk = 63 * queue.EntrySize * timerUnitSize

type builder struct {
	*converter
	ctx       context.Context
	view      *inspect.Store
	plan      *Plan
	draft     store.Config
	positions *positions
	// sources has the old offset of the last record in each new segment.
	sources map[int64]int64
	// syncEach is set where a file system cannot be synced as a whole.
	syncEach bool
	buf      []byte
}

func (c *converter) build(ctx context.Context, view *inspect.Store, p *Plan, j *journal) error {
	b := &builder{converter: c, ctx: ctx, view: view, plan: p, draft: *ordinary(view.Config), sources: map[int64]int64{}, buf: make([]byte, copyChunk)}
	b.draft.Root, b.draft.FS, b.draft.Log = c.path(draftDir), c.fs, nil
	var dirs []string
	for _, dir := range b.draft.LogDirs().Writable {
		dirs = append(dirs, filepath.Join(dir, draftDir))
	}
	b.draft.CommitLogDir, b.draft.MoreLogDirs, b.draft.ReadOnlyLogDirs = dirs[0], dirs[1:], nil
	b.positions = &positions{fs: c.fs, dir: b.to("positions"), runLength: runLength, oldStart: p.LogStart}
	defer b.positions.close() //nolint:errcheck // the draft's directory goes anyway
	if err := errors.Join(c.removeDrafts(j.LogDirs), vfs.MkdirAll(c.fs, b.draft.Root), c.checkMoves(j)); err != nil {
		return err
	}
	b.syncEach = errors.Is(c.fs.SyncAll(b.draft.Root), errors.ErrUnsupported)
	for _, step := range []func() error{b.writeLog, b.copyQueues, b.copyTimers, b.copyMetadata, b.derive, b.keepTimes, b.syncAll} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) to(name ...string) string {
	return filepath.Join(b.draft.Root, filepath.Join(name...))
}

func (b *builder) syncAll() error {
	if b.syncEach {
		return b.fs.SyncDir(b.draft.Root)
	}
	return b.fs.SyncAll(b.draft.Root)
}

// copyQueues keeps the entries of expired records too, since they say where a queue has got to.
func (b *builder) copyQueues() error {
	ids, err := inspect.ListQueues(b.fs, b.path(queueDir))
	if err != nil {
		return err
	}
	b.Meter.Begin("writing the consume queues", b.plan.Records*queue.EntrySize)
	for _, id := range ids {
		err := b.copyDir(filepath.Join(queueDir, id.Topic, strconv.Itoa(int(id.Queue))), func(e vfs.Entry) bool {
			_, named := vfs.ParseOffsetName(e.Name)
			return named && e.Size == b.draft.QueueFileSize
		}, b.moveEntries)
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) moveEntries(chunk []byte, _ int64) error {
	for raw := range slices.Chunk(chunk, queue.EntrySize) {
		e := queue.Decode(raw)
		switch {
		case e.Size <= 0 || e.Offset < b.plan.LogStart || e.Offset == 0 && e.Size == 1<<31-1: // blank, expired or padding
		case e.Offset >= b.plan.derived:
			clear(raw)
		default:
			moved, size := b.positions.find(e.Offset)
			if size == 0 {
				return fmt.Errorf("it has an entry for log offset %d, where no record starts: run goddard store repair --rebuild", e.Offset)
			}
			binary.BigEndian.PutUint64(raw, uint64(moved))
			binary.BigEndian.PutUint32(raw[8:], uint32(size))
		}
	}
	return nil
}

// copyTimers changes only the timer log. The wheel and the checkpoint hold places in that log.
func (b *builder) copyTimers() error {
	b.Meter.Begin("writing the timer log", 0)
	err := b.copyDir(timerDir, func(vfs.Entry) bool { return true }, func(chunk []byte, left int64) error {
		be := binary.BigEndian
		for ; len(chunk) >= timerUnitSize && left >= timerUnitSize+timerEndSize; chunk, left = chunk[timerUnitSize:], left-timerUnitSize {
			if be.Uint32(chunk) != timerUnitSize {
				continue
			}
			moved, size := b.positions.find(int64(be.Uint64(chunk[atTimerOffset:])))
			be.PutUint64(chunk[atTimerOffset:], uint64(moved))
			if size > 0 {
				be.PutUint32(chunk[atTimerSize:], uint32(size))
			}
		}
		return nil
	})
	if err != nil || !b.exists(b.path("timerwheel")) {
		return err
	}
	return b.copyFile("timerwheel", nil)
}

// copyMetadata copies, and does not link, since brokers change some of these files in place.
func (b *builder) copyMetadata() error {
	b.Meter.Begin("copying the topics, groups and offsets", 0)
	const users = "users.json"
	err := errors.Join(
		b.copyDir(configDir, func(vfs.Entry) bool { return true }, nil),
		b.copyDir(ownDir, func(e vfs.Entry) bool {
			return !strings.HasPrefix(e.Name, users) && !slices.Contains([]string{"reserve", "queues", "synced"}, e.Name)
		}, nil))
	if err != nil {
		return err
	}
	if err := b.rewrite(users, vfs.WritePrivate, func(data []byte) []byte { return data }); err != nil {
		return err
	}
	if err := b.rewrite("tablemark.json", vfs.WriteFile, b.moveMark); err != nil {
		return err
	}
	return b.copyToken(b.to(lockFile))
}

// moveMark leaves a damaged file for the broker to judge.
func (b *builder) moveMark(data []byte) []byte {
	var fields map[string]int64
	if json.Unmarshal(data, &fields) != nil || fields == nil {
		return data
	}
	fields["Offset"] = b.positions.moved(fields["Offset"])
	data, _ = json.Marshal(fields) // numbers
	return data
}

// rewrite copies one of Goddard's own files, if it exists.
func (b *builder) rewrite(name string, write func(vfs.FS, string, []byte) error, change func([]byte) []byte) error {
	data, err := vfs.ReadFile(b.fs, b.path(ownDir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return write(b.fs, b.to(ownDir, name), change(data))
}

// copyToken reads the lock file through the descriptor that holds the lock.
func (c *converter) copyToken(to string) error {
	size, err := c.lock.Size()
	token := make([]byte, min(size, 64))
	if err == nil && size > 0 {
		_, err = c.lock.ReadAt(token, 0)
	}
	if err != nil {
		return err
	}
	return vfs.WriteFile(c.fs, to, token)
}

// derive has the store complete its queues, build its key index and save its checkpoints.
func (b *builder) derive() error {
	b.Meter.Begin("syncing and opening the new store", 0)
	if err := b.syncAll(); err != nil {
		return err
	}
	p := b.positions
	s, err := store.OpenRepaired(b.draft, store.RepairResult{Derived: p.moved(b.plan.derived), End: p.newEnd, Moved: p.moved})
	if err != nil {
		return err
	}
	err = b.compareQueues(s)
	if err == nil {
		b.Meter.Begin("building the key index", 0)
		err = s.AwaitIndex(b.ctx)
	}
	return errors.Join(err, s.Close())
}

// compareQueues is the last check that groups' offsets will mean what they did.
func (b *builder) compareQueues(s *store.Store) error {
	if s.End() != b.positions.newEnd {
		return fmt.Errorf("the new log ends at offset %d, and should end at %d", s.End(), b.positions.newEnd)
	}
	if b.plan.derived <= b.plan.LogStart { // the original's queues are no measure
		return nil
	}
	contents, err := b.view.Contents(func(string) bool { return false })
	if err != nil {
		return err
	}
	for _, q := range contents.Queues() {
		if first, end := s.Bounds(store.QueueID{Topic: q.Topic, Queue: q.ID}); q.Max > 0 && (first != q.Min || end != q.Max) {
			return fmt.Errorf("queue %d of %q would run from %d to %d, and runs from %d to %d: run goddard store repair --rebuild",
				q.ID, q.Topic, first, end, q.Min, q.Max)
		}
	}
	return nil
}

// An edit changes a chunk of a file, which has so many bytes left from the chunk's start.
type edit func(chunk []byte, left int64) error

// copyDir copies the wanted parts of a directory under the root, if it exists.
func (b *builder) copyDir(dir string, wanted func(vfs.Entry) bool, change edit) error {
	entries, err := b.fs.List(b.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = b.makeDir(b.to(dir))
	}
	for _, e := range entries {
		switch name := filepath.Join(dir, e.Name); {
		case err != nil || !wanted(e):
		case e.Dir:
			err = b.copyDir(name, wanted, change)
		default:
			err = b.copyFile(name, change)
		}
	}
	if err != nil || !b.syncEach {
		return err
	}
	return b.fs.SyncDir(b.to(dir))
}

// makeDir spares a million queues a sync each.
func (b *builder) makeDir(dir string) error {
	if !b.syncEach && b.fs.Mkdir(dir) == nil {
		return nil
	}
	return vfs.MkdirAll(b.fs, dir)
}

// copyFile leaves holes for zeros.
func (b *builder) copyFile(name string, change edit) (err error) {
	in, err := b.view.FS().Open(b.path(name))
	if err != nil {
		return err
	}
	defer in.Close() //nolint:errcheck // only read
	size, err := in.Size()
	if err != nil {
		return err
	}
	out, err := b.fs.Create(b.to(name), size)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	for at := int64(0); at < size; at += copyChunk {
		start, end, err := in.Extent(at)
		if err != nil {
			return err
		}
		if start >= end {
			break
		}
		at = start - start%copyChunk
		chunk := b.buf[:min(copyChunk, size-at)]
		if _, err := in.ReadAt(chunk, at); err != nil {
			return err
		}
		if change != nil {
			if err := change(chunk, size-at); err != nil {
				return fmt.Errorf("%s: %w", b.path(name), err)
			}
		}
		if _, err := out.WriteAt(bytes.TrimRight(chunk, "\x00"), at); err != nil {
			return err
		}
	}
	if b.syncEach {
		return out.Sync()
	}
	return nil
}

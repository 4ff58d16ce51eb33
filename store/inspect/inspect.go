// Package inspect reads a store that it has not opened: it takes no lock and writes
// nothing, so Java or Goddard may be serving the store meanwhile. Only [Repair]
// writes, and that takes the lock.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/ledger"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Names under the root.
const (
	lockFile  = "lock"
	queueDir  = "consumequeue"
	indexDir  = "index"
	configDir = "config"
	ownDir    = "goddard"
)

// A Meter tells another goroutine how far long work has come. The zero value works.
type Meter struct {
	doing       atomic.Pointer[string]
	done, total atomic.Int64
}

// Read returns the current step, the bytes that it has read, and about how many it
// will, or 0 if that is not known.
func (m *Meter) Read() (doing string, done, total int64) {
	if p := m.doing.Load(); p != nil {
		doing = *p
	}
	return doing, m.done.Load(), m.total.Load()
}

// Begin starts a step, which will read about total bytes.
func (m *Meter) Begin(doing string, total int64) {
	m.doing.Store(&doing)
	m.done.Store(0)
	m.total.Store(total)
}

// A Store is a view of a store's files. It belongs to one goroutine.
type Store struct {
	// RecoveryPlan are what a start would have made of the store when the view was opened.
	store.RecoveryPlan
	// Running says that a broker had the store's lock then.
	Running bool

	fs    *readOnly
	meter *Meter
	// log is nil if the segments cannot be listed, for the reason in Refusal.
	log *commitlog.Log
	// header is that of the record which a walk is visiting.
	header []byte
}

// Open looks at the store that cfg describes. One that a start would refuse is no
// error. meter may be nil. Once ctx has ended, every read fails.
func Open(ctx context.Context, cfg store.Config, meter *Meter) (*Store, error) {
	running := false
	if cfg.FS == nil {
		var err error
		if running, err = vfs.IsLocked(filepath.Join(cfg.Root, lockFile)); err != nil {
			return nil, err
		}
		cfg.FS = vfs.OS()
	}
	return open(ctx, cfg, meter, running, nil)
}

// OpenLocked is Open for a process that has the store's lock. cfg names its disk.
func OpenLocked(ctx context.Context, cfg store.Config, meter *Meter, lock vfs.File) (*Store, error) {
	return open(ctx, cfg, meter, false, lock)
}

// open reads the lock file through lock, if this process has that.
func open(ctx context.Context, cfg store.Config, meter *Meter, running bool, lock vfs.File) (*Store, error) {
	if meter == nil {
		meter = new(Meter)
	}
	s := &Store{Running: running, meter: meter}
	s.fs = &readOnly{FS: cfg.FS, ctx: ctx, meter: meter, lockPath: filepath.Join(cfg.Root, lockFile), lock: lock}
	cfg.FS, cfg.Log = s.fs, nil
	meter.Begin("finding the log's end", 0)
	// A running broker moves its files while they are read, which a second look shows.
	for try := 1; try == 1 || (s.Refusal != nil && try <= 3 && (running || s.padShortSegments())); try++ {
		found, err := store.DryRun(cfg)
		if err != nil {
			return nil, err
		}
		s.RecoveryPlan = *found
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var err error
	s.log, err = s.loadLog()
	if err != nil && s.Refusal == nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) loadLog() (*commitlog.Log, error) { return s.Config.LoadLog() }

// padShortSegments lets segments that have lost their ends be read, if a whole one
// shows that the size is set right. It reports whether it found new ones.
func (s *Store) padShortSegments() bool {
	size, short, whole := s.Config.SegmentSize, map[string]int64{}, false
	for _, dir := range s.Config.LogDirs().All() {
		entries, _ := s.fs.FS.List(dir) // Refusal has any error
		for _, e := range entries {
			if base, ok := vfs.ParseOffsetName(e.Name); ok && !e.Dir && base%size == 0 {
				whole = whole || e.Size == size
				if e.Size > 0 && e.Size < size {
					short[filepath.Join(dir, e.Name)] = e.Size
				}
			}
		}
	}
	if !whole || len(short) == len(s.fs.short) {
		return false
	}
	s.fs.short, s.fs.segmentSize = short, size
	return true
}

// StartError returns why a start would be refused, or nil.
func (s *Store) StartError() error {
	err := s.Refusal
	for _, path := range s.fs.shortPaths() {
		err = errors.Join(err, fmt.Errorf("%w: segment %s has lost its end: restore it, or see goddard store verify", store.ErrDamaged, path))
	}
	return err
}

// FS returns the disk, as one that refuses writes.
func (s *Store) FS() vfs.FS { return s.fs }

// Close releases the view.
func (s *Store) Close() error {
	if s.log == nil {
		return nil
	}
	return s.log.Close()
}

func (s *Store) path(name ...string) string {
	return filepath.Join(s.Config.Root, filepath.Join(name...))
}

// readable says why there is no log to read, if there is none.
func (s *Store) readable() error {
	switch {
	case !s.Exists:
		return fmt.Errorf("there is no store at %s", s.Config.Root)
	case s.log == nil, errors.Is(s.Refusal, store.ErrUnsupportedFormat), errors.Is(s.Refusal, store.ErrOtherLog):
		return s.Refusal
	}
	return nil
}

// limit is how far the log is read. What a start would cut is left out, but a
// start that is refused has not found the end.
func (s *Store) limit() int64 {
	segments := s.log.Segments()
	if s.Refusal == nil || len(segments) == 0 {
		return s.End
	}
	return segments[len(segments)-1] + s.Config.SegmentSize
}

// A Gap is a part of the log that holds no whole record, and should.
type Gap struct {
	From  int64  `json:"from"`
	To    int64  `json:"to"`
	File  string `json:"file"`
	Byte  int64  `json:"byte"` // where From lies in File
	Cause string `json:"cause"`
}

func (g Gap) String() string {
	return fmt.Sprintf("%s at byte %d (log offsets %d to %d): %s", g.File, g.Byte, g.From, g.To, g.Cause)
}

func (s *Store) gap(from, to int64, cause error) Gap {
	return Gap{from, to, s.log.Path(from), from - s.log.Base(from), cause.Error()}
}

// Walk visits the records from a log offset on, and the gaps between them. A
// record is valid only during its visit. from need not be where one starts. It
// returns where the last record, or its segment's end marker, ends.
func (s *Store) Walk(from int64, record func(message.View) error, gap func(Gap) error) (end int64, err error) {
	if err := s.readable(); err != nil {
		return 0, err
	}
	limit, start := s.limit(), s.log.Start()
	s.meter.Begin("reading the log", limit-max(from, start))
	if frame := s.log.FrameStart(from); frame > start {
		start, err = s.log.FindFrame(frame, limit)
		if err != nil {
			return limit, err
		}
	}
	return s.walk(start, limit, record, gap)
}

func (s *Store) walk(from, limit int64, record func(message.View) error, gap func(Gap) error) (int64, error) {
	scanner := s.log.Scanner(from, true)
	defer scanner.Close()
	for {
		v, cause := scanner.Next(limit)
		at := scanner.Offset()
		switch {
		case v != nil:
			s.header = scanner.Header()
			if err := record(v); err != nil {
				return at, err
			}
			continue
		case cause == nil && at >= limit:
			return at, nil
		case cause == nil:
			cause = fmt.Errorf("%w: its size runs past the log's end", commitlog.ErrNoRecord)
		case !errors.Is(cause, commitlog.ErrNoRecord):
			return at, cause
		}
		next, err := s.log.FindFrame(at+1, limit)
		if next == limit {
			return at, err
		}
		if s.Running && s.grewAt(at, limit) {
			scanner.MoveTo(at)
			continue
		}
		if !s.Running || !s.expired(at) {
			if err := gap(s.gap(at, next, cause)); err != nil {
				return at, err
			}
		}
		scanner.MoveTo(next)
	}
}

// grewAt reports whether the broker has written a record since an offset was read.
func (s *Store) grewAt(offset, limit int64) bool {
	scanner := s.log.Scanner(offset, true)
	defer scanner.Close()
	v, _ := scanner.Next(limit)
	return v != nil
}

// expired reports whether the broker has deleted the log up to an offset meanwhile.
func (s *Store) expired(offset int64) bool {
	now, err := s.loadLog()
	return err == nil && now.Start() > offset
}

// Sizes returns cfg with the sizes of the files that are under its root, for a
// store whose config file is not at hand, and with the member whose ledger is there. An index of another shape than the default
// is left out, since its size does not tell which.
func Sizes(cfg store.Config) store.Config {
	largest := func(dir string) (size int64) {
		entries, _ := vfs.OS().List(dir) // Open reports any error
		for _, e := range entries {
			if _, ok := vfs.ParseOffsetName(e.Name); ok && !e.Dir {
				size = max(size, e.Size)
			}
		}
		return size
	}
	cfg.SegmentSize = largest(filepath.Join(cfg.Root, "commitlog"))
	if member := findMember(cfg.Root); member != "" {
		cfg.Ledger = &store.LedgerConfig{Member: member}
		cfg.SegmentSize = max(cfg.SegmentSize, largest(ledger.DataDir(cfg.Root, member)))
	}
	const enough, usualIndex = 16, 420_000_040
	files, _ := vfs.OS().List(filepath.Join(cfg.Root, indexDir))
	cfg.Index = slices.ContainsFunc(files, func(e vfs.Entry) bool { return e.Size == usualIndex })
	ids, _ := ListQueues(vfs.OS(), filepath.Join(cfg.Root, queueDir))
	for _, id := range ids[:min(len(ids), enough)] {
		cfg.QueueFileSize = max(cfg.QueueFileSize, largest(queuePath(cfg.Root, id)))
	}
	return cfg
}

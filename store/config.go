package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"time"

	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/ledger"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Config describes a store. Sizes and the interval default to Java's when zero.
type Config struct {
	Root         string
	CommitLogDir string // Root/commitlog by default
	// The log's segments may also lie in MoreLogDirs, which take turns with
	// CommitLogDir, and in ReadOnlyLogDirs, which take no new ones even if named above.
	MoreLogDirs, ReadOnlyLogDirs []string

	SegmentSize   int64
	QueueFileSize int64 // rounded up to whole entries, as in Java

	// Ledger, unless nil, keeps the log in DLedger's format.
	Ledger *LedgerConfig

	// SyncFlush syncs the log after every append and hides records until then.
	// Without it the log is synced every FlushInterval.
	SyncFlush     bool
	FlushInterval time.Duration

	Index                    bool // keep the key index
	IndexSlots, IndexEntries int

	// FewQueues is the most queues that a checkpoint writes, and that a start after a clean
	// stop reads. More are written in turn, and checked in the background. It is 32,768 if zero.
	FewQueues int

	// DelayLevels gives the due times in the queues of message.ScheduleTopic.
	DelayLevels []time.Duration

	Clock *clock.Clock // nil is the system's
	FS    vfs.FS       // nil is the real disk
	Log   *slog.Logger // nil discards

	// OnVisible is told, once a batch and under no lock of the store, of each
	// queue whose visible end moved. Calls may overlap, so ends may arrive out
	// of order. The slice is valid only during the call, which must not block.
	OnVisible func([]QueueEnd)
	// OnAppend is told that End has moved. It must neither block nor call the store.
	OnAppend func()
	// OnRestart is told of queues that began again, under no lock of the store: see SettleRestarts.
	OnRestart func([]Restart) error

	repair   *RepairResult
	cutBytes int64 // maxCutBytes, unless a test has set it

	queueLimits queueLimits
	readQueues  bool // a start reads every queue, even if their bounds were saved
}

const (
	queueEntrySize = 20
	minSegmentSize = 256
)

func (c Config) resolve() (Config, error) {
	c.CommitLogDir = cmp.Or(c.CommitLogDir, filepath.Join(c.Root, "commitlog"))
	c.SegmentSize = cmp.Or(c.SegmentSize, 1<<30)
	c.QueueFileSize = (cmp.Or(c.QueueFileSize, 6_000_000) + queueEntrySize - 1) / queueEntrySize * queueEntrySize
	c.FlushInterval = cmp.Or(c.FlushInterval, 500*time.Millisecond)
	c.IndexSlots = cmp.Or(c.IndexSlots, 5_000_000)
	c.IndexEntries = cmp.Or(c.IndexEntries, 20_000_000)
	c.cutBytes = cmp.Or(c.cutBytes, maxCutBytes)
	c.FewQueues = cmp.Or(max(0, c.FewQueues), 32_768)
	c.queueLimits = c.queueLimits.withDefaults()
	if c.Ledger != nil && len(c.Ledger.DataDirs) == 0 {
		c.Ledger = &LedgerConfig{c.Ledger.Member, []string{ledger.DataDir(c.Root, c.Ledger.Member)}}
	}
	if c.Clock == nil {
		c.Clock = clock.New(nil)
	}
	if c.FS == nil {
		c.FS = vfs.OS()
	}
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	// Java maps each file whole, which limits it to 2 GiB.
	switch {
	case c.Root == "":
		return c, errors.New("the store's root directory is not set")
	case len(c.LogDirs().Writable) == 0:
		return c, errors.New("every directory of the commit log is read-only: take one out of readOnlyCommitLogStorePaths")
	case c.SegmentSize < minSegmentSize || c.SegmentSize > math.MaxInt32:
		return c, fmt.Errorf("a commit log segment of %d bytes is outside %d to %d", c.SegmentSize, minSegmentSize, math.MaxInt32)
	case c.QueueFileSize <= 0 || c.QueueFileSize > math.MaxInt32:
		return c, fmt.Errorf("a consume queue file of %d bytes is outside %d to %d", c.QueueFileSize, queueEntrySize, math.MaxInt32)
	case c.FlushInterval < 0:
		return c, fmt.Errorf("the flush interval %v is negative", c.FlushInterval)
	case c.IndexSlots < 1 || c.IndexEntries < 2 || 40+4*float64(c.IndexSlots)+20*float64(c.IndexEntries) > math.MaxInt32:
		return c, fmt.Errorf("an index file of %d slots and %d entries needs at least 1 and 2, and at most 2 GiB", c.IndexSlots, c.IndexEntries)
	}
	return c, nil
}

// LogDirs returns where the segments may lie. Like LoadLog it is for the packages under this
// one, and needs the Config of a RecoveryPlan.
func (c *Config) LogDirs() commitlog.Dirs {
	ordinary := append([]string{c.CommitLogDir}, c.MoreLogDirs...)
	if c.Ledger != nil {
		return commitlog.NewDirs(c.Ledger.DataDirs, append(ordinary, c.ReadOnlyLogDirs...))
	}
	return commitlog.NewDirs(ordinary, c.ReadOnlyLogDirs)
}

// LoadLog lists the log's segments, and changes nothing.
func (c *Config) LoadLog() (*commitlog.Log, error) {
	if c.Ledger != nil {
		return ledger.New(c.FS, ledger.Dir(c.Root, c.Ledger.Member)).Load(c.LogDirs(), c.SegmentSize)
	}
	return commitlog.Load(c.FS, c.LogDirs(), c.SegmentSize, commitlog.Plain{})
}

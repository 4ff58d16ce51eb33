package store

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

var crashRuns = flag.Int("crashes", 100, "seeds of TestCrashes, each of five crashes")

// history is what clients know of one queue.
type history struct {
	sent []*message.Record // in order; a failed append may leave one more than this
	// Of sent, written outlive the process and synced outlive the power.
	written, synced int
	// Of sent, those before gone have durably expired, and those before doomed may have.
	gone, doomed int
	// doubt is set while a deletion or a cut is under way, when any of the
	// records before it may survive.
	doubt bool
}

// crashRun drives a store and takes an image of its disk at a seeded operation.
type crashRun struct {
	t      *testing.T
	random *rand.Rand
	cfg    Config
	serial int
	known  map[string]*message.Record // everything ever sent, by key
	met    map[string]bool            // what the starts of all seeds have found

	mu      sync.Mutex
	queues  map[QueueID]history
	left    int // operations before the image is taken
	image   *crashfs.FS
	atImage map[QueueID]history
	// files is what this life has promised of some, until the image: their content, or "" for gone.
	files map[string]string
}

// TestCrashes loses power, or kills the process, at any disk operation, those
// of recovery and of Close too, on a disk that also fills up and fails.
func TestCrashes(t *testing.T) { testCrashes(t, *crashRuns, nil) }

func TestCrashesWithTheLogAsALedger(t *testing.T) {
	testCrashes(t, *crashRuns/4, &LedgerConfig{Member: "n0"})
}

func testCrashes(t *testing.T, seeds int, ledger *LedgerConfig) {
	met, ran := map[string]bool{}, 0
	defer func() {
		if ran >= 100 {
			require.Len(t, met, 2, "the seeds must reach the paths of many queues")
		}
	}()
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			ran++
			synctest.Test(t, func(t *testing.T) {
				c := &crashRun{t: t, random: rand.New(rand.NewPCG(seed, 1)), known: map[string]*message.Record{}, queues: map[QueueID]history{}, met: met}
				c.cfg = small(crashfs.New(seed), "/store")
				c.cfg.Ledger, c.cfg.SyncFlush = ledger, seed%3 != 0
				if seed%5 == 2 { // so that queue files expire too
					c.cfg.QueueFileSize = 4 * queueEntrySize
				}
				if seed%4 == 1 {
					c.cfg.CommitLogDir, c.cfg.MoreLogDirs = "/one/log", []string{"/two/log"}
				}
				if seed%2 == 0 { // so that checkpoints are held back, and stops save the bounds
					c.cfg.FewQueues = 1
					c.cfg.queueLimits.entriesPerTurn = always([]int64{3, 10, 1000}[seed/2%3])
				}
				if seed%8 == 6 { // so that tails are written out of turn
					c.cfg.queueLimits.budget, c.cfg.queueLimits.slack = always(8), 4
				}
				for range 5 {
					c.life()
				}
				c.verify(mustOpen(t, c.cfg))
			})
		})
	}
}

func (c *crashRun) life() {
	disk, powerLoss := c.cfg.FS.(*crashfs.FS), c.random.IntN(3) > 0
	// A third of the lives end during recovery, or soon after it.
	c.left = c.random.IntN([]int{60, 400, 1200}[c.random.IntN(3)])
	faults := rand.New(rand.NewPCG(c.random.Uint64(), 2))
	// In mid-deletion or mid-cut, a start cannot tell that the queues are whole.
	saved, _ := vfs.ReadFile(disk, "/store/goddard/store.json")
	st, _ := decodeState(saved)
	unsure := c.queues[QueueID{"B", 0}].doubt || st != nil && st.reach().Digest == 0
	if st != nil && st.Latest != nil {
		c.met["a checkpoint that was held back"] = true
	}
	if _, err := vfs.ReadFile(disk, "/store/goddard/queues"); err == nil {
		c.met["saved bounds"] = true
	}
	faulty, failing := c.random.IntN(3) == 0, false
	take := func() {
		if c.image == nil {
			c.atImage, c.image = maps.Clone(c.queues), disk.Kill()
			if powerLoss {
				c.image = disk.Crash()
			}
		}
	}
	disk.Inject(func(op crashfs.Op, _ string) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if op == crashfs.OpRead {
			return nil
		}
		if c.left--; c.left < 0 {
			take()
		}
		switch {
		case failing && op == crashfs.OpSync && faults.IntN(60) == 0:
			return syscall.EIO
		case failing && (op == crashfs.OpWrite || op == crashfs.OpCreate) && faults.IntN(25) == 0:
			return syscall.ENOSPC
		}
		return nil
	})
	log := captureLog(&c.cfg)
	forJava, _ := vfs.ReadFile(disk, "/store/checkpoint") // a new store has none
	for path, want := range c.files {
		got, err := vfs.ReadFile(disk, path)
		require.True(c.t, string(got) == want && (want != "" || err != nil), "%s was not durable", path)
	}
	c.files = map[string]string{}
	s, err := Open(c.cfg)
	require.NoError(c.t, err)
	defer s.Close() //nolint:errcheck // the disk may have been made to fail
	require.LessOrEqual(c.t, decodeCheckpoint(forJava).QueueOffset, s.Marks().Written, "Java's checkpoint was ahead of the log")
	if copied := regexp.MustCompile(`file=(\S+) command=`).FindStringSubmatch(log.String()); copied != nil {
		c.promise(disk, copied[1])
	}
	c.t.Logf("opened at %+v %s; faulty %v, then power loss %v", s.Marks(), log, faulty, powerLoss)
	c.verify(s)
	// Unsynced records after a tear are the one loss that a crash may cause, and they are kept.
	const keptTear = `level=ERROR msg="messages are cut from the log because they follow a torn write, in a part that had not been synced`
	require.NotContains(c.t, strings.Replace(log.String(), keptTear, "", 1), "level=ERROR")
	if !unsure {
		require.NotContains(c.t, log.String(), "rebuild", "a crash must not cost a reading of the whole log")
	}
	c.mu.Lock()
	failing = faulty
	c.mu.Unlock()
	for steps := c.random.IntN(80); steps > 0 && !c.crashed() && c.step(s); steps-- {
	}
	if c.random.IntN(3) == 0 {
		c.aim()
		if s.Close() == nil {
			c.promise(disk, "/store/abort")
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	take()
	c.cfg.FS, c.queues, c.image = c.image, c.atImage, nil
	disk.Inject(nil)
	c.left = 1 << 30
	for id, h := range c.queues {
		if powerLoss {
			h.written = h.synced
			c.queues[id] = h
		}
	}
}

// promise notes that a file must stay as it is now.
func (c *crashRun) promise(disk vfs.FS, path string) {
	data, _ := vfs.ReadFile(disk, path) // it may be gone
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.image == nil {
		c.files[path] = string(data)
	}
}

func (c *crashRun) crashed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.image != nil
}

// aim sometimes brings the crash forward, into or just after the rare work that comes next.
func (c *crashRun) aim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.random.IntN(4) == 0 {
		c.left = min(c.left, c.random.IntN(40))
	}
}

func (c *crashRun) update(change func(id QueueID, h *history)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range crashQueues {
		h := c.queues[id]
		change(id, &h)
		c.queues[id] = h
	}
}

var crashQueues = []QueueID{{"A", 0}, {"A", 1}, {"B", 0}, {"%RETRY%" + strings.Repeat("g", 150), 0}}

// step reports whether the store may be driven on.
func (c *crashRun) step(s *Store) bool {
	var err error
	n := c.random.IntN(43)
	if n >= 38 {
		c.aim()
	}
	switch {
	case n < 26:
		if err = c.send(s); errors.Is(err, ErrFull) && !s.dirtyTail {
			err = nil
		}
	case n < 33:
		if err = await(s, s.Marks().Written); err == nil {
			c.update(func(_ QueueID, h *history) { h.synced = h.written })
		}
	case n < 38:
		time.Sleep(time.Duration(c.random.IntN(6000)) * time.Millisecond)
	case n == 38:
		c.update(func(id QueueID, h *history) {
			if id.Topic == "B" {
				*h = history{doubt: true}
			}
		})
		if err = s.DeleteTopic("B"); err == nil {
			c.update(func(_ QueueID, h *history) { h.doubt = false })
		}
	case n == 39:
		err = c.truncate(s)
	default:
		err = c.expire(s)
	}
	if err != nil {
		require.True(c.t, errors.Is(err, syscall.EIO) || errors.Is(err, ErrFailed) || errors.Is(err, ErrFull), "%v", err)
	}
	return err == nil
}

func (c *crashRun) send(s *Store) error {
	var b Batch
	var batch []*message.Record
	for range 1 + c.random.IntN(4) {
		c.serial++
		key := fmt.Sprint("k", c.serial)
		// Long properties put sectors where the CRC doesn't reach, and NULs look like lost ones.
		filler := strings.Repeat(string("xxxxxxxxxy\x00"[c.random.IntN(11)]), 1+c.random.IntN(1+c.random.IntN(1100)))
		r := record(crashQueues[c.random.IntN(len(crashQueues))], strings.Repeat("b", c.random.IntN(300)),
			message.PropUniqKey, key, message.PropKeys, "all "+key+"x", "filler", filler)
		c.known[key], batch = r, append(batch, r)
		if len(batch) == 2 {
			b.AddJoined(r)
		} else {
			b.Add(r)
		}
	}
	c.update(func(id QueueID, h *history) {
		h.sent = slices.Clone(h.sent)
		for _, r := range batch {
			if id == (QueueID{r.Topic, r.Queue}) {
				h.sent = append(h.sent, r)
			}
		}
	})
	err := s.Append(&b)
	c.update(func(_ QueueID, h *history) {
		if err == nil {
			h.written = len(h.sent)
		} else if !errors.Is(err, ErrInDoubt) {
			h.sent = h.sent[:h.written]
		}
	})
	if err == nil {
		for i, r := range batch {
			r.LogOffset = b.Placed(i).LogOffset
		}
	}
	return err
}

func (c *crashRun) truncate(s *Store) error {
	c.mu.Lock()
	sent := c.queues[queueA].sent
	c.mu.Unlock()
	if len(sent) == 0 {
		return nil
	}
	offset := sent[len(sent)-1-c.random.IntN(min(len(sent), 8))].LogOffset
	if offset < s.Marks().Start {
		return nil
	}
	c.update(func(_ QueueID, h *history) {
		for h.written > 0 && h.sent[h.written-1].LogOffset >= offset {
			h.written--
		}
		h.synced = min(h.synced, h.written)
	})
	err := s.Truncate(s.log.FrameStart(offset))
	if err == nil {
		c.update(func(_ QueueID, h *history) { h.sent, h.synced = h.sent[:h.written], h.written })
	}
	return err
}

func (c *crashRun) expire(s *Store) error {
	start := s.Marks().Start + int64(1+c.random.IntN(4))*c.cfg.SegmentSize
	before := func(h *history) (n int) {
		for n < h.written && h.sent[n].LogOffset < start {
			n++
		}
		return n
	}
	c.update(func(_ QueueID, h *history) { h.doomed = max(h.doomed, before(h)) })
	err := s.Expire(start)
	if start = s.Marks().Start; err == nil {
		c.update(func(_ QueueID, h *history) { h.gone, h.doomed = before(h), before(h) })
		// Java looks for a queue's first offset in its first file.
		first, _ := s.Bounds(queueA)
		if gone := first - 1 - c.cfg.QueueFileSize/queueEntrySize; gone >= 0 {
			c.promise(c.cfg.FS, s.queues.Get(queueA.Topic, queueA.Queue).Path(gone))
		}
	}
	return err
}

// verify checks that each queue holds a prefix of what was sent, no shorter than
// what was promised and less only what expired, and that the index finds each record once.
func (c *crashRun) verify(s *Store) {
	s.Cap(false) // as a ledger is at first
	t := c.t
	found, firsts := map[QueueID][]*message.Record{}, map[QueueID]int{}
	for _, id := range crashQueues {
		c.mu.Lock()
		h := c.queues[id]
		c.mu.Unlock()
		records := readAll(t, s, id)
		first, end := s.Bounds(id)
		require.GreaterOrEqual(t, int(end), h.written, "acknowledged records of %v", id)
		if !h.doubt {
			require.LessOrEqual(t, int(end), len(h.sent), "records of %v", id)
			require.True(t, h.gone <= int(first) && int(first) <= h.doomed, "%v starts at %d, outside %d to %d", id, first, h.gone, h.doomed)
		}
		for range first {
			found[id] = append(found[id], &message.Record{LogOffset: -1})
		}
		firsts[id] = int(first)
		for i, got := range records {
			i += int(first)
			key := string(got.Properties.Get(message.PropUniqKey))
			want := c.known[key]
			require.NotNil(t, want, "a torn record")
			require.True(t, h.doubt || want == h.sent[i], "record %d of %v is %s", i, id, key)
			require.True(t, got.QueueOffset == int64(i) && string(got.Body) == string(want.Body) &&
				string(got.Properties) == string(want.Properties), "record %d of %v is torn", i, id)
			want.LogOffset = got.LogOffset
			found[id] = append(found[id], want)
			if hits := query(t, s, id.Topic, key+"x"); len(hits) != 1 || hits[0].LogOffset != got.LogOffset {
				t.Fatalf("the index has %d records for %s", len(hits), key)
			}
		}
	}
	// Whatever a store serves after a restart is durable.
	c.update(func(id QueueID, h *history) {
		*h = history{sent: found[id], written: len(found[id]), synced: len(found[id]), gone: firsts[id], doomed: firsts[id]}
	})
}

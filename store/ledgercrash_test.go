package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// promises is what the other members know of one, in indexes.
type promises struct {
	// The entries up to written outlive the process, and those up to synced the power.
	// None lies past most, and none past committed may be shown.
	written, synced, most, committed int64
	// stopped says that the last stop was clean, so that all up to committed must be shown.
	stopped bool
	// kept is the log offset from which nothing has been given up.
	kept   int64
	ballot int64 // a term that was saved
}

// ledgerRun drives a member as leader and as follower, and takes an image of its disk at a seeded operation.
type ledgerRun struct {
	t      *testing.T
	random *rand.Rand
	cfg    Config
	disk   *crashfs.FS
	serial int
	term   int64
	met    map[string]bool

	mu       sync.Mutex
	promised promises
	contents map[int64]string // of each entry that may be there
	left     int              // operations before the image is taken
	image    *crashfs.FS
	atImage  promises
}

// TestLedgerCrashes is TestCrashes for what a member of a DLedger group asks of its store.
func TestLedgerCrashes(t *testing.T) {
	met, ran := map[string]bool{}, 0
	for seed := range uint64(*crashRuns) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			ran++
			synctest.Test(t, func(t *testing.T) {
				r := &ledgerRun{t: t, random: rand.New(rand.NewPCG(seed, 3)), disk: crashfs.New(seed), term: 1, met: met, contents: map[int64]string{}}
				r.begin(seed)
				for range 5 {
					r.life()
				}
				r.verify()
			})
		})
	}
	if ran >= 100 {
		require.Len(t, met, 6, "the seeds must reach each rare path: %v", met)
	}
}

func (r *ledgerRun) begin(seed uint64) {
	r.cfg, r.promised = member(r.disk), promises{written: -1, synced: -1, most: -1, committed: -1}
	r.cfg.SyncFlush = seed%2 == 0
	if seed%5 == 1 {
		r.cfg.Ledger.DataDirs, r.cfg.MoreLogDirs = []string{"/one/data", "/two/data"}, []string{"/two/log"}
	}
	if seed%7 == 2 {
		r.cfg.FewQueues, r.cfg.QueueFileSize = 1, 4*queueEntrySize
	}
	switch seed % 3 {
	case 1:
		ordinary := r.cfg
		ordinary.Ledger = nil
		s := mustOpen(r.t, ordinary)
		fill(r.t, s, 1+r.random.IntN(30), queueA, queueB)
		require.NoError(r.t, s.Close())
	case 2:
		s, first := mustOpen(r.t, r.cfg), loneEntry(lastOfIndexFile-r.random.Int64N(30), 8192)
		require.NoError(r.t, s.Ledger().Restart(first))
		require.NoError(r.t, s.Close())
		r.contents[first.Index()] = contentOf(first)
		r.promised = promises{written: first.Index(), synced: first.Index(), most: first.Index(), committed: -1, kept: 8192}
	}
}

func describe(term int64, body []byte, p message.Properties) string {
	return fmt.Sprintf("%d %s %q", term, body, p)
}

func contentOf(e dledger.Entry) string {
	v := message.View(e.Body())
	return describe(e.Term(), v.Body(), v.Properties())
}

// promise and expect do nothing once the image is taken, as far as it is concerned.
func (r *ledgerRun) promise(change func(*promises)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.promised)
}

func (r *ledgerRun) expect(index int64, content string) {
	r.promise(func(p *promises) {
		if r.image == nil {
			r.contents[index], p.most = content, index
		}
	})
}

func (r *ledgerRun) crashed() (taken bool) {
	r.promise(func(*promises) { taken = r.image != nil })
	return taken
}

// aim sometimes brings the crash forward, into or just after the rare work that comes next.
func (r *ledgerRun) aim() {
	if r.random.IntN(3) == 0 {
		r.promise(func(*promises) { r.left = min(r.left, r.random.IntN(70)) })
	}
}

func (r *ledgerRun) life() {
	r.verify()
	disk, powerLoss, faulty, failing := r.disk, r.random.IntN(3) > 0, r.random.IntN(3) == 0, false
	faults := rand.New(rand.NewPCG(r.random.Uint64(), 2))
	r.left, r.promised.stopped = r.random.IntN([]int{70, 400, 1500}[r.random.IntN(3)]), false
	take := func(p *promises) {
		if r.image != nil {
			return
		}
		r.atImage, r.image = *p, disk.Kill()
		if powerLoss {
			r.atImage.written, r.image = p.synced, disk.Crash()
		}
	}
	disk.Inject(func(op crashfs.Op, _ string) (err error) {
		if op == crashfs.OpRead {
			return nil
		}
		r.promise(func(p *promises) {
			r.left--
			if r.left < 0 {
				take(p)
			}
			switch {
			case failing && op == crashfs.OpSync && faults.IntN(60) == 0:
				err = syscall.EIO
			case failing && (op == crashfs.OpWrite || op == crashfs.OpCreate) && faults.IntN(40) == 0:
				err = syscall.ENOSPC
			}
		})
		return err
	})
	r.cfg.FS = disk
	s, err := Open(r.cfg)
	require.NoError(r.t, err)
	defer s.Close() //nolint:errcheck // the disk may have been made to fail
	last := s.Ledger().Extent().Last.Index
	r.promise(func(p *promises) { p.written, p.synced, p.most, failing = last, last, last, faulty })
	r.t.Logf("opened at %+v, %+v; faulty %v, then power loss %v", s.Marks(), s.Ledger().Extent(), faulty, powerLoss)
	for steps, leads := r.random.IntN(60), false; steps > 0 && !r.crashed() && err == nil; steps-- {
		err = r.step(s, &leads)
	}
	require.True(r.t, err == nil || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, ErrFailed), "%v", err)
	if r.random.IntN(3) == 0 {
		r.aim()
		if s.Close() == nil && err == nil {
			shown, err := s.Ledger().Committed()
			require.NoError(r.t, err)
			r.promise(func(p *promises) { p.synced, p.committed, p.stopped = p.written, shown, true })
			r.met["a clean stop with entries that are not committed"] = r.met["a clean stop with entries that are not committed"] || shown < r.promised.written
		}
	}
	r.promise(take)
	disk.Inject(nil)
	r.disk, r.promised, r.image = r.image, r.atImage, nil
}

func (r *ledgerRun) step(s *Store, leads *bool) error {
	l := s.Ledger()
	x := l.Extent()
	switch n := r.random.IntN(40); {
	case n < 16 && !*leads:
		r.term, *leads = r.term+1, true
		if err := l.SaveBallot(dledger.Ballot{Term: r.term, Vote: "n0"}); err != nil {
			return err
		}
		r.promise(func(p *promises) { p.ballot = r.term })
		r.expect(x.Last.Index+1, describe(r.term, []byte("n0"), nil))
		_, err := l.Mark(r.term)
		return r.wrote(s, err)
	case n < 16:
		b, records := r.batch()
		for i, record := range records {
			r.expect(x.Last.Index+1+int64(i), describe(r.term, record.Body, record.Properties))
		}
		return r.wrote(s, s.Append(b))
	case n < 21:
		err := await(s, s.End())
		if err == nil {
			r.promise(func(p *promises) { p.synced = p.written })
		}
		return err
	case n < 28 && !x.Empty():
		point, err := l.Locate(max(x.First, x.Last.Index-r.random.Int64N(4)))
		require.NoError(r.t, err)
		r.promise(func(p *promises) { p.committed = max(p.committed, point.Index) })
		s.Confirm(point.End)
	case n < 32:
		time.Sleep(time.Duration(r.random.IntN(6000)) * time.Millisecond)
	case n < 35:
		start := s.Marks().Start + int64(1+r.random.IntN(3))*r.cfg.SegmentSize
		r.promise(func(p *promises) { p.kept = max(p.kept, min(start, s.End())) })
		r.aim()
		err := s.Expire(start)
		if x.First <= lastOfIndexFile && l.Extent().First > lastOfIndexFile {
			r.met["an index file expires"] = true
		}
		if s.log.FramingFrom() > 0 && s.Marks().Start >= s.log.FramingFrom() {
			r.met["an ordinary log expires"] = true
		}
		return err
	case !x.Empty():
		*leads = false
		return r.follow(s, n == 39)
	}
	return nil
}

func (r *ledgerRun) wrote(s *Store, err error) error {
	last := s.Ledger().Extent().Last.Index
	r.promise(func(p *promises) {
		switch {
		case err == nil:
			p.written = last
		case !s.dirtyTail && !errors.Is(err, ErrFailed):
			p.most = last
		}
	})
	return err
}

func (r *ledgerRun) batch() (b *Batch, records []*message.Record) {
	b = new(Batch)
	for range 1 + r.random.IntN(4) {
		r.serial++
		filler := strings.Repeat(string("xxxxxxxxxy\x00"[r.random.IntN(11)]), 1+r.random.IntN(1+r.random.IntN(1100)))
		records = append(records, record(crashQueues[r.random.IntN(len(crashQueues))], strings.Repeat("b", r.random.IntN(300)),
			message.PropUniqKey, fmt.Sprint("k", r.serial), "filler", filler))
		b.Add(records[len(records)-1])
	}
	return b, records
}

// follow has the member copy a new leader, which lacks its last few entries. One that is far
// ahead has let all that the member has expire.
func (r *ledgerRun) follow(s *Store, farAhead bool) error {
	l, cfg := s.Ledger(), r.cfg
	x := l.Extent()
	shared := entryAt(r.t, s, max(x.First, x.Last.Index-r.random.Int64N(6))).Point()
	cfg.FS = r.disk.Kill()
	leader := openAlone(r.t, cfg)
	defer leader.Close() //nolint:errcheck // its disk is dropped
	require.NoError(r.t, leader.Truncate(shared.End))
	r.term++
	mark(r.t, leader, r.term)
	for n := r.random.IntN(5); n > 0 || farAhead && leader.End() < s.End()+4*cfg.SegmentSize; n-- {
		b, _ := r.batch()
		require.NoError(r.t, leader.Append(b))
	}
	r.aim()
	var err error
	if farAhead {
		require.NoError(r.t, errors.Join(await(leader, leader.End()), leader.Expire(leader.End())))
		err = r.restart(s, leader)
	} else {
		if shared.End < s.Marks().Visible {
			r.met["committed entries are cut"] = true
		}
		err = r.truncate(s, shared.Index, shared.End)
	}
	for err == nil && l.Extent().Last != leader.Ledger().Extent().Last {
		entries, readErr := leader.Ledger().ReadAfter(nil, l.Extent().Last, r.random.IntN(3000))
		require.NoError(r.t, readErr)
		if entries.First().Pos() > s.End() {
			r.met["a follower begins a segment"] = true
		}
		for e := range entries.All() {
			r.expect(e.Index(), contentOf(e))
		}
		err = r.wrote(s, l.Append(entries))
	}
	for _, q := range leader.Queues() {
		if err == nil {
			require.Equal(r.t, leader.Stored(q.QueueID), s.Stored(q.QueueID), "%v", q.QueueID)
		}
	}
	return err
}

func (r *ledgerRun) truncate(s *Store, last, end int64) error {
	r.promise(func(p *promises) { p.written, p.synced = min(p.written, last), min(p.synced, last) })
	err := s.Truncate(end)
	if err == nil {
		r.promise(func(p *promises) { p.most, p.committed = last, min(p.committed, last) })
	}
	return err
}

func (r *ledgerRun) restart(s, leader *Store) error {
	first := entryAt(r.t, leader, leader.Ledger().Extent().First)
	ends := leader.Queues()
	for i := range ends {
		ends[i].End, _ = leader.Bounds(ends[i].QueueID)
	}
	cutTo, err := s.Ledger().PlanRestart(first)
	require.NoError(r.t, err)
	r.promise(func(p *promises) { p.written, p.synced, p.kept = -1, -1, first.Pos() })
	if err := s.Truncate(cutTo); err != nil {
		return err
	}
	r.met["a restart"] = true
	r.expect(first.Index(), contentOf(first))
	if err = s.Ledger().Restart(first, ends...); err == nil {
		r.promise(func(p *promises) { p.written, p.committed = first.Index(), -1 })
	}
	return err
}

// verify opens a copy of the disk. The ledger must keep what was promised and show only what was
// committed, and the queues and the key index must have just what the log has.
func (r *ledgerRun) verify() {
	t, p, cfg := r.t, r.promised, r.cfg
	cfg.FS = r.disk.Kill()
	log := captureLog(&cfg)
	s := mustOpen(t, cfg)
	defer s.Close() //nolint:errcheck // its disk is dropped
	l := s.Ledger()
	x := l.Extent()
	require.True(t, p.written <= x.Last.Index && x.Last.Index <= p.most, "%+v after %+v", x, p)
	require.LessOrEqual(t, s.Marks().Start, p.kept)
	require.Equal(t, x.Last.End, s.End())
	require.GreaterOrEqual(t, l.Ballot().Term, p.ballot)
	require.False(t, l.Ballot().Refilling && p.ballot > 0, "a crash must not pass for a loss")
	require.NotRegexp(t, "level=ERROR|lacks earlier|fits no", strings.Replace(log.String(), `level=ERROR msg="messages are cut from the log because they follow a torn`, "", 1))
	shown, err := l.Committed()
	require.NoError(t, err)
	require.True(t, shown == p.committed || shown < p.committed && !p.stopped, "entry %d is shown after %+v", shown, p)
	for index := max(0, x.First); index <= x.Last.Index; index++ {
		require.Equal(t, r.contents[index], contentOf(entryAt(t, s, index)), "entry %d", index)
	}

	logged := map[QueueID][]message.Record{}
	_, err = s.scan(s.Marks().Start, s.End(), func(v message.View) error {
		if v.SysFlag().Queued() {
			id := QueueID{string(v.Topic()), v.Queue()}
			logged[id] = append(logged[id], decode(t, append([]byte(nil), v...))...)
		}
		return nil
	})
	require.NoError(t, err)
	ids := append([]QueueID{queueB}, crashQueues...)
	for _, id := range ids {
		for _, record := range readAll(t, s, id) {
			require.Less(t, record.LogOffset, s.Marks().Visible)
		}
	}
	s.Confirm(s.End())
	for _, id := range ids {
		require.Equal(t, logged[id], readAll(t, s, id), "%v", id)
		first, _ := s.Bounds(id)
		for i, record := range logged[id] {
			require.Equal(t, first+int64(i), record.QueueOffset)
			if key := record.Properties.Get(message.PropUniqKey); key != nil {
				require.Equal(t, logged[id][i:i+1], query(t, s, id.Topic, string(key)))
			}
		}
	}
}

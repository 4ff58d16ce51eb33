package mirror

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/backfill"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/internal/longlock"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
)

// logPatience is how long one round waits for the log to reach the progress that it has fetched.
const logPatience = time.Second

// Exclusive runs a change while the broker stays a slave, or not at all. ahead says
// that the slave has progress of its own, which the master's must not replace.
type Exclusive func(change func(ahead bool) error) error

// How the master gives its tables.
const (
	unknownSource int32 = iota
	byChange
	wholeTables
)

// Follower is a slave's copying of its master. One goroutine makes its rounds, and
// another runs its Subscriber.
type Follower struct {
	Metadata
	exclusive Exclusive
	// LogMatches reports whether the log here is known to be a part of the master's. The
	// progress of a master with another log would pass over messages that it never had.
	LogMatches func() bool

	source  atomic.Int32
	adopted atomic.Pointer[time.Time]
	// tables is held by whichever of the two is copying the tables.
	tables longlock.Mutex
	// unsaved says that offsets were lowered and could not be saved. It belongs to the Subscriber.
	unsaved bool

	conn    *remoting.Conn
	pending *standing
	copied  body.Offsets // this slave's, at its start or when it last adopted the master's
	away    bool         // the master has been out of reach since
	masters body.Offsets // what it adopted then

	// These are for a master that keeps no list of deletions.
	listless   bool
	suspects   map[string]bool  // topics
	restarted  map[string]int64 // of a suspect, 1 past the last record of a queue that began again
	goneGroups map[string]bool
	leftovers  body.Offsets // as they were in topics that it has deleted
}

// Follow returns a Follower. It takes the offsets that are here now for copies, so it
// must be called before consumers can commit to the slave.
func Follow(b Metadata, exclusive Exclusive) *Follower {
	return &Follower{
		Metadata: b, exclusive: exclusive, copied: b.Offsets.All().Offsets,
		suspects: map[string]bool{}, restarted: map[string]int64{}, goneGroups: map[string]bool{}, leftovers: body.Offsets{},
	}
}

// forgetDeleted carries out the deletions of the master at addr, or only some of them.
// listed says that the master keeps a list, and settled that the log here has reached them.
func (f *Follower) forgetDeleted(ctx context.Context, addr string, only *DeletionNames) (listed, settled bool, err error) {
	known := f.Deletions.knownVersion()
	list, err := peer{&f.Metadata, addr}.deletions(ctx, known, only)
	if err != nil || list == nil {
		return false, false, err
	}
	err = f.exclusive(func(bool) (err error) {
		settled, err = f.Deletions.apply(list, known, only != nil)
		return err
	})
	return true, settled, err
}

// Round copies once from the master at addr, and reports whether the topics changed.
func (f *Follower) Round(ctx context.Context, addr string) (topicsChanged bool, err error) {
	dialling, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	conn, err := f.Client.Conn(dialling, addr)
	isNew := conn != f.conn
	if isNew || err != nil {
		f.conn, f.pending, f.away, f.listless = conn, nil, true, false
	}
	if err != nil {
		return false, err
	}
	master, tableAt := peer{&f.Metadata, addr}, f.Store.End()
	switch {
	case f.source.Load() == byChange:
		f.listless = false
		if isNew {
			if err := master.checkSameLog(ctx); err != nil {
				f.conn = nil // so that the next round checks again
				return false, err
			}
		}
	case f.source.Load() == wholeTables && f.tables.TryLock():
		topicsChanged, err = f.copyTables(ctx, master)
		if err == nil {
			f.Backfill.Copied(backfill.Copy{LogEnd: tableAt, Changed: topicsChanged})
		}
		f.tables.Unlock()
	default: // offsets must not be copied, or given back, before the deletions
		f.pending, f.away = nil, true
		return false, nil
	}
	// A deletion that comes to light on the way spoils part of the copy, and the offsets
	// that it forgot should not stay unknown for a round.
	for tries, again := 0, true; again && err == nil && tries < 2; tries++ {
		again, err = f.copyProgress(ctx, master, tableAt)
	}
	if err != nil {
		f.pending, f.away = nil, true
	}
	return topicsChanged, err
}

func (f *Follower) copyTables(ctx context.Context, master peer) (topicsChanged bool, err error) {
	if !f.listless {
		var listed bool
		listed, _, err = f.forgetDeleted(ctx, master.addr, nil)
		f.listless = err == nil && !listed
	}
	f.Progress.MissReaders(true)
	topics, groups := f.Topics.All(), f.Groups.All()
	topicsChanged, topicsErr := master.copyTopics(ctx)
	err = errors.Join(err, topicsErr, master.copyGroups(ctx), master.copyModes(ctx))
	if now := f.Topics.All(); f.listless && follows(now.DataVersion, topics.DataVersion) {
		noteMissing(f.suspects, topics.Topics, now.Topics)
	}
	if now := f.Groups.All(); f.listless && follows(now.DataVersion, groups.DataVersion) {
		noteMissing(f.goneGroups, groups.Groups, now.Groups)
	}
	return topicsChanged, err
}

func (f *Follower) copyProgress(ctx context.Context, master peer, tableAt int64) (spoilt bool, err error) {
	if f.pending == nil {
		if f.pending, err = f.fetchProgress(ctx, master); err != nil {
			return false, err
		}
	}
	for deadline := time.Now().Add(logPatience); f.Store.End() < f.pending.logEnd; time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false, nil //nolint:nilerr // the next round looks again
		}
	}
	for deadline := time.Now().Add(logPatience); !f.LogMatches() && ctx.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	got := f.pending
	f.pending = nil
	if f.listless {
		if err := f.inferDeletions(ctx, master, tableAt); err != nil {
			return false, err
		}
	}
	err = f.exclusive(func(ahead bool) (err error) {
		if !ahead && f.LogMatches() {
			spoilt, err = f.adopt(ctx, master, got)
		}
		return err
	})
	return spoilt, err
}

func (f *Follower) fetchProgress(ctx context.Context, master peer) (*standing, error) {
	f.Deletions.beginCopy()
	got, err := master.progress(ctx)
	if err != nil {
		return nil, err
	}
	if !f.listless {
		return got, nil
	}
	for _, key := range f.Offsets.Keys() {
		_, has := got.offsets.Offsets[key.String()]
		_, had := f.masters[key.String()]
		if _, exists := f.Topics.Get(key.Topic); exists && !has && (had || f.away) {
			f.suspects[key.Topic] = true
		}
	}
	// The progress may rest on records that are still to come, and 4.x has not said where they end.
	if got.logEnd == 0 {
		got.logEnd, err = master.figure(ctx, "commitLogMaxOffset")
	}
	return got, err
}

// commit is an offset that consumers gave this slave while the master was away.
type commit struct {
	offsets.Key
	queue  int32
	offset int64
}

func (f *Follower) adopt(ctx context.Context, master peer, got *standing) (spoilt bool, err error) {
	own, spoilt, err := f.adoptOffsets(got)
	if err != nil {
		return false, err
	}
	for _, c := range own {
		if err := f.giveBack(ctx, master, c); refused(err) {
			f.Log.Warn("the master refused an offset that was committed here while it was away", "error", err)
		} else if err != nil {
			return false, err
		}
	}
	f.copied, f.masters, f.away = f.Offsets.All().Offsets, got.offsets.Offsets, false
	if got.timers.Checkpoint != nil {
		if err := f.Timers.Adopt(got.timers); err != nil {
			return false, err
		}
	}
	f.adopted.Store(new(time.Now()))
	return spoilt, f.Delays.Adopt(&got.delays)
}

// LastAdopted returns when a round last took the master's offsets, or zero.
func (f *Follower) LastAdopted() time.Time {
	if at := f.adopted.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// adoptOffsets takes the master's, except in the places that it returns. spoilt says that
// some were outdated, and were left out too.
func (f *Follower) adoptOffsets(got *standing) (own []commit, spoilt bool, err error) {
	d := f.Deletions
	d.mu.Lock()
	defer d.mu.Unlock()
	// A master that has been away may have lost offsets. One that has not has removed them.
	removed := map[offsets.Key]bool{}
	for _, key := range f.Offsets.Keys() {
		_, has := got.offsets.Offsets[key.String()]
		if _, had := f.masters[key.String()]; !has && !d.outdated.has(key) && (had && !f.away || f.goneGroups[key.Group]) {
			removed[key] = true
		}
	}
	if len(removed) > 0 {
		// The groups that remain may be those of a topic whose deletion is not yet known.
		gone := func(key offsets.Key) bool {
			_, exists := f.Groups.Get(key.Group)
			return removed[key] && !exists
		}
		if err := errors.Join(d.readers.DropOffsets(func(key offsets.Key) bool { return removed[key] }), d.readers.Forget(gone)); err != nil {
			return nil, false, err
		}
	}
	clear(f.goneGroups)
	f.omitLeftovers(&got.offsets)
	for name := range got.offsets.Offsets {
		if d.outdated.has(offsets.ParseKey(name)) {
			delete(got.offsets.Offsets, name)
			spoilt = true
		}
	}
	if f.away {
		own = slices.DeleteFunc(f.ownCommits(got.offsets.Offsets), func(c commit) bool { return d.outdated.has(c.Key) })
	}
	for _, c := range own {
		delete(got.offsets.Offsets[c.String()], c.queue)
	}
	f.Offsets.Merge(&got.offsets, func(_ offsets.Key, _ int32, _, theirs int64) int64 { return theirs })
	return own, spoilt, nil
}

// ownCommits returns the offsets that consumers have moved past the master's. It may
// not have them at all, if it was killed before it saved them.
func (f *Follower) ownCommits(masters body.Offsets) (own []commit) {
	for name, queues := range f.Offsets.All().Offsets {
		for queue, ours := range queues {
			theirs, has := masters[name][queue]
			was, had := f.copied[name][queue]
			// A copy that is now 0 was rewound with its queue.
			if moved := !had || ours != was && ours > 0; moved && (!has || ours > theirs) {
				own = append(own, commit{offsets.ParseKey(name), queue, ours})
			}
		}
	}
	return own
}

// giveBack is for a Java master, which does not ask. An offset past the end of the
// master's queue is of other messages than those that will come to lie there.
func (f *Follower) giveBack(ctx context.Context, master peer, c commit) error {
	end, err := master.queueEnd(ctx, store.QueueID{Topic: c.Topic, Queue: c.queue})
	if err != nil || c.offset > end {
		return err
	}
	h := header.UpdateConsumerOffset{Topic: c.Topic, Group: c.Group, Queue: header.Some(c.queue), Offset: header.Some(c.offset)}
	_, err = master.call(ctx, protocol.UpdateConsumerOffset, &h)
	return err
}

// checkSameLog is for a new connection. After a power cut, a master may be back on a backup
// before this slave's other connections have ended, and its old offsets could undo a reset.
func (p peer) checkSameLog(ctx context.Context) error {
	list, err := p.deletions(ctx, "", new(DeletionNames))
	if err == nil && list != nil && !list.SameLog {
		err = errors.New("the master's log lacks this slave's newest record")
	}
	return err
}

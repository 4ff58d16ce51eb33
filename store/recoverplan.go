package store

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/index"
	"github.com/goddard-mq/goddard/store/internal/ledger"
	"github.com/goddard-mq/goddard/store/internal/queue"
)

// In milliseconds.
const (
	javaSlack    = 3000   // how far before its checkpoint's times Java starts a replay
	javaUnsynced = 30_000 // more than Java leaves a record unsynced
)

// recovery is a store being opened. plan fills it in and writes nothing; run acts on it.
type recovery struct {
	*Store
	clean    bool   // there was no abort file
	ownState *state // nil if Java has run since it was saved
	synced   int64  // with ownState, the log was durable below this

	fresh    bool  // the log is empty
	created  bool  // and was not so when we last ran
	queueEnd int64 // without ownState, how far the queues claim to reach

	from, end  int64   // the queues are derived again between these
	rebuild    bool    // from is the log's start, as the queues are damaged
	latest     *latest // what the replay must pass through, if the checkpoint was held back
	endTime    int64   // of the last whole record
	lastWhole  int64   // where its frame starts, or -1 if the scan found none
	stopped    int64   // where the scan did, which is past end if an end marker lies there
	lostSynced bool    // the log ends before the point that it was synced to
	orphans    int     // whole records that lie past end
	orphansEnd int64   // where the last of them ends
	orphanSpan int64   // between their store times
}

func (r *recovery) plan() (err error) {
	r.fresh = len(r.log.Segments()) == 0
	intact := true
	if r.ownState == nil || r.fresh {
		if intact, err = r.loadQueues(math.MaxInt64); err != nil {
			return err
		}
		r.queueEnd = r.queues.LogEnd()
	}
	if r.fresh {
		if r.queueEnd > 0 && (r.ownState == nil || r.synced > r.ownState.Start) {
			key := "storePathCommitLog"
			if r.ledger != nil {
				key = "storePathDLedgerCommitLog"
			}
			return fmt.Errorf("%s holds no segment, yet the queues in %s have entries: check %s and its mount, "+
				"or remove the queues to start empty", r.cfg.LogDirs().Writable[0], r.path(queueDir), key)
		}
		r.created = r.ownState == nil || r.synced > r.ownState.Start
		r.ownState, r.synced, r.queueEnd = nil, 0, 0
	}
	if err := r.findEnd(); err != nil {
		return err
	}
	if !r.loadBounds() && (r.ownState != nil || r.queues.LogEnd() > r.from || !r.clean) {
		if intact, err = r.loadQueues(r.from); err != nil {
			return err
		}
	}
	st := r.ownState
	matches := st != nil && st.Derived == r.from && st.Start == r.log.Start()
	switch {
	case matches && st.Digest != 0:
		intact = intact && st.Digest == r.queues.Digest()
	case matches && st.Latest != nil && st.Latest.End <= r.end:
		r.latest = st.Latest
	case r.from > r.log.Start() && r.queues.LogEnd() == 0 && !r.clean:
		intact = false
	}
	if st != nil && (st.Digest == unmatchedDigest || len(restartedFrom(st.Restarted, r.end)) > 0) {
		intact = false
	}
	if intact && r.ownState == nil && r.from > r.log.Start() {
		if intact, err = r.verifyQueues(); err != nil {
			return err
		}
	}
	if !intact && r.from > r.log.Start() {
		if err := r.planRebuild(); err != nil {
			return err
		}
	}
	if r.ledger != nil {
		if err := r.ledger.files.CheckRecover(r.log, r.indexed(), r.end); err != nil {
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
	}
	return r.planIndex()
}

func (r *recovery) loadQueues(end int64) (intact bool, err error) {
	w := queue.Window{Start: r.log.Start(), End: end, SizeKnown: r.ownState != nil && r.ownState.QueueFileSize == r.cfg.QueueFileSize}
	r.queues, intact, err = queue.Load(r.cfg.FS, r.path(queueDir), r.cfg.QueueFileSize, w)
	return intact, err
}

// planRebuild derives the queues from the whole log, which must then be whole.
func (r *recovery) planRebuild() error {
	r.cfg.Log.Warn("a consume queue is missing or damaged; reading the whole log to rebuild the queues", "bytes", r.end-r.log.Start())
	at, err := r.scan(r.log.Start(), r.end, func(message.View) error { return nil })
	if errors.Is(err, commitlog.ErrNoRecord) {
		return r.refuseDamage(at, err)
	}
	if err != nil {
		return err
	}
	r.from, r.rebuild, r.latest = r.log.Start(), true, nil
	_, err = r.loadQueues(r.from)
	return err
}

// findEnd scans what no checkpoint covers, and sets from and end.
func (r *recovery) findEnd() error {
	start, limit := r.log.Start(), r.log.Contiguous()
	if r.synced > limit {
		return r.refuseMissing(limit)
	}
	var scanFrom, derived int64
	switch {
	case r.ownState != nil:
		scanFrom, derived = max(start, r.ownState.LastOffset), max(start, r.ownState.Derived)
	case r.clean:
		derived = max(start, r.queueEnd)
		scanFrom = r.lastSegment(func(base, _ int64) bool { return base < derived })
	default:
		before := min(r.checkpoint.LogTime, r.checkpoint.QueueTime) - javaSlack
		scanFrom = r.lastSegment(func(_, storeTime int64) bool { return storeTime <= before })
		derived = scanFrom
	}
	cause, err := r.scanTail(scanFrom, derived, limit)
	if err == nil && r.ownState != nil && r.end < derived {
		// The record that the checkpoint names is gone, and others may be.
		cause, err = r.scanTail(r.lastSegment(func(base, _ int64) bool { return base <= scanFrom }), derived, limit)
	}
	if err != nil {
		return err
	}
	if r.ledger != nil {
		if err := ledger.CheckEnd(r.log, r.stopped); err != nil {
			return err
		}
	}
	if err := r.findOrphans(); err != nil {
		return err
	}
	wasSynced := r.end < r.synced
	switch {
	case r.ownState != nil:
	case r.ledger != nil && r.ledger.checkpoint.Committed >= 0:
		if wasSynced, err = r.lacksCommitted(); err != nil {
			return err
		}
	default:
		wasSynced = r.javaSyncedPastEnd(limit)
	}
	switch {
	case r.fresh || !wasSynced:
	case r.orphans > 0:
		return r.refuseDamage(r.stopped, cause)
	case r.queueEnd > limit:
		return r.refuseMissing(limit)
	default:
		r.lostSynced = true
		r.cfg.Log.Error("the log ends before the point that it was synced to; its last records are lost", "error", r.damagedLog(r.stopped, cause))
	}
	return nil
}

// javaSyncedPastEnd judges from what Java leaves, which is less exact than our mark.
func (r *recovery) javaSyncedPastEnd(limit int64) bool {
	switch {
	case r.endTime < r.checkpoint.LogTime:
		return true
	case r.orphans == 0:
		return false
	case r.checkpoint.LogTime == 0 || r.end == limit: // no checkpoint, or a missing segment
		return true
	case r.clean: // Java erases nothing that it cuts, so records that no queue reaches are old
		return r.end < r.queueEnd
	}
	return r.orphanSpan > javaUnsynced
}

// lastSegment returns the start of the newest segment whose first record suits, or the log's.
func (r *recovery) lastSegment(suits func(base, storeTime int64) bool) int64 {
	limit := r.log.Contiguous()
	for _, base := range slices.Backward(r.log.Segments()) {
		if storeTime, ok := r.segmentTime(base); ok && base < limit && suits(base, storeTime) {
			return base
		}
	}
	return r.log.Start()
}

// scanTail sets end, and from to the first boundary at or past derived. cause is why the log ends.
func (r *recovery) scanTail(offset, derived, limit int64) (cause, err error) {
	r.from, r.lastWhole = math.MaxInt64, -1
	lastEnd := offset
	boundary := func(at int64) {
		if at >= derived {
			r.from = min(r.from, at)
		}
	}
	boundary(offset)
	r.end, err = r.scan(offset, limit, func(v message.View) error {
		end := r.log.FrameEnd(v.LogOffset(), len(v))
		if r.torn(v, end) {
			return fmt.Errorf("%w: its topic or properties end in zeros", commitlog.ErrNoRecord)
		}
		r.lastWhole, lastEnd = r.log.FrameStart(v.LogOffset()), end
		boundary(r.lastWhole)
		boundary(end)
		r.endTime = max(r.endTime, v.StoreTime())
		return nil
	})
	r.stopped = r.end
	// An end marker whose entry was lost goes too, since the group's next entry may fit before it.
	if r.ledger != nil && lastEnd > r.log.FramingFrom() {
		r.end = min(r.end, lastEnd)
	}
	r.from = min(r.from, r.end)
	if errors.Is(err, commitlog.ErrNoRecord) {
		return err, nil
	}
	return commitlog.ErrNoRecord, err
}

// torn judges the records that may not have been synced. Java syncs none
// just because it looks torn, so of its records only a whole lost sector counts.
func (r *recovery) torn(v message.View, end int64) bool {
	if r.ownState != nil {
		return end > r.synced && looksTorn(v, 1)
	}
	lastByte := v.LogOffset() - r.log.Base(v.LogOffset()) + int64(len(v)) - 1 // in its file
	return !r.clean && v.StoreTime() > r.checkpoint.LogTime && looksTorn(v, int(lastByte%sectorSize)+1)
}

// findOrphans looks for whole records past the end.
func (r *recovery) findOrphans() error {
	var first int64
	return r.eachOrphan(func(v message.View) error {
		r.orphans++
		r.orphansEnd = r.log.FrameEnd(v.LogOffset(), len(v))
		if r.orphans == 1 {
			first = v.StoreTime()
		}
		r.orphanSpan = max(r.orphanSpan, v.StoreTime()-first)
		return nil
	})
}

func (r *recovery) eachOrphan(visit func(message.View) error) error {
	for _, base := range r.log.Segments() {
		if err := r.eachRecordIn(max(base, r.end+1), base+r.cfg.SegmentSize, visit); err != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) refuseDamage(offset int64, cause error) error {
	return fmt.Errorf("%w; good records follow, so nothing was cut: restore that segment from a replica or a backup, or %s",
		r.damagedLog(offset, cause), r.lastResort())
}

func (r *recovery) lastResort() string {
	if r.ledger != nil {
		return "start this member with an empty store and let the leader refill it"
	}
	return "run goddard store repair"
}

func (r *recovery) refuseMissing(offset int64) error {
	return fmt.Errorf("%w: segment %s is missing: restore it from a replica or a backup, or %s", ErrDamaged, r.log.Path(offset), r.lastResort())
}

// planIndex chooses where indexing continues. The indexer does the rest after the start.
func (r *recovery) planIndex() (err error) {
	if !r.cfg.Index {
		return nil
	}
	known := r.ownState != nil && r.ownState.Index != nil && r.ownState.Geometry == r.geometry()
	if r.index, err = index.Load(r.cfg.FS, r.path(indexDir), r.geometry(), known); err != nil {
		return err
	}
	if known {
		var found bool
		found, err = r.index.Restore(*r.ownState.Index, r.clean, r.log.Start() > r.ownState.Start)
		if err == nil && !found {
			r.cfg.Log.Warn("a key index file is missing or damaged; rebuilding the index from the log")
		}
	} else {
		err = r.index.KeepJavaFiles(r.clean && r.ownState == nil, r.checkpoint.IndexTime, r.log.FrameStart)
	}
	if err != nil {
		return err
	}
	// Java leaves the entries of records that it cuts, so the index may name a place in mid-record.
	next, keep := r.index.Next(), r.end
	if !known && next >= r.log.Start() && next < r.end && r.checkBoundary(next, r.end) != nil {
		keep = r.log.Base(next)
	}
	if !known {
		if gap := r.indexGap(); gap < keep {
			r.cfg.Log.Warn("Java's key index has a gap; indexing the log again from there", "offset", gap)
			keep = gap
		}
	}
	return r.index.Rewind(keep, r.timeAt)
}

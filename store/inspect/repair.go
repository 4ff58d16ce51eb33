package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
)

// ErrWrongRemedy means that a remedy cannot repair what is wrong. Nothing has been changed.
var ErrWrongRemedy = errors.New("nothing was changed")

// An Outcome is what a repair did.
type Outcome struct {
	// Found is the store before the repair.
	Found *Report `json:"found"`
	// Actions is empty if there was nothing to do.
	Actions []string `json:"actions"`
	// Kept is the directory that has all that was taken out of the store.
	Kept string `json:"kept,omitempty"`
	// CutFiles are the files there that hold the records which a cut took out, in the log's order.
	CutFiles []string `json:"cutFiles,omitempty"`
}

// A repairer has the store's lock.
type repairer struct {
	*verifier
	Outcome
	disk     vfs.FS
	realDisk bool
}

// Repair verifies a store that nobody uses, and repairs it:
//
//   - Rebuild derives the queues from the log again, and a damaged key index too.
//   - Patch also puts a record with [LostMark] in the place of each damaged one.
//   - Cut ends the log at its first damage, in place of that.
//
// A ledger is never patched, since its entries must stay those of the other members.
//
// Every byte of the log that it changes is first kept under the store's goddard
// directory. A repair that is interrupted can be run again. With an error, the
// outcome is nil or says what had been done.
func Repair(ctx context.Context, cfg store.Config, remedy Remedy, meter *Meter) (*Outcome, error) {
	if remedy != Rebuild && remedy != Patch && remedy != Cut {
		return nil, fmt.Errorf("%q is no remedy", remedy)
	}
	realDisk := cfg.FS == nil
	if realDisk {
		if holders, err := FindHolders(cfg.Root); err != nil || holders.Any() {
			return nil, cmp.Or(err, fmt.Errorf("%s is %w: stop %s first", cfg.Root, store.ErrLocked, holders))
		}
		cfg.FS = vfs.OS()
	}
	names, err := cfg.FS.List(cfg.Root)
	if err != nil {
		return nil, fmt.Errorf("there is no store at %s: %w", cfg.Root, err)
	}
	lockPath := filepath.Join(cfg.Root, lockFile)
	lock, err := cfg.FS.Lock(lockPath)
	if err != nil {
		return nil, err
	}
	r := &repairer{disk: cfg.FS, realDisk: realDisk, Outcome: Outcome{Actions: []string{}}}
	repaired, err := r.repairLog(ctx, cfg, remedy, meter, lock)
	if repaired == nil && !slices.ContainsFunc(names, func(e vfs.Entry) bool { return e.Name == lockFile }) {
		err = errors.Join(err, cfg.FS.Remove(lockPath))
	}
	err = errors.Join(err, lock.Close())
	if err == nil && repaired != nil {
		err = r.reopen(cfg, *repaired)
	}
	if r.Found == nil {
		return nil, err
	}
	return &r.Outcome, err
}

func (r *repairer) did(format string, args ...any) {
	r.Actions = append(r.Actions, fmt.Sprintf(format, args...))
}

// repairLog changes the log. It returns nil if it has left the store alone, or failed.
func (r *repairer) repairLog(ctx context.Context, cfg store.Config, remedy Remedy, meter *Meter, lock vfs.File) (*store.RepairResult, error) {
	s, err := open(ctx, cfg, meter, false, lock)
	if err != nil {
		return nil, err
	}
	defer s.Close() //nolint:errcheck // only read
	if r.verifier, err = s.verify(); err != nil {
		return nil, err
	}
	r.Found = &r.Report
	pieces, err := r.planPatches(remedy)
	if err != nil {
		return nil, fmt.Errorf("%w, so %w", err, ErrWrongRemedy)
	}
	if len(r.log.Segments()) == 0 || (remedy != Rebuild && !r.Needs(Patch) && !r.Needs(Cut) && !r.Needs(Rebuild)) {
		return nil, nil
	}

	m := &store.RepairResult{Derived: max(r.LogStart, min(r.Derived, r.LogEnd)), End: r.LogEnd}
	if len(r.gaps) > 0 {
		m.Derived = min(m.Derived, r.gaps[0].From)
		if remedy == Cut {
			m.End = r.cutPoint()
			m.Derived = min(m.Derived, m.End)
		}
	}
	if remedy == Rebuild || r.Needs(Rebuild) {
		m.Derived = r.LogStart
	}
	r.meter.Begin("repairing", 0)
	if err := r.makeBackupDir(); err != nil {
		return nil, err
	}
	if err := r.prepareLedger(); err != nil {
		return nil, err
	}
	if err := r.extendShortSegments(); err != nil {
		return nil, err
	}
	for i := range pieces {
		if err := r.patch(&r.gaps[i], pieces[i]); err != nil {
			return nil, err
		}
	}
	if err := r.cut(m.End); err != nil {
		return nil, err
	}
	if r.brokenIndex {
		if err := r.disk.Remove(r.path(indexDir)); err != nil {
			return nil, err
		}
		r.did("rebuilt the key index")
	}
	return m, r.syncAll(m.Derived)
}

// planPatches returns the pieces for each gap, if they are to be patched.
func (r *repairer) planPatches(remedy Remedy) (all [][]piece, err error) {
	if i := slices.IndexFunc(r.Problems, func(p Problem) bool { return p.Part == "store" }); i >= 0 {
		return nil, errors.New(r.Problems[i].Text)
	}
	if err := r.refuseToDiverge(remedy); err != nil {
		return nil, err
	}
	switch {
	case remedy == Rebuild && (r.Needs(Patch) || r.Needs(Cut)):
		return nil, errors.New("the log is damaged, and queues can be rebuilt only from a whole one")
	case remedy != Patch:
		return nil, nil
	case len(r.gaps) > 0 && r.unplaced > 0:
		return nil, fmt.Errorf("no queue says where %d of the lost messages lay, which leaves only a cut", r.unplaced)
	}
	all = make([][]piece, len(r.gaps))
	for i := range r.gaps {
		if all[i], err = r.layOut(&r.gaps[i]); err != nil {
			return nil, fmt.Errorf("%w, which leaves only a cut", err)
		}
	}
	return all, nil
}

// makeBackupDir makes a new directory, and puts the report in it.
func (r *repairer) makeBackupDir() error {
	err := vfs.MkdirAll(r.disk, r.path(ownDir))
	for n := 1; (n == 1 && err == nil) || errors.Is(err, fs.ErrExist); n++ {
		r.Kept = r.path(ownDir, fmt.Sprint("repair-", n))
		err = r.disk.Mkdir(r.Kept)
	}
	if err != nil {
		return err
	}
	text, _ := json.MarshalIndent(r.Found, "", "  ") // numbers and strings
	if err := vfs.WriteFile(r.disk, filepath.Join(r.Kept, "report.json"), append(text, '\n')); err != nil {
		return err
	}
	return vfs.SyncDirAndName(r.disk, r.Kept)
}

// edit changes the segment that holds an offset, durably, and makes it if it is missing.
func (r *repairer) edit(offset int64, change func(vfs.File) error) error {
	path, size := r.log.Path(offset), r.Config.SegmentSize
	f, err := r.disk.Edit(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = vfs.MkdirAll(r.disk, filepath.Dir(path)); err == nil {
			f, err = r.disk.Create(path, size)
		}
	}
	if err != nil {
		return err
	}
	has, err := f.Size()
	if err == nil && has < size {
		_, err = f.WriteAt([]byte{0}, size-1)
	}
	if err == nil {
		err = change(f)
	}
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close(), r.disk.SyncDir(filepath.Dir(path)))
}

func (r *repairer) extendShortSegments() error {
	for _, path := range r.fs.shortPaths() {
		if err := r.edit(baseOf(path), func(vfs.File) error { return nil }); err != nil {
			return err
		}
		r.did("gave %s its full length", path)
	}
	return nil
}

// backUp copies a range of one segment, unless that is blank, to a file that is named
// after its log offset. Blank parts stay holes, and a blank end is left out.
func (r *repairer) backUp(from, to int64) (kept bool, err error) {
	in, err := r.fs.Open(r.log.Path(from))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer in.Close() //nolint:errcheck // only read
	var out vfs.File
	defer func() {
		if out != nil {
			err = errors.Join(err, out.Sync(), out.Close(), r.disk.SyncDir(r.Kept))
		}
	}()
	base, buf := r.log.Base(from), make([]byte, min(to-from, 1<<20))
	for at := from - base; at < to-base; {
		start, end, err := in.Extent(at)
		if err != nil || start >= end || start >= to-base {
			return out != nil, err
		}
		p := buf[:min(int64(len(buf)), min(end, to-base)-start)]
		if _, err := in.ReadAt(p, start); err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		at = start + int64(len(p))
		if !slices.ContainsFunc(p, func(b byte) bool { return b != 0 }) {
			continue
		}
		if out == nil {
			if out, err = r.disk.Create(filepath.Join(r.Kept, vfs.OffsetName(from)), 0); err != nil {
				return false, err
			}
		}
		if _, err := out.WriteAt(p, base+start-from); err != nil {
			return false, err
		}
	}
	return out != nil, nil
}

func (r *repairer) patch(h *hole, pieces []piece) error {
	for from := h.From; from < h.To; from += r.log.Room(from) {
		base, to := r.log.Base(from), min(h.To, from+r.log.Room(from))
		if _, err := r.backUp(from, to); err != nil {
			return err
		}
		err := r.edit(from, func(f vfs.File) error {
			if err := vfs.Zero(f, from-base, to-base); err != nil {
				return err
			}
			for ; len(pieces) > 0 && pieces[0].start < to; pieces = pieces[1:] {
				p := pieces[0]
				if _, err := f.WriteAt(p.encode(r.log, h.beside), p.start-base); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(r.Actions) < maxListed {
		r.did("patched log offsets %d to %d, with stand-ins for %d messages", h.From, h.To, len(h.lost))
	}
	return nil
}

// cut takes all that lies past end out of the log. It goes backwards, so that an
// interruption leaves the first damage in place.
func (r *repairer) cut(end int64) error {
	for i, base := range slices.Backward(r.log.Segments()) {
		from, to, path := max(base, end), base+r.Config.SegmentSize, r.log.Path(base)
		if from >= to {
			break
		}
		// The first segment stays, because its name is all that records the log's start.
		whole := from == base && i > 0
		var err error
		// A link takes no room, and unlike a rename it is durable before the old name goes.
		kept := whole && r.realDisk && r.hasRecord(from, to) && os.Link(path, filepath.Join(r.Kept, vfs.OffsetName(base))) == nil
		if kept {
			err = errors.Join(vfs.SyncFile(r.disk, path), r.disk.SyncDir(r.Kept))
		} else {
			kept, err = r.backUp(from, to)
		}
		if kept {
			r.CutFiles = slices.Insert(r.CutFiles, 0, filepath.Join(r.Kept, vfs.OffsetName(from)))
		}
		switch {
		case err != nil:
		case whole:
			err = errors.Join(r.disk.Remove(path), r.disk.SyncDir(filepath.Dir(path)))
		case kept:
			err = r.edit(from, func(f vfs.File) error { return vfs.Zero(f, from-base, to-base) })
		}
		if err != nil {
			return err
		}
	}
	if len(r.CutFiles) > 0 || r.lostEnd {
		r.did("ended the log at offset %d", end)
	}
	return nil
}

func (r *repairer) hasRecord(from, to int64) bool {
	start, _ := r.log.FindFrame(from, to) // keep meets any error again
	return start < to
}

// syncAll makes durable what the store is about to be told is so. A broker that
// was killed has left some of it only in the page cache.
func (r *repairer) syncAll(from int64) error {
	for _, base := range r.log.Segments() {
		if base+r.Config.SegmentSize > from {
			if err := vfs.SyncFile(r.disk, r.log.Path(base)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	if err := r.disk.SyncAll(r.Config.Root); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return r.disk.SyncDir(r.Config.Root)
}

// reopen has the store derive its queues and its index, and leaves it stopped cleanly.
func (r *repairer) reopen(cfg store.Config, m store.RepairResult) error {
	r.meter.Begin("rebuilding the queues and the key index", 0)
	s, err := store.OpenRepaired(cfg, m)
	if err != nil {
		return err
	}
	if m.Derived < m.End {
		r.did("derived the queues again from log offset %d", m.Derived)
	}
	if m.End < r.LogEnd || r.lostEnd {
		err = r.rewindOffsets(s)
	}
	return errors.Join(err, s.Close())
}

// rewindOffsets moves readers who are past the new end of a queue to that end.
// They would otherwise skip the messages that come next.
func (r *repairer) rewindOffsets(s *store.Store) error {
	var groups body.OffsetTable
	var delays body.DelayOffsets
	limit := func(offsets map[int32]int64, topic string, firstQueue int32) (moved int) {
		for n, offset := range offsets {
			end := s.Stored(store.QueueID{Topic: topic, Queue: n - firstQueue})
			if strings.HasPrefix(topic, "rmq_sys_REVIVE_LOG_") { // whose offset is the last handled
				end--
			}
			if offset > end {
				offsets[n], moved = end, moved+1
			}
		}
		return moved
	}
	return errors.Join(
		r.rewrite("consumerOffset.json", &groups, func() (moved int) {
			for key, offsets := range groups.Offsets {
				topic, _, _ := strings.Cut(key, "@")
				moved += limit(offsets, topic, 0)
			}
			return moved
		}),
		r.rewrite("delayOffset.json", &delays, func() int { return limit(delays.Offsets, message.ScheduleTopic, 1) }))
}

func (r *repairer) rewrite(name string, file any, change func() (moved int)) error {
	var old []byte
	path := r.path(configDir, name)
	found, err := statefile.Load(r.disk, nil, path, func(data []byte) error {
		old = data
		return fastjson.Unmarshal(data, file)
	})
	if !found {
		return err
	}
	moved := change()
	if moved == 0 {
		return nil
	}
	if err := vfs.WriteFile(r.disk, filepath.Join(r.Kept, name), old); err != nil {
		return err
	}
	r.did("moved %d offsets in %s back to the ends of their queues", moved, path)
	return statefile.Save(r.disk, path, fastjson.Pretty.Marshal(file))
}

func baseOf(segment string) int64 {
	base, _ := vfs.ParseOffsetName(filepath.Base(segment))
	return base
}

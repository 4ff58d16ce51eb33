package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sort"

	"github.com/goddard-mq/goddard/internal/statefile"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
	"github.com/goddard-mq/goddard/store/internal/index"
	"github.com/goddard-mq/goddard/store/vfs"
)

// maxGaps and maxLost bound the memory that a ruined store can take.
const maxGaps, maxLost = 1 << 20, 1 << 24

// A verifier makes one pass over the log, and then one over the queues.
type verifier struct {
	*Store
	Report
	// badHeaders are whole records whose headers are damaged, by log offset. No checksum
	// covers a header, so they show only once the queues have been read.
	badHeaders map[int64]Gap

	topics  map[string]body.TopicConfig
	scans   map[store.QueueID]*queueScan
	gaps    []hole
	last    neighbour
	lostEnd bool // the log ends before it once did
	// unplaced counts lost messages that no queue entry locates.
	unplaced    int64
	brokenIndex bool
	units       unitCheck
	lastEnd     int64 // of the last whole record
}

// A hole is a gap, with what a patch needs to fill it.
type hole struct {
	Gap
	beside neighbour
	after  int64 // where the last whole record before it ends, or 0
	lost   []loss
}

// Verify reads every record, and compares the queues with them. It also checks the
// key index and the JSON files. Damage is no error.
func (s *Store) Verify() (*Report, error) {
	v, err := s.verify()
	if err != nil {
		return nil, err
	}
	return &v.Report, nil
}

func (s *Store) verify() (*verifier, error) {
	if err := s.readable(); err != nil {
		return nil, err
	}
	badHeaders := map[int64]Gap{}
	for pass := 1; ; pass++ {
		v := &verifier{Store: s, badHeaders: badHeaders, scans: map[store.QueueID]*queueScan{}, Report: Report{
			Root: s.Config.Root, State: s.State(), ServedBy: s.ServedBy(), Ledger: s.Ledger, LogStart: s.log.Start(),
			Problems: []Problem{}, Remedies: []Remedy{}, Gaps: []Gap{}, Lost: []Lost{},
		}}
		known := len(badHeaders)
		for _, step := range []func() error{v.checkMetadata, v.checkLog, v.checkQueues} {
			if err := step(); err != nil {
				return nil, err
			}
		}
		// Each new bad header has misled this pass.
		if len(badHeaders) == known || pass == 3 {
			return v, v.conclude()
		}
	}
}

func (v *verifier) checkMetadata() error {
	names, err := list(v.fs, v.path(configDir))
	if err != nil {
		return err
	}
	for _, name := range []string{
		"topics.json", "subscriptionGroup.json", "consumerOffset.json", "delayOffset.json", "messageRequestMode.json", "consumerOrderInfo.json",
	} {
		path := v.path(configDir, name)
		var accepted []byte
		_, err := statefile.Load(v.fs, nil, path, func(data []byte) error {
			accepted = data
			if name != "topics.json" {
				_, err := fastjson.Parse(data)
				return err
			}
			var file body.TopicTable
			err := fastjson.Unmarshal(data, &file)
			v.topics = file.Topics
			return err
		})
		if err != nil {
			v.add("metadata", path, ByHand, "%v", err)
			continue
		}
		// Java 5 writes its files in place.
		if accepted == nil || v.Running || !slices.ContainsFunc(names, func(e vfs.Entry) bool { return e.Name == name }) {
			continue
		}
		if data, _ := vfs.ReadFile(v.fs, path); !slices.Equal(data, accepted) {
			v.add("metadata", path, "", "it is unusable, so a start takes the older %s.bak", name)
		}
	}
	return v.fs.ctx.Err()
}

func (v *verifier) checkLog() (err error) {
	noteGap := func(g Gap) error {
		if n := len(v.gaps); n > 0 && v.gaps[n-1].To == g.From {
			v.gaps[n-1].To = g.To
		} else if v.gaps = append(v.gaps, hole{Gap: g, beside: v.last, after: v.lastEnd}); n == maxGaps {
			return fmt.Errorf("the log is damaged in over %d places", maxGaps)
		}
		return nil
	}
	v.LogEnd, err = v.Walk(0, func(r message.View) error {
		if g, ok := v.badHeaders[r.LogOffset()]; ok {
			return noteGap(g)
		}
		v.last = neighbour{r.StoreTime(), r.StoreHost()}
		v.Records++
		if len(v.gaps) > 0 {
			v.RecordsAfterDamage++
			if v.Records == 1 {
				v.gaps[0].beside = v.last
			}
		}
		v.lastEnd = v.log.FrameEnd(r.LogOffset(), len(r))
		return errors.Join(v.checkUnit(), v.checkRecord(r))
	}, noteGap)
	v.lostEnd = v.LogEnd < v.Synced || (v.Records > 0 && v.last.storeTime < v.SyncedTime && v.Config.Ledger == nil)
	return err
}

// holeAt returns the gap that holds a log offset, or nil.
func (v *verifier) holeAt(offset int64) *hole {
	if i := sort.Search(len(v.gaps), func(i int) bool { return v.gaps[i].To > offset }); i < len(v.gaps) && v.gaps[i].From <= offset {
		return &v.gaps[i]
	}
	return nil
}

func (v *verifier) conclude() error {
	others := v.Problems
	v.Problems = []Problem{}
	for _, path := range v.fs.shortPaths() {
		v.add("log", path, v.logRemedy(baseOf(path)), "it has %d of its %d bytes", v.fs.short[path], v.Config.SegmentSize)
	}
	for _, h := range v.gaps {
		v.add("log", h.File, v.logRemedy(h.From), "at byte %d (log offset %d), %d bytes are damaged: %s", h.Byte, h.From, h.To-h.From, h.Cause)
		if len(v.Gaps) < maxListed {
			v.Gaps = append(v.Gaps, h.Gap)
		}
	}
	end := v.gap(v.LogEnd, v.LogEnd, commitlog.ErrNoRecord)
	switch {
	case v.lostEnd && len(v.log.Segments()) > 0:
		v.add("log", end.File, Cut, "the log ends at byte %d (log offset %d), and it had been synced beyond that", end.Byte, end.From)
	case v.Refusal == nil && v.Orphans > 0 && !v.Running:
		v.add("log", end.File, "", "%d whole records lie after a torn write at byte %d (log offset %d); a start moves them to %s",
			v.Orphans, end.Byte, end.From, v.path(ownDir))
	}
	for _, p := range others {
		v.add(p.Part, p.File, p.Remedy, "%s", p.Text)
	}
	v.concludeLedger()
	if err := v.checkIndex(); err != nil {
		return err
	}
	if v.Rebuild && !v.Needs(Rebuild) && len(v.gaps) == 0 {
		v.add("queue", v.path(queueDir), Rebuild, "a queue is missing or damaged; a start notices that too, and rebuilds them all")
	}
	if v.Refusal != nil && (!v.Damaged() || len(v.log.Segments()) == 0) {
		v.add("store", "", ByHand, "a start is refused: %v", v.Refusal)
	}
	return nil
}

func (v *verifier) checkIndex() error {
	files, err := list(v.fs, v.path(indexDir))
	if err != nil || !v.Config.Index {
		return err
	}
	g := index.Geometry{Slots: v.Config.IndexSlots, Entries: v.Config.IndexEntries}
	files = slices.DeleteFunc(files, func(e vfs.Entry) bool { return e.Dir || !index.IsFile(e.Name) })
	v.meter.Begin("reading the key index", 0)
	for i, e := range files {
		path := v.path(indexDir, e.Name)
		switch {
		case i == len(files)-1 && !v.Clean && (e.Size == 0 || e.Size == g.FileSize()): // a start does not trust it either
			continue
		case e.Size != g.FileSize():
			err = fmt.Errorf("%w: it has %d bytes, where maxHashSlotNum and maxIndexNum make %d", index.ErrBroken, e.Size, g.FileSize())
		default:
			err = v.checkIndexFile(path, g)
		}
		v.IndexFiles++
		if errors.Is(err, index.ErrBroken) {
			v.brokenIndex = true
			v.add("index", path, Rebuild, "%v", err)
		} else if err != nil && (!v.Running || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	return nil
}

func (v *verifier) checkIndexFile(path string, g index.Geometry) error {
	f, err := v.fs.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	return index.Check(f, g)
}

func (v *verifier) scannedIDs() []store.QueueID {
	return slices.SortedFunc(maps.Keys(v.scans), compareIDs)
}

package inspect

import (
	"fmt"
	"path/filepath"
	"sort"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/internal/queue"
	"github.com/goddard-mq/goddard/store/vfs"
)

// A queueScan is what the log says of a queue, since its topic was last made.
type queueScan struct {
	files entries
	// runs are the queue offsets that records claim, in order.
	runs []run
	// wrong counts the entries that are not those of their records.
	wrong, firstWrong int64
	// first and last are log offsets.
	first, last int64
}

type run struct{ from, to int64 }

func (t *queueScan) claims(n int64) bool {
	i := sort.Search(len(t.runs), func(i int) bool { return t.runs[i].to > n })
	return i < len(t.runs) && t.runs[i].from <= n
}

// A loss is the entry of a damaged record.
type loss struct {
	id    *store.QueueID
	n     int64
	entry queue.Entry
}

// extAddress is the highest tags code that points into consumequeue_ext.
const extAddress = -2147483649

// checkRecord compares a record with its entry.
func (v *verifier) checkRecord(r message.View) error {
	if !v.isQueued(r) {
		return nil
	}
	id, n := store.QueueID{Topic: string(r.Topic()), Queue: r.Queue()}, r.QueueOffset()
	t := v.scans[id]
	if t == nil || n < t.runs[len(t.runs)-1].to { // the topic was deleted and made again
		t = &queueScan{files: entries{s: v.Store, id: id, ahead: 64}, runs: []run{{n, n}}, first: r.LogOffset()}
		v.scans[id] = t
	}
	if n > t.runs[len(t.runs)-1].to {
		t.runs = append(t.runs, run{n, n})
	}
	t.runs[len(t.runs)-1].to, t.last = n+1, r.LogOffset()

	e, err := t.files.at(n)
	if err != nil || isEntryOf(e, r) {
		return err
	}
	// A start derives these again, and a running broker has yet to write some.
	if r.LogOffset() >= v.Derived && !v.Rebuild && (!v.Running || isBlank(e)) && (!v.Clean || len(v.gaps) == 0) {
		return nil
	}
	t.wrong++
	if t.wrong == 1 {
		t.firstWrong = n
	}
	return nil
}

func isEntryOf(e queue.Entry, r message.View) bool {
	return e.Offset == r.LogOffset() && int(e.Size) == len(r) && (e.TagsCode <= extAddress ||
		string(r.Topic()) == message.ScheduleTopic || e.TagsCode == message.TagsCode(r.Properties().Get(message.PropTags)))
}

func (v *verifier) checkQueues() error {
	ids, err := ListQueues(v.fs, v.path(queueDir))
	if err != nil {
		return err
	}
	v.meter.Begin("reading the queues", 0)
	files, sized, odd := map[store.QueueID][]int64{}, 0, 0
	for _, id := range ids {
		names, err := list(v.fs, queuePath(v.Config.Root, id))
		if err != nil {
			return err
		}
		for _, e := range names {
			switch at, ok := vfs.ParseOffsetName(e.Name); {
			case !ok || e.Dir || (e.Size == 0 && !v.Clean):
			case e.Size == v.Config.QueueFileSize && at%e.Size == 0:
				files[id], sized = append(files[id], at/queue.EntrySize), sized+1
			default:
				odd++
				v.add("queue", filepath.Join(queuePath(v.Config.Root, id), e.Name), Rebuild, "it has %d bytes, and not %d", e.Size, v.Config.QueueFileSize)
			}
		}
	}
	if sized == 0 && odd > 1 {
		return fmt.Errorf("no file in %s has %d bytes: set mappedFileSizeConsumeQueue to what the store was made with", v.path(queueDir), v.Config.QueueFileSize)
	}
	v.Queues = len(files)
	// oldest is the log offset of each topic's first record that a queue has.
	oldest := map[string]int64{}
	for _, id := range ids {
		if err := v.checkQueue(id, files[id]); err != nil {
			return err
		}
		if t := v.scans[id]; t != nil && t.wrong == 0 && files[id] != nil {
			if at, ok := oldest[id.Topic]; !ok || t.first < at {
				oldest[id.Topic] = t.first
			}
		}
	}
	for _, id := range v.scannedIDs() {
		if t := v.scans[id]; files[id] == nil && t.wrong > 0 {
			at, hasOthers := oldest[id.Topic]
			v.checkMissingQueue(id, t, hasOthers && at < t.last)
		}
	}
	return nil
}

// checkMissingQueue tells a queue that was lost from one whose topic was deleted, which
// leaves its records in the log. outlived says that the topic has older ones.
func (v *verifier) checkMissingQueue(id store.QueueID, t *queueScan, outlived bool) {
	path := queuePath(v.Config.Root, id)
	if _, exists := v.topics[id.Topic]; outlived || (exists && v.Rebuild) {
		v.add("queue", path, Rebuild, "it is missing, and the log has %d of its records", t.wrong)
	} else if exists {
		v.add("queue", path, "", "it is missing, and the log has %d of its records; unless the topic was deleted and made again, rebuild the queues", t.wrong)
	}
}

// checkQueue goes through the entries that no record has claimed. starts are the
// first entries of the queue's files.
func (v *verifier) checkQueue(id store.QueueID, starts []int64) error {
	if starts == nil {
		return nil
	}
	t := v.scans[id]
	if t == nil {
		t = new(queueScan)
	}
	files := entries{s: v.Store, id: id, ahead: 1024}
	var junk, firstJunk, placed int64
	for _, start := range starts {
		for n := start; n < start+v.perFile(); n++ {
			if t.claims(n) {
				continue
			}
			e, err := files.at(n)
			if err != nil {
				return err
			}
			if isBlank(e) && (len(t.runs) == 0 || n >= t.runs[len(t.runs)-1].to) {
				break
			}
			if isBlank(e) || isPadding(e) || e.Offset < v.LogStart {
				continue
			}
			sound, err := v.checkUnclaimedEntry(loss{&id, n, e})
			if err != nil {
				return err
			}
			if sound && len(t.runs) > 0 && n > t.runs[0].from && n < t.runs[len(t.runs)-1].from {
				placed++
			} else if !sound {
				junk++
				if junk == 1 {
					firstJunk = n
				}
			}
		}
	}
	if t.wrong > 0 {
		v.add("queue", files.path(t.firstWrong), Rebuild, "%d entries are not those of their records, the first for queue offset %d", t.wrong, t.firstWrong)
	}
	if junk > 0 {
		v.add("queue", files.path(firstJunk), Rebuild, "%d entries point at no record, the first for queue offset %d", junk, firstJunk)
	}
	absent := -placed
	for i := 1; i < len(t.runs); i++ {
		absent += t.runs[i].from - t.runs[i-1].to
	}
	if absent > 0 {
		v.unplaced, v.LostMessages = v.unplaced+absent, v.LostMessages+absent
		v.add("queue", queuePath(v.Config.Root, id), "", "%d of its offsets have neither a record nor an entry", absent)
	}
	return nil
}

// checkUnclaimedEntry reports whether an entry is sound, though no record has claimed it.
func (v *verifier) checkUnclaimedEntry(l loss) (bool, error) {
	e := l.entry
	start, end := v.log.FrameStart(e.Offset), v.log.FrameEnd(e.Offset, int(e.Size))
	if h := v.holeAt(e.Offset); h != nil {
		if end > h.To || e.Size < message.MinSize {
			return false, nil
		}
		h.lost = append(h.lost, l)
		if v.LostMessages >= maxLost {
			return false, fmt.Errorf("over %d messages are damaged", maxLost)
		}
		v.noteLost(l)
		return true, nil
	}
	if e.Offset >= v.LogEnd {
		// After a crash a queue may be ahead of the log. After a clean stop it may not.
		if e.Offset < v.Synced || (v.Clean && !v.Ours && (e.Offset-v.LogEnd)/v.Config.SegmentSize < maxLostSegments) {
			v.lostEnd = true
			v.noteLost(l)
			return true, nil
		}
		return !v.Clean, nil
	}
	r, err := v.recordOf(e, v.LogEnd)
	if r == nil {
		return !v.Clean && e.Offset >= v.Derived, err
	}
	id := store.QueueID{Topic: string(r.Topic()), Queue: r.Queue()}
	if id == *l.id && r.QueueOffset() == l.n && r.SysFlag().Queued() {
		return true, nil
	}
	// Either the entry or the record is wrong. A record that its own queue has is right.
	if v.isQueued(r) {
		own, err := (&entries{s: v.Store, id: id, ahead: 1}).at(r.QueueOffset())
		if err != nil || own.Offset == e.Offset || (!v.Clean && e.Offset >= v.Derived) {
			return !v.Clean && e.Offset >= v.Derived, err
		}
	}
	v.badHeaders[e.Offset] = v.gap(start, end, fmt.Errorf("offset %d of queue %d of %q lies here, and the record's header says otherwise",
		l.n, l.id.Queue, l.id.Topic))
	return true, nil
}

// maxLostSegments tells an entry whose segment is missing from one that is noise.
const maxLostSegments = 1 << 16

func (v *verifier) noteLost(l loss) {
	v.LostMessages++
	if n := len(v.Lost); n > 0 && v.Lost[n-1].Topic == l.id.Topic && v.Lost[n-1].Queue == l.id.Queue && v.Lost[n-1].To == l.n {
		v.Lost[n-1].To++
	} else if n < maxListed {
		v.Lost = append(v.Lost, Lost{l.id.Topic, l.id.Queue, l.n, l.n + 1})
	}
}

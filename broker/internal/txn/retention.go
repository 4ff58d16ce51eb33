package txn

// What retention must leave of the log, and how a half gets out of its way.

import (
	"cmp"
	"context"
	"slices"
)

// OldestNeeded returns the log offset of the oldest half that may be open, if that is
// before below. It goes by the saved progress, so it holds in any role. The
// outcomes that matter lie after their halves.
func (t *Transactions) OldestNeeded(_ context.Context, below int64) (int64, error) {
	first, _ := t.cfg.Offsets.Get(progressKey(halfQueue()), 0)
	at, err := t.cfg.Store.LogOffsetFrom(halfQueue(), first)
	return min(at, below), err
}

// CopyForward appends again the open halves that lie before below, as a check would but
// without counting one, and returns their bytes.
func (t *Transactions) CopyForward(ctx context.Context, below int64) (bytes int64, err error) {
	var old []candidate
	t.mu.Lock()
	err = t.catchUp()
	for id, h := range t.open {
		if h.logOffset < below {
			old = append(old, candidate{id: id, half: h})
		}
	}
	t.mu.Unlock()
	if err != nil {
		return 0, err
	}
	slices.SortFunc(old, func(a, b candidate) int { return cmp.Compare(a.queueOffset, b.queueOffset) })
	for _, c := range old {
		size, err := t.copyHalf(c)
		if err != nil {
			return bytes, err
		}
		bytes += int64(size)
		if err := ctx.Err(); err != nil {
			return bytes, err
		}
	}
	return bytes, t.saveProgress()
}

func (t *Transactions) copyHalf(c candidate) (size int, err error) {
	record, err := t.cfg.Relay.Waiting(c.logOffset)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.open[c.id] != c.half: // it has just ended, or been checked
		return 0, nil
	case err != nil:
		return 0, t.dropIfLost(c.id, err)
	}
	return record.Size(), t.dropIfLost(c.id, t.appendCopy(record))
}

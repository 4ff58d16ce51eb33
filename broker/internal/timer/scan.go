package timer

// Walking the timer log in order, to find the units that still wait.

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/goddard-mq/goddard/store/vfs"
)

// scanUnits is how many units one call looks at, while deliveries wait.
const scanUnits = 1 << 18

// logScan is how far the search for waiting units has got in the timer log, whose units
// are in the order of their records. The zero value has not looked yet.
type logScan struct {
	known bool
	first int64 // where the files begin
	past  int64 // every unit before this is of a slot that is over
	live  int64 // or is void
	found int64 // the last unit that a copy replaced

	scanned int64
	watched []int64 // the units before scanned that Waiting may want
}

func (t *Timers) waits(u unit) bool { return u.slot >= t.read && u.flags&flagVoid == 0 }

func (t *Timers) startScan() error {
	if t.scan.known {
		return nil
	}
	entries, err := t.fs.List(t.units.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var first int64
	for _, entry := range slices.Backward(entries) {
		if base, ok := vfs.ParseOffsetName(entry.Name); ok {
			first = base
		}
	}
	t.scan = logScan{known: true, first: first, past: first, live: first, found: first, scanned: first}
	return nil
}

// walk moves a position over the units that pass takes, and over damaged ones. It
// reports whether it stopped only to let others work.
func (t *Timers) walk(position *int64, pass func(u unit, position int64) bool) (more bool, err error) {
	for range scanUnits {
		at := t.units.fit(*position)
		if at >= t.units.end() {
			return false, nil
		}
		u, err := t.units.at(at)
		if err != nil && !errors.Is(err, errNoUnit) {
			return false, err
		}
		if err == nil && !pass(u, at) {
			return false, nil
		}
		*position = at + unitSize
	}
	return true, nil
}

// oldestWaiting returns the log offset of the first record on the wheel that still waits,
// or math.MaxInt64 if none does. With more, it has not looked at every unit yet.
func (t *Timers) oldestWaiting() (logOffset int64, more bool, err error) {
	logOffset = math.MaxInt64
	more, err = t.walk(&t.scan.live, func(u unit, _ int64) bool {
		if t.waits(u) {
			logOffset = u.logOffset
		}
		return !t.waits(u)
	})
	return logOffset, more, err
}

// onRun has Run call step until it wants no more.
func (t *Timers) onRun(ctx context.Context, step func() (more bool, err error)) (err error) {
	for more := true; more && err == nil; {
		err = t.calls.Do(ctx, func() (err error) {
			if err = t.startScan(); err == nil {
				more, err = step()
			}
			return err
		})
	}
	return err
}

package delay

import (
	"maps"

	"github.com/goddard-mq/goddard/protocol/body"
)

// Saved returns the progress that is saved, which nobody may change. Any goroutine may call it.
func (l *Levels) Saved() *body.DelayOffsets { return l.file.Load() }

// Reload goes back to what is saved. Run must not be running.
func (l *Levels) Reload() error { return l.Adopt(l.Saved()) }

// Adopt takes another broker's progress for its own. Run must not be running.
func (l *Levels) Adopt(other *body.DelayOffsets) error {
	l.next, l.observed = map[int32]int64{}, map[int32]observedEnd{}
	// Java may have saved an offset and lost the end of its log. Unless that is
	// corrected now, it would skip the messages that come next.
	for level, offset := range other.Offsets {
		l.next[level] = min(offset, l.store.Stored(queueOf(level)))
	}
	l.publish()
	if maps.Equal(l.next, l.Saved().Offsets) {
		return nil
	}
	return l.saveAfter(other.DataVersion)
}

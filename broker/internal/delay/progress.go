package delay

import "maps"

// publish shows Run's progress to Progress.
func (l *Levels) publish() {
	if published := l.published.Load(); published == nil || !maps.Equal(*published, l.next) {
		next := maps.Clone(l.next)
		l.published.Store(&next)
	}
}

// Extent is a level's next offset to deliver, and the end of its queue.
type Extent struct{ Next, End int64 }

// Progress returns the levels that have ever had a message. It may be called at any time.
func (l *Levels) Progress() map[int32]Extent {
	next, levels := *l.published.Load(), map[int32]Extent{}
	note := func(level int32) {
		if first, end := l.store.Bounds(queueOf(level)); end > 0 {
			levels[level] = Extent{min(max(next[level], first), end), end}
		}
	}
	for level := range next {
		note(level)
	}
	for i := range l.delays {
		note(int32(i + 1))
	}
	return levels
}

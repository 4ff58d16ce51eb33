// Package rate measures messages a second over the last minute, for each topic
// and for each group's reading of a topic.
package rate

import (
	"sync"
	"time"
)

// Interval is how often Sample is to be called. Rates move only then, as Java's do.
const Interval = 10 * time.Second

const window = int(time.Minute / Interval)

// Key names a meter. Group is empty for a topic's sends. Callers pass only names
// that exist, and a meter is dropped after a quiet minute.
type Key struct{ Topic, Group string }

type meter struct {
	current int64
	counts  [window]int64 // of whole intervals, newest first
	filled  int
}

// Meters is a set of meters. The zero value is ready.
type Meters struct {
	mu     sync.Mutex
	meters map[Key]*meter
}

// Add counts messages.
func (ms *Meters) Add(key Key, count int) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := ms.meters[key]
	if m == nil {
		if ms.meters == nil {
			ms.meters = map[Key]*meter{}
		}
		m = new(meter)
		ms.meters[key] = m
	}
	m.current += int64(count)
}

// Sample ends an interval.
func (ms *Meters) Sample() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for key, m := range ms.meters {
		copy(m.counts[1:], m.counts[:])
		m.counts[0], m.current, m.filled = m.current, 0, min(m.filled+1, window)
		if m.counts == [window]int64{} {
			delete(ms.meters, key)
		}
	}
}

// PerSecond returns a meter's rate.
func (ms *Meters) PerSecond(key Key) float64 {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := ms.meters[key]
	if m == nil || m.filled == 0 {
		return 0
	}
	var sum int64
	for _, count := range m.counts {
		sum += count
	}
	return float64(sum) / (float64(m.filled) * Interval.Seconds())
}

package rate

import (
	"sync"
	"time"
)

// recentSeconds is the longest time over which Java gives a broker's rates.
const recentSeconds = 600

// Recent follows one of the whole broker's counts. The zero value is ready.
type Recent struct {
	mu      sync.Mutex
	samples [recentSeconds + 1]struct {
		at    time.Time
		total int64
	}
	taken int
	// mornings holds the count at the last midnight but one, and at the last.
	mornings [2]int64
}

// Sample is to be called each second, with the count so far.
func (r *Recent) Sample(now time.Time, total int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken > 0 && r.samples[(r.taken-1)%len(r.samples)].at.YearDay() != now.YearDay() {
		r.mornings = [2]int64{r.mornings[1], total}
	}
	s := &r.samples[r.taken%len(r.samples)]
	s.at, s.total = now, total
	r.taken++
}

// PerSecond returns the rate over up to 600 seconds, or since the start if that is shorter.
func (r *Recent) PerSecond(seconds int) float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.taken < 2 {
		return 0
	}
	first, last := r.samples[max(0, r.taken-1-seconds)%len(r.samples)], r.samples[(r.taken-1)%len(r.samples)]
	return Window{Length: last.at.Sub(first.at)}.PerSecond(last.total - first.total)
}

// Mornings returns the count as it was when yesterday and today began, by local time.
func (r *Recent) Mornings() (yesterday, today int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mornings[0], r.mornings[1]
}

// Windowed gives windows to one of the whole broker's counts. The zero value is ready.
type Windowed struct {
	mu    sync.Mutex
	past  history
	total int64
	now   int32
}

// Sample ends an interval, given the count so far.
func (w *Windowed) Sample(total int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.total == 0 {
		w.past.born = w.now
	}
	w.past.add(w.now, Tally{Count: total - w.total})
	w.total, w.now = total, w.now+1
}

// Windows returns the windows as of the last sample.
func (w *Windowed) Windows() (windows Windows) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.past.addTo(&windows, w.now)
	return windows
}

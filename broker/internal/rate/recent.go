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

// Trail gives windows to one of the whole broker's counts. The zero value is ready.
type Trail struct {
	mu    sync.Mutex
	past  history
	total int64
	now   int32
}

// Sample ends an interval, given the count so far.
func (t *Trail) Sample(total int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.total == 0 {
		t.past.born = t.now
	}
	t.past.add(t.now, Tally{Count: total - t.total})
	t.total, t.now = total, t.now+1
}

// Windows returns the windows as of the last sample.
func (t *Trail) Windows() (w Windows) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.past.addTo(&w, t.now)
	return w
}

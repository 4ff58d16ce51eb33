package rate

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Work follows the requests of one sort that are being served. It stands where Java
// has a thread pool's queue. The zero value is ready.
type Work struct {
	busy    atomic.Int64
	moved   atomic.Int64 // when one last ended, or began while there was none
	longest atomic.Int64
}

// Begin says that work on some requests begins. now is from any monotonic clock.
func (w *Work) Begin(now time.Duration, requests int) {
	if w.busy.Add(int64(requests)) == int64(requests) {
		w.moved.Store(int64(now))
	}
}

// End says that it has ended.
func (w *Work) End(began, now time.Duration, requests int) {
	w.moved.Store(int64(now))
	w.busy.Add(-int64(requests))
	for took := int64(now - began); ; {
		if old := w.longest.Load(); took <= old || w.longest.CompareAndSwap(old, took) {
			return
		}
	}
}

// Busy returns how many requests are being served.
func (w *Work) Busy() int64 { return w.busy.Load() }

// Stuck returns for how long there have been requests and none has ended.
func (w *Work) Stuck(now time.Duration) time.Duration {
	if w.busy.Load() == 0 {
		return 0
	}
	return max(0, now-time.Duration(w.moved.Load()))
}

// Longest returns the most time that any has taken.
func (w *Work) Longest() time.Duration { return time.Duration(w.longest.Load()) }

// spreadBounds are in whole milliseconds. They include those of Java's putMessageDistributeTime.
var spreadBounds = [...]int64{0, 1, 2, 3, 5, 9, 19, 49, 99, 199, 499, 999, 1999, 2999, 3999, 4999, 9999}

// Spread is how long things took in the last whole minute. The zero value is ready.
type Spread struct {
	current [len(spreadBounds) + 1]atomic.Int64

	mu   sync.Mutex
	last [len(spreadBounds) + 1]int64
}

// Add counts things that all took one time.
func (s *Spread) Add(took time.Duration, count int) {
	i, _ := slices.BinarySearch(spreadBounds[:], took.Milliseconds())
	s.current[i].Add(int64(count))
}

// Sample ends a minute.
func (s *Spread) Sample() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.last {
		s.last[i] = s.current[i].Swap(0)
	}
}

// Under returns how many took less than some milliseconds, and how many there were.
func (s *Spread) Under(millis int64) (under, all int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, n := range s.last {
		if all += n; i < len(spreadBounds) && spreadBounds[i] < millis {
			under = all
		}
	}
	return under, all
}

// Quantile estimates the milliseconds within which a share of them ended.
func (s *Spread) Quantile(share float64) float64 {
	_, all := s.Under(0)
	s.mu.Lock()
	defer s.mu.Unlock()
	rank, from := share*float64(all), 0.0
	for i, bound := range spreadBounds {
		n, to := float64(s.last[i]), float64(bound+1)
		if rank <= n {
			return from + (to-from)*rank/max(n, 1)
		}
		rank, from = rank-n, to
	}
	return from
}

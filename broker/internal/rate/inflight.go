package rate

import (
	"sync/atomic"
	"time"
)

// InFlight follows the requests of one sort that are being served. It stands where Java
// has a thread pool's queue. The zero value is ready.
type InFlight struct {
	busy    atomic.Int64
	moved   atomic.Int64 // when one last ended, or began while there was none
	longest atomic.Int64
}

// Begin says that work on some requests begins. now is from any monotonic clock.
func (f *InFlight) Begin(now time.Duration, requests int) {
	busy := f.busy.Add(int64(requests))
	if busy == int64(requests) {
		f.moved.Store(int64(now))
	}
}

// End says that it has ended.
func (f *InFlight) End(began, now time.Duration, requests int) {
	f.moved.Store(int64(now))
	f.busy.Add(-int64(requests))
	took := int64(now - began)
	for {
		if old := f.longest.Load(); took <= old || f.longest.CompareAndSwap(old, took) {
			return
		}
	}
}

// Busy returns how many requests are being served.
func (f *InFlight) Busy() int64 { return f.busy.Load() }

// Stuck returns for how long there have been requests and none has ended.
func (f *InFlight) Stuck(now time.Duration) time.Duration {
	if f.busy.Load() == 0 {
		return 0
	}
	return max(0, now-time.Duration(f.moved.Load()))
}

// Longest returns the most time that any has taken.
func (f *InFlight) Longest() time.Duration { return time.Duration(f.longest.Load()) }

package rate

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// latencyBounds are in whole milliseconds. They include those of Java's putMessageDistributeTime.
var latencyBounds = [...]int64{0, 1, 2, 3, 5, 9, 19, 49, 99, 199, 499, 999, 1999, 2999, 3999, 4999, 9999}

// Latencies is how long things took in the last whole minute. The zero value is ready.
type Latencies struct {
	current [len(latencyBounds) + 1]atomic.Int64

	mu   sync.Mutex
	last [len(latencyBounds) + 1]int64
}

// Add counts things that all took one time.
func (l *Latencies) Add(took time.Duration, count int) {
	i, _ := slices.BinarySearch(latencyBounds[:], took.Milliseconds())
	l.current[i].Add(int64(count))
}

// Sample ends a minute.
func (l *Latencies) Sample() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.last {
		l.last[i] = l.current[i].Swap(0)
	}
}

// Under returns how many took less than some milliseconds, and how many there were.
func (l *Latencies) Under(millis int64) (under, all int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, n := range l.last {
		all += n
		if i < len(latencyBounds) && latencyBounds[i] < millis {
			under = all
		}
	}
	return under, all
}

// Quantile estimates the milliseconds within which a share of them ended.
func (l *Latencies) Quantile(share float64) float64 {
	_, all := l.Under(0)
	l.mu.Lock()
	defer l.mu.Unlock()
	rank, from := share*float64(all), 0.0
	for i, bound := range latencyBounds {
		n, to := float64(l.last[i]), float64(bound+1)
		if rank <= n {
			return from + (to-from)*rank/max(n, 1)
		}
		rank, from = rank-n, to
	}
	return from
}

package proxyapi

import (
	"runtime"
	"sync"
)

// maxGathered is the most calls that share one write.
const maxGathered = 64

// A gatherer lets calls that arrive together share one write to the log, as the requests in
// one read of a remoting connection do. gRPC gives each call a goroutine of its own.
//
// The first call opens a round and yields once, so that the calls which are ready to run can
// join. It never waits for more. It then closes the round and does the work of all, while the
// next call opens another. So a round that waits for the disk or a slave holds up no other.
type gatherer[T any] struct {
	mu   sync.Mutex
	open *round[T]
}

type round[T any] struct {
	calls []T
	done  chan struct{}
}

// do returns when work has been given call, among others, and has returned.
func (g *gatherer[T]) do(call T, work func([]T)) {
	g.mu.Lock()
	if r := g.open; r != nil && len(r.calls) < maxGathered {
		r.calls = append(r.calls, call)
		g.mu.Unlock()
		<-r.done
		return
	}
	r := &round[T]{calls: append(make([]T, 0, maxGathered), call), done: make(chan struct{})}
	g.open = r
	g.mu.Unlock()

	runtime.Gosched()

	g.mu.Lock()
	if g.open == r {
		g.open = nil
	}
	g.mu.Unlock()
	work(r.calls)
	close(r.done)
}

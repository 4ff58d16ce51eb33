package launch

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// Go lets a heap double between collections. A server's heap is large only when it holds
// long-lived tables, such as a million queues, and doubling those would buy nothing.
const (
	heapHeadroom = 128 << 20
	minGCPercent = 20
)

// gcPercent leaves room for heapHeadroom of garbage, within minGCPercent and Go's default.
// It moves in steps, since each change stops the world.
func gcPercent(live uint64) int {
	return max(minGCPercent, int(100*heapHeadroom/max(live, heapHeadroom))/10*10)
}

// paceCollector sets the collector's pace until stop is called, unless the operator has set GOGC.
func (p *program) paceCollector() (stop func()) {
	if p.Getenv("GOGC") != "" {
		return func() {}
	}
	pace := paceServer
	if p.role() == "proxy" || p.flags.has(enableProxy) {
		pace = paceProxy
	}
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { pace(ctx) })
	return func() {
		cancel()
		group.Wait()
	}
}

// paceServer keeps to gcPercent until ctx ends.
func paceServer(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := 100; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(live)
		if next := gcPercent(live[0].Value.Uint64()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}

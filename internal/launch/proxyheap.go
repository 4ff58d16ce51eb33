package launch

// The pace of the collector in a process that serves gRPC, which makes kilobytes of garbage
// for each call and keeps tens of kilobytes for each idle client. A small heap that is busy
// gets more room for garbage than Go would give it, and a large one that is idle gets less.

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/goddard-mq/goddard/internal/wakeup"
)

const (
	idleProxyHeadroom = 16 << 20
	busyProxyHeadroom = 48 << 20
	// proxyCycleSeconds is the time between collections that is aimed at.
	proxyCycleSeconds = 5
)

// heapUse is what the pace depends on.
type heapUse struct {
	// scanned is the bytes of live heap and of stacks, of which Go takes its percentage.
	scanned uint64
	// allocated is the bytes of the last second.
	allocated uint64
	// connecting says that many clients came in that second. Their objects would be spread
	// through all the room that garbage gets, and keep it from the system for as long as they stay.
	connecting bool
}

func (use heapUse) gcPercent() int {
	base := max(use.scanned, 4<<20)
	least, most := max(idleProxyHeadroom, base/16), max(busyProxyHeadroom, base/16)
	if !use.connecting {
		most = max(most, min(base, heapHeadroom), base*minGCPercent/100)
	}
	headroom := min(max(use.allocated*proxyCycleSeconds, least), most)
	return int(100 * headroom / base)
}

// paceProxy keeps to heapUse.gcPercent until ctx ends. It also looks after each collection,
// since a small heap's percentage would let one that has just grown go on to many times its size.
func paceProxy(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	collected := make(chan struct{}, 1)
	awaitCollection := func() { runtime.AddCleanup(new([32]byte), wakeup.Send, collected) }
	awaitCollection()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	live, stacks, allocs := &samples[0].Value, &samples[1].Value, &samples[2].Value
	var use heapUse
	var allocsBefore uint64
	for percent, goroutines := 100, 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-collected:
			awaitCollection()
			metrics.Read(samples)
			use.allocated = max(use.allocated, allocs.Uint64()-allocsBefore)
		case <-ticker.C:
			metrics.Read(samples)
			use.allocated, allocsBefore = allocs.Uint64()-allocsBefore, allocs.Uint64()
			now := runtime.NumGoroutine()
			use.connecting, goroutines = now > goroutines+goroutines/50, now
		}
		use.scanned = live.Uint64() + stacks.Uint64()
		// Each change stops the world, so a small one is not made.
		if next := use.gcPercent(); 10*next < 9*percent || 10*next > 11*percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}

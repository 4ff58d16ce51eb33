package mirror

import (
	"context"
	"maps"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/store"
)

// Reclaim is for a master that starts. It takes from the slave at addr how far
// consumers came there, and if that slave may have delivered, how far delays and timers did.
func (b *Metadata) Reclaim(ctx context.Context, addr string, delivered bool) error {
	// The list comes first, so that it promises no more than the offsets keep.
	slave := peer{b, addr}
	list, err := slave.deletions(ctx, "", nil)
	if err != nil {
		return err
	}
	got, err := slave.progress(ctx)
	if err != nil {
		return err
	}
	deleted := b.Deletions.unheardBy(list)
	maps.DeleteFunc(got.offsets.Offsets, func(name string, _ map[int32]int64) bool { return deleted(offsets.ParseKey(name)) })
	moved := 0
	b.Offsets.Merge(&got.offsets, func(key offsets.Key, queue int32, ours, theirs int64) int64 {
		// An offset that no consumer pulled from there is only an old copy of ours, and
		// taking it could undo a reset. 4.x does not say which were pulled.
		_, pulled := got.offsets.PullOffsets[key.String()][queue]
		if theirs <= ours || !pulled && got.offsets.PullOffsets != nil {
			return ours
		}
		if _, end := b.Store.Bounds(store.QueueID{Topic: key.Topic, Queue: queue}); theirs > end {
			return ours
		}
		moved++
		return theirs
	})
	if moved > 0 {
		b.Log.Info("took consumer offsets back from a slave", "slave", addr, "offsets", moved)
	}
	// What the slave never had, it cannot have delivered.
	if !delivered || got.logEnd != b.Store.End() {
		return b.Offsets.Flush()
	}
	delays := *b.Delays.Saved()
	delays.Offsets = map[int32]int64{}
	maps.Copy(delays.Offsets, b.Delays.Saved().Offsets)
	for level, offset := range got.delays.Offsets {
		delays.Offsets[level] = max(delays.Offsets[level], offset)
	}
	if err := b.Delays.Adopt(&delays); err != nil {
		return err
	}
	if got.timers.Checkpoint != nil {
		if err := b.Timers.Adopt(got.timers); err != nil {
			return err
		}
	}
	return b.Offsets.Flush()
}

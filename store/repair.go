package store

import (
	"context"
	"math"
)

// A RepairResult says what a repair has left true of a store, in place of its checkpoints.
type RepairResult struct {
	// The log is whole and durable up to End. Below Derived, which is a
	// boundary in it, so are the queues.
	Derived, End int64
	// Moved, unless nil, says that the log has been written anew. It gives the offset
	// that now stands for one in the checkpoint.
	Moved func(offset int64) int64
}

// OpenRepaired is Open for a store whose files have just been changed. It is for
// packages inspect and convert: wrong offsets lose messages.
func OpenRepaired(cfg Config, m RepairResult) (*Store, error) {
	cfg.repair = &m
	return Open(cfg)
}

// applyRepairResult replaces what the checkpoints say.
func (r *recovery) applyRepairResult() {
	m := r.cfg.repair
	if m == nil {
		return
	}
	// Its version is 0, so that it never passes for what is on disk.
	st := state{QueueFileSize: r.cfg.QueueFileSize, Start: math.MaxInt64, Derived: m.Derived, LastOffset: m.Derived}
	if old := r.ownState; old != nil {
		st.Start, st.Geometry, st.Index, st.Deleted, st.LastTime = old.Start, old.Geometry, old.Index, old.Deleted, old.LastTime
		st.Steps, st.Restarted = old.Steps, old.Restarted
		if m.Moved != nil {
			st.move(old, m.Moved)
		}
	}
	r.ownState, r.synced, r.clean = &st, m.End, false
}

// move gives st the places in the log that an older state has. The key index is left to be built again.
func (st *state) move(old *state, moved func(int64) int64) {
	st.Start, st.Index, st.LastClock = math.MaxInt64, nil, old.LastClock
	for _, offsets := range []map[string]int64{st.Deleted, st.Restarted} {
		for topic, offset := range offsets {
			offsets[topic] = moved(offset)
		}
	}
	for i := range st.Steps {
		st.Steps[i].At = moved(st.Steps[i].At)
	}
	st.Restarts, st.RestartsFrom = old.Restarts, new(int64(math.MaxInt64))
	for i := range st.Restarts {
		st.Restarts[i].LastRecord = moved(st.Restarts[i].LastRecord)
	}
}

// AwaitIndex returns once the key index has every visible record.
func (s *Store) AwaitIndex(ctx context.Context) error {
	if s.index == nil {
		return nil
	}
	return s.classify(s.catchUpIndex(ctx))
}

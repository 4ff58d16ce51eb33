package store

import "math"

// A RepairResult says what a repair has left true of a store, in place of its checkpoints.
type RepairResult struct {
	// The log is whole and durable up to End. Below Derived, which is a
	// boundary in it, so are the queues.
	Derived, End int64
}

// OpenRepaired is Open for a store whose files have just been changed. It is for
// package inspect: wrong offsets lose messages.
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
	}
	r.ownState, r.synced, r.clean = &st, m.End, false
}

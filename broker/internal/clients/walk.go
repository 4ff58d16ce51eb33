package clients

import "maps"

// stride is how many members may be visited without letting go of the table's lock.
const stride = 32

// walk visits the members of a roster, which may be nil. The caller does not hold the
// lock. walk holds it for reading during each visit and lets go of it after each stride,
// so that no heartbeat waits for the whole of a large group.
//
// It visits once each member that is there throughout, and none that joins meanwhile.
// One that leaves meanwhile may be visited or not. It returns the version that it began with.
func (t *Table) walk(r *roster, visit func(member)) (version uint64) {
	if r == nil {
		return 0
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	version = r.version
	steps := 0
	for _, m := range r.members {
		if m.joinedAt <= version {
			visit(m)
		}
		steps++
		if steps%stride == 0 {
			t.mu.RUnlock()
			t.mu.RLock()
		}
	}
	return version
}

// roster returns a group's, or nil if it has no member.
func (t *Table) roster(group Group) *roster {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.groups[group]
}

func (t *Table) rosters() map[Group]*roster {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.groups)
}

package offsets

// Advance is the commit of a reader whose place the broker keeps. It does nothing
// unless the offset is still from, which is -1 for none, so it undoes no reset.
func (t *Table) Advance(key Key, queue int32, from, to int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.committed.get(key, queue)
	if old != from || old == to {
		return nil
	}
	if err := t.committed.set(key, queue, to); err != nil {
		return err
	}
	delete(t.resets, place{key, queue})
	t.changes++
	return nil
}

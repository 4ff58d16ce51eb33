package store

// WriteOut moves a queue's entries from memory to its file without waiting for the
// next checkpoint, so that they outlive kill -9. It does not sync.
func (s *Store) WriteOut(id QueueID) error {
	q := s.queues.Get(id.Topic, id.Queue)
	if err := s.failed(); err != nil || q == nil {
		return err
	}
	return s.classify(q.WriteOut())
}

package queue

import "bytes"

// BeginAt makes an empty queue whose first entry gets the given offset, unless the queue has
// entries or has got that far. Its file, which holds only padding, is durable after Sync. It is
// for the appender.
func (s *Set) BeginAt(topic string, id int32, first int64) error {
	q := s.Ensure([]byte(topic), id)
	if q == nil || !q.Empty() || q.End() >= first {
		return nil
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	q = s.Restart(q, first)
	if err := s.removeDropped(); err != nil {
		return err
	}
	start := s.fileStart(first - 1)
	if err := q.writeAt(bytes.Repeat(Entry{Size: paddingSize}.appendTo(nil), int(first-start)), start); err != nil {
		s.DropQueue(q) // so that the next call writes it again
		return err
	}
	q.unpadded = false
	return nil
}

package store

import "github.com/goddard-mq/goddard/protocol/message"

// VisitTail visits the records from a log offset on, visible or not, and passes over damage.
// A record is valid only during its visit, which must not call the store.
func (s *Store) VisitTail(from int64, visit func(*message.Record)) error {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return ErrClosed
	}
	return s.eachRecordIn(max(from, s.log.Start()), s.wholeEnd.Load(), func(v message.View) error {
		record := v.Record()
		visit(&record)
		return nil
	})
}

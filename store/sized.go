package store

import (
	"github.com/goddard-mq/goddard/store/internal/commitlog"
)

// SizedRecordAt is RecordAt for a caller that knows the record's size. It needs no
// system call for a record in the page cache. A wrong size only makes it slower.
func (s *Store) SizedRecordAt(dst []byte, logOffset int64, size int) ([]byte, error) {
	if grown, ok := s.copyRecord(dst, logOffset, size); ok {
		return grown, nil
	}
	return s.RecordAt(dst, logOffset)
}

func (s *Store) copyRecord(dst []byte, offset int64, size int) (_ []byte, ok bool) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed || !s.log.CanHold(offset, size, s.visible.Load()) {
		return dst, false
	}
	log := s.log.Reader()
	defer log.Close()
	grown, err := log.Append(dst, offset, size, log.Resident(offset, size))
	if err != nil {
		return dst, false
	}
	v, err := commitlog.Check(grown[len(dst):], offset, true)
	return grown, err == nil && len(v) == size
}

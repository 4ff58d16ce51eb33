package store

import (
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
)

// RecordAt appends the record that starts at logOffset to dst, or returns ErrNotFound.
func (s *Store) RecordAt(dst []byte, logOffset int64) ([]byte, error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return dst, ErrClosed
	}
	v, err := s.log.RecordAt(logOffset, s.visible.Load())
	switch {
	case errors.Is(err, message.ErrChecksum):
		err = s.damagedLog(logOffset, err)
	case errors.Is(err, commitlog.ErrNoRecord):
		err = fmt.Errorf("%w at log offset %d", ErrNotFound, logOffset)
	}
	return append(dst, v...), err
}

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

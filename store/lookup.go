package store

import (
	"errors"
	"fmt"

	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/internal/commitlog"
)

// VisitRecord shows visit the record that starts at logOffset, or returns ErrNotFound. The
// record is valid during the call, which may be repeated and must not call the store.
func (s *Store) VisitRecord(logOffset int64, visit func(message.View)) error {
	s.readers.RLock()
	defer s.readers.RUnlock()
	if s.closed {
		return ErrClosed
	}
	err := s.log.Visit(logOffset, s.visible.Load(), visit)
	switch {
	case errors.Is(err, message.ErrChecksum):
		err = s.damagedLog(logOffset, err)
	case errors.Is(err, commitlog.ErrNoRecord):
		err = fmt.Errorf("%w at log offset %d", ErrNotFound, logOffset)
	}
	return err
}

// LocateRecord is VisitRecord for a reference to the record.
func (s *Store) LocateRecord(logOffset int64) (found Records, err error) {
	err = s.VisitRecord(logOffset, func(v message.View) { found.add(s, v) })
	return found, err
}

// RecordAt is VisitRecord for a copy of the record, which it appends to dst.
func (s *Store) RecordAt(dst []byte, logOffset int64) ([]byte, error) {
	err := s.VisitRecord(logOffset, func(v message.View) { dst = append(dst, v...) })
	return dst, err
}

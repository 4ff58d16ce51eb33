package queue

// The bounds file lets a start know every queue without opening any. It holds:
//
//	u32 version, u32 stamp
//	for each topic: the length of its name, the name, and how many queues it has
//	  for each queue, by number: its number, first offset, length, and last record's end
//	u32 CRC-32 of all the above
//
// The u32s are big-endian, and the other numbers are unsigned varints.

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/goddard-mq/goddard/store/vfs"
)

const boundsVersion = 1

// EncodeBounds returns the bounds file. Every tail must have been written. stamp ties it
// to the moment: LoadBounds must be given the same. It is for the appender.
func (s *Set) EncodeBounds(stamp uint32) []byte {
	be := binary.BigEndian
	b := be.AppendUint32(be.AppendUint32(nil, boundsVersion), stamp)
	name := ""
	for _, q := range s.All() {
		if q.Topic != name {
			name = q.Topic
			b = append(binary.AppendUvarint(b, uint64(len(name))), name...)
			b = binary.AppendUvarint(b, uint64(s.topics[name].count))
		}
		for _, n := range [...]int64{int64(q.ID), q.min, q.end - q.min, q.logEnd} {
			b = binary.AppendUvarint(b, uint64(n))
		}
	}
	return be.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// LoadBounds is Load from a bounds file. It returns nil if that is damaged or stale, or
// names a topic whose directory is gone. The queues' files are still to Check.
func LoadBounds(fsys vfs.FS, dir string, fileSize, logStart int64, data []byte, stamp uint32) *Set {
	s := newSet(fsys, dir, fileSize)
	s.logStart.Store(logStart)
	if !s.decodeBounds(data, stamp) {
		return nil
	}
	entries, _ := fsys.List(dir) // Load reports the error
	present := make(map[string]bool, len(entries))
	for _, e := range entries {
		present[e.Name] = e.Dir
	}
	for _, q := range s.unchecked {
		if !present[q.Topic] {
			return nil
		}
	}
	return s
}

func (s *Set) decodeBounds(data []byte, stamp uint32) bool {
	be, size := binary.BigEndian, len(data)-4
	if size < 8 || be.Uint32(data) != boundsVersion || be.Uint32(data[4:]) != stamp || be.Uint32(data[size:]) != crc32.ChecksumIEEE(data[:size]) {
		return false
	}
	r := varints{rest: data[8:size]}
	for len(r.rest) > 0 {
		name := string(r.bytes())
		if !SafeTopic(name) {
			return false
		}
		for range r.next(math.MaxInt32) {
			id, first, length, logEnd := int32(r.next(math.MaxInt32)), r.next(1<<57), r.next(1<<57), r.next(math.MaxInt64)
			if r.failed || s.topics[name].get(id) != nil {
				return false
			}
			q, end := s.put(name, id, 0), first+length
			q.min, q.visible, q.written, q.end, q.logEnd = first, end, end, end, logEnd
			s.digest += q.term()
			if end > 0 {
				q.unchecked, s.unchecked = true, append(s.unchecked, q)
			}
		}
	}
	return !r.failed
}

// varints remembers its first failure, and has nothing to read after it.
type varints struct {
	rest   []byte
	failed bool
}

func (r *varints) next(most int64) int64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > uint64(most) {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return int64(n)
}

func (r *varints) bytes() []byte {
	n := r.next(math.MaxInt32)
	if n > int64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

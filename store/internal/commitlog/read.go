package commitlog

import (
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/store/vfs"
)

// Asking the system about every record would cost more than copying it, so a
// chunk seen to be resident is believed for the rest of that second.
const (
	residentChunk = 256 << 10
	residentSlots = 1024
)

// Reader reads byte ranges, each within one segment and below the written mark.
// It belongs to one goroutine and is meant to last for one request.
type Reader struct {
	log *Log
	// generation is the current second spread over 64 bits, so that its sum with an offset
	// equals neither an empty slot nor that of another second and offset.
	generation uint64

	mapped   int64
	mapping  vfs.Mapping
	unmapped bool // the map has faulted
	window   *[windowSize]byte

	opened int64
	file   vfs.File
}

// Reader returns a Reader, which must be closed.
func (l *Log) Reader() Reader { return Reader{log: l} }

// Close releases the descriptor and the memory that a cold read took.
func (r *Reader) Close() {
	r.closeFile()
	if r.window != nil {
		windows.Put(r.window)
		r.window = nil
	}
}

func (r *Reader) closeFile() {
	if r.file != nil {
		_ = r.file.Close() // only read
		r.file = nil
	}
}

// Resident reports whether a range can be copied from the map without waiting for the disk.
func (r *Reader) Resident(offset int64, n int) bool { return r.resident(offset, n, true) }

// KnownResident is Resident without asking the system, so it may say no for want of knowing.
func (r *Reader) KnownResident(offset int64, n int) bool { return r.resident(offset, n, false) }

func (r *Reader) resident(offset int64, n int, ask bool) bool {
	if !r.mapTo(offset) {
		return false
	}
	l, base := r.log, r.mapped
	if r.generation == 0 {
		r.generation = uint64(time.Now().Unix()) * 0x9E3779B97F4A7C15
	}
	from, to := offset-base, offset-base+int64(n)
	for at := from - from%residentChunk; at < to; at += residentChunk {
		slot, seen := &l.resident[(base+at)/residentChunk%residentSlots], r.generation+uint64(base+at)
		if slot.Load() == seen {
			continue
		}
		if !ask {
			return false
		}
		if !r.mapping.Resident(at, min(at+residentChunk, l.size, l.Written()-base)-at) {
			return r.mapping.Resident(from, int64(n))
		}
		slot.Store(seen)
	}
	return true
}

// mapTo takes the map of the segment that holds offset, if there is one.
func (r *Reader) mapTo(offset int64) bool {
	if r.mapping != nil && offset >= r.mapped && offset-r.mapped < r.log.size {
		return true
	}
	if !r.unmapped {
		r.mapped = r.log.Base(offset)
		r.mapping = r.log.mapping(r.mapped)
	}
	return r.mapping != nil
}

// mapping returns nil if the segment can't be mapped. The read that follows says why.
func (l *Log) mapping(base int64) vfs.Mapping {
	l.mu.Lock()
	m := l.maps[base]
	l.mu.Unlock()
	if m != nil {
		return m
	}
	f, err := l.fs.Open(l.Path(base))
	if err != nil {
		return nil
	}
	defer f.Close() //nolint:errcheck // only read
	if m, err = f.Map(); err != nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.maps[base] != nil || int64(len(m.Bytes())) != l.size {
		_ = m.Close() // never used
		return l.maps[base]
	}
	l.maps[base] = m
	return m
}

// Append adds a range to dst. resident is what Resident just said of that range.
func (r *Reader) Append(dst []byte, offset int64, n int, resident bool) ([]byte, error) {
	grown := slices.Grow(dst, n)[:len(dst)+n]
	p := grown[len(dst):]
	if resident && !faults(func() { copy(p, r.Mapped(offset, n)) }) {
		return grown, nil
	}
	if err := r.pread(p, offset); err != nil {
		return dst, err
	}
	return grown, nil
}

// ReadAt fills p from one segment, whatever the marks say.
func (l *Log) ReadAt(p []byte, offset int64) error {
	r := l.Reader()
	defer r.Close()
	return r.pread(p, offset)
}

func (r *Reader) pread(p []byte, offset int64) (err error) {
	base := r.log.Base(offset)
	if r.file == nil || r.opened != base {
		r.closeFile()
		if r.file, err = r.log.fs.Open(r.log.Path(base)); err != nil {
			return err
		}
		r.opened = base
	}
	if _, err = r.file.ReadAt(p, offset-base); err != nil {
		return fmt.Errorf("read %s at byte %d: %w", r.log.Path(base), offset-base, err)
	}
	return nil
}

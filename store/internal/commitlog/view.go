package commitlog

// Looking at records where they lie, so that a large one takes no memory.

import (
	"runtime/debug"
	"sync"

	"github.com/goddard-mq/goddard/protocol/message"
)

// windowSize is the most that a Reader copies in order to look at it.
const windowSize = 64 << 10

var windows = sync.Pool{New: func() any { return new([windowSize]byte) }}

// Mapped returns a range in its segment's map, or nil if there is none. Reading it may fault.
func (r *Reader) Mapped(offset int64, n int) []byte {
	if !r.mapTo(offset) {
		return nil
	}
	return r.mapping.Bytes()[offset-r.mapped:][:n:n]
}

// View returns a range, which is valid until the next call. resident is what Resident just
// said of it. It is only for work that runs under Guard.
func (r *Reader) View(offset int64, n int, resident bool) ([]byte, error) {
	if resident {
		return r.Mapped(offset, n), nil
	}
	if r.window == nil {
		r.window = windows.Get().(*[windowSize]byte)
	}
	if n <= windowSize {
		return r.window[:n], r.pread(r.window[:n], offset)
	}
	mapped := r.Mapped(offset, n)
	if mapped == nil {
		return r.Append(nil, offset, n, false)
	}
	// This brings the pages in without the faults that would stall other goroutines.
	for at := 0; at < n; at += windowSize {
		if err := r.pread(r.window[:min(windowSize, n-at)], offset+int64(at)); err != nil {
			return nil, err
		}
	}
	return mapped, nil
}

// Guard runs work that looks at views. If a failed disk or a truncated file makes the map
// fault, it runs the work again without the map, where a read names the cause.
func (r *Reader) Guard(work func()) {
	if faults(work) {
		r.unmapped, r.mapping = true, nil
		work()
	}
}

func faults(work func()) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if _, faulted = cause.(interface{ Addr() uintptr }); cause != nil && !faulted {
			panic(cause)
		}
	}()
	work()
	return false
}

// Visit is RecordAt without the copy. The record is valid during the call, which may be
// broken off and repeated.
func (l *Log) Visit(offset, limit int64, visit func(message.View)) (err error) {
	s := l.Scanner(l.FrameStart(offset), true)
	defer s.Close()
	s.inPlace = true
	s.reader.Guard(func() {
		var v message.View
		if v, err = s.only(offset, limit); err == nil {
			visit(v)
		}
	})
	return err
}

package remoting

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
)

var (
	errSpoolFull    = errors.New("it is full")
	errNoDescriptor = errors.New("the remaining file descriptors are kept for the store")
)

// A spool keeps the large frames of slow peers in temporary files, one for each frame.
// The files have no names where the system allows, so a crash leaves nothing behind.
// A nil spool, which is a client's, takes nothing.
type spool struct {
	dir      string
	limit    int64
	log      *slog.Logger
	used     atomic.Int64
	failures episode
}

// isShort reports whether the spool has turned a frame away lately.
func (s *spool) isShort() bool { return s != nil && s.failures.isOn() }

func (s *spool) fail(err error) {
	if s.failures.note() {
		s.log.Warn("the large frames of slow peers cannot be kept on disk, and wait for memory", "dir", s.dir, "error", err)
	}
}

// open returns a file that starts with some bytes, or nil.
func (s *spool) open(first []byte) *spooled {
	if s == nil {
		return nil
	}
	file, err := os.CreateTemp(s.dir, "spool-")
	if err != nil {
		s.fail(err)
		return nil
	}
	f := &spooled{spool: s, file: file, named: os.Remove(file.Name()) != nil}
	if isReserved(file) {
		s.fail(errNoDescriptor)
	} else if f.add(first) {
		return f
	}
	f.Release()
	return nil
}

// spooled is the start of a frame that is arriving, or the body of one that is leaving.
type spooled struct {
	spool *spool
	file  *os.File
	size  int
	named bool
}

// add appends all of p, or none of it.
func (f *spooled) add(p []byte) bool {
	err := errSpoolFull
	if f.spool.used.Add(int64(len(p))) <= f.spool.limit {
		_, err = f.file.WriteAt(p, int64(f.size))
	}
	if err != nil {
		f.spool.used.Add(-int64(len(p)))
		f.spool.fail(err)
		return false
	}
	f.size += len(p)
	return true
}

// Len implements Source.
func (f *spooled) Len() int { return f.size }

// Footprint implements Source.
func (*spooled) Footprint() int { return 0 }

// Copy implements Source.
func (f *spooled) Copy(dst []byte, from int) error {
	_, err := f.file.ReadAt(dst, int64(from))
	if errors.Is(err, io.EOF) { // which would pass for the peer's leaving
		return io.ErrUnexpectedEOF
	}
	return err
}

// Release implements Source.
func (f *spooled) Release() {
	f.spool.used.Add(-int64(f.size))
	_ = f.file.Close() // its content is of no more use
	if f.named {
		_ = os.Remove(f.file.Name()) // nothing more can be tried
	}
}

package packet

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// maxOpen limits the files that overlap in time. Rotated files do not.
const maxOpen = 64

// Stats counts what was read.
type Stats struct {
	Packets    int64
	NotTCP     int64
	Unreadable int64 // packets whose headers are cut short or malformed
	Fragments  int64 // IP fragments other than the first
	// UnknownLink counts the packets of link types that we cannot read, of which Link is the last.
	UnknownLink int64
	Link        int
	First, Last time.Time
	Warnings    []string // one for each file that is cut off or damaged
}

// Merger yields the segments of several files in the order of their times.
type Merger struct {
	Stats     Stats
	waiting   []*source // by first packet; opened when their time comes
	open      []*source
	used      *source // whose record was handed out last
	dissector dissector
	read      atomic.Int64
	size      int64
}

type source struct {
	name    string
	in      io.Reader
	file    *os.File
	next    format // nil while closed
	record  record
	packets int64
	read    *atomic.Int64
	failure error // of the system, rather than of the content
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	s.read.Add(int64(n))
	if err != nil && !errors.Is(err, io.EOF) {
		s.failure = err
	}
	return n, err
}

// Open checks that each path is a capture. The path "-" stands for stdin.
func Open(stdin io.Reader, paths []string) (*Merger, error) {
	m := &Merger{}
	if i := slices.Index(paths, "-"); i >= 0 && (stdin == nil || slices.Contains(paths[i+1:], "-")) {
		return nil, errors.New("standard input can be read only once")
	}
	for _, path := range paths {
		if err := m.add(stdin, path); err != nil {
			m.Close()
			return nil, err
		}
	}
	slices.SortStableFunc(m.waiting, func(a, b *source) int { return a.record.time.Compare(b.record.time) })
	return m, nil
}

func (m *Merger) add(stdin io.Reader, path string) error {
	s := &source{name: path, read: &m.read}
	if path == "-" {
		s.name, s.in = "standard input", stdin
	}
	before := m.read.Load()
	if more, err := m.start(s); !more {
		return err
	}
	m.waiting = append(m.waiting, s)
	if s.file != nil {
		if info, err := s.file.Stat(); err == nil && info.Mode().IsRegular() {
			s.close()
			m.read.Store(before)
			if m.size >= 0 {
				m.size += info.Size()
			}
			return nil
		}
	}
	m.size = -1
	return nil
}

// start opens a source and reads its first record, if it has one.
func (m *Merger) start(s *source) (more bool, err error) {
	if s.in == nil {
		if s.file, err = os.Open(s.name); err != nil {
			return false, err
		}
		s.in = s.file
	}
	if s.next, err = openFormat(s); err != nil {
		s.close()
		if _, named := errors.AsType[*fs.PathError](err); named {
			return false, err
		}
		return false, fmt.Errorf("%s: %w", s.name, err)
	}
	return m.advance(s)
}

// advance reads a source's next record, and closes the source at its end. What
// was read before a damaged place still counts.
func (m *Merger) advance(s *source) (more bool, err error) {
	if err = s.next(&s.record); err == nil {
		s.packets++
		return true, nil
	}
	defer s.close()
	switch {
	case s.failure != nil:
		return false, fmt.Errorf("reading %s: %w", s.name, s.failure)
	case errors.Is(err, io.EOF):
	case cutOff(err):
		m.Stats.Warnings = append(m.Stats.Warnings, fmt.Sprintf("%s is cut off inside packet %d", s.name, s.packets+1))
	default:
		m.Stats.Warnings = append(m.Stats.Warnings,
			fmt.Sprintf("%s is damaged at packet %d, and the rest was not read: %v", s.name, s.packets+1, err))
	}
	return false, nil
}

func (s *source) close() {
	if s.file != nil {
		_ = s.file.Close() // it was only read
	}
	s.in, s.file, s.next, s.record.data, s.packets = nil, nil, nil, nil, 0
}

// Next reads the next segment, whose payload lasts until the next call. It
// returns io.EOF after the last.
func (m *Merger) Next(segment *Segment) error {
	for {
		r, err := m.nextRecord()
		if err != nil {
			return err
		}
		if m.Stats.Packets++; m.Stats.Packets == 1 || r.time.Before(m.Stats.First) {
			m.Stats.First = r.time
		}
		if r.time.After(m.Stats.Last) {
			m.Stats.Last = r.time
		}
		switch m.dissector.dissect(r, segment) {
		case isSegment:
			return nil
		case notTCP:
			m.Stats.NotTCP++
		case unreadable:
			m.Stats.Unreadable++
		case fragment:
			m.Stats.Fragments++
		case unknownLink:
			m.Stats.UnknownLink++
			m.Stats.Link = int(r.link)
		}
	}
}

func (m *Merger) nextRecord() (*record, error) {
	if s := m.used; s != nil {
		m.used = nil
		if more, err := m.advance(s); !more {
			if m.open = slices.DeleteFunc(m.open, func(o *source) bool { return o == s }); err != nil {
				return nil, err
			}
		}
	}
	for {
		var first *source
		for _, s := range m.open {
			if first == nil || s.record.time.Before(first.record.time) {
				first = s
			}
		}
		if len(m.waiting) == 0 || first != nil && !m.waiting[0].record.time.Before(first.record.time) {
			if m.used = first; first == nil {
				return nil, io.EOF
			}
			return &first.record, nil
		}
		if len(m.open) == maxOpen {
			return nil, fmt.Errorf("more than %d files overlap in time; join some with mergecap", maxOpen)
		}
		s, more := m.waiting[0], true
		if m.waiting = m.waiting[1:]; s.next == nil {
			var err error
			if more, err = m.start(s); err != nil {
				return nil, err
			}
		}
		if more {
			m.open = append(m.open, s)
		}
	}
}

// Progress returns the bytes read so far and the size of all files, which is
// negative if one is a pipe. It may be called from any goroutine.
func (m *Merger) Progress() (read, size int64) { return m.read.Load(), m.size }

// Close closes the files.
func (m *Merger) Close() {
	for _, s := range slices.Concat(m.open, m.waiting) {
		s.close()
	}
	m.open, m.waiting, m.used = nil, nil, nil
}

package changes

import (
	"math"
	"time"
)

// A Mark says how much of the metadata a slave has on its disk.
type Mark struct {
	// Change is the number up to which it has every change. It is 0 until the slave has
	// copied what there was when it subscribed.
	Change int64
	// LogEnd is the log offset up to which no record depends on a change that it lacks.
	LogEnd int64
	// Since is when the first change that it lacks was made.
	Since time.Time
}

// Complete returns the Mark of a slave that lacks nothing.
func Complete() Mark { return Mark{Change: math.MaxInt64, LogEnd: math.MaxInt64} }

// IsComplete reports whether the slave lacks nothing.
func (m Mark) IsComplete() bool { return m.Change == math.MaxInt64 }

// MarkOf returns a slave's Mark, and whether the slave is present: it has lately asked for
// changes, over a connection that is still open.
func (l *Log) MarkOf(slave Slave) (mark Mark, present bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.slaves[slave]
	if s == nil {
		return Mark{}, false
	}
	return s.mark(), s.isPresent()
}

// AppendMarks appends the Mark of each slave that is present.
func (l *Log) AppendMarks(marks []Mark) []Mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.slaves {
		if s.isPresent() {
			marks = append(marks, s.mark())
		}
	}
	return marks
}

// CopyLimit returns the log offset up to which a slave has the metadata of every record. There
// is none for a slave that does not copy by change.
//
// It is the Mark's, unless the slave has saved all that it was sent and only waits for the log
// to reach a deletion. It could not carry that out if the log were held back before it.
func (l *Log) CopyLimit(slave Slave) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.slaves[slave]
	if s == nil {
		return math.MaxInt64
	}
	awaited := s.awaitsLog
	if len(s.queue) > 0 {
		awaited = min(awaited, s.queue[0].before.LogEnd)
	}
	return max(s.mark().LogEnd, awaited)
}

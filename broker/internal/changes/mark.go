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

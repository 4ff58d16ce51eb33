package containers

import (
	"bytes"
	"sync"
)

// tailSize is how much of its output the error of a failed start quotes.
const tailSize = 2048

// A bootLog watches output for a boot line, however the writes split it.
type bootLog struct {
	line   []byte
	booted chan struct{}

	mu   sync.Mutex
	seen bool
	last []byte
}

func newBootLog(line string) *bootLog {
	l := &bootLog{line: []byte(line), booted: make(chan struct{})}
	_, _ = l.Write(nil) // A command with no boot line is ready at once.
	return l
}

func (l *bootLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen {
		return len(p), nil
	}
	l.last = append(l.last, p...)
	if l.seen = bytes.Contains(l.last, l.line); l.seen {
		close(l.booted)
	}
	l.last = l.last[max(0, len(l.last)-max(tailSize, len(l.line))):]
	return len(p), nil
}

func (l *bootLog) tail() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(bytes.TrimSpace(l.last))
}

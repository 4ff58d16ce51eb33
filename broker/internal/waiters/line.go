package waiters

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
)

// Line names what requests queue up for. Its Queue is -1 for any of the topic's.
type Line struct {
	offsets.Key
	Queue         int32
	Notifications bool
}

// A line is a list of requests, the oldest first. The links are in the entries, so that
// joining a line allocates nothing.
type line struct {
	name        Line
	first, last *entry
	length      int
}

// An entry is a request that is held.
type entry struct {
	Waiter
	offset int64 // where a pull waits for a message
	timer  *time.Timer

	line           *line // nil once it has left
	previous, next *entry
}

func (l *line) push(e *entry) {
	e.line, e.previous = l, l.last
	if l.last == nil {
		l.first = e
	} else {
		l.last.next = e
	}
	l.last = e
	l.length++
}

func (l *line) remove(e *entry) {
	if e.previous == nil {
		l.first = e.next
	} else {
		e.previous.next = e.next
	}
	if e.next == nil {
		l.last = e.previous
	} else {
		e.next.previous = e.previous
	}
	e.line, e.previous, e.next = nil, nil, nil
	l.length--
}

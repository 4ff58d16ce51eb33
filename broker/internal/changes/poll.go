package changes

// What a slave asks of the Log.

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"time"
)

// ErrNotLeading is for a broker that is not a master.
var ErrNotLeading = errors.New("this broker is not the master")

// ErrNoSession says that the slave must subscribe again.
var ErrNoSession = errors.New("the subscription has ended")

// Announce says that a slave copies by change, before it connects for the log. Its copy
// of the log counts for nothing until it has subscribed and caught up. owner stands for the
// connection, and must be comparable.
func (l *Log) Announce(r *Report, owner any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.greet(r, owner)
	return err
}

// greet runs under mu.
func (l *Log) greet(r *Report, owner any) (*subscription, error) {
	if l.moved == nil {
		return nil, ErrNotLeading
	}
	s := l.slaves[r.Slave]
	if s == nil {
		if len(l.slaves) >= MaxSlaves {
			maps.DeleteFunc(l.slaves, func(_ Slave, s *subscription) bool { return !s.isPresent() })
		}
		if len(l.slaves) >= MaxSlaves {
			return nil, fmt.Errorf("a master has at most %d slaves", MaxSlaves)
		}
		s = new(subscription)
		l.slaves[r.Slave] = s
	}
	if s.run != r.Run || s.session == "" {
		s.restart()
	}
	s.run, s.owner, s.heard = r.Run, owner, time.Now()
	return s, nil
}

// Subscribe begins a slave's subscription, and returns its session. all lists every key
// that has a value, and runs under no lock.
func (l *Log) Subscribe(r *Report, owner any, all func() []Key) (session string, err error) {
	session = rand.Text()
	l.mu.Lock()
	s, err := l.greet(r, owner)
	if err == nil {
		s.restart()
		s.session, s.unsent = session, map[Key]struct{}{}
	}
	l.mu.Unlock()
	if err != nil {
		return "", err
	}
	whole := all()
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.session != session {
		return "", ErrNoSession
	}
	s.whole = whole
	return session, nil
}

// A Report is what a slave says when it asks for more.
type Report struct {
	Slave Slave `fastjson:"slave"`
	// Run is new each time that the slave starts, when it may have lost what it had.
	Run     string `fastjson:"run"`
	Session string `fastjson:"session,omitzero"`
	// Received is the position after the last key that it has been sent.
	Received int64 `fastjson:"received"`
	// Settled says that it has carried out all of those, and has them on its disk.
	Settled bool `fastjson:"settled"`
	// AwaitsLog is the offset of the first deletion that its log has not reached, or 0.
	AwaitsLog int64 `fastjson:"awaitsLog,omitzero"`
	// Resend names what the slave has changed by itself, and wants the master's value of.
	Resend []Key `fastjson:"resend,omitzero"`
}

// Acknowledge takes a slave's report. It returns a channel that is closed when there is
// something to send, or this is no longer the slave's latest report.
func (l *Log) Acknowledge(r *Report, owner any) (ready <-chan struct{}, err error) {
	l.mu.Lock()
	moved := l.moved
	ready, err = l.acknowledge(r, owner)
	l.mu.Unlock()
	if err == nil {
		moved()
	}
	return ready, err
}

func (l *Log) acknowledge(r *Report, owner any) (<-chan struct{}, error) {
	s, err := l.find(r)
	if err != nil {
		return nil, err
	}
	s.wake()
	if err := s.drop(r.Received); err != nil {
		return nil, err
	}
	if r.Settled && len(s.whole) == 0 {
		s.unsettled = nil
	}
	if len(s.whole) == 0 {
		s.awaitsLog = r.AwaitsLog
	}
	ready := make(chan struct{})
	s.owner, s.heard, s.waiting = owner, time.Now(), ready
	if len(r.Resend) > 0 {
		l.last++
		s.add(r.Resend, l.last, l.logEnd())
	}
	if len(s.whole)+len(s.queue) > 0 {
		s.wake()
	}
	return ready, nil
}

// find runs under mu.
func (l *Log) find(r *Report) (*subscription, error) {
	s := l.slaves[r.Slave]
	switch {
	case l.moved == nil:
		return nil, ErrNotLeading
	case s == nil || s.session == "" || s.session != r.Session:
		return nil, ErrNoSession
	}
	return s, nil
}

// A Run is keys that follow one another in a slave's queue.
type Run struct {
	Keys []Key
	// Whole says that they are among those with which the subscription began.
	Whole bool
	// Last says that no more of that sort follow.
	Last bool
}

// Next returns up to most of the keys that follow a report. Their values must be read after it.
func (l *Log) Next(r *Report, most int) (Run, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, err := l.find(r)
	switch {
	case err != nil:
		return Run{}, err
	case s.position != r.Received:
		return Run{}, errors.New("the slave has asked again since")
	case len(s.whole) > 0:
		return Run{Keys: s.whole[:min(most, len(s.whole))], Whole: true, Last: len(s.whole) <= most}, nil
	}
	run := Run{Last: len(s.queue) <= most}
	for _, c := range s.queue[:min(most, len(s.queue))] {
		run.Keys = append(run.Keys, c.key)
		delete(s.unsent, c.key)
	}
	return run, nil
}

// Disconnect says that a connection has closed.
func (l *Log) Disconnect(owner any) {
	l.mu.Lock()
	moved, found := l.moved, false
	for _, s := range l.slaves {
		if s.owner == owner {
			s.owner, found = nil, true
		}
	}
	l.mu.Unlock()
	if found {
		moved()
	}
}

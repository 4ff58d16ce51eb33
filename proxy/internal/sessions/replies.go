package sessions

// Finding the replies that never reached a push consumer. Their messages would otherwise be
// renewed for hours, since the client lives on and cannot acknowledge them.
//
// An SDK has one receive going for each of its assignments, and the next one shows how the
// last ended. After a reply it comes at once or, if the SDK's cache is full, once some
// messages have been settled. After a failure it comes a second later.

import (
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/proxy/internal/renewal"
)

const (
	// maxAssignments limits the last replies that are kept for a client. It is one for each queue of an ordered group.
	maxAssignments = 4096
	// retryGap is less than an SDK waits after a failure.
	retryGap = 500 * time.Millisecond
	// heldBytes is what a message of a reply counts as.
	heldBytes = 128
)

// An Assignment is what a push consumer keeps a receive going for.
type Assignment struct {
	Topic, Broker string
	Queue         int32
}

// An Attempt is one receive.
type Attempt struct {
	Assignment
	ID   string
	Addr netip.AddrPort
	// Deadline is zero if the call has none.
	Deadline time.Time
}

type reply struct {
	Attempt
	at       time.Time
	messages []renewal.Message
}

func (r *reply) size() int {
	return topicBytes + len(r.Topic) + len(r.Broker) + len(r.ID) + heldBytes*len(r.messages)
}

// wasLost judges a reply by the receive that follows it. A wrong yes can only repeat a
// message that takes its consumer over a minute.
func (r *reply) wasLost(next *Attempt, settled time.Time) bool {
	isRepeat := next.ID != "" && next.ID == r.ID
	reconnected := next.Addr != r.Addr && time.Since(r.at) >= retryGap
	timedOut := !r.Deadline.IsZero() && time.Now().After(r.Deadline) && settled.Before(r.at)
	return isRepeat || reconnected || timedOut
}

// Begin takes a receive before it pops, and ends the renewals of the last one if its reply was lost.
func (s *Session) Begin(next *Attempt) {
	s.mu.Lock()
	last, settled := s.replies[next.Assignment], s.settled
	if last != nil {
		delete(s.replies, next.Assignment)
		_ = s.count(-last.size()) // there is always room to shrink
	}
	s.mu.Unlock()
	if last != nil && last.wasLost(next, settled) {
		s.table.cfg.Renewals.Abandon(last.messages)
	}
}

// Hold has the messages of a receive renewed for as long as the session lasts.
func (s *Session) Hold(attempt *Attempt, messages []renewal.Message) {
	s.table.cfg.Renewals.Hold(s.holder, messages)
	r := &reply{Attempt: *attempt, at: time.Now(), messages: messages}
	s.mu.Lock()
	ended := s.ended
	if s.replies[r.Assignment] == nil && len(s.replies) < maxAssignments && s.count(r.size()) == nil {
		if s.replies == nil {
			s.replies = map[Assignment]*reply{}
		}
		s.replies[r.Assignment] = r
	}
	s.mu.Unlock()
	if ended { // during the receive
		s.table.cfg.Renewals.Release(s.holder)
	}
}

// Settled notes that a client is done with a message.
func (t *Table) Settled(id Identity) {
	if s := t.find(id); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.settled = time.Now()
	}
}

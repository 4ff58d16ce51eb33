package sessions

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/internal/longlock"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// A Filter is a subscription's expression, with RocketMQ's name for its type.
type Filter struct{ Type, Text string }

// A Role is what a client does. A producer has no group, and its topics have no filters.
type Role struct {
	Group  string
	IsPush bool
	Topics map[string]Filter
}

func (r *Role) size() int {
	size := len(r.Group)
	for topic, filter := range r.Topics {
		size += topicBytes + len(topic) + len(filter.Text)
	}
	return size
}

// A Session is one client. It implements backend.Client.
type Session struct {
	table    *Table
	id       Identity
	holder   string
	language protocol.Language
	began    time.Time

	joining longlock.Mutex
	joined  []backend.Broker

	mu      sync.Mutex
	addr    netip.AddrPort
	seen    time.Time
	ended   bool
	bytes   int
	role    Role
	version string    // of the SDK
	changed time.Time // the role
	toldAt  time.Time // the brokers, or zero if they lack a change
	stream  *Stream   // or nil
	broken  bool      // it had a stream, and has none
	replies map[Assignment]*reply
	settled time.Time // a message
}

// Addr returns the address of the client's latest connection.
func (s *Session) Addr() netip.AddrPort {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addr
}

func (s *Session) touch(addr netip.AddrPort) (alive bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addr, s.seen = addr, time.Now()
	return !s.ended
}

func (s *Session) hasExpired() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	silence := time.Since(s.seen)
	return silence > s.table.cfg.Expiry || s.broken && silence > streamlessPatience
}

// Room returns how many more messages may be renewed for the client.
func (s *Session) Room() int { return s.table.cfg.Renewals.Room(s.holder) }

// count counts more bytes for the session, or fewer. s.mu is held.
func (s *Session) count(growth int) error {
	if s.ended {
		return nil
	}
	if !s.table.reserve(growth) {
		return errFull()
	}
	s.bytes += growth
	return nil
}

// grow is count for a change of the role.
func (s *Session) grow(growth int) error {
	if err := s.count(growth); err != nil {
		return err
	}
	s.changed, s.toldAt = time.Now(), time.Time{}
	return nil
}

// Declare takes the role that a client's settings give, and keeps its map.
func (s *Session) Declare(role Role, sdk *messaging.UA) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = sdk.GetVersion()[:min(len(sdk.GetVersion()), 64)]
	if role.Group == "" && s.role.Group == "" { // a producer does not list a topic that it met in a send
		maps.Copy(role.Topics, s.role.Topics)
	}
	if role.Group == s.role.Group && role.IsPush == s.role.IsPush && maps.Equal(role.Topics, s.role.Topics) {
		return nil
	}
	if err := s.grow(role.size() - s.role.size()); err != nil {
		return err
	}
	s.role = role
	return nil
}

// Learn adds to the role what a call shows of it, since SDKs send their settings only every
// few minutes. The topic may be "". A call for another group than the session's changes nothing.
func (s *Session) Learn(group string, isPush bool, topic string, filter Filter) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.role.Topics == nil {
		if err := s.grow(len(group)); err != nil {
			return err
		}
		s.role = Role{Group: group, IsPush: isPush, Topics: map[string]Filter{}}
	}
	old, known := s.role.Topics[topic]
	if group != s.role.Group || topic == "" || known && old == filter {
		return nil
	}
	growth := len(filter.Text) - len(old.Text)
	if !known {
		growth += topicBytes + len(topic)
	}
	if err := s.grow(growth); err != nil {
		return err
	}
	s.role.Topics[topic] = filter
	return nil
}

// Retain drops the topics to which a client has lost its right.
func (t *Table) Retain(id Identity, rights backend.Rights) {
	s := t.find(id)
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	action := backend.Sub
	if s.role.Group == "" {
		action = backend.Pub
	}
	for topic, filter := range s.role.Topics {
		if rights.Allow(action, topic, s.role.Group) != nil {
			delete(s.role.Topics, topic)
			_ = s.grow(-topicBytes - len(topic) - len(filter.Text)) // there is always room to shrink
		}
	}
}

package front

// Joining and leaving groups. These requests name no broker, so each goes to all of the client's.

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/syncer"
)

// echoTime is how long a heartbeat stands for its copies. A client sends one to each broker in
// its routes, and they all come here.
const echoTime = 500 * time.Millisecond

// A membership is what a client's last heartbeat said. Nobody changes one.
type membership struct {
	// beat is the heartbeat as it was signed. It is nil once the client has left a group that it names.
	beat      *protocol.Frame
	consumers map[string]*syncer.Member // by group
	size      int64                     // its share of Front.beats

	// takenBy are the broker groups that it was put to, and takenAt is when one took it, or zero.
	takenBy []string
	takenAt time.Time
}

func (s *session) current() membership {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.membership
}

func (s *session) lastHeartbeat() *protocol.Frame { return s.current().beat }

func heartbeat(r *request) (*protocol.Frame, error) {
	s := r.session
	next, err := membershipOf(r)
	if err != nil {
		return nil, err
	}
	var topics []string
	for _, consumer := range next.consumers {
		topics = append(topics, topicsOf(consumer)...)
	}
	names, _ := s.brokersOf(topics...) // without name servers, those that are known will do
	s.note(names)
	next.takenBy = s.brokers()
	last := s.current()
	if time.Since(last.takenAt) < echoTime && isSame(last.beat, next.beat) && slices.Equal(last.takenBy, next.takenBy) {
		return success(nil), nil
	}
	grown := max(0, next.size-last.size)
	if !s.front.beats.TryAcquire(grown) {
		return nil, protocol.Errorf(protocol.SystemBusy, "the proxy has no room for a heartbeat of %d bytes: clients' large ones may take %d in all", len(r.frame.Body), beatBytes)
	}
	s.mu.Lock()
	s.rights = r.rights // a broker may send a check before it replies
	s.mu.Unlock()
	replies := s.askAll(next.takenBy, r.frame, callPatience)
	verdict := best(replies)
	if len(replies) > 0 && verdict.Code == protocol.Success {
		next.takenAt = time.Now()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() == nil && (verdict.Code == protocol.Success || verdict.Code == protocol.ServiceNotAvailable) {
		s.setMembership(next)
	} else {
		s.front.beats.Release(grown)
	}
	if verdict.Code != protocol.Success {
		return verdict, nil
	}
	return success(nil), nil // without the broker's offer of short heartbeats, which a new link could not use
}

func membershipOf(r *request) (m membership, err error) {
	var beat body.Heartbeat
	if err := r.decodeBody(&beat); err != nil {
		return m, err
	}
	conn := r.session.conn
	m = membership{beat: r.frame, consumers: map[string]*syncer.Member{}, size: int64(max(0, sizeOf(r.frame)-freeBeat))}
	for _, data := range beat.Consumers {
		err = cmp.Or(err, r.allow(backend.Sub, "", data.Group))
		for _, sub := range data.Subscriptions {
			err = cmp.Or(err, r.allow(backend.Sub, sub.Topic, ""))
		}
		m.consumers[data.Group] = &syncer.Member{
			ConsumerData: data, ClientID: beat.ClientID, Language: r.frame.Language.String(), Version: r.frame.Version,
			Addr: conn.RemoteAddr().String(), ProxyAddr: conn.LocalAddr().String(), Conn: conn,
		}
	}
	return m, err
}

func topicsOf(consumer *syncer.Member) (topics []string) {
	for _, sub := range consumer.Subscriptions {
		topics = append(topics, sub.Topic)
	}
	return topics
}

func isSame(a, b *protocol.Frame) bool {
	return a != nil && bytes.Equal(a.Body, b.Body) && a.Fields.Get(acl.SignatureField) == b.Fields.Get(acl.SignatureField)
}

// best returns a success if there is one, or no reply at all. Otherwise it prefers a broker's
// own refusal to a failure to reach one.
func best(replies []*protocol.Frame) *protocol.Frame {
	if len(replies) == 0 {
		return success(nil)
	}
	rank := func(resp *protocol.Frame) int {
		switch resp.Code {
		case protocol.Success:
			return 0
		case protocol.ServiceNotAvailable:
			return 2
		}
		return 1
	}
	return slices.MinFunc(replies, func(a, b *protocol.Frame) int { return rank(a) - rank(b) })
}

// setMembership tells Java's proxies of a change. They hear of a consumer only once a broker
// has taken its heartbeat, since the syncer writes with the proxy's rights. s.mu is held.
func (s *session) setMembership(next membership) {
	last := s.membership
	s.membership = next
	s.front.beats.Release(max(0, last.size-next.size)) // what it grew by has been taken
	for group, consumer := range last.consumers {
		if next.consumers[group] == nil {
			s.front.syncer.Leave(consumer)
		}
	}
	if !next.takenAt.IsZero() {
		for _, consumer := range next.consumers {
			s.front.syncer.Join(consumer)
		}
	}
}

func unregister(r *request) (*protocol.Frame, error) {
	var h header.UnregisterClient
	if err := cmp.Or(header.Decode(r.frame.Fields, &h), r.allow(backend.Sub, "", h.ConsumerGroup)); err != nil {
		return nil, err
	}
	s := r.session
	s.leave(h.ConsumerGroup)
	s.mu.Lock()
	var linked []string
	for name, l := range s.links {
		if l != nil && !l.isOver() {
			linked = append(linked, name)
		}
	}
	s.mu.Unlock()
	return best(s.askAll(linked, r.frame, callPatience)), nil
}

// leave ends the client's membership of a consumer group, or of none. Its last heartbeat is
// dropped in either case, since a new link would join the group again with it.
func (s *session) leave(group string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &s.membership
	m.beat = nil
	if consumer := m.consumers[group]; consumer != nil {
		m.consumers = maps.Clone(m.consumers)
		delete(m.consumers, group)
		s.front.syncer.Leave(consumer)
	}
}

// checkClient has a broker of the topic judge a consumer's filter.
func checkClient(r *request) (*protocol.Frame, error) {
	var check body.CheckClientConfig
	if err := r.decodeBody(&check); err != nil {
		return nil, err
	}
	if check.Subscription == nil {
		return success(nil), nil
	}
	if err := r.allow(backend.Sub, check.Subscription.Topic, check.Group); err != nil {
		return nil, err
	}
	names, err := r.session.brokersOf(check.Subscription.Topic)
	if err != nil {
		return nil, err
	}
	return best(r.session.askAll(names[:min(len(names), witnesses)], r.frame, callPatience)), nil
}

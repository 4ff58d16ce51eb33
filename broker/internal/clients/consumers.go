package clients

import (
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Subscription is a group's filter on one topic. Nobody changes one.
type Subscription struct {
	body.SubscriptionData
	Filter *filter.Filter
	Err    error // why there is no Filter for an expression that is not of tags
}

func (t *Table) subscribe(group string, data body.SubscriptionData) *Subscription {
	s := &Subscription{SubscriptionData: data}
	switch {
	case data.ClassFilterMode:
	case !filter.IsTagType(data.ExpressionType):
		if s.Filter, s.Err = filter.Compile(data.ExpressionType, data.Expression); s.Err != nil {
			t.log.Warn("a group's filter is malformed, so its pulls will be refused", "group", group, "topic", data.Topic, "error", s.Err)
		} else if rest := s.Filter.Ignored(); rest != "" {
			t.log.Warn("the end of a group's filter has no effect, as on Java", "group", group, "topic", data.Topic, "ignored", rest)
		}
	case data.Expression != "*":
		s.Filter = filter.Of(data.Tags, data.Codes)
	}
	return s
}

func subscriptionsSize(subscriptions map[string]*Subscription) (size int) {
	for _, s := range subscriptions {
		size += entryBytes + len(s.Topic) + len(s.Expression) + len(s.ExpressionType) + 4*len(s.Codes) + s.Filter.Size()
		for _, tag := range s.Tags {
			size += 16 + len(tag)
		}
	}
	return size
}

// consumption is what a consumer group's latest heartbeat said.
type consumption struct {
	kind          body.ConsumeType
	model         body.MessageModel
	from          body.ConsumeFromWhere
	subscriptions map[string]*Subscription // by topic
	fingerprint   int32
	notify        bool
}

// Beat is one consumer group's part of a heartbeat.
type Beat struct {
	body.ConsumerData
	Fingerprint int32
	// KeepSubscriptions says that they were left out because they are as before.
	KeepSubscriptions bool
	// Notify lets the group's members be told to rebalance.
	Notify bool
}

// Consume records a consumer's heartbeat. The heartbeat's topics replace the group's,
// and a filter yields only to a newer one. The member also keeps its own filters.
// stale says that the client should send its subscriptions again.
func (t *Table) Consume(c Client, beat Beat) (stale bool, err error) {
	declared := declare(beat.Subscriptions)
	t.mu.Lock()
	defer t.mu.Unlock()
	group := Group{beat.Group, true}
	var old consumption
	var oldFilters map[string]*Subscription
	if r := t.groups[group]; r != nil {
		old, oldFilters = r.consumption, r.members[c.Peer].filters
		stale = old.fingerprint != beat.Fingerprint
	}
	next := consumption{beat.ConsumeType, beat.MessageModel, beat.ConsumeFromWhere, old.subscriptions, beat.Fingerprint, beat.Notify}
	newTopic, filters := false, oldFilters
	if beat.KeepSubscriptions {
		stale = stale || old.subscriptions == nil // they went with the group's last member
	} else {
		next.subscriptions = make(map[string]*Subscription, len(beat.Subscriptions))
		for _, data := range beat.Subscriptions {
			s := old.subscriptions[data.Topic]
			newTopic = newTopic || s == nil
			if s == nil || data.Version > s.Version {
				s = t.subscribe(group.Name, data)
			}
			next.subscriptions[data.Topic] = s
		}
		filters = t.ownFilters(&beat, oldFilters, next.subscriptions)
	}
	r, isNew, err := t.join(group, c, subscriptionsSize(next.subscriptions)+subscriptionsSize(filters)-
		subscriptionsSize(old.subscriptions)-subscriptionsSize(oldFilters))
	if err != nil {
		return false, err
	}
	me := r.members[c.Peer]
	r.consumption, me.filters = next, filters
	r.members[c.Peer] = me
	if !beat.KeepSubscriptions {
		t.compareMembers(group.Name, r, c.Peer, declared)
	}
	if isNew || newTopic || len(next.subscriptions) != len(old.subscriptions) {
		t.rebalance(group.Name, r)
	}
	return stale, nil
}

// ownFilters returns a member's filters after a heartbeat, given those that it had and its group's.
func (t *Table) ownFilters(beat *Beat, old, ofGroup map[string]*Subscription) map[string]*Subscription {
	filters := map[string]*Subscription{}
	for _, data := range beat.Subscriptions {
		switch own, shared := old[data.Topic], ofGroup[data.Topic]; {
		case strings.HasPrefix(data.Topic, message.RetryPrefix): // no client filters it
		case own != nil && data.Version <= own.Version:
			filters[own.Topic] = own
		case shared.selectsAs(&data):
			alike := *shared // so that the members of a group keep one copy of the text and tags
			alike.Version = data.Version
			filters[alike.Topic] = &alike
		default:
			filters[data.Topic] = t.subscribe(beat.Group, data)
		}
	}
	return filters
}

func (s *Subscription) selectsAs(other *body.SubscriptionData) bool {
	return s.Expression == other.Expression && s.ExpressionType == other.ExpressionType
}

// SubscriptionFor is Subscription for a pull. A member whose filter is not its
// group's gets its own: with the other's, it would pass over the messages that it wants.
func (t *Table) SubscriptionFor(peer Peer, group, topic string) (*Subscription, body.MessageModel) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	r := t.groups[Group{group, true}]
	if r == nil {
		return nil, ""
	}
	shared, own := r.subscriptions[topic], r.members[peer].filters[topic]
	if shared != nil && own != nil && !shared.selectsAs(&own.SubscriptionData) {
		return own, r.model
	}
	return shared, r.model
}

// Subscription returns a group's subscription to a topic, or nil, and how its
// members share messages.
func (t *Table) Subscription(group, topic string) (*Subscription, body.MessageModel) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	r := t.groups[Group{group, true}]
	if r == nil {
		return nil, ""
	}
	return r.subscriptions[topic], r.model
}

// Consumers describes a consumer group, or returns nil if it has no member.
func (t *Table) Consumers(group string) *body.ConsumerConnections {
	r := t.roster(Group{group, true})
	connections := t.connections(r)
	if len(connections) == 0 {
		return nil
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	subscriptions := make(map[string]body.SubscriptionData, len(r.subscriptions))
	for topic, s := range r.subscriptions {
		subscriptions[topic] = s.SubscriptionData
	}
	return &body.ConsumerConnections{
		Connections: connections, Subscriptions: subscriptions,
		ConsumeType: r.kind, MessageModel: r.model, ConsumeFromWhere: r.from,
	}
}

// IsMember reports whether a connection has joined a consumer group.
func (t *Table) IsMember(peer Peer, group string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	_, isMember := t.joined[peer][Group{group, true}]
	return isMember
}

// Broadcaster returns the client id of a member of a group that broadcasts, and otherwise "".
func (t *Table) Broadcaster(peer Peer, group string) string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	r := t.groups[Group{group, true}]
	if r == nil || r.model != body.Broadcasting {
		return ""
	}
	return r.members[peer].ID
}

package front

// The lists of a group's members: those that the brokers know, and those on Java's proxies.

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/syncer"
)

const (
	// witnesses is how many brokers' lists are merged. A broker that has just started, or has
	// just been given the topic, knows only some of the members.
	witnesses    = 2
	listPatience = 900 * time.Millisecond
)

// A roll is what is known of a group's members.
type roll struct {
	lists   [][]byte // the bodies of brokers' replies
	others  []*syncer.Member
	refusal *protocol.Frame // if there are no members
}

// callRoll asks brokers, with the client's own request, and then the syncer. The client learns
// of the members on Java's proxies only if a broker would have told it of its own.
func callRoll(r *request) (roll, error) {
	var h header.ConsumerGroup
	if err := header.Decode(r.frame.Fields, &h); err != nil {
		return roll{}, err
	}
	if err := r.allow(backend.Sub|backend.Get, "", h.Group); err != nil {
		return roll{}, err
	}
	s := r.session
	names, err := s.brokersOfGroup(h.Group)
	if err != nil {
		return roll{}, err
	}
	var found roll
	var refusals []*protocol.Frame
	deadline := time.Now().Add(lookupPatience + callPatience)
	for some := range slices.Chunk(names, witnesses) {
		for _, resp := range s.askAll(some, r.frame, listPatience) {
			if resp.Code == protocol.Success {
				found.lists = append(found.lists, resp.Body)
			} else {
				refusals = append(refusals, resp)
			}
		}
		if len(found.lists) > 0 || time.Now().After(deadline) {
			break
		}
	}
	if len(found.lists) > 0 || slices.ContainsFunc(refusals, saysNoMembers) {
		ctx, cancel := context.WithTimeout(s.life, lookupPatience)
		defer cancel()
		if found.others, err = s.front.syncer.Members(ctx, h.Group); err != nil {
			return roll{}, err
		}
	}
	if len(found.lists)+len(found.others) == 0 {
		found.refusal = best(refusals)
	}
	return found, nil
}

// saysNoMembers goes by Java's and Goddard's words, since ACL 1.0 refuses with the same code.
func saysNoMembers(resp *protocol.Frame) bool {
	return resp.Code == protocol.ConsumerNotOnline || resp.Code == protocol.SystemError &&
		(bytes.HasPrefix(resp.Remark, []byte("no consumer for this group")) || bytes.HasSuffix(resp.Remark, []byte(" has no member")))
}

// brokersOfGroup lists the broker groups that get the heartbeats of a group's members, in an
// order that is the same on every proxy. For a client that is no member it makes a guess.
func (s *session) brokersOfGroup(group string) ([]string, error) {
	if consumer := s.current().consumers[group]; consumer != nil {
		topics := slices.DeleteFunc(topicsOf(consumer), func(topic string) bool { return strings.HasPrefix(topic, message.RetryPrefix) })
		if names, _ := s.brokersOf(topics...); len(names) > 0 {
			return names, nil
		}
	}
	if names, _ := s.brokersOf(message.RetryPrefix + group); len(names) > 0 {
		return names, nil
	}
	ctx, cancel := context.WithTimeout(s.life, lookupPatience)
	defer cancel()
	cluster, err := s.front.cfg.Routes.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	if len(cluster.Brokers) == 0 {
		return nil, protocol.Errorf(protocol.ServiceNotAvailable, "the name servers know no broker")
	}
	names := slices.Sorted(maps.Keys(cluster.Brokers))
	return names[:min(len(names), witnesses)], nil
}

func memberList(r *request) (*protocol.Frame, error) {
	found, err := callRoll(r)
	switch {
	case err != nil || found.refusal != nil:
		return found.refusal, err
	case len(found.others) == 0 && bytes.Equal(found.lists[0], found.lists[len(found.lists)-1]):
		return success(found.lists[0]), nil
	}
	var all body.ConsumerList
	for _, text := range found.lists {
		var list body.ConsumerList
		if err := fastjson.Unmarshal(text, &list); err != nil {
			return nil, err
		}
		all.ClientIDs = append(all.ClientIDs, list.ClientIDs...)
	}
	for _, other := range found.others {
		all.ClientIDs = append(all.ClientIDs, other.ClientID)
	}
	slices.Sort(all.ClientIDs)
	all.ClientIDs = slices.Compact(all.ClientIDs)
	return success(fastjson.Marshal(&all)), nil
}

func consumerConnections(r *request) (*protocol.Frame, error) {
	found, err := callRoll(r)
	if err != nil || found.refusal != nil {
		return found.refusal, err
	}
	parts := make([]body.ConsumerConnections, len(found.lists))
	for i, text := range found.lists {
		if err := fastjson.Unmarshal(text, &parts[i]); err != nil {
			return nil, err
		}
	}
	for _, other := range found.others {
		parts = append(parts, other.Describe())
	}
	all, listed := parts[0], map[string]bool{}
	all.Connections = nil
	for _, part := range parts {
		for _, c := range part.Connections {
			if !listed[c.ClientID] {
				all.Connections = append(all.Connections, c)
			}
		}
		for _, c := range part.Connections { // one part may have an id twice, which an operator should see
			listed[c.ClientID] = true
		}
	}
	return success(fastjson.Marshal(&all)), nil
}

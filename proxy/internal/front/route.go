package front

import (
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// maxTopic is the length of the longest name that a topic can have.
const maxTopic = 255

// route answers as a name server does, with the front's address for every broker.
func route(r *request) (*protocol.Frame, error) {
	var h header.Route
	if err := header.Decode(r.frame.Fields, &h); err != nil {
		return nil, err
	}
	if h.Topic != backend.Template { // which a producer needs in order to create its own topic
		if err := r.allow(backend.Pub|backend.Sub|backend.Get, h.Topic, ""); err != nil {
			return nil, err
		}
	}
	s := r.session
	ctx, cancel := context.WithTimeout(s.life, lookupPatience+callPatience)
	defer cancel()
	found, err := s.front.cfg.Routes.Route(ctx, h.Topic)
	if err != nil {
		return nil, err
	}
	shown, here := found.Route, s.accessAddr()
	shown.FilterServers, shown.Brokers = nil, slices.Clone(found.Brokers)
	names := make([]string, len(shown.Brokers))
	for i, group := range found.Brokers {
		names[i] = group.BrokerName
		shown.Brokers[i].Addrs = make(map[int64]string, len(group.Addrs))
		for id := range group.Addrs {
			shown.Brokers[i].Addrs[id] = here
		}
	}
	s.note(names)
	return success(styleFor(r.frame, &h).Marshal(&shown)), nil
}

func styleFor(req *protocol.Frame, h *header.Route) fastjson.Style {
	if h.StandardJSONOnly.Or(false) || req.Version >= protocol.V4_9_4 {
		return fastjson.Standard
	}
	return fastjson.Compact
}

// accessAddr returns the address at which the client is to find its brokers.
func (s *session) accessAddr() string {
	arrival, set := s.conn.LocalAddr(), s.front.cfg.Settings.RemotingAccessAddr
	if set == "" {
		return arrival.String()
	}
	return net.JoinHostPort(strings.Trim(set, "[]"), strconv.Itoa(int(arrival.Port())))
}

// brokersOf lists, in order, the broker groups that have any of some topics. With an error,
// the list may lack some.
func (s *session) brokersOf(topics ...string) (_ []string, failure error) {
	ctx, cancel := context.WithTimeout(s.life, lookupPatience)
	defer cancel()
	names := map[string]bool{}
	for _, topic := range topics {
		if topic == "" || len(topic) > maxTopic {
			continue
		}
		found, err := s.front.cfg.Routes.Route(ctx, topic)
		if err == nil {
			for _, group := range found.Brokers {
				names[group.BrokerName] = true
			}
		} else if protocol.ErrorResponse(err).Code != protocol.TopicNotExist {
			failure = err
			break
		}
	}
	return slices.Sorted(maps.Keys(names)), failure
}

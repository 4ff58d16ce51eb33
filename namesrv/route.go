package namesrv

import (
	"encoding/binary"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/namesrv/internal/routes"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// route answers GET_ROUTEINFO_BY_TOPIC, which every client asks for each of its topics
// every 30 s. Replies are kept encoded, so most never touch the table or its lock.
func (s *session) route(req *protocol.Frame) (reply, error) {
	h := &s.routeHeader
	*h = header.Route{}
	if err := header.Decode(req.Fields, h); err != nil {
		return reply{}, err
	}
	if cfg := s.cfg.Load(); cfg.NeedWaitForService && time.Since(s.started) < cfg.WaitSecondsForService {
		return reply{}, errors.New("the name server has just started, and waits for brokers to register (needWaitForService)")
	}
	zone := h.Zone
	if !h.ZoneMode.Or(false) || strings.TrimSpace(zone) == "" {
		zone = ""
	}
	// Older clients get bare integer keys, and in Java so does any that names a
	// zone. We spare those that say they cannot read them.
	style := fastjson.Compact
	if h.StandardJSONOnly.Or(false) || (req.Version >= protocol.V4_9_4 && zone == "") {
		style = fastjson.Standard
	}

	key := binary.AppendUvarint(append(s.routeKey[:0], byte(style)), uint64(len(zone)))
	key = append(append(key, zone...), byte(len(s.listener)))
	key = append(append(key, s.listener...), h.Topic...)
	found, ok := s.cache.get(key)
	if !ok {
		found = s.encodeRoute(key, h.Topic, zone, style)
	}
	if found.trouble != "" {
		s.noRoute.report(s, h.Topic, found.trouble)
	}
	topic := h.Topic
	if len(key) <= maxRouteKey {
		s.routeKey = key
	} else { // an idle connection must not hold on to it
		*h = header.Route{}
	}
	if found.body == nil {
		return reply{}, protocol.Errorf(protocol.TopicNotExist, "topic %.300q has no route: %s", topic, found.why)
	}
	return reply{body: found.body}, nil
}

// encodedRoute is the answer about one topic.
type encodedRoute struct {
	body    []byte // nil if there is no route
	why     string // why there is none
	trouble string // why a producer will fail with "No route info", if that is news
}

func (s *session) encodeRoute(key []byte, topic, zone string, style fastjson.Style) encodedRoute {
	s.mu.RLock()
	defer s.mu.RUnlock()
	cfg := s.cfg.Load()
	route, ok := s.table.Route(topic, routes.View{ActingMaster: cfg.SupportActingMaster, Zone: zone, Listener: s.listener})
	if !ok {
		return explainAbsence(s.table, topic)
	}
	if cfg.OrderMessageEnable {
		route.OrderTopicConf, _ = s.kv.Get(body.OrderTopicNamespace, topic)
	}
	found := encodedRoute{body: style.Marshal(route), trouble: explainUnwritable(topic, route)}
	s.cache.put(key, found)
	return found
}

const (
	maxCacheBytes = 32 << 20
	maxRouteKey   = 1024
)

// routeCache holds encoded routes by style, zone, listener and topic. Any change empties
// all of it: changes are rare, and an entry takes microseconds to make again.
type routeCache struct {
	mu      sync.RWMutex
	entries map[string]encodedRoute
	bytes   int
}

func (c *routeCache) get(key []byte) (encodedRoute, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	found, ok := c.entries[string(key)]
	return found, ok
}

func (c *routeCache) put(key []byte, route encodedRoute) {
	const overhead = 128
	if len(key) > maxRouteKey {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	size := overhead + len(key) + cap(route.body)
	if c.entries == nil || c.bytes+size > maxCacheBytes {
		c.entries, c.bytes = map[string]encodedRoute{}, 0
	}
	c.entries[string(key)] = route
	c.bytes += size
}

func (c *routeCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = nil
}

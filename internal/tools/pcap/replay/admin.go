package replay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// An admin makes the replay's own requests of one server.
type admin struct {
	*player
	link *link
}

func (a admin) call(code protocol.Code, fields protocol.Fields, content []byte) (*protocol.Frame, error) {
	request := protocol.NewRequest(code, fields, content)
	if a.opts.Credentials != nil {
		a.opts.Credentials.Sign(request)
	}
	reply := a.link.send(request).wait(a.opts.Timeout).frame
	if reply == nil {
		return nil, errors.Join(a.ctx.Err(), fmt.Errorf("no reply to %s: is that a RocketMQ server, without TLS?", code.RequestName()))
	}
	return reply, nil
}

// prepareServer returns the pairs of addresses that stand for the same.
func (p *player) prepareServer(s *server) (pairs [][2]string, err error) {
	l, err := p.dial(s.addr, nil)
	if err != nil {
		return nil, err
	}
	defer l.hangUp(0)
	a, code := admin{p, l}, protocol.GetNamesrvConfig
	if s.isBroker {
		code = protocol.GetBrokerConfig
	}
	reply, err := a.call(code, nil, nil)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(reply.Body)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[key] = value
	}
	if p.opts.isExternal() && s.isBroker && reply.Code == protocol.RequestCodeNotSupported {
		return nil, errors.New("it is no broker")
	}
	// Goddard gives Java's version, but has none of Netty's settings.
	_, hasNetty := settings["serverWorkerThreads"]
	options := compare.Options{Goddard: !p.opts.isExternal() || (reply.Code == protocol.Success && !hasNetty), Skew: 2 * time.Millisecond}
	if !isLoopback(s.addr) || slices.ContainsFunc(s.addrs, func(addr string) bool { return !isLoopback(addr) }) {
		options.Skew = time.Second
	}
	s.comparer, s.levels = compare.New(options), parseLevels(settings["messageDelayLevel"])
	s.rewriter = newRewriter(s.comparer, p.clocks(s))
	for _, addr := range s.addrs {
		pairs = append(pairs, [2]string{addr, s.addr}, [2]string{addr, net.JoinHostPort(settings["brokerIP1"], settings["listenPort"])})
	}
	if !s.isBroker {
		return pairs, nil
	}
	pairs = append(pairs, [2]string{goAddress(s.haAddr), net.JoinHostPort(settings["brokerIP2"], settings["haListenPort"])})
	return pairs, errors.Join(a.createTopics(s), a.createGroups(s), a.findQueueEnds(s))
}

func isLoopback(addr string) bool {
	parsed, err := netip.ParseAddrPort(addr)
	return err == nil && parsed.Addr().IsLoopback()
}

// missing returns the inherited names that a server's table lacks.
func missing[T any](histories map[string]*history, has map[string]T) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(histories)), func(name string) bool {
		_, exists := has[name]
		return exists || histories[name].origin != inherited
	})
}

func (a admin) createTopics(s *server) error {
	var table body.TopicAndMappingTable
	if a.opts.isExternal() && len(missing(s.topics, table.Topics)) == 0 {
		return nil
	}
	if err := a.list(protocol.GetAllTopicConfig, &table); err != nil {
		return err
	}
	s.builtin = map[string]bool{}
	for name := range table.Topics {
		s.builtin[name] = true
	}
	return a.create(s, topics, missing(s.topics, table.Topics), func(name string) (*protocol.Frame, error) { return a.createTopic(s, name) })
}

func (a admin) createTopic(s *server, name string) (*protocol.Frame, error) {
	t := s.topics[name].config(name)
	return a.call(protocol.UpdateAndCreateTopic, header.Encode(&header.CreateTopic{
		Topic: name, DefaultTopic: "TBW102", ReadQueues: t.ReadQueues, WriteQueues: t.WriteQueues,
		Perm: int32(t.Perm), FilterType: string(body.SingleTag), SysFlag: t.SysFlag,
	}), nil)
}

// createAppeared creates the topics that someone out of view had created by an exchange.
// A server that the user gave is left alone, as it may have them with other settings.
func (p *player) createAppeared(x *exchange) error {
	for _, topic := range x.appeared {
		b := topic.server
		if b.addr == "" || b.builtin[topic.name] || p.opts.isExternal() {
			continue
		}
		l, err := p.dial(b.addr, nil)
		if err != nil {
			return fmt.Errorf("reach the stand-in for %s: %w", b, err)
		}
		_, err = admin{p, l}.createTopic(b, topic.name)
		l.hangUp(0)
		if err != nil {
			return err
		}
		p.touched[subject{routes, nil, topic.name}] = time.Now()
	}
	return nil
}

func (a admin) createGroups(s *server) error {
	var table body.GroupTable
	if len(missing(s.groups, table.Groups)) == 0 {
		return nil
	}
	if err := a.list(protocol.GetAllSubscriptionGroupConfig, &table); err != nil {
		return err
	}
	return a.create(s, groups, missing(s.groups, table.Groups), func(name string) (*protocol.Frame, error) {
		usual := body.NewGroupConfig(name)
		return a.call(protocol.UpdateAndCreateSubscriptionGroup, nil, fastjson.Marshal(cmp.Or(s.groups[name].group, &usual)))
	})
}

// list fails if it is refused, since what exists must not be overwritten.
func (a admin) list(code protocol.Code, into any) error {
	reply, err := a.call(code, nil, nil)
	if err != nil {
		return err
	}
	if reply.Code != protocol.Success {
		return fmt.Errorf("%s is refused with %s: %.200q", code.RequestName(), reply.Name(), reply.Remark)
	}
	return fastjson.Unmarshal(reply.Body, into)
}

func (a admin) create(s *server, t table, names []string, create func(name string) (*protocol.Frame, error)) error {
	kind := map[table]string{topics: "topic", groups: "group"}[t]
	var made []string
	for _, name := range names {
		reply, err := create(name)
		if err != nil {
			return err
		}
		if reply.Code != protocol.Success {
			a.note("%s would not create the %s %s: %.200q", s, kind, logging.Printable(name), reply.Remark)
			continue
		}
		made = append(made, logging.Printable(name))
		if t == topics {
			a.touched[subject{routes, nil, name}], a.touched[subject{routes, nil, anyRow}] = time.Now(), time.Now()
		}
	}
	const most = 10
	if n := len(made); n > most {
		made = append(made[:most], fmt.Sprintf("and %d more", n-most))
	}
	if len(made) > 0 {
		a.note("%ss created on %s beforehand: %s", kind, s, strings.Join(made, ", "))
	}
	return nil
}

// findQueueEnds asks how many messages a given broker has already.
func (a admin) findQueueEnds(s *server) error {
	for key, q := range a.queues {
		if key.server != s || key.life > 0 || !a.opts.isExternal() {
			continue
		}
		reply, err := a.call(protocol.GetMaxOffset, protocol.Fields{}.With("topic", key.topic).With("queueId", strconv.FormatInt(key.id, 10)), nil)
		if err != nil {
			return err
		}
		q.start, _ = number(reply, "offset")
		q.end = q.start
	}
	return nil
}

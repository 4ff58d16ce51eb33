package broker

// Assignment by the broker (400), and the request modes that it hands out (401, 402).
//
// Unlike Java, which keeps a topic's route for 30 s, each query asks a name server.

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/snapshot"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/internal/wayback"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	maxModes = 200_000
	// routePatience leaves time for another name server before the client gives up.
	routePatience = time.Second
)

func openModes(fs vfs.FS, log *slog.Logger, root string) (*snapshot.File[body.ModeTable], error) {
	return snapshot.Open(fs, log, filepath.Join(root, "config", "messageRequestMode.json"), func(table *body.ModeTable) {
		if table.Modes == nil {
			table.Modes = map[string]map[string]body.ModeSetting{}
		}
	})
}

func (s *session) setMode(setting *body.ModeSetting) (*protocol.Frame, error) {
	switch _, exists := s.topics.Get(setting.Topic); {
	case setting.Topic == "":
		return nil, missingInBody("topic")
	case strings.HasPrefix(setting.Topic, message.RetryPrefix):
		return nil, protocol.Errorf(protocol.NoPermission, "a retry topic is always pulled")
	case !exists:
		return nil, topics.NotFound(setting.Topic)
	}
	if _, err := s.groups.Find(setting.Group); err != nil {
		return nil, err
	}
	setting.Mode, setting.Unknown = cmp.Or(setting.Mode, body.ModePull), nil // only the file's are kept
	if setting.Mode == body.ModePop {
		s.wayBack.Note(wayback.Pop)
	}
	_, err := s.modes.Update(func(old *body.ModeTable) (*body.ModeTable, error) {
		if _, known := old.Modes[setting.Topic][setting.Group]; !known {
			count := 0
			for _, byGroup := range old.Modes {
				count += len(byGroup)
			}
			if count >= maxModes {
				return nil, fmt.Errorf("a broker holds at most %d request modes", maxModes)
			}
		}
		next, byGroup := *old, map[string]body.ModeSetting{}
		maps.Copy(byGroup, old.Modes[setting.Topic])
		next.Modes = maps.Clone(old.Modes)
		next.Modes[setting.Topic], byGroup[setting.Group] = byGroup, *setting
		return &next, nil
	})
	return done(err)
}

func (s *session) allModes(*protocol.Frame) (*protocol.Frame, error) {
	return reply(nil, s.modes.Get())
}

func (s *session) assign(query *body.AssignmentQuery) (*protocol.Frame, error) {
	switch {
	case query.Topic == "":
		return nil, missingInBody("topic")
	case query.MessageModel == "":
		return nil, missingInBody("messageModel")
	}
	setting, set := s.modes.Get().Modes[query.Topic][query.Group]
	if !set && !strings.HasPrefix(query.Topic, message.RetryPrefix) {
		setting = body.ModeSetting{Mode: body.RequestMode(s.live().DefaultMessageRequestMode), Share: int32(s.live().DefaultPopShareQueueNum)}
	}
	queues, err := s.readableQueues(query.Topic)
	switch {
	case err != nil:
		return nil, err
	case query.MessageModel == body.LiteSelective:
		return nil, unsupported("lite topics")
	case queues != nil && query.MessageModel == body.Clustering && s.live().ServerLoadBalancerEnable:
		group := s.clients.Consumers(query.Group)
		if group == nil {
			return reply(nil, new(body.Assignments))
		}
		var members []string
		for _, c := range group.Connections {
			members = append(members, c.ClientID)
		}
		slices.Sort(members)
		queues = pop.Assign(queues, members, query.ClientID, query.Strategy, setting)
	}
	var answer body.Assignments
	if queues != nil {
		answer.List = make([]body.Assignment, len(queues))
	}
	for i, queue := range queues {
		answer.List[i] = body.Assignment{Queue: queue, Mode: cmp.Or(setting.Mode, body.ModePull)}
	}
	return reply(nil, &answer)
}

// readableQueues returns a topic's queues on every broker, in order, or nil if no
// name server knows them.
func (b *Broker) readableQueues(topic string) ([]body.MessageQueue, error) {
	route := b.route(topic)
	if route == nil {
		return nil, nil
	}
	if len(route.Mappings) > 0 {
		return nil, unsupported("static topics")
	}
	slices.SortFunc(route.Queues, func(a, b body.QueueData) int { return strings.Compare(a.BrokerName, b.BrokerName) })
	queues := []body.MessageQueue{}
	for _, on := range route.Queues {
		if !on.Perm.Has(body.PermRead) {
			continue
		}
		if len(queues)+int(on.ReadQueues) > maxStatQueues {
			return nil, protocol.Errorf(protocol.SystemError, "topic %.255q has more than %d queues", topic, maxStatQueues)
		}
		for id := range on.ReadQueues {
			queues = append(queues, body.MessageQueue{Topic: topic, BrokerName: on.BrokerName, QueueID: id})
		}
	}
	return queues, nil
}

// route asks the name servers in turn, from the last one that knew a route.
func (b *Broker) route(topic string) *body.Route {
	servers, first := b.registrar.Identity().NameServers, int(b.lastRouter.Load())
	for i := range servers {
		i = (first + i) % len(servers)
		ctx, cancel := context.WithTimeout(context.Background(), routePatience)
		resp, err := b.routers.Call(ctx, servers[i], protocol.NewRequest(protocol.GetRouteInfoByTopic, header.Encode(&header.Route{Topic: topic}), nil))
		cancel()
		if route := new(body.Route); err == nil && resp.Err() == nil && fastjson.Unmarshal(resp.Body, route) == nil {
			b.lastRouter.Store(int32(i))
			return route
		}
	}
	return nil
}

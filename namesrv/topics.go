package namesrv

import (
	"errors"

	"github.com/goddard-mq/goddard/namesrv/internal/routes"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// registerTopic refuses queues on a broker that is not registered, where Java
// answers success and drops them.
func (s *session) registerTopic(h *header.RegisterTopic, req *protocol.Frame) (_ reply, err error) {
	var route body.Route
	if len(req.Body) > 0 {
		if err := fastjson.Unmarshal(req.Body, &route); err != nil {
			return reply{}, err
		}
	}
	s.change(func(t *routes.Table) { err = t.RegisterTopic(h.Topic, route.Queues) })
	return reply{}, err
}

func (s *session) deleteTopic(h *header.DeleteTopicInNamesrv, _ *protocol.Frame) (reply, error) {
	s.change(func(t *routes.Table) { t.DeleteTopic(h.Topic, h.ClusterName) })
	s.log.Info("deleted a topic's route", "topic", h.Topic, "cluster", h.ClusterName, "peer", s.conn.RemoteAddr())
	return reply{}, nil
}

func (s *session) wipeWritePerm(h *header.WritePerm, _ *protocol.Frame) (reply, error) {
	var topics int
	s.change(func(t *routes.Table) { topics = t.WipeWritePerm(h.BrokerName) })
	s.log.Info("wiped a broker's write permission", "broker", h.BrokerName, "topics", topics, "peer", s.conn.RemoteAddr())
	return reply{fields: header.Encode(&header.WipeWritePermReply{Topics: int32(topics)})}, nil
}

func (s *session) addWritePerm(h *header.WritePerm, _ *protocol.Frame) (reply, error) {
	var topics int
	s.change(func(t *routes.Table) { topics = t.AddWritePerm(h.BrokerName) })
	s.log.Info("added a broker's write permission", "broker", h.BrokerName, "topics", topics, "peer", s.conn.RemoteAddr())
	return reply{fields: header.Encode(&header.AddWritePermReply{Topics: int32(topics)})}, nil
}

func (s *session) allTopics(*protocol.Frame) (reply, error) {
	if !s.cfg.Load().EnableAllTopicList {
		return reply{}, errors.New("the list of all topics is turned off (enableAllTopicList)")
	}
	return jsonReply(read(s.Server, func(t *routes.Table) body.TopicList { return t.Topics(0, 0) }))
}

func (s *session) systemTopics(*protocol.Frame) (reply, error) {
	return jsonReply(read(s.Server, func(t *routes.Table) body.TopicList { return t.SystemTopics(s.listener) }))
}

func (s *session) clusterTopics(h *header.TopicsByCluster, _ *protocol.Frame) (reply, error) {
	return s.someTopics(func(t *routes.Table) body.TopicList { return t.ClusterTopics(h.Cluster) })
}

// flaggedTopics lists the topics whose system flags are want under mask.
func flaggedTopics(mask, want int32) handler {
	return func(s *session, _ *protocol.Frame) (reply, error) {
		return s.someTopics(func(t *routes.Table) body.TopicList { return t.Topics(mask, want) })
	}
}

func (s *session) someTopics(list func(*routes.Table) body.TopicList) (reply, error) {
	if !s.cfg.Load().EnableTopicList {
		return reply{}, errors.New("topic lists are turned off (enableTopicList)")
	}
	return jsonReply(read(s.Server, list))
}

package remotingapi

// Creating, changing, deleting and describing topics.

import (
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/attribute"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (a *API) putTopic(r *request, h *header.CreateTopic) (*protocol.Frame, error) {
	topic := body.TopicConfig{
		Name: h.Topic, ReadQueues: h.ReadQueues, WriteQueues: h.WriteQueues, Perm: body.Perm(h.Perm),
		FilterType: body.FilterType(h.FilterType), SysFlag: h.SysFlag, Order: h.Order,
	}
	if !slices.Contains(topic.FilterType.Names(), h.FilterType) {
		r.reject(protocol.Errorf(protocol.SystemError, "header field topicFilterType is %.64q, which is not SINGLE_TAG or MULTI_TAG", h.FilterType))
	}
	attributes, err := attribute.Parse(h.Attributes)
	r.reject(err)
	topic.Attributes = attributes
	return done(a.core.TopicAdmin.Put(&r.Caller, topic))
}

func (a *API) putTopics(r *request, list *body.CreateTopicList) (*protocol.Frame, error) {
	r.require("topicConfigList", list.Topics != nil)
	return done(a.core.TopicAdmin.PutAll(&r.Caller, list.Topics))
}

func (a *API) deleteTopic(r *request, h *header.TopicName) (*protocol.Frame, error) {
	return done(a.core.TopicAdmin.Delete(&r.Caller, h.Topic))
}

func (a *API) getTopic(r *request, h *header.TopicName) (*protocol.Frame, error) {
	topic, err := a.core.TopicAdmin.Get(&r.Caller, h.Topic)
	return replyJSON(&body.TopicConfigAndMapping{TopicConfig: topic}, err)
}

func (a *API) allTopics(r *request, h *header.TopicPage) (*protocol.Frame, error) {
	table, err := a.core.TopicAdmin.All(&r.Caller)
	if err != nil {
		return nil, err
	}
	part := body.TopicAndMappingTable{MappingDataVersion: body.DataVersion{Timestamp: a.cfg.Counters.Started().UnixMilli()}}
	part.DataVersion = table.DataVersion
	part.Topics, err = page(table.Topics, table.DataVersion, h.Page)
	return reply(&header.TopicTotal{Total: int32(len(table.Topics))}, &part, err)
}

func (a *API) systemTopics(r *request) (*protocol.Frame, error) {
	names, err := a.core.TopicAdmin.System(&r.Caller)
	return replyJSON(&body.TopicList{Topics: names}, err)
}

func (a *API) topicStats(r *request, h *header.TopicName) (*protocol.Frame, error) {
	return replyJSON(a.core.TopicAdmin.Stats(&r.Caller, h.Topic))
}

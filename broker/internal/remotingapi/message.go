package remotingapi

// Finding messages by key and by id, and places in a queue.

import (
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store"
)

func queueID(q *header.Queue) store.QueueID { return store.QueueID{Topic: q.Topic, Queue: q.ID} }

func (a *API) queryMessage(r *request, h *header.QueryMessage) (*protocol.Frame, error) {
	query := core.Query{Topic: h.Topic, Key: h.Key, Begin: h.BeginTime, End: h.EndTime, MaxCount: int(h.MaxCount)}
	if h.Unique {
		query.Kind = core.ByUniqKey
	} else if h.IndexType == "T" {
		query.Kind = core.ByTag
	}
	found, err := a.core.Messages.Query(&r.Caller, query)
	if err != nil {
		return nil, err
	}
	fields := header.Encode(&header.QueryMessageReply{IndexTime: found.IndexTime, IndexLogOffset: found.IndexOffset})
	if found.Records.Count() == 0 {
		return refusal(fields, protocol.Errorf(protocol.QueryNotFound, "no message has that key in that range of time")), nil
	}
	return r.replyRecords(protocol.NewResponse(protocol.Success, fields, nil), &found.Records)
}

func (a *API) viewMessage(r *request, h *header.Offset) (*protocol.Frame, error) {
	ref := core.MessageRef{LogOffset: h.Offset, Topic: r.frame.Fields.Get("topic")}
	if r.Malformed != nil {
		ref.LogOffset = noOffset
	}
	found, err := a.core.Messages.View(&r.Caller, ref)
	if err != nil {
		return nil, err
	}
	return r.replyRecords(protocol.NewResponse(protocol.Success, nil, nil), &found)
}

func (a *API) minOffset(r *request, h *header.Queue) (*protocol.Frame, error) {
	first, _, err := a.core.Messages.Bounds(&r.Caller, queueID(h))
	return reply(&header.Offset{Offset: first}, nil, err)
}

func (a *API) maxOffset(r *request, h *header.Queue) (*protocol.Frame, error) {
	_, end, err := a.core.Messages.Bounds(&r.Caller, queueID(h))
	return reply(&header.Offset{Offset: end}, nil, err)
}

func (a *API) searchOffset(r *request, h *header.SearchOffset) (*protocol.Frame, error) {
	if h.LiteTopic != "" {
		r.reject(core.Unsupported("lite topics"))
	}
	offset, err := a.core.Messages.OffsetAt(&r.Caller, queueID(&h.Queue), h.Time, strings.EqualFold(h.Boundary, "UPPER"))
	return reply(&header.Offset{Offset: offset}, nil, err)
}

func (a *API) earliestTime(r *request, h *header.Queue) (*protocol.Frame, error) {
	at, err := a.core.Messages.EarliestTime(&r.Caller, queueID(h))
	return reply(&header.Timestamp{Time: at}, nil, err)
}

func (a *API) queueEntries(r *request, h *header.QueueEntries) (*protocol.Frame, error) {
	found, err := a.core.Messages.Entries(&r.Caller, groupQueue(h.Group.Value, h.Topic, h.ID), h.From, int(h.Count))
	if err == nil && h.Group.Set {
		found.Filter = filterText(h.Group.Value, h.Topic, found.Subscription)
	}
	return replyJSON(found, err)
}

// filterText describes a subscription in Java's words, which mqadmin prints as they come.
func filterText(group, topic string, sub *body.SubscriptionData) string {
	switch {
	case sub == nil:
		return fmt.Sprintf("%s@%s is not online!", group, topic)
	case filter.IsTagType(sub.ExpressionType):
		return "null"
	}
	return string(fastjson.Pretty.Marshal(map[string]string{
		"consumerGroup": group, "topic": topic, "expression": sub.Expression, "expressionType": sub.ExpressionType,
	}))
}

package remotingapi

// A group's offsets: what its consumers read and commit, and what operators see and change.

import (
	"strings"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (a *API) consumerOffset(r *request, h *header.QueryConsumerOffset) (*protocol.Frame, error) {
	offset, err := a.core.Consumer.ResumeOffset(&r.Caller, groupQueue(h.Group, h.Topic, h.ID), !h.ZeroIfNotFound.Or(true))
	return reply(&header.Offset{Offset: offset}, nil, err)
}

func (a *API) commitOffset(r *request, h *header.UpdateConsumerOffset) (*protocol.Frame, error) {
	commit := core.Commit{GroupQueue: groupQueue(h.Group, h.Topic, h.Queue.Value), Offset: h.Offset.Value}
	if !h.Queue.Set {
		commit.Incomplete = protocol.Errorf(protocol.InvalidParameter, "header field queueId is missing")
	} else if !h.Offset.Set {
		commit.Incomplete = protocol.Errorf(protocol.InvalidParameter, "header field commitOffset is missing")
	}
	result, err := a.core.Consumer.Commit(&r.Caller, commit)
	if err == nil && result.Stale == nil && r.OffMaster && r.hasStaleRoute() { // a slave keeps it only until its next copy
		return r.gatherToForward()
	}
	resp, err := done(err)
	if result.Stale != nil {
		resp.Remark = []byte(result.Stale.Error())
	} else if result.WasReset {
		resp.Remark = []byte("Offset has been previously reset")
	}
	return resp, err
}

func (a *API) resetOffset(r *request, h *header.ResetOffset) (*protocol.Frame, error) {
	targets, err := a.core.GroupAdmin.ResetOffsets(&r.Caller, core.Reset{
		Key: offsets.Key{Topic: h.Topic, Group: h.Group}, Time: h.Time, Force: h.Force,
		Queue: h.Queue.Or(-1), Offset: h.Offset.Or(-1), Language: r.frame.Language,
	})
	return replyJSON(&body.ResetOffsets{Offsets: targets}, err)
}

func (a *API) cloneOffsets(r *request, h *header.CloneOffsets) (*protocol.Frame, error) {
	return done(a.core.GroupAdmin.CloneOffsets(&r.Caller, core.Clone{From: h.From, To: h.To, Topic: h.Topic, Offline: h.Offline}))
}

func (a *API) consumeStats(r *request, h *header.ConsumeStats) (*protocol.Frame, error) {
	list := strings.FieldsFunc(h.TopicList, func(c rune) bool { return c == ';' })
	return replyJSON(a.core.GroupAdmin.Progress(&r.Caller, h.Group, h.Topic, list))
}

func (a *API) allConsumeStats(r *request, h *header.BrokerConsumeStats) (*protocol.Frame, error) {
	return replyJSON(a.core.GroupAdmin.AllProgress(&r.Caller, h.OrderTopicsOnly))
}

func (a *API) groupsOfTopic(r *request, h *header.TopicName) (*protocol.Frame, error) {
	names, err := a.core.GroupAdmin.GroupsOf(&r.Caller, h.Topic)
	return replyJSON(&body.GroupNames{Groups: names}, err)
}

func (a *API) topicsOfGroup(r *request, h *header.GetGroup) (*protocol.Frame, error) {
	names, err := a.core.GroupAdmin.TopicsOf(&r.Caller, h.Group)
	return replyJSON(&body.TopicList{Topics: names, BrokerAddr: a.cfg.Settings.Get().Addr()}, err)
}

func (a *API) timeSpans(r *request, h *header.GroupTopic) (*protocol.Frame, error) {
	spans, err := a.core.GroupAdmin.TimeSpans(&r.Caller, keyOf(h))
	for i := range spans {
		span := &spans[i]
		span.FirstText, span.LastText, span.ConsumedText = toolsTime(span.First), toolsTime(span.Last), toolsTime(span.Consumed)
	}
	return replyJSON(&body.TimeSpans{Queues: spans}, err)
}

func keyOf(h *header.GroupTopic) offsets.Key { return offsets.Key{Topic: h.Topic, Group: h.Group} }

// toolsTime spells a time as mqadmin does.
func toolsTime(millis int64) string {
	return strings.Replace(time.UnixMilli(millis).Format("2006-01-02#15:04:05.000"), ".", ":", 1)
}

func (a *API) correctionOffsets(r *request, h *header.CorrectionOffsets) (*protocol.Frame, error) {
	lowest, err := a.core.GroupAdmin.CorrectionOffsets(&r.Caller, offsets.Key{Topic: h.Topic, Group: h.CompareGroup}, strings.Split(h.LeaveOut, ","))
	return replyJSON(&body.CorrectionOffsets{Offsets: lowest}, err)
}

package broker

// Sends: codes 10, 310 and 320. Each request is checked and becomes records in
// its connection's batch, which append.go stores and answers. Nothing here
// allocates for a send to a topic that exists.
//
// Unlike Java, a send whose sysFlag would keep it out of every queue is refused,
// and so are an auto-created topic that would have no queue and a send to the
// timer topic itself.

import (
	"math/rand/v2"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func (s *session) send(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.Send
	if err := h.Scan(req.Code, req.Fields); err != nil {
		return nil, err
	}
	if err := s.gather(req, &h); err != nil {
		return s.live().stamp.refusal(err), nil
	}
	if s.sends.batch.Size() >= maxBatchBytes {
		s.settleSends()
	}
	return nil, nil
}

func (s *session) gather(req *protocol.Frame, h *header.Send) error {
	record, err := s.recordOf(req, h)
	if err != nil {
		return err
	}
	if err := s.retention.Refusal(); err != nil {
		return protocol.Errorf(protocol.ServiceNotAvailable, "the message was not stored: %v", err)
	}
	if s.sends == nil {
		s.sends = s.batches.Get().(*sends)
	}
	if h.Batch {
		return s.gatherBatch(remoting.TicketOf(req), h, &record)
	}
	return s.gatherOne(req, h, &record)
}

// recordOf checks a send, and returns its record without the properties.
func (s *session) recordOf(req *protocol.Frame, h *header.Send) (record message.Record, err error) {
	topic, err := s.sendTopic(h)
	if err != nil {
		return record, err
	}
	record = message.Record{
		Topic: topic.Name, Queue: h.Queue, Flag: h.Flag, SysFlag: message.SysFlag(h.SysFlag), ReconsumeTimes: h.ReconsumeTimes,
		BornTime: h.BornTime, BornHost: s.conn.RemoteAddr(), StoreHost: s.live().storeHost, Body: req.Body,
	}
	switch queues := max(topic.ReadQueues, topic.WriteQueues); {
	case h.Queue >= queues, h.Queue < 0 && topic.WriteQueues <= 0:
		return record, protocol.Errorf(protocol.InvalidParameter, "topic %s has no queue %d: it has %d to write and %d to read",
			topic.Name, h.Queue, topic.WriteQueues, topic.ReadQueues)
	case h.Queue < 0:
		record.Queue = rand.Int32N(topic.WriteQueues)
	}
	if topic.FilterType == body.MultiTag {
		record.SysFlag |= message.MultiTags
	}
	switch {
	case len(req.Body) == 0:
		return record, illegal("the message has no body")
	case len(req.Body) > s.live().MaxMessageSize:
		return record, illegal("the body has %d bytes, and maxMessageSize is %d", len(req.Body), s.live().MaxMessageSize)
	case len(topic.Name) > message.MaxTopicV1 && !strings.HasPrefix(topic.Name, message.RetryPrefix):
		return record, illegal("only a retry topic may be longer than %d characters", message.MaxTopicV1)
	case record.SysFlag&message.InnerBatch != 0:
		return record, illegal("sysFlag marks an inner batch, and topic %s is not a BatchCQ topic", topic.Name)
	}
	return record, nil
}

func illegal(format string, args ...any) error {
	return protocol.Errorf(protocol.MessageIllegal, format, args...)
}

func errClosedToSends() error {
	return protocol.Errorf(protocol.NoPermission, "brokerPermission closes this broker to sends")
}

// sendTopic returns the topic that a send names, which it may create.
func (s *session) sendTopic(h *header.Send) (body.TopicConfig, error) {
	topic, exists := s.topics.All().Topics[string(h.Topic)]
	if !exists {
		topic.Name = string(h.Topic)
	}
	if opens := s.live().StartAcceptSendRequestTimeStamp; opens > 0 && s.wall.Now().UnixMilli() < opens {
		return topic, protocol.Errorf(protocol.SystemError, "this broker takes no sends until %v", time.UnixMilli(opens))
	}
	// As on Java, the permission otherwise acts only through the routes.
	if topic.Order && !body.Perm(s.live().BrokerPermission).Has(body.PermWrite) {
		return topic, errClosedToSends()
	}
	if err := topics.CheckName(topic.Name); err != nil {
		return topic, err
	}
	if topics.RefusesSends(topic.Name) || topic.Name == message.TimerTopic {
		return topic, protocol.Errorf(protocol.NoPermission, "only the broker writes to topic %s", topic.Name)
	}
	if exists {
		return topic, nil
	}
	return s.createForSend(topic.Name, h)
}

func (s *session) createForSend(name string, h *header.Send) (body.TopicConfig, error) {
	group, isRetry := strings.CutPrefix(name, message.RetryPrefix)
	if isRetry { // or the topic would stand in for a group that may not be made
		if _, err := s.groups.Find(group); err != nil {
			return body.TopicConfig{}, err
		}
	}
	var sysFlag int32
	if h.UnitMode && isRetry {
		sysFlag = body.TopicUnitSub
	} else if h.UnitMode {
		sysFlag = body.TopicUnit
	}
	err := s.announce(s.topics.Inherit(name, string(h.DefaultTopic), h.DefaultQueues, sysFlag))
	if _, exists := s.topics.Get(name); !exists && isRetry {
		_, err = s.ownTopic(groupTopic(name, 1, h.UnitMode))
	}
	topic, exists := s.topics.Get(name)
	if err == nil && !exists {
		err = topics.NotFound(name)
		s.log.Warn("a send was refused: its topic does not exist and may not be auto-created",
			"topic", name, "autoCreateTopicEnable", s.live().AutoCreateTopicEnable, "peer", s.conn.RemoteAddr())
	}
	return topic, err
}

func (s *session) gatherOne(req *protocol.Frame, h *header.Send, record *message.Record) error {
	group, isRetry := strings.CutPrefix(record.Topic, message.RetryPrefix)
	dead := false
	if isRetry {
		var err error
		if dead, err = s.retriesSpent(group, req.Version, h); err != nil {
			return err
		}
		if dead {
			record.Topic, record.Queue = message.DeadLetterPrefix+group, 0
		}
	}
	var asked asks
	record.Properties, asked = s.live().stamp.properties(s.sends.properties[:0], h.Properties, dead)
	s.sends.properties = record.Properties
	if isRetry {
		// These two come with the message that failed, and are not about its retry.
		asked.noWait = false
		record.Properties = pop.WithoutMarks(record.Properties)
	}
	if isRetry && !dead {
		retry, err := s.readableTopic(groupTopic(record.Topic, 1, h.UnitMode))
		if err != nil {
			return err
		}
		record.Queue %= retry.ReadQueues
	}
	topic, queue := record.Topic, record.Queue // which the reply gives, wherever the record waits
	var slot int64
	if asked.later() && !dead {
		parked := *record // a copy, so that only this path allocates
		if err := s.divert(&parked, asked); err != nil {
			return err
		}
		*record = parked
		if parked.Topic == message.TimerTopic && !strings.HasPrefix(topic, message.RetryPrefix) {
			slot, _ = timer.Slot(&parked)
		}
	}
	if err := s.storable(record, asked); err != nil {
		return err
	}
	if dead {
		if _, err := s.readableTopic(groupTopic(record.Topic, 1, false)); err != nil {
			return err
		}
	}
	if isRetry {
		s.noteFailure(group, record)
	}
	s.sends.batch.Add(record)
	s.sends.tally(record, asked, true)
	s.sends.note(remoting.TicketOf(req), topic, queue, 1, slot, asked)
	return nil
}

func (s *session) storable(record *message.Record, asked asks) error {
	switch {
	case asked.lacking != "":
		return unsupported(asked.lacking)
	case !record.SysFlag.Queued():
		return illegal("sysFlag marks a prepared or rolled-back message, which no consumer would see")
	case len(record.Properties) > message.MaxProperties:
		return illegal("the properties have %d bytes, and the limit is %d", len(record.Properties), message.MaxProperties)
	case record.Size() > s.store.MaxJoinedSize():
		return illegal("a record of %d bytes does not fit mappedFileSizeCommitLog", record.Size())
	}
	return nil
}

// gatherBatch adds all of a client's batch or none of it. As on Java, the items'
// properties are stored as they came.
func (s *session) gatherBatch(ticket remoting.Ticket, h *header.Send, record *message.Record) error {
	if strings.HasPrefix(record.Topic, message.RetryPrefix) {
		return illegal("a retry topic takes no batches")
	}
	items, asked := record.Body, inspect(h.Properties)
	each := func(visit func() error) error {
		for rest := items; len(rest) > 0; {
			item, after, err := message.NextItem(rest)
			if err != nil {
				return protocol.Errorf(protocol.SystemError, "%v", err)
			}
			record.Flag, record.Body, record.Properties, rest = item.Flag, item.Body, item.Properties, after
			if err := visit(); err != nil {
				return err
			}
		}
		return nil
	}
	size, count := 0, 0
	err := each(func() error {
		size += record.Size()
		switch own := inspect(record.Properties); {
		case own.lacking != "":
			return unsupported(own.lacking)
		case own.later() || asked.later(): // Java would deliver it at once
			return illegal("a message in a batch can be neither delayed nor transactional")
		}
		return s.storable(record, asked)
	})
	if err != nil {
		return err
	}
	if limit := min(s.live().MaxMessageSize+recordAllowance, s.store.MaxJoinedSize()); size > limit {
		return illegal("the batch makes %d bytes of records, and the limit is %d", size, limit)
	}
	_ = each(func() error { // it has just passed
		if count++; count == 1 {
			s.sends.batch.Add(record)
		} else {
			s.sends.batch.AddJoined(record)
		}
		s.sends.tally(record, asked, count == 1)
		return nil
	})
	s.sends.note(ticket, record.Topic, record.Queue, count, 0, asked)
	return nil
}

// recordAllowance is what Java lets a record, or a batch of them, add to maxMessageSize.
const recordAllowance = 64 << 10

package broker

// Retries: a consumer sends a message back (36), or, when that fails, sends it to
// its retry topic itself. Once its retries are spent it is a dead letter.
//
// Unlike Java, with SYNC_FLUSH a send-back is answered only once it is synced,
// since the consumer then commits past the original.

import (
	"math/rand/v2"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// firstRetryLevel is the delay level of a first retry; each one after waits a level longer.
const firstRetryLevel = 3

func (s *session) sendBack(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.SendBack
	if err := header.Decode(req.Fields, &h); err != nil {
		return nil, err
	}
	group, err := s.groups.Find(h.Group)
	switch {
	case err != nil:
		return nil, err
	case !body.Perm(s.live().BrokerPermission).Has(body.PermWrite):
		return nil, errClosedToSends()
	case group.RetryQueues <= 0: // the group has asked for no retries
		return done(nil)
	}
	retry, err := s.ownTopic(groupTopic(message.RetryPrefix+h.Group, group.RetryQueues, h.UnitMode))
	if err != nil {
		return nil, err
	}
	if !retry.Perm.Has(body.PermWrite) {
		return nil, protocol.Errorf(protocol.NoPermission, "topic %s has no write permission", retry.Name)
	}
	record, err := s.relay.At(h.LogOffset)
	if err != nil {
		return nil, err
	}

	p := record.Properties.With(message.PropWait, "false")
	if p.Get(message.PropRetryTopic) == nil {
		p = p.With(message.PropRetryTopic, record.Topic)
	}
	if p.Get(message.PropOriginID) == nil {
		p = p.With(message.PropOriginID, message.OffsetID{Host: record.StoreHost, LogOffset: record.LogOffset}.String())
	}
	failures := record.ReconsumeTimes
	record.Properties, record.StoreHost, record.PreparedOffset, record.ReconsumeTimes = p, s.live().storeHost, 0, failures+1
	if !record.SysFlag.Queued() {
		return nil, illegal("the message at offset %d of the log was never in a queue", h.LogOffset)
	}
	if h.DelayLevel < 0 || failures >= retryLimit(group, req.Version, h.MaxReconsumeTimes) {
		record.Topic, record.Queue, record.Properties = message.DeadLetterPrefix+h.Group, 0, p.With(message.PropDelayLevel, "0")
		if _, err := s.ownTopic(groupTopic(record.Topic, 1, false)); err != nil {
			return nil, err
		}
		s.log.Warn("a message became a dead letter", "group", h.Group, "topic", string(p.Get(message.PropRetryTopic)),
			"id", string(p.Get(message.PropUniqKey)), "retries", failures)
	} else {
		// Java picks among retryQueueNums even if the topic was made with fewer, where nobody reads.
		record.Topic, record.Queue = retry.Name, rand.Int32N(max(1, min(group.RetryQueues, retry.ReadQueues)))
		if h.DelayLevel == 0 {
			h.DelayLevel = firstRetryLevel + min(max(failures, 0), 1<<20)
		}
		s.delays.Park(&record, h.DelayLevel)
	}
	if err := s.relay.Append(&record); err != nil {
		return nil, err
	}
	s.noteFailure(h.Group, &record)
	return done(s.relay.Safe())
}

func retryLimit(group body.GroupConfig, version protocol.Version, asked header.Optional[int32]) int32 {
	if version < protocol.V3_4_9 {
		return group.RetryMaxTimes
	}
	return asked.Or(group.RetryMaxTimes)
}

// retriesSpent reports whether a consumer's send to its own retry topic belongs
// among the dead letters. An orderly group retries in the client, so one that
// holds a lock has given up.
func (s *session) retriesSpent(name string, version protocol.Version, h *header.Send) (bool, error) {
	group, err := s.groups.Find(name)
	return h.ReconsumeTimes > retryLimit(group, version, h.MaxReconsumeTimes) || s.locks.Held(name), err
}

// groupTopic returns the settings of a retry or dead-letter topic.
func groupTopic(name string, queues int32, unitMode bool) body.TopicConfig {
	topic := body.NewTopicConfig(name, queues, body.PermReadWrite)
	if unitMode {
		topic.SysFlag = body.TopicUnitSub
	}
	return topic
}

// ownTopic returns a topic that the broker makes for itself, creating it if need be.
func (b *Broker) ownTopic(wanted body.TopicConfig) (body.TopicConfig, error) {
	if topic, exists := b.topics.Get(wanted.Name); exists {
		return topic, nil
	}
	return wanted, b.announce(b.topics.Ensure([]body.TopicConfig{wanted}))
}

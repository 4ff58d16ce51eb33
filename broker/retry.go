package broker

// Retries: a consumer sends a message back (36), or, when that fails, sends it to
// its retry topic itself. Once its retries are spent it is a dead letter.
//
// The consumer commits past the original, so unlike on Java a send-back is stored
// whatever the permissions say of new messages, and is answered only once it is as
// safe as a send.

import (
	"fmt"
	"math/rand/v2"

	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// firstRetryLevel is the delay level of a first retry; each one after waits a level longer.
const firstRetryLevel = 3

// withholdFailure keeps a failed send-back from being answered, unless its client is
// known to read the answer's code. The Go client takes any reply for success, but
// when none comes it keeps the message and consumes it again.
//
// The request becomes one-way, which covers every refusal on the way to its handler,
// and the handler that is returned answers a success by the original ticket.
func withholdFailure(req *protocol.Frame, serve handler) handler {
	if req.Language == protocol.Java || req.Language == protocol.CPP || header.Decode(req.Fields, new(header.SendBack)) != nil {
		return serve
	}
	ticket := remoting.TicketOf(req)
	req.Flag |= protocol.FlagOneWay
	return func(s *session, req *protocol.Frame) (*protocol.Frame, error) {
		resp, err := serve(s, req)
		if err == nil {
			s.conn.Reply(ticket, resp)
		}
		return nil, err
	}
}

func (s *session) sendBack(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.SendBack
	if err := header.Decode(req.Fields, &h); err != nil {
		return nil, err
	}
	if err := s.storeSentBack(&h, req.Version); err != nil {
		return nil, protocol.Annotate(err, fmt.Sprintf("group %.255q cannot send back the message at offset %d of the log", h.Group, h.LogOffset))
	}
	return done(nil)
}

func (b *Broker) storeSentBack(h *header.SendBack, version protocol.Version) error {
	group, err := b.retryingGroup(h.Group)
	if err != nil {
		return err
	}
	var retry body.TopicConfig
	var noRetries error // which does not stand in the way of a dead letter
	if group.RetryQueues > 0 {
		retry, noRetries = b.readableTopic(groupTopic(message.RetryPrefix+h.Group, group.RetryQueues, h.UnitMode))
	}
	original, err := b.reader.At(h.LogOffset)
	if err != nil {
		return err
	}
	if !original.SysFlag.Queued() {
		return illegal("it was never in a queue")
	}

	var record message.Record
	failures := original.ReconsumeTimes
	switch {
	// Java drops the message of a group that has no retry queues.
	case h.DelayLevel < 0, failures >= retryLimit(group, version, h.MaxReconsumeTimes), group.RetryQueues <= 0:
		record, err = b.deadLetterOf(&original, h.Group)
	case noRetries != nil:
		err = noRetries
	default:
		level := h.DelayLevel
		if level == 0 {
			level = firstRetryLevel + min(max(failures, 0), 1<<20)
		}
		// Java picks among retryQueueNums even if the topic has fewer, where nobody reads.
		record, err = b.retryOf(&original, retry.Name, rand.Int32N(min(group.RetryQueues, retry.ReadQueues)), level)
	}
	if err == nil {
		err = b.appender.Append(&record)
	}
	if err != nil {
		return err
	}
	if record.Topic == message.DeadLetterPrefix+h.Group {
		b.log.Warn("a message became a dead letter", "group", h.Group, "topic", string(record.Properties.Get(message.PropRetryTopic)),
			"id", string(record.Properties.Get(message.PropUniqKey)), "retries", failures, "retryQueueNums", group.RetryQueues)
	}
	b.noteFailure(h.Group, &record)
	return b.appender.WaitSafe()
}

// retryingGroup returns a group's settings. One that was deleted under its
// consumers goes on with the defaults, as long as it has its retry topic.
func (b *Broker) retryingGroup(name string) (body.GroupConfig, error) {
	group, err := b.groups.Find(name)
	if _, hasRetries := b.topics.Get(message.RetryPrefix + name); err != nil && hasRetries && message.CheckGroup(name) == nil {
		return body.NewGroupConfig(name), nil
	}
	return group, err
}

// nextAttempt returns a copy of a message that has failed once more.
func (b *Broker) nextAttempt(original *message.Record) message.Record {
	record := *original
	record.Properties = record.Properties.With(message.PropWait, "false")
	if record.Properties.Get(message.PropRetryTopic) == nil {
		record.Properties = record.Properties.With(message.PropRetryTopic, original.Topic)
	}
	if record.Properties.Get(message.PropOriginID) == nil {
		id := message.OffsetID{Host: original.StoreHost, LogOffset: original.LogOffset}
		record.Properties = record.Properties.With(message.PropOriginID, id.String())
	}
	record.StoreHost, record.PreparedOffset = b.live().storeHost, 0
	record.ReconsumeTimes++
	return record
}

// withoutNotes drops the properties that the broker adds and no consumer needs.
func withoutNotes(p message.Properties) message.Properties {
	return p.Without(message.PropWait, message.PropOriginID, message.PropCluster, regionKey, traceKey,
		message.PropDelayLevel, message.PropRealTopic, message.PropRealQueue)
}

// retryOf returns a message's retry. One that would outgrow a limit does without
// the broker's notes, and then without its delay. It cannot do without its topic,
// by which a client finds the code that consumes it.
func (b *Broker) retryOf(original *message.Record, topic string, queue, level int32) (message.Record, error) {
	retry := b.nextAttempt(original)
	retry.Topic, retry.Queue = topic, queue
	retry.Properties = pop.WithoutMarks(retry.Properties)
	for _, properties := range []message.Properties{retry.Properties, withoutNotes(retry.Properties)} {
		retry.Properties = properties
		parked := retry
		b.delays.Park(&parked, level)
		delivered := parked
		delivered.Topic = topic
		if b.appender.Fits(&parked) && b.appender.Fits(&delivered) {
			return parked, nil
		}
	}
	if !b.appender.Fits(&retry) {
		return retry, illegal("it has no room for the property %s", message.PropRetryTopic)
	}
	return retry, nil
}

// deadLetterOf returns a message's dead letter, with as many of its notes as fit.
func (b *Broker) deadLetterOf(original *message.Record, group string) (message.Record, error) {
	dead := b.nextAttempt(original)
	dead.Topic, dead.Queue = message.DeadLetterPrefix+group, 0
	dead.Properties = dead.Properties.With(message.PropDelayLevel, "0")
	if !b.appender.Fits(&dead) {
		dead.Properties = withoutNotes(dead.Properties)
	}
	if !b.appender.Fits(&dead) {
		dead.Properties = withoutNotes(original.Properties)
	}
	_, err := b.readableTopic(groupTopic(dead.Topic, 1, false))
	return dead, err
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
	group, err := s.retryingGroup(name)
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

// readableTopic is ownTopic for a retry or dead-letter topic that is about to get a
// message. One that has no queue to read is given one: a group that began with
// retryQueueNums=0 has such a topic. Its permission is left to the operator.
func (b *Broker) readableTopic(wanted body.TopicConfig) (body.TopicConfig, error) {
	topic, err := b.ownTopic(wanted)
	if err != nil {
		return topic, err
	}
	if !topic.Perm.Has(body.PermRead) {
		b.log.Warn("a failed message goes to a topic that has no read permission, and waits there until it has", "topic", topic.Name)
	}
	if topic.ReadQueues > 0 {
		return topic, nil
	}
	topic.ReadQueues, topic.WriteQueues, topic.Attributes = 1, max(topic.WriteQueues, 1), nil
	return topic, b.announce(b.topics.Put([]body.TopicConfig{topic}))
}

package grpcapi

// SendMessage. All of a batch is checked before any of it is stored. Its messages are then
// stored in order, neighbours for one queue together, and none after one that has failed.

import (
	"slices"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/convert"
	"github.com/goddard-mq/goddard/proxy/internal/directory"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
	"github.com/goddard-mq/goddard/proxy/internal/sessions"
)

const (
	maxBatch = 10_000
	// maxPacked is the most bytes that go to a broker as one send of several messages.
	maxPacked = 512 << 10
)

func (a *API) send(c *call, req *messaging.SendMessageRequest, resp *messaging.SendMessageResponse) error {
	topic, messages, err := a.checkSend(c, req.Messages)
	if err != nil {
		return err
	}
	route, err := a.directory.Route(c.ctx, topic)
	if err != nil {
		return err
	}
	if err := a.checkTypes(c, topic, route, messages...); err != nil {
		return err
	}
	if slices.ContainsFunc(messages, func(m convert.Sent) bool { return m.Type == messaging.MessageType_TRANSACTION }) {
		if err := a.learn(c, "", false, topic, sessions.Filter{}); err != nil { // for the check-backs
			return err
		}
	}
	for len(messages) > 0 {
		run := messages[:packable(messages)]
		var queue directory.Queue
		var receipt backend.Receipt
		if err == nil {
			queue, receipt, err = a.place(c, topic, route, run)
		}
		for i := range run {
			resp.Entries = append(resp.Entries, entryOf(&run[i], queue, receipt, int64(i), err))
		}
		messages = messages[len(run):]
	}
	resp.Status = overall(resp.Entries)
	return nil
}

func (a *API) checkSend(c *call, given []*messaging.Message) (topic string, messages []convert.Sent, err error) {
	switch {
	case len(given) == 0:
		return "", nil, messaging.Errorf(messaging.Code_MESSAGE_CORRUPTED, "the request has no message")
	case len(given) > maxBatch:
		return "", nil, messaging.Errorf(messaging.Code_PAYLOAD_TOO_LARGE, "the batch has %d messages, and the limit is %d", len(given), maxBatch)
	}
	topic, err = c.allowOnTopic(backend.Pub, given[0].Topic)
	if err != nil {
		return "", nil, err
	}
	messages = make([]convert.Sent, len(given))
	size := 0
	for i, m := range given {
		if m.Topic.GetName() != topic {
			return "", nil, messaging.Errorf(messaging.Code_MESSAGE_CORRUPTED, "a batch is for one topic, and this one has %s and %.255q", topic, m.Topic.GetName())
		}
		messages[i], err = convert.Check(a.cfg, m, c.addr)
		if err != nil {
			return "", nil, err
		}
		size += len(messages[i].Body)
		if size > a.cfg.GRPCMaxInboundMessageSize {
			return "", nil, messaging.Errorf(messaging.Code_PAYLOAD_TOO_LARGE, "the inflated bodies have more than the %d bytes of grpcMaxInboundMessageSize", a.cfg.GRPCMaxInboundMessageSize)
		}
	}
	return topic, messages, nil
}

// checkTypes compares each message's type with its topic's.
func (a *API) checkTypes(c *call, topic string, route *routes.Route, messages ...convert.Sent) error {
	if !a.cfg.EnableTopicMessageTypeCheck {
		return nil
	}
	attribute, err := a.directory.MessageType(c.ctx, topic, route)
	if err != nil {
		return err
	}
	accepted := acceptedTypes(attribute)
	for i := range messages {
		if !slices.Contains(accepted, messages[i].Type) {
			return messaging.Errorf(messaging.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "the message is of type %v, and topic %s has message.type=%s", messages[i].Type, topic, attribute)
		}
	}
	return nil
}

// packable returns how many of the first messages can go to a broker as one send.
func packable(messages []convert.Sent) int {
	first, size := &messages[0], 0
	if first.Type != messaging.MessageType_NORMAL && first.Type != messaging.MessageType_FIFO {
		return 1
	}
	for i := range messages {
		m := &messages[i]
		size += message.MinSize + message.MaxTopicV1 + len(m.Body) + len(m.Properties)
		if m.Type != first.Type || m.MessageGroup != first.MessageGroup || m.SysFlag != first.SysFlag || size > maxPacked {
			return max(i, 1)
		}
	}
	return len(messages)
}

// place chooses a queue and stores a run in it. If the broker lacks that queue, it has
// stored nothing, and the choice is made once more from a new route.
func (a *API) place(c *call, topic string, route *routes.Route, run []convert.Sent) (queue directory.Queue, receipt backend.Receipt, err error) {
	for retried := false; ; retried = true {
		queue, err = a.directory.QueueFor(topic, route, run[0].MessageGroup)
		if err == nil {
			receipt, err = a.store(c, topic, queue, run)
		}
		if retried || !directory.IsStaleRoute(err) {
			return queue, receipt, err
		}
		route, err = a.directory.Route(c.ctx, topic)
		if err != nil {
			return queue, receipt, err
		}
	}
}

func (a *API) store(c *call, topic string, queue directory.Queue, run []convert.Sent) (backend.Receipt, error) {
	first := &run[0]
	send := &backend.Send{
		Topic: topic, Queue: queue.ID, TemplateQueues: routes.AutoQueues,
		Body: first.Body, Properties: first.Properties, SysFlag: first.SysFlag, BornTime: first.BornTime, BornHost: c.addr,
	}
	if len(run) > 1 {
		send.Packed, send.Body, send.Properties = true, nil, nil
		for i := range run {
			send.Body = message.Item{Body: run[i].Body, Properties: run[i].Properties}.AppendTo(send.Body)
		}
	}
	broker, err := a.directory.Broker(c.ctx, topic, queue.Broker)
	if err != nil {
		return backend.Receipt{}, err
	}
	receipt, err := broker.Send(c.ctx, send)
	switch {
	case err == nil && receipt.Status != protocol.Success:
		return receipt, protocol.Errorf(receipt.Status, "the master has stored the message, but cannot say that it is safe: %s", receipt.Status.ResponseName())
	case err == nil:
		return receipt, nil
	case first.Type == messaging.MessageType_DELAY && protocol.ErrorResponse(err).Code == protocol.MessageIllegal:
		return receipt, messaging.Errorf(messaging.Code_ILLEGAL_DELIVERY_TIME, "the broker, whose timerMaxDelaySec limits the delay, refused the message: %s", protocol.ErrorResponse(err).Remark)
	}
	a.directory.Failed(topic, queue.Broker, err)
	return receipt, err
}

// entryOf answers the nth message of a send.
func entryOf(m *convert.Sent, queue directory.Queue, receipt backend.Receipt, n int64, err error) *messaging.SendResultEntry {
	if err != nil {
		return &messaging.SendResultEntry{Status: statusOf(err), MessageId: m.ID}
	}
	entry := &messaging.SendResultEntry{Status: statusOf(nil), MessageId: m.ID, TransactionId: m.ID, Offset: receipt.QueueOffset + n, RecallHandle: receipt.RecallHandle}
	if m.Type == messaging.MessageType_TRANSACTION {
		entry.TransactionId = messaging.TransactionID{Broker: queue.Broker, LogOffset: receipt.LogOffset, QueueOffset: receipt.QueueOffset}.String()
	}
	return entry
}

package grpcapi

// EndTransaction and RecallMessage, which settle a message that waits.

import (
	"cmp"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/convert"
)

// maxTransactionID is the room that a message's properties have for an id.
const maxTransactionID = message.MaxProperties

func (a *API) endTransaction(c *call, req *messaging.EndTransactionRequest, _ *messaging.EndTransactionResponse) error {
	topic, err := c.allowOnTopic(backend.Pub, req.Topic)
	switch {
	case err != nil:
		return err
	case strings.TrimSpace(req.TransactionId) == "", len(req.TransactionId) > maxTransactionID, len(req.MessageId) > maxTransactionID:
		return messaging.Errorf(messaging.Code_INVALID_TRANSACTION_ID, "the request needs the transaction id from the send's receipt")
	case req.Resolution != messaging.TransactionResolution_COMMIT && req.Resolution != messaging.TransactionResolution_ROLLBACK:
		return nil // the producer does not know yet, and will be asked again
	}
	outcome := &backend.Outcome{
		Topic: topic, MessageID: req.MessageId,
		Commit: req.Resolution == messaging.TransactionResolution_COMMIT, FromCheck: req.Source == messaging.TransactionSource_SOURCE_SERVER_CHECK,
	}
	var located bool
	outcome.TransactionID, located = messaging.ParseTransactionID(req.TransactionId)
	if !located {
		outcome.MessageID = req.TransactionId
		outcome.TransactionID, err = a.findHalf(c, topic, req.TransactionId)
	}
	if err != nil {
		return err
	}
	broker, err := a.directory.Broker(c.ctx, topic, outcome.Broker)
	if err != nil {
		return err
	}
	if c.rights != nil { // the id is the caller's word, and could name any half
		if half, err := broker.View(c.ctx, outcome.LogOffset); err != nil || !isHalfOf(&half, topic) {
			return cmp.Or(err, errNoHalf(topic, req.TransactionId))
		}
	}
	err = broker.EndTransaction(c.ctx, outcome)
	if err != nil && outcome.FromCheck && protocol.ErrorResponse(err).Code == protocol.IllegalOperation {
		return nil // the producer's own word came first
	}
	return err
}

func errNoHalf(topic, id string) error {
	return messaging.Errorf(messaging.Code_INVALID_TRANSACTION_ID, "topic %s has no half message for the transaction %.200q", topic, id)
}

func isHalfOf(r *message.Record, topic string) bool {
	return r.Topic == message.HalfTopic && string(r.Properties.Get(message.PropRealTopic)) == topic
}

// findHalf is for a transaction that began at Java's proxy, whose id is the message's.
func (a *API) findHalf(c *call, topic, messageID string) (id messaging.TransactionID, failure error) {
	route, err := a.directory.Route(c.ctx, topic)
	if err != nil {
		return id, err
	}
	for _, q := range route.Queues {
		broker, err := a.directory.Broker(c.ctx, topic, q.BrokerName)
		var halves []message.Record
		if err == nil {
			halves, err = broker.FindHalves(c.ctx, messageID)
		}
		failure = cmp.Or(failure, err)
		for i := range halves {
			if half := &halves[i]; isHalfOf(half, topic) && string(half.Properties.Get(message.PropUniqKey)) == messageID && half.LogOffset >= id.LogOffset {
				id = messaging.TransactionID{Broker: q.BrokerName, LogOffset: half.LogOffset, QueueOffset: half.QueueOffset}
			}
		}
		if id.Broker != "" {
			return id, nil
		}
	}
	return id, cmp.Or(failure, errNoHalf(topic, messageID))
}

func (a *API) recall(c *call, req *messaging.RecallMessageRequest, resp *messaging.RecallMessageResponse) error {
	topic, err := c.allowOnTopic(backend.Pub, req.Topic)
	if err != nil {
		return err
	}
	route, err := a.directory.Route(c.ctx, topic)
	if err != nil {
		return err
	}
	if err := a.checkTypes(c, topic, route, convert.Sent{Type: messaging.MessageType_DELAY}); err != nil {
		return err
	}
	handle, err := protocol.ParseRecallHandle(req.RecallHandle)
	if err != nil || handle.Topic != topic {
		return messaging.Errorf(messaging.Code_BAD_REQUEST, "the recall handle is not one that a send to topic %s gave", topic)
	}
	broker, err := a.directory.Broker(c.ctx, topic, handle.Broker)
	if err != nil {
		return err
	}
	resp.MessageId, err = broker.Recall(c.ctx, topic, req.RecallHandle)
	return err
}

package remote

// What a broker asks of a client, through the client's lane.

import (
	"context"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

func (b broker) answer(l *lane, conn *remoting.Conn, req *protocol.Frame) *protocol.Frame {
	switch req.Code {
	case protocol.NotifyConsumerIDsChanged: // every gRPC consumer pops every queue
	case protocol.CheckTransactionState:
		b.passCheck(l, req.Clone())
	case protocol.GetConsumerRunningInfo, protocol.ConsumeMessageDirectly:
		conn.Go(req, func(req *protocol.Frame) *protocol.Frame {
			content, err := b.askConsumer(l, req)
			if err != nil {
				return protocol.ErrorResponse(err)
			}
			return protocol.NewResponse(protocol.Success, nil, content)
		})
	default:
		return remoting.NotSupported(req)
	}
	return nil
}

// passCheck drops a check that cannot be passed on. The broker asks again.
func (b broker) passCheck(l *lane, req *protocol.Frame) {
	var h header.CheckTransaction
	half, _, err := message.Decode(req.Body)
	if err != nil || header.Decode(req.Fields, &h) != nil {
		return
	}
	if producer := b.holder(l, group{name: half.Topic}); producer != nil && string(half.Properties.Get(message.PropProducerGroup)) == half.Topic {
		_ = producer.CheckTransaction(messaging.TransactionID{Broker: b.name, LogOffset: h.LogOffset, QueueOffset: h.QueueOffset}, &half)
	}
}

func (b broker) askConsumer(l *lane, req *protocol.Frame) ([]byte, error) {
	name := req.Fields.Get("consumerGroup")
	consumer := b.holder(l, group{name: name, consumes: true})
	if consumer == nil {
		return nil, protocol.Errorf(protocol.SystemError, "the gRPC consumer of group %.255q has left", name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if req.Code == protocol.GetConsumerRunningInfo {
		return consumer.RunningInfo(ctx, req.Fields.Get("jstackEnable") == "true")
	}
	record, _, err := message.Decode(req.Body)
	if err != nil {
		return nil, err
	}
	return consumer.ConsumeDirectly(ctx, &record)
}

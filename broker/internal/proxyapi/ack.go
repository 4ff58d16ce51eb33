package proxyapi

// What consumers do with the messages that they have popped.

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
)

func poppedOf(of backend.Subscription, h messaging.Handle) core.Popped {
	queue := core.GroupQueue{Key: offsets.Key{Topic: h.StoredTopic(of.Topic, of.Group), Group: of.Group}, Queue: h.Queue}
	return core.Popped{GroupQueue: queue, Offset: h.Offset, Handle: h.ExtraInfo()}
}

// Ack implements backend.Broker.
func (b *Backend) Ack(_ context.Context, of backend.Subscription, h messaging.Handle) error {
	return b.asMaster(b.caller(protocol.AckMessage), func(c *core.Caller) error {
		ack, err := b.core.Popper.CheckAck(c, poppedOf(of, h))
		if err != nil {
			return err
		}
		if h.IsOrdered() { // it writes no record, and may wait for its group's lock
			b.storeAcks([]*core.Ack{&ack})
		} else {
			b.acks.do(&ack, b.storeAcks)
		}
		return ack.Err
	})
}

func (b *Backend) storeAcks(calls []*core.Ack) {
	acks := make([]core.Ack, len(calls))
	for i, call := range calls {
		acks[i] = *call
	}
	b.core.Popper.StoreAcks(acks)
	for i, call := range calls {
		call.Err = acks[i].Err
	}
}

// ChangeInvisibility implements backend.Broker.
func (b *Backend) ChangeInvisibility(_ context.Context, of backend.Subscription, h messaging.Handle, invisible time.Duration, suspend bool) (messaging.Handle, error) {
	err := b.asMaster(b.caller(protocol.ChangeMessageInvisibleTime), func(c *core.Caller) error {
		next, err := b.core.Popper.ChangeInvisibility(c, poppedOf(of, h), invisible.Milliseconds(), suspend)
		h = h.Changed(next.PopTime, next.Invisible, next.ReviveQueue)
		return err
	})
	return h, err
}

// DeadLetter implements backend.Broker.
func (b *Backend) DeadLetter(_ context.Context, of backend.Subscription, logOffset int64) error {
	return b.asMaster(b.caller(protocol.ConsumerSendMsgBack), func(c *core.Caller) error {
		return b.core.Consumer.SendBack(c, core.SendBack{Group: of.Group, LogOffset: logOffset, DelayLevel: -1})
	})
}

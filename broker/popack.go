package broker

// Settling popped messages: ack (200051), batch ack (200151) and a change of
// invisibility (200053). Unlike Java, one that was not stored is an error.

import (
	"encoding/base64"
	"math/bits"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// maxAckOffsets limits one entry of a batch ack. A pop's messages lie within 800 offsets.
const maxAckOffsets = 1024

// mayAck checks that a message is stored. Java lets an ack name the queue's end too.
func (s *session) mayAck(h *header.Ack, beyond int64) error {
	topic, exists := s.topics.Get(h.Topic)
	switch first, end := s.store.Bounds(store.QueueID{Topic: h.Topic, Queue: h.Queue}); {
	case !exists:
		return topics.NotFound(h.Topic)
	case h.Queue < 0 || h.Queue >= topic.ReadQueues:
		return noSuchQueue(protocol.MessageIllegal, topic, h.Queue)
	case h.LiteTopic != "":
		return unsupported("lite topics")
	case h.Offset < first || h.Offset >= end+beyond:
		return protocol.Errorf(protocol.NoMessage, "offset %d is not in the queue, which goes from %d to %d", h.Offset, first, end)
	}
	return checkAckGroup(h.Group)
}

func checkAckGroup(name string) error {
	if err := message.CheckGroup(name); err != nil {
		return protocol.Errorf(protocol.InvalidParameter, "%v", err)
	}
	return nil
}

func handleOf(h *header.Ack) (pop.Handle, error) {
	return pop.ParseHandle(offsets.Key{Topic: h.Topic, Group: h.Group}, h.Queue, h.Handle)
}

func (s *session) ack(h *header.Ack) (*protocol.Frame, error) {
	if err := s.mayAck(h, 1); err != nil {
		return nil, err
	}
	handle, err := handleOf(h)
	if err == nil {
		err = s.pops.Ack(&handle, []int64{h.Offset})
	}
	if err != nil {
		return nil, err
	}
	return done(s.relay.Safe())
}

// batchAck applies nothing unless every entry can be read.
func (s *session) batchAck(req *protocol.Frame) (*protocol.Frame, error) {
	var batch body.BatchAcks
	if len(req.Body) > 0 {
		if err := decodeBody(req, &batch); err != nil {
			return nil, err
		}
	}
	if len(batch.Acks) == 0 {
		return nil, protocol.Errorf(protocol.NoMessage, "the batch has no acks")
	}
	for i := range batch.Acks {
		if _, _, err := s.readAck(&batch.Acks[i]); err != nil {
			return nil, err
		}
	}
	var failure error
	for i := range batch.Acks {
		if handle, acked, _ := s.readAck(&batch.Acks[i]); len(acked) > 0 {
			if err := s.pops.Ack(&handle, acked); err != nil {
				failure = err
			}
		}
	}
	if failure != nil {
		return nil, failure
	}
	return done(s.relay.Safe())
}

// readAck returns those of an entry's offsets that are in its queue.
func (s *session) readAck(a *body.BatchAck) (h pop.Handle, acked []int64, err error) {
	h = pop.Handle{
		Key: offsets.Key{Topic: a.Topic, Group: a.Group}, Queue: a.Queue,
		Start: a.Start, PopTime: a.PopTime, Invisible: a.InvisibleMillis, ReviveQueue: a.ReviveQueue,
	}
	if a.Retry == "1" || a.Retry == "2" {
		h.Topic = pop.RetryTopic(h.Key, a.Retry == "2")
	} else if a.Retry != "0" {
		return h, nil, protocol.Errorf(protocol.SystemError, "an ack's r is %.16q, which is not 0, 1 or 2", a.Retry)
	}
	set, err := base64.StdEncoding.DecodeString(a.Bits)
	if err != nil || len(set) == 0 {
		return h, nil, protocol.Errorf(protocol.SystemError, "an ack's b is %.64q, which is not a bit set in base64", a.Bits)
	}
	first, end := s.store.Bounds(store.QueueID{Topic: h.Topic, Queue: h.Queue})
	for i, eight := range set {
		for ; eight != 0; eight &= eight - 1 {
			if offset := a.Start + int64(8*i+bits.TrailingZeros8(eight)); offset >= first && offset < end {
				acked = append(acked, offset)
			}
		}
		if len(acked) > maxAckOffsets {
			return h, nil, protocol.Errorf(protocol.InvalidParameter, "an ack names over %d messages, which no pop takes", maxAckOffsets)
		}
	}
	return h, acked, checkAckGroup(a.Group)
}

func (s *session) changeInvisibility(h *header.ChangeInvisibility) (*protocol.Frame, error) {
	if err := s.mayAck(&h.Ack, 0); err != nil {
		return refuseWith(new(header.Invisibility), err), nil
	}
	handle, err := handleOf(&h.Ack)
	if err != nil {
		return nil, err
	}
	if handle.ReviveQueue != pop.OrderedQueue {
		err = s.checkInvisibility(h.InvisibleMillis)
	}
	if err == nil {
		handle, err = s.pops.Change(&handle, h.Offset, h.InvisibleMillis, h.Suspend)
	}
	if err == nil {
		err = s.relay.Safe()
	}
	if err != nil {
		return refuseWith(new(header.Invisibility), err), nil
	}
	return reply(&header.Invisibility{PopTime: handle.PopTime, InvisibleMillis: handle.Invisible, ReviveQueue: handle.ReviveQueue}, nil)
}

package broker

// Settling popped messages: ack (200051), batch ack (200151) and a change of
// invisibility (200053). Unlike Java, one that was not stored is an error.

import (
	"cmp"
	"encoding/base64"
	"math/bits"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
)

const (
	// maxAckOffsets limits one entry of a batch ack. A pop's messages lie within 800 offsets.
	maxAckOffsets = 1024
	// maxGatheredAcks is how many are stored without waiting for the rest of the read.
	maxGatheredAcks = 128
)

// mayAck checks that a message is stored. Java lets an ack name the queue's end too.
func (s *session) mayAck(h *header.Ack, beyond int64) error {
	topic, exists := s.topics.Get(h.Topic)
	switch first, end := s.store.Bounds(store.QueueID{Topic: h.Topic, Queue: h.Queue}); {
	case !exists:
		return topics.NotFound(h.Topic)
	case h.Queue < 0 || h.Queue >= topic.ReadQueues && end == 0: // a queue that was shrunk away still takes its acks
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

// gatheredAck is an ack that has passed its checks, and waits for the rest of its read.
type gatheredAck struct {
	ticket remoting.Ticket
	handle pop.Handle
	offset int64
	err    error
}

func (s *session) ack(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.Ack
	err := header.Decode(req.Fields, &h)
	if err == nil {
		err = s.mayAck(&h, 1)
	}
	if err != nil {
		return nil, err
	}
	handle, err := handleOf(&h)
	if err != nil {
		return nil, err
	}
	if s.acks = append(s.acks, gatheredAck{ticket: remoting.TicketOf(req), handle: handle, offset: h.Offset}); len(s.acks) == maxGatheredAcks {
		s.settleAcks()
	}
	return nil, nil
}

// settleAcks stores the gathered acks in the pool of slow requests, and answers them.
func (s *session) settleAcks() {
	acks := s.acks
	if s.acks = nil; len(acks) == 0 {
		return
	}
	s.conn.AwaitRoom()
	s.conn.Go(&protocol.Frame{Code: protocol.AckMessage, Flag: protocol.FlagOneWay}, func(*protocol.Frame) *protocol.Frame {
		s.storeAcks(acks)
		unsafe, success := s.appender.WaitSafe(), protocol.NewResponse(protocol.Success, nil, nil)
		for _, a := range acks {
			resp := success
			if err := cmp.Or(a.err, unsafe); err != nil {
				resp = protocol.ErrorResponse(err)
			}
			s.conn.Reply(a.ticket, resp)
		}
		return nil
	})
}

// storeAcks writes one record for the acks of each pop. Those of an ordered pop
// write none, and each may fail alone.
func (s *session) storeAcks(acks []gatheredAck) {
	together := map[pop.Handle][]int64{}
	for i := range acks {
		if a := &acks[i]; a.handle.ReviveQueue == pop.OrderedQueue {
			a.err = s.pops.Ack(&a.handle, []int64{a.offset})
		} else {
			together[a.handle] = append(together[a.handle], a.offset)
		}
	}
	for handle, acked := range together {
		err := s.pops.Ack(&handle, acked)
		for i := 0; err != nil && i < len(acks); i++ {
			if acks[i].handle == handle {
				acks[i].err = err
			}
		}
	}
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
	return done(s.appender.WaitSafe())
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
		err = s.appender.WaitSafe()
	}
	if err != nil {
		return refuseWith(new(header.Invisibility), err), nil
	}
	return reply(&header.Invisibility{PopTime: handle.PopTime, InvisibleMillis: handle.Invisible, ReviveQueue: handle.ReviveQueue}, nil)
}

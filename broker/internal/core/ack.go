package core

// Acknowledging popped messages, and hiding them for longer. Unlike on Java, an ack
// that was not stored is an error.

import (
	"cmp"
	"math/bits"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/store"
)

// maxAckOffsets limits one entry of a batch of acks. A pop's messages lie within 800 offsets.
const maxAckOffsets = 1024

// A Popped names a popped message by the receipt handle that came with it.
type Popped struct {
	GroupQueue
	Offset int64
	Handle string
	// OfLiteTopic marks a message of a lite topic, which is refused.
	OfLiteTopic bool
}

// An Ack has passed its checks, and is yet to be stored.
type Ack struct {
	handle pop.Handle
	offset int64
	// Err is the result of [Popper.StoreAcks].
	Err error
}

// BadHandle is the error for a receipt handle that cannot be read.
type BadHandle struct{ error }

func (b *BadHandle) Unwrap() error { return b.error }

// CheckAck is the first half of an ack. It does not wait.
func (po *Popper) CheckAck(c *Caller, m Popped) (Ack, error) {
	handle, err := po.handleOf(c, &m, 1) // Java lets an ack name the queue's end too
	return Ack{handle: handle, offset: m.Offset}, err
}

// handleOf admits a caller, and checks that a message is stored, or lies less than beyond past the end.
func (po *Popper) handleOf(c *Caller, m *Popped, beyond int64) (pop.Handle, error) {
	// One of POP's retry topics counts as the topic that it serves. Its name could also be
	// another group's retry topic, so only an operation that reads nothing may judge it so.
	if err := po.admitOnMaster(c, acl.Sub, acl.Rights, onTopic(pop.Origin(m.Key)), onGroup(m.Group)); err != nil {
		return pop.Handle{}, err
	}
	if err := po.checkPopped(m, beyond); err != nil {
		return pop.Handle{}, err
	}
	handle, err := pop.ParseHandle(m.Key, m.Queue, m.Handle)
	if err != nil {
		return handle, &BadHandle{err}
	}
	return handle, nil
}

func (po *Popper) checkPopped(m *Popped, beyond int64) error {
	topic, exists := po.topics.Get(m.Topic)
	switch first, end := po.store.Bounds(m.id()); {
	case !exists:
		return topics.NotFound(m.Topic)
	case m.Queue < 0 || m.Queue >= topic.ReadQueues && end == 0: // a queue that was shrunk away still takes its acks
		return noSuchQueue(protocol.MessageIllegal, topic, m.Queue)
	case m.OfLiteTopic:
		return Unsupported("lite topics")
	case m.Offset < first || m.Offset >= end+beyond:
		return protocol.Errorf(protocol.NoMessage, "offset %d is not in the queue, which goes from %d to %d", m.Offset, first, end)
	}
	return checkGroupName(m.Group)
}

// StoreAcks writes one record for the acks of each pop, waits until all are safe, and
// sets each one's Err. Those of an ordered pop write none, and each may fail alone.
func (po *Popper) StoreAcks(acks []Ack) {
	together := map[pop.Handle][]int64{}
	for i := range acks {
		if a := &acks[i]; a.handle.ReviveQueue == pop.OrderedQueue {
			a.Err = po.pops.Ack(&a.handle, []int64{a.offset})
		} else {
			together[a.handle] = append(together[a.handle], a.offset)
		}
	}
	for handle, acked := range together {
		err := po.pops.Ack(&handle, acked)
		for i := 0; err != nil && i < len(acks); i++ {
			if acks[i].handle == handle {
				acks[i].Err = err
			}
		}
	}
	unsafe := po.appender.WaitSafe()
	for i := range acks {
		acks[i].Err = cmp.Or(acks[i].Err, unsafe)
	}
}

// An AckSet names several messages of one pop.
type AckSet struct {
	// Handle has the topic that was popped, even for messages that came from a retry topic.
	Handle pop.Handle
	// RetryTopic is 0, or the version of the spelling of the retry topic that they came from.
	RetryTopic int
	// Bits has bit i%8 of byte i/8 set for the message at offset Handle.Start+i.
	Bits []byte
}

// AckSets acknowledges those of the messages that are in their queues. It applies
// nothing unless every set is sound.
func (po *Popper) AckSets(c *Caller, sets []AckSet) error {
	var resources []acl.Resource
	for i := range sets {
		resources = append(resources, onGroup(sets[i].Handle.Group), onTopic(sets[i].Handle.Topic))
	}
	if err := po.admitOnMaster(c, acl.Sub, acl.Rights, resources...); err != nil {
		return err
	}
	if len(sets) == 0 {
		return protocol.Errorf(protocol.NoMessage, "the batch has no acks")
	}
	for i := range sets {
		if _, _, err := po.expand(&sets[i]); err != nil {
			return err
		}
	}
	var failure error
	for i := range sets {
		if handle, acked, _ := po.expand(&sets[i]); len(acked) > 0 {
			failure = cmp.Or(po.pops.Ack(&handle, acked), failure)
		}
	}
	if failure != nil {
		return failure
	}
	return po.appender.WaitSafe()
}

// expand returns the handle of a set's queue, and those of its offsets that are in that queue.
func (po *Popper) expand(set *AckSet) (h pop.Handle, acked []int64, err error) {
	h = set.Handle
	if set.RetryTopic != 0 {
		h.Topic = pop.RetryTopic(h.Key, set.RetryTopic == 2)
	}
	first, end := po.store.Bounds(store.QueueID{Topic: h.Topic, Queue: h.Queue})
	for i, eight := range set.Bits {
		for ; eight != 0; eight &= eight - 1 {
			if offset := h.Start + int64(8*i+bits.TrailingZeros8(eight)); offset >= first && offset < end {
				acked = append(acked, offset)
			}
		}
		if len(acked) > maxAckOffsets {
			return h, nil, protocol.Errorf(protocol.InvalidParameter, "an ack names over %d messages, which no pop takes", maxAckOffsets)
		}
	}
	return h, acked, checkGroupName(h.Group)
}

// ChangeInvisibility hides a message for some milliseconds from now, and returns its new
// handle. With suspend, its return does not count as a retry.
func (po *Popper) ChangeInvisibility(c *Caller, m Popped, millis int64, suspend bool) (pop.Handle, error) {
	handle, err := po.handleOf(c, &m, 0)
	if err == nil && handle.ReviveQueue != pop.OrderedQueue {
		err = po.checkInvisibility(millis)
	}
	if err == nil {
		handle, err = po.pops.Change(&handle, m.Offset, millis, suspend)
	}
	if err == nil {
		err = po.appender.WaitSafe()
	}
	return handle, err
}

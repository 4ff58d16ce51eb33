package broker

// Offsets: a group's (14, 15, 43) and a queue's (29 to 32).

import (
	"errors"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store"
)

func queueID(q *header.Queue) store.QueueID { return store.QueueID{Topic: q.Topic, Queue: q.ID} }

func (s *session) consumerOffset(h *header.QueryConsumerOffset) (*protocol.Frame, error) {
	offset, _ := s.offsets.Get(offsets.Key{Topic: h.Topic, Group: h.Group}, h.ID)
	if offset >= 0 {
		return reply(&header.Offset{Offset: offset}, nil)
	}
	// A new group starts a young queue at 0, whatever it asked for. Applications rely on that.
	if h.ZeroIfNotFound.Or(true) && s.store.IsYoung(queueID(&h.Queue), s.recent()) {
		return reply(&header.Offset{}, nil)
	}
	return nil, protocol.Errorf(protocol.QueryNotFound, "group %.255q has no offset in that queue", h.Group)
}

func (s *session) commitOffset(h *header.UpdateConsumerOffset) (*protocol.Frame, error) {
	if _, exists := s.groups.Get(h.Group); !exists {
		return nil, groups.NotFound(h.Group)
	}
	switch _, exists := s.topics.Get(h.Topic); {
	case !exists:
		return nil, topics.NotFound(h.Topic)
	case !h.Queue.Set:
		return nil, protocol.Errorf(protocol.InvalidParameter, "header field queueId is missing")
	case !h.Offset.Set:
		return nil, protocol.Errorf(protocol.InvalidParameter, "header field commitOffset is missing")
	}
	key := offsets.Key{Topic: h.Topic, Group: h.Group}
	reply, err := done(s.offsets.Commit(key, h.Queue.Value, h.Offset.Value))
	if err == nil && s.offsets.IsResetUntold(key, h.Queue.Value) {
		reply.Remark = []byte("Offset has been previously reset")
	}
	return reply, err
}

func (s *session) allOffsets(*protocol.Frame) (*protocol.Frame, error) {
	return protocol.NewResponse(protocol.Success, nil, s.offsets.All().Reply()), nil
}

func (s *session) minOffset(h *header.Queue) (*protocol.Frame, error) {
	first, _ := s.store.Bounds(queueID(h))
	return reply(&header.Offset{Offset: first}, nil)
}

func (s *session) maxOffset(h *header.Queue) (*protocol.Frame, error) {
	_, end := s.store.Bounds(queueID(h))
	return reply(&header.Offset{Offset: end}, nil)
}

func (s *session) searchOffset(h *header.SearchOffset) (*protocol.Frame, error) {
	if h.LiteTopic != "" {
		return nil, unsupported("lite topics")
	}
	offset, err := s.store.OffsetAt(queueID(&h.Queue), h.Time, strings.EqualFold(h.Boundary, "UPPER"))
	if err != nil {
		return nil, err
	}
	return reply(&header.Offset{Offset: offset}, nil)
}

func (s *session) earliestTime(h *header.Queue) (*protocol.Frame, error) {
	first, _ := s.store.Bounds(queueID(h))
	at, err := s.storeTime(queueID(h), first)
	if err != nil {
		return nil, err
	}
	return reply(&header.Timestamp{Time: at}, nil)
}

// storeTime returns when a message was stored, or -1 if there is none at offset.
func (b *Broker) storeTime(queue store.QueueID, offset int64) (int64, error) {
	at, err := b.store.StoreTimeAt(queue, offset)
	if errors.Is(err, store.ErrNotFound) {
		return -1, nil
	}
	return at, err
}

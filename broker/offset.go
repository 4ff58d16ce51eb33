package broker

// Offsets: a group's (14, 15, 43) and a queue's (29 to 32).

import (
	"errors"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

func queueID(q *header.Queue) store.QueueID { return store.QueueID{Topic: q.Topic, Queue: q.ID} }

func (s *session) consumerOffset(h *header.QueryConsumerOffset) (*protocol.Frame, error) {
	offset, err := s.resumeOffset(h)
	if err != nil {
		return nil, err
	}
	if offset < 0 {
		return nil, protocol.Errorf(protocol.QueryNotFound, "group %.255q has no offset in that queue", h.Group)
	}
	return reply(&header.Offset{Offset: offset}, nil)
}

// resumeOffset returns -1 if the client is to choose where it starts.
func (s *session) resumeOffset(h *header.QueryConsumerOffset) (int64, error) {
	key := offsets.Key{Topic: h.Topic, Group: h.Group}
	committed, _ := s.offsets.Get(key, h.ID)
	if !h.ZeroIfNotFound.Or(true) {
		return committed, nil
	}
	_, hasTopic := s.topics.Get(h.Topic)
	mayJoin := hasTopic && message.CheckGroup(h.Group) == nil
	if !mayJoin {
		// A client that went on to ask for the end would skip what the topic got in between.
		return max(committed, 0), nil
	}
	offset, decided, err := s.progress.Resume(key, h.ID)
	if err != nil || decided {
		return offset, err
	}
	// A new group starts a young queue at 0, whatever it asked for. Applications rely on that.
	if s.reader.IsYoung(queueID(&h.Queue)) {
		return s.progress.Begin(key, h.ID, 0)
	}
	return -1, s.progress.Defer(key, h.ID)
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
	err := s.progress.Commit(key, h.Queue.Value, h.Offset.Value)
	// Like a commit that would undo a reset, it is no error: the consumer's next pull puts it right.
	if errors.Is(err, progress.ErrDoubted) {
		ignored := protocol.NewResponse(protocol.Success, nil, nil)
		ignored.Remark = []byte(err.Error())
		return ignored, nil
	}
	reply, err := done(err)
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

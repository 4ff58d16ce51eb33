package broker

// Resetting a group's offsets (222). By default the broker keeps the reset and
// tells each queue's consumer at its next pull, as 5.x does. The other way, which
// is 4.x's, sends the offsets to the members (220) and leaves the rest to them.
//
// Unlike 5.x, a held pull hears at once, a stale commit does not undo a reset,
// every member of a broadcasting group hears of it, not only the first to pull,
// and a reset to a time moves forward only if it is forced.

import (
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store"
)

func (s *session) resetOffset(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.ResetOffset
	if err := header.Decode(req.Fields, &h); err != nil {
		return nil, err
	}
	topic, exists := s.topics.Get(h.Topic)
	if !exists {
		return nil, topics.NotFound(h.Topic)
	}
	if _, exists := s.groups.Get(h.Group); !exists && s.live().UseServerSideResetOffset {
		return nil, groups.NotFound(h.Group)
	}
	targets, err := s.resetTargets(&h, topic)
	if err != nil {
		return nil, err
	}
	key := offsets.Key{Topic: h.Topic, Group: h.Group}
	_, model := s.clients.Subscription(h.Group, h.Topic)
	switch {
	case model == body.Broadcasting && !mayMoveForward(&h):
		err = protocol.Errorf(protocol.SystemError,
			"group %s broadcasts, so only its members know whether this reset would skip messages: force it", h.Group)
	case model == body.Broadcasting:
		err = s.resetByMembers(&h, targets, req.Language)
	case s.live().UseServerSideResetOffset:
		if err = s.holdBack(&h, targets); err == nil {
			err = s.resetByPulls(key, byQueueID(targets))
		}
	default:
		if err = s.hasOffsets(key, targets); err == nil {
			err = s.holdBack(&h, targets)
		}
		if err == nil {
			err = s.progress.Reset(key, byQueueID(targets), func() error { return s.resetByMembers(&h, targets, req.Language) })
		}
	}
	if err != nil {
		return nil, err
	}
	s.log.Info("offsets reset", "group", h.Group, "topic", h.Topic, "queues", len(targets), "peer", s.conn.RemoteAddr())
	return reply(nil, &body.ResetOffsets{Offsets: targets})
}

func (s *session) resetTargets(h *header.ResetOffset, topic body.TopicConfig) (map[body.MessageQueue]int64, error) {
	from, to, exact := int32(0), topic.ReadQueues, int64(-1)
	if id := h.Queue.Or(-1); id >= 0 {
		from, to, exact = id, min(id, topic.ReadQueues-1)+1, h.Offset.Or(-1)
	}
	if from >= to {
		return nil, protocol.Errorf(protocol.SystemError, "topic %s has no queue %d: it has %d to read", h.Topic, from, topic.ReadQueues)
	}
	targets := map[body.MessageQueue]int64{}
	for id := from; id < to; id++ {
		queue := store.QueueID{Topic: h.Topic, Queue: id}
		first, target := s.store.Bounds(queue)
		switch {
		case exact != -1 && (exact < first || exact > target+1): // Java allows one too many
			return nil, protocol.Errorf(protocol.SystemError, "offset %d is not in the queue, which goes from %d to %d", exact, first, target)
		case exact != -1:
			target = min(exact, target) // which would skip the next message
		case h.Time >= 0:
			var err error
			if target, err = s.store.OffsetAt(queue, h.Time, false); err != nil {
				return nil, err
			}
		}
		targets[s.named(queue)] = target
	}
	return targets, nil
}

func byQueueID(targets map[body.MessageQueue]int64) map[int32]int64 {
	byID := map[int32]int64{}
	for queue, offset := range targets {
		byID[queue.QueueID] = offset
	}
	return byID
}

func (s *session) resetByPulls(key offsets.Key, targets map[int32]int64) error {
	err := s.pops.Reset(key, targets, func() error {
		return s.progress.Reset(key, targets, func() error { return s.offsets.Reset(key, targets) })
	})
	var wake []store.QueueID
	for id := range targets {
		wake = append(wake, store.QueueID{Topic: key.Topic, Queue: id})
	}
	s.polls.WakeAll(wake...) // other groups' pulls find nothing, and wait again
	return err
}

// mayMoveForward reports whether a reset is forced, or names its offset.
func mayMoveForward(h *header.ResetOffset) bool {
	return h.Force || h.Queue.Or(-1) >= 0 && h.Offset.Or(-1) != -1
}

// hasOffsets is 4.x's condition for a reset.
func (s *session) hasOffsets(key offsets.Key, targets map[body.MessageQueue]int64) error {
	for queue := range targets {
		if committed, _ := s.offsets.Get(key, queue.QueueID); committed < 0 {
			return protocol.Errorf(protocol.SystemError, "group %s has no offset in queue %d", key.Group, queue.QueueID)
		}
	}
	return nil
}

// holdBack keeps a reset from skipping messages unless it may. A group that has no
// place in a queue yet has read none of it.
func (s *session) holdBack(h *header.ResetOffset, targets map[body.MessageQueue]int64) error {
	if mayMoveForward(h) {
		return nil
	}
	for queue, target := range targets {
		resume, _, err := s.progress.Resume(offsets.Key{Topic: h.Topic, Group: h.Group}, queue.QueueID)
		if err != nil {
			return err
		}
		targets[queue] = min(target, resume)
	}
	return nil
}

// resetByMembers picks the body's form as Java does, by the language of whoever asked.
func (s *session) resetByMembers(h *header.ResetOffset, targets map[body.MessageQueue]int64, asker protocol.Language) error {
	content := fastjson.Marshal(&body.ResetOffsets{Offsets: targets})
	if asker == protocol.CPP {
		var list body.ResetOffsetList
		for queue, offset := range targets {
			list.Offsets = append(list.Offsets, body.QueueOffset{MessageQueue: queue, Offset: offset})
		}
		content = fastjson.Marshal(&list)
	}
	fields := header.Encode(&header.ResetOffset{Group: h.Group, Topic: h.Topic, Time: h.Time, Queue: header.Some[int32](-1)})
	return s.clients.NotifyConsumers(h.Group, protocol.NewRequest(protocol.ResetConsumerClientOffset, fields, content))
}

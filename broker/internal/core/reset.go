package core

// Resetting a group's offsets. By default the broker keeps the reset and tells each
// queue's consumer at its next pull, as 5.x does. The other way, which is 4.x's, sends
// the offsets to the members and leaves the rest to them.
//
// Unlike 5.x, a held pull hears at once, a stale commit does not undo a reset,
// every member of a broadcasting group hears of it, not only the first to pull,
// and a reset to a time moves forward only if it is forced.

import (
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// A Reset says where a group is to go on in a topic.
type Reset struct {
	offsets.Key
	// Time is in milliseconds, and negative for the end of each queue.
	Time int64
	// Force lets a reset to a time move forward.
	Force bool
	// Queue is negative for all of them. With one queue, an Offset other than -1 replaces Time.
	Queue  int32
	Offset int64
	// Language is the operator's, by which Java picks the form in which members are told.
	Language protocol.Language
}

// mayMoveForward reports whether a reset is forced, or names its offset.
func (r *Reset) mayMoveForward() bool { return r.Force || r.Queue >= 0 && r.Offset != -1 }

// ResetOffsets returns the offset to which each queue was reset.
func (a *GroupAdmin) ResetOffsets(c *Caller, r Reset) (map[body.MessageQueue]int64, error) {
	if err := a.admitOnMaster(c, acl.Update, acl.RightsOrAdmin, onTopic(r.Topic), onGroup(r.Group)); err != nil {
		return nil, err
	}
	topic, exists := a.topics.Get(r.Topic)
	if !exists {
		return nil, topics.NotFound(r.Topic)
	}
	onServer := a.settings.Get().UseServerSideResetOffset
	if _, exists := a.groups.Get(r.Group); !exists && onServer {
		return nil, groups.NotFound(r.Group)
	}
	targets, err := a.targetsOf(&r, topic)
	if err != nil {
		return nil, err
	}
	switch _, model := a.clients.Subscription(r.Group, r.Topic); {
	case model == body.Broadcasting:
		err = a.resetBroadcasters(&r, targets)
	case onServer:
		err = a.resetOnServer(&r, targets)
	default:
		err = a.resetOnClients(&r, targets)
	}
	if err := awaitCopies(a.replication, err); err != nil {
		return nil, err
	}
	a.log.Info("offsets reset", "group", r.Group, "topic", r.Topic, "queues", len(targets), "peer", c.Addr())
	return a.byQueue(r.Topic, targets), nil
}

func (a *GroupAdmin) targetsOf(r *Reset, topic body.TopicConfig) (map[int32]int64, error) {
	from, to, exact := int32(0), topic.ReadQueues, int64(-1)
	if r.Queue >= 0 {
		from, to, exact = r.Queue, min(r.Queue, topic.ReadQueues-1)+1, r.Offset
	}
	if from >= to {
		return nil, noSuchQueue(protocol.SystemError, topic, from)
	}
	targets := map[int32]int64{}
	for id := from; id < to; id++ {
		queue := store.QueueID{Topic: r.Topic, Queue: id}
		first, target := a.store.Bounds(queue)
		switch {
		case exact != -1 && (exact < first || exact > target+1): // Java allows one too many
			return nil, protocol.Errorf(protocol.SystemError, "offset %d is not in the queue, which goes from %d to %d", exact, first, target)
		case exact != -1:
			target = min(exact, target) // which would skip the next message
		case r.Time >= 0:
			var err error
			if target, err = a.store.OffsetAt(queue, r.Time, false); err != nil {
				return nil, err
			}
		}
		targets[id] = target
	}
	return targets, nil
}

func (a *GroupAdmin) byQueue(topic string, targets map[int32]int64) map[body.MessageQueue]int64 {
	all := make(map[body.MessageQueue]int64, len(targets))
	for id, offset := range targets {
		all[named(a.settings, store.QueueID{Topic: topic, Queue: id})] = offset
	}
	return all
}

func (a *GroupAdmin) resetBroadcasters(r *Reset, targets map[int32]int64) error {
	if !r.mayMoveForward() {
		return protocol.Errorf(protocol.SystemError,
			"group %s broadcasts, so only its members know whether this reset would skip messages: force it", r.Group)
	}
	return a.tellMembers(r, targets)
}

func (a *GroupAdmin) resetOnServer(r *Reset, targets map[int32]int64) error {
	if err := a.holdBack(r, targets); err != nil {
		return err
	}
	err := a.move(r.Key, targets, func() error { return a.offsets.Reset(r.Key, targets) })
	var queues []store.QueueID
	for id := range targets {
		queues = append(queues, store.QueueID{Topic: r.Topic, Queue: id})
	}
	a.heldPulls.WakeAll(queues...) // other groups' pulls find nothing, and wait again
	return err
}

func (a *GroupAdmin) resetOnClients(r *Reset, targets map[int32]int64) error {
	for id := range targets {
		if committed, _ := a.offsets.Get(r.Key, id); committed < 0 { // 4.x's condition
			return protocol.Errorf(protocol.SystemError, "group %s has no offset in queue %d", r.Group, id)
		}
	}
	if err := a.holdBack(r, targets); err != nil {
		return err
	}
	return a.progress.Reset(r.Key, targets, func() error { return a.tellMembers(r, targets) })
}

// holdBack keeps a reset from skipping messages unless it may. A group that has not
// started in a queue has read none of it.
func (a *GroupAdmin) holdBack(r *Reset, targets map[int32]int64) error {
	if r.mayMoveForward() {
		return nil
	}
	for id, target := range targets {
		resume, _, err := a.progress.Resume(r.Key, id)
		if err != nil {
			return err
		}
		targets[id] = min(target, resume)
	}
	return nil
}

func (a *GroupAdmin) tellMembers(r *Reset, targets map[int32]int64) (err error) {
	members := a.clients.ConsumersWithID(r.Group, "")
	if len(members) == 0 {
		return errNoMember(protocol.ConsumerNotOnline, r.Group)
	}
	reset := clients.OffsetReset{Group: r.Group, Topic: r.Topic, Time: r.Time, Offsets: a.byQueue(r.Topic, targets), Language: r.Language}
	for _, member := range members {
		err = errors.Join(err, member.Peer.ResetOffsets(&reset))
	}
	return err
}

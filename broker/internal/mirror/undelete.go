package mirror

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/internal/longlock"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// An Undeleter takes back the deletions of topics that a slave's master never heard of.
//
// A master can delete a topic and lose its place before any other broker knows. The new
// master then goes on with the topic and its messages. The former master must hold them
// again, since it may be elected next.
//
// That the master's list lacks a deletion proves nothing: Java keeps no list, and Goddard
// forgets its own when Java has served the store. The proof is a record from before the
// deletion that the master still has in a queue, byte for byte. Without one, a topic that
// a Goddard master has and never deleted gets back only the messages that wait to go there.
type Undeleter struct {
	follower *Follower
	// stopped runs a change while the broker stays a slave, and no service runs.
	stopped func(change func() error) error

	mu     longlock.Mutex
	judged map[string]int64 // the deletions that the master has been asked about
}

// Undeleter returns one for the Follower's term.
func (f *Follower) Undeleter(stopped func(change func() error) error) *Undeleter {
	return &Undeleter{follower: f, stopped: stopped, judged: map[string]int64{}}
}

// Run compares the deletions here with the master at addr. It asks about each only once,
// and after an error it goes on where it was.
func (u *Undeleter) Run(ctx context.Context, addr string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	f := u.follower
	own := f.Store.Deletions()
	maps.DeleteFunc(u.judged, func(topic string, at int64) bool { return own[topic] != at })
	if len(u.judged) == len(own) {
		return nil
	}
	master := &witness{peer: peer{&f.Metadata, addr}}
	unjudged := new(DeletionNames)
	for topic := range own {
		if _, judged := u.judged[topic]; !judged {
			unjudged.Topics = append(unjudged.Topics, topic)
		}
	}
	var err error
	if master.list, err = master.deletions(ctx, "", unjudged); err != nil {
		return err
	}
	undo := map[string]store.Undeletion{}
	for _, topic := range unjudged.Topics {
		verdict, unheard, err := master.judge(ctx, topic, own[topic])
		switch {
		case err != nil:
			return errors.Join(err, u.undelete(ctx, addr, undo, own))
		case unheard:
			undo[topic] = verdict
		default:
			u.judged[topic] = own[topic]
		}
	}
	return u.undelete(ctx, addr, undo, own)
}

// undelete leaves out a topic whose deletion is no longer the one in own.
func (u *Undeleter) undelete(ctx context.Context, addr string, undo map[string]store.Undeletion, own map[string]int64) error {
	if len(undo) == 0 {
		return nil
	}
	f := u.follower
	err := u.stopped(func() error {
		maps.DeleteFunc(undo, func(topic string, _ store.Undeletion) bool { return f.Store.DeletedAt(topic) != own[topic] })
		for topic := range undo {
			f.Log.Warn("taking back the deletion of a topic that the master goes on with", "topic", topic)
		}
		defer f.Deletions.Cut()
		return f.Store.Undelete(undo)
	})
	if err != nil {
		return err
	}
	// The master may have deleted one of them meanwhile, at the same offset.
	_, _, err = f.forgetDeleted(ctx, addr, nil)
	return err
}

// A witness is a master that is asked about deletions.
type witness struct {
	peer
	list *DeletionList // nil for Java
	// Its log reaches from start to end, and its queues show it up to shown. end is 0 until it is asked.
	start, shown, end int64
}

// judge reports whether the master has not heard of a topic's deletion at a log offset.
func (w *witness) judge(ctx context.Context, topic string, at int64) (_ store.Undeletion, unheard bool, _ error) {
	if w.list != nil && w.list.Topics[topic] > 0 {
		return store.Undeletion{Earlier: w.list.Topics[topic], Requeue: true}, w.list.Topics[topic] < at, nil
	}
	// A master that had heard only of the topic's removal from the table has its queues
	// still, and shows them to no consumer.
	if w.list != nil {
		if record, has := w.list.Oldest[topic]; has && w.hadBefore(record, at) {
			return store.Undeletion{Requeue: true}, true, nil
		}
	}
	if err := w.measureLog(ctx); err != nil || at <= w.start {
		return store.Undeletion{}, false, err
	}
	if w.shown < min(at, w.end) {
		return store.Undeletion{}, false, errUndispatched
	}
	var stats body.TopicStats
	if _, err := w.fetch(ctx, protocol.GetTopicStatsInfo, &header.TopicName{Topic: topic}, &stats); isLastingRefusal(err) {
		return store.Undeletion{}, false, nil
	} else if err != nil {
		return store.Undeletion{}, false, err
	}
	for queue, extent := range stats.Queues {
		if extent.MinOffset >= extent.MaxOffset {
			continue
		}
		older, err := w.holdsOlder(ctx, store.QueueID{Topic: topic, Queue: queue.QueueID}, extent.MinOffset, at)
		if isLastingRefusal(err) { // the queue is closed to readers, which leaves only the list
			older, err = w.list != nil, nil
		}
		if older || err != nil {
			return store.Undeletion{Requeue: true}, older, err
		}
	}
	return store.Undeletion{}, w.list != nil, nil
}

func (w *witness) measureLog(ctx context.Context) error {
	if w.end > 0 {
		return nil
	}
	start, startErr := w.figure(ctx, "commitLogMinOffset")
	end, endErr := w.figure(ctx, "commitLogMaxOffset")
	behind, behindErr := w.figure(ctx, "dispatchBehindBytes")
	w.start, w.shown, w.end = start, end-behind, end
	return errors.Join(startErr, endErr, behindErr)
}

// holdsOlder reports whether a record of the master's queue is one that the log here had before at.
func (w *witness) holdsOlder(ctx context.Context, queue store.QueueID, offset, at int64) (bool, error) {
	resp, err := w.call(ctx, protocol.PullMessage, &header.Pull{
		Group: offsets.ToolsGroup, Topic: queue.Topic, Queue: queue.Queue, QueueOffset: offset, MaxCount: 1,
		SysFlag: header.PullSubscribes, Subscription: "*",
	})
	if err != nil {
		return false, err
	}
	theirs, err := message.Parse(resp.Body)
	if err != nil {
		return false, err
	}
	digest := sha256.Sum256(theirs)
	return w.hadBefore(RecordProof{theirs.LogOffset(), hex.EncodeToString(digest[:])}, at), nil
}

// hadBefore reports whether the log here had one of the master's records before at.
func (w *witness) hadBefore(theirs RecordProof, at int64) bool {
	if theirs.Offset >= at {
		return false
	}
	ours, err := w.Store.Digest(theirs.Offset)
	return theirs.Offset < w.Store.Marks().Start || err == nil && hex.EncodeToString(ours[:]) == theirs.Digest
}

// isLastingRefusal reports whether asking again would get the same refusal.
func isLastingRefusal(err error) bool {
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok {
		return false
	}
	switch refusal.Code {
	case protocol.TopicNotExist, protocol.NoPermission, protocol.InvalidParameter, protocol.SystemError,
		protocol.SubscriptionGroupNotExist, protocol.SubscriptionNotExist:
		return true
	}
	return false
}

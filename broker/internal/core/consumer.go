package core

import (
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/locks"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Consumer is what consumers that pull ask for: messages, offsets, retries and queue locks.
type Consumer struct {
	gate
	store    *store.Store
	topics   *topics.Table
	groups   *groups.Table
	offsets  *offsets.Table
	progress *progress.Table
	clients  *clients.Table
	locks    *locks.Granter
	held     *waiters.Pulls
	pops     *pop.Pops
	meters   *rate.Meters
	counters *stats.Counters
	retries  *retries
}

func newConsumer(cfg Config, g gate, r *retries) *Consumer {
	return &Consumer{
		gate: g, store: cfg.Store, topics: cfg.Topics, groups: cfg.Groups, offsets: cfg.Offsets, progress: cfg.Progress,
		clients: cfg.Clients, locks: cfg.Granter, held: cfg.HeldPulls, pops: cfg.Pops, meters: cfg.Meters, counters: cfg.Counters, retries: r,
	}
}

// A GroupQueue is a group's reading of one queue.
type GroupQueue struct {
	offsets.Key
	Queue int32
}

func (q *GroupQueue) id() store.QueueID { return store.QueueID{Topic: q.Topic, Queue: q.Queue} }

// ResumeOffset returns where a group goes on in a queue. It fails with QUERY_NOT_FOUND
// if the client is to choose. With committedOnly it starts no group, and gives only a
// committed offset.
func (co *Consumer) ResumeOffset(c *Caller, q GroupQueue, committedOnly bool) (offset int64, err error) {
	if err := co.admit(c, acl.Sub|acl.Get, acl.AnyAccount, onTopic(q.Topic), onGroup(q.Group)); err != nil {
		return 0, err
	}
	offset, _ = co.offsets.Get(q.Key, q.Queue)
	if !committedOnly {
		offset, err = co.resume(&q, offset)
	}
	if err == nil && offset < 0 {
		err = protocol.Errorf(protocol.QueryNotFound, "group %.255q has no offset in that queue", q.Group)
	}
	return offset, err
}

// resume returns -1 if the client is to choose where it starts.
func (co *Consumer) resume(q *GroupQueue, committed int64) (int64, error) {
	_, hasTopic := co.topics.Get(q.Topic)
	mayJoin := hasTopic && message.CheckGroup(q.Group) == nil
	if !mayJoin {
		// A client that went on to ask for the end would skip what the topic got in between.
		return max(committed, 0), nil
	}
	offset, decided, err := co.progress.Resume(q.Key, q.Queue)
	if err != nil || decided {
		return offset, err
	}
	// A new group starts a young queue at 0, whatever it asked for. Applications rely on that.
	if co.reader.IsYoung(q.id()) {
		return co.progress.Begin(q.Key, q.Queue, 0)
	}
	return -1, co.progress.Defer(q.Key, q.Queue)
}

// A Commit is a consumer's word on how far it has come.
type Commit struct {
	GroupQueue
	Offset int64
	// Incomplete, unless nil, is returned once the group and the topic have been found.
	Incomplete error
}

// CommitResult says why a commit had no effect, if it had none. That is no error: the
// consumer's next pull puts it right.
type CommitResult struct {
	// Stale, unless nil, says that the offset is of a queue that was deleted or cut back.
	Stale error
	// WasReset says that the commit would have undone a reset.
	WasReset bool
}

// Commit moves a group's offset.
func (co *Consumer) Commit(c *Caller, commit Commit) (result CommitResult, err error) {
	if err := co.admit(c, acl.Sub|acl.Update, acl.Rights, onTopic(commit.Topic), onGroup(commit.Group)); err != nil {
		return result, err
	}
	if _, exists := co.groups.Get(commit.Group); !exists {
		return result, groups.NotFound(commit.Group)
	}
	if _, exists := co.topics.Get(commit.Topic); !exists {
		return result, topics.NotFound(commit.Topic)
	}
	if commit.Incomplete != nil {
		return result, commit.Incomplete
	}
	err = co.progress.Commit(commit.Key, commit.Queue, commit.Offset)
	if errors.Is(err, progress.ErrDoubted) {
		return CommitResult{Stale: err}, nil
	}
	return CommitResult{WasReset: err == nil && co.offsets.IsResetUntold(commit.Key, commit.Queue)}, err
}

// Lock gives an orderly consumer those of some queues that no other member holds. It does
// not wait for other brokers. Unless it fails, it calls done once, perhaps before it returns.
func (co *Consumer) Lock(c *Caller, req *body.LockRequest, done func(granted []body.MessageQueue, err error)) error {
	if err := co.admitToLock(c, req); err != nil {
		return err
	}
	return deniedIfNotGranting(co.locks.Lock(req, done))
}

// Unlock gives queues up. It does not wait for other brokers.
func (co *Consumer) Unlock(c *Caller, req *body.LockRequest) error {
	if err := co.admitToLock(c, req); err != nil {
		return err
	}
	return deniedIfNotGranting(co.locks.Unlock(req))
}

func deniedIfNotGranting(err error) error {
	if errors.Is(err, locks.ErrNotGranting) {
		return &Denied{&notMaster{protocol.Errorf(protocol.ServiceNotAvailable, "%v", err)}}
	}
	return err
}

func (co *Consumer) admitToLock(c *Caller, req *body.LockRequest) error {
	resources := []acl.Resource{onGroup(req.Group)}
	for _, queue := range req.Queues {
		resources = append(resources, onTopic(queue.Topic))
	}
	return co.admit(c, acl.Sub, acl.Rights, resources...)
}

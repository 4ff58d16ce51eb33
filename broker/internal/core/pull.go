package core

import (
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/store"
)

const (
	// maxHold caps how long a client may ask for a pull or a pop to be held.
	maxHold = time.Hour
	// skipHold is how much longer a pull is held once a message that it does not
	// want has come. Java too ends such a wait at its next check, within 5 s.
	skipHold = 5 * time.Second
)

// An Expression selects messages.
type Expression struct {
	Type string // empty means TAG
	Text string
}

// A Pull is one request for a queue's messages, through all its attempts.
type Pull struct {
	GroupQueue
	Offset   int64
	MaxCount int32
	// Lite marks a lite pull consumer's, which litePullMessageEnable can turn away.
	Lite bool
	// OfLiteTopic marks a pull of a lite topic, which is refused.
	OfLiteTopic bool

	// With Subscribes, Filter counts. Otherwise the group's subscription does, which must
	// be at least as new as SubVersion.
	Subscribes bool
	Filter     Expression
	SubVersion int64

	// With Commits, the group's offset moves to CommitOffset first.
	Commits      bool
	CommitOffset int64

	// Waker, unless nil, lets the pull be held for up to WaitMillis.
	Waker      Waker
	WaitMillis int64

	client *Client
	// from is past Offset if only unwanted messages came while the pull was held.
	from     int64
	deadline time.Time // of the hold, once that has begun
	round    uint64    // of the held pulls, when it came
	cold     bool      // its messages are not in memory
}

// PullStatus is what a consumer is to do next.
type PullStatus uint8

// The first four answer a pull.
const (
	PullFound PullStatus = iota
	PullNoNewMessage
	// PullAgain has the consumer pull again at once.
	PullAgain
	// PullOffsetMoved has the consumer go on from the result's Next.
	PullOffsetMoved
	// PullHeld says that the pull waits. Its Waker is to call [Consumer.ResumePull].
	PullHeld
	// PullCold says that the messages must be read from the disk. The caller is to call
	// [Consumer.ResumePull] on a goroutine that may wait.
	PullCold
)

// ReadStatus is what a pull's read came upon.
type ReadStatus uint8

// The statuses, by RocketMQ's names for them.
const (
	Found ReadStatus = iota
	NoMatchedMessage
	NoMessageInQueue
	OffsetTooSmall
	OffsetOverflowOne
	OffsetOverflowBadly
	OffsetReset
)

// PullResult is the end of one attempt at a pull.
type PullResult struct {
	Status         PullStatus
	Read           ReadStatus
	Next, Min, Max int64
	// SuggestedBroker is the id of the broker that the next pull should go to.
	SuggestedBroker            int64
	TopicSysFlag, GroupSysFlag int32
}

// Pull makes a pull's first attempt. It does not wait for the disk. dst is empty, and
// gets the records that are found.
func (co *Consumer) Pull(c *Caller, p *Pull, dst *store.Records) (PullResult, error) {
	if err := co.authorize(c, acl.Sub, acl.Rights, onTopic(p.Topic), onGroup(p.Group)); err != nil {
		return PullResult{}, err
	}
	if p.Lite && !co.settings.Get().LitePullMessageEnable {
		return PullResult{}, forbid(BrokerForbidden, "litePullMessageEnable closes this broker to lite pull consumers")
	}
	if c.Malformed != nil {
		return PullResult{}, c.Malformed
	}
	p.client, p.from, p.round = c.Client, p.Offset, co.held.Round()
	checked, err := co.checkPull(p)
	if err != nil {
		return PullResult{}, err
	}
	if p.Subscribes {
		co.offsets.NoteSubscription(p.Key)
	}
	if p.Commits {
		if err := co.progress.Commit(p.Key, p.Queue, p.CommitOffset); err != nil && !errors.Is(err, progress.ErrDoubted) {
			return PullResult{}, err
		}
	}
	result, err := co.attempt(p, &checked, dst, true)
	if errors.Is(err, store.ErrCold) {
		p.cold = true
		return PullResult{Status: PullCold}, nil
	}
	return result, err
}

// ResumePull tries a pull again that was held or cold. Since time has passed, it checks
// the topic, the group and the subscription again.
func (co *Consumer) ResumePull(p *Pull, dst *store.Records) (PullResult, error) {
	checked, err := co.checkPull(p)
	if err != nil {
		return PullResult{}, err
	}
	return co.attempt(p, &checked, dst, false)
}

func (co *Consumer) attempt(p *Pull, checked *checkedPull, dst *store.Records, residentOnly bool) (PullResult, error) {
	if offset, pending := co.offsets.TakeReset(p.Key, p.Queue, p.Offset); pending {
		result := co.redirect(p, checked, offset)
		result.Read = OffsetReset
		return result, nil
	}
	verdict, err := co.progress.Pull(p.Key, p.Queue, p.from, co.clients.Broadcaster(p.client.Peer, p.Group))
	if err != nil {
		return PullResult{}, err
	}
	if verdict.Moved {
		return co.redirect(p, checked, verdict.Next), nil
	}
	found, err := co.read(p, checked.filter, dst, residentOnly)
	if err == nil {
		err = p.client.show(dst)
	}
	if err != nil {
		return PullResult{}, err
	}
	co.offsets.NotePull(p.Key, p.Queue, found.Next)
	if p.from >= found.Min {
		verdict.Handed(p.from, found.Next)
	}
	status, read := outcome(p.Offset, found)
	cfg, onSlave := co.settings.Get(), !co.role.IsMaster()
	// A slave may only lag, or have started later, so it sends the consumer to the master.
	if onSlave && status == PullOffsetMoved && !cfg.OffsetCheckInSlave {
		status, found.Next = PullAgain, p.Offset
		if p.Offset > found.Max {
			status = PullNoNewMessage
		}
	}
	if wait := p.timeToHold(cfg, status, found); wait > 0 && p.round == co.held.Round() {
		return PullResult{Status: PullHeld}, co.hold(p, wait)
	}
	if onSlave && status == PullNoNewMessage && !cfg.EnableSlaveActingMaster {
		status = PullAgain
	}
	result := checked.result(status, read, found)
	if p.cold && cfg.SlaveReadEnable {
		result.SuggestedBroker = checked.brokerWhenSlow
	}
	return result, nil
}

// read reads for a pull, and counts it.
func (co *Consumer) read(p *Pull, wanted *filter.Filter, dst *store.Records, residentOnly bool) (store.ReadResult, error) {
	req := reader.Request{
		Queue: p.id(), Offset: p.from, MaxCount: int(p.MaxCount), Filter: wanted,
		Keep: co.pops.PredicateWith(p.Key, wanted.Predicate()), ResidentOnly: residentOnly,
	}
	processor := stats.ForPulls
	if p.Lite {
		processor = stats.ForLitePulls
	}
	began := co.counters.Begin(processor)
	found, err := co.reader.Read(dst, req)
	co.counters.End(processor, began)
	if found.Count > 0 {
		co.meters.Add(rate.Key{Topic: p.Topic, Group: p.Group, Kind: rate.Pulled}, found.Count, dst.Len())
	} else if err == nil {
		co.counters.EmptyRead()
	}
	if err != nil && !errors.Is(err, store.ErrCold) {
		co.log.Error("a pull failed", "topic", p.Topic, "queue", p.Queue, "offset", p.from, "error", err)
	}
	return found, err
}

// redirect sends a consumer to another offset, as if it had asked for one that the queue does not have.
func (co *Consumer) redirect(p *Pull, checked *checkedPull, to int64) PullResult {
	moved := store.ReadResult{Next: to}
	moved.Min, moved.Max = co.store.Bounds(p.id())
	_, read := outcome(max(p.from, moved.Max+1), moved)
	return checked.result(PullOffsetMoved, read, moved)
}

// outcome judges a read at offset.
func outcome(offset int64, found store.ReadResult) (PullStatus, ReadStatus) {
	switch {
	case found.Count > 0:
		return PullFound, Found
	case found.Max == 0 && offset == 0:
		return PullNoNewMessage, NoMessageInQueue
	case found.Max == 0:
		return PullOffsetMoved, NoMessageInQueue
	case offset < found.Min:
		return PullOffsetMoved, OffsetTooSmall
	case offset == found.Max:
		return PullNoNewMessage, OffsetOverflowOne
	case offset > found.Max:
		return PullOffsetMoved, OffsetOverflowBadly
	}
	return PullAgain, NoMatchedMessage
}

// timeToHold says how much longer a pull waits after a read, and moves it past
// messages that it does not want.
func (p *Pull) timeToHold(cfg *settings.Snapshot, status PullStatus, found store.ReadResult) time.Duration {
	if found.Count > 0 || p.Waker == nil {
		return 0
	}
	now := time.Now()
	switch held := !p.deadline.IsZero(); {
	case status == PullNoNewMessage && !held:
		wait := time.Duration(min(p.WaitMillis, maxHold.Milliseconds())) * time.Millisecond
		if !cfg.LongPollingEnable {
			wait = cfg.ShortPollingTimeMills
		}
		p.deadline = now.Add(max(0, wait))
	case status == PullAgain && held && found.Next == found.Max:
		if p.from == p.Offset && p.deadline.Sub(now) > skipHold {
			p.deadline = now.Add(skipHold)
		}
		p.from = found.Next
	case status != PullNoNewMessage:
		return 0
	}
	return p.deadline.Sub(now)
}

func (co *Consumer) hold(p *Pull, wait time.Duration) error {
	queue, from := p.id(), p.from // p is another goroutine's once held
	waiter := waiters.Waiter{Owner: &p.client.pulls, Round: p.round, Bytes: len(p.Filter.Text), Wake: p.Waker.Wake}
	if err := co.held.Hold(waiter, queue, from, wait); err != nil {
		return protocol.Errorf(protocol.SystemBusy, "%v", err)
	}
	if _, end := co.store.Bounds(queue); end > from { // it grew before the pull was held
		co.held.Grew([]store.QueueEnd{{QueueID: queue, End: end}})
	}
	return nil
}

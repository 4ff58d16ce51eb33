package core

import (
	"cmp"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/modes"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const (
	// Java ends a wait popMargin early, and refuses a pop that comes popSlack late.
	popMargin = 50 * time.Millisecond
	popSlack  = 500 * time.Millisecond
	// maxAttemptID is far more than the UUID that clients send.
	maxAttemptID = 256
)

// Popper is what POP consumers ask for: to take messages, to look at them, to hear of
// them and to acknowledge them, and which queues to take them from. Package pop has the state.
type Popper struct {
	gate
	replication Replication
	clock       *clock.Clock
	store       *store.Store
	appender    *appender.Appender
	topics      *topics.Table
	groups      *groups.Table
	modes       *modes.Table
	offsets     *offsets.Table
	clients     *clients.Table
	pops        *pop.Pops
	held        *waiters.Pops
	counters    *stats.Counters
	downgrade   *downgrade.Watch
	nameServers NameServers
}

func newPopper(cfg Config, g gate) *Popper {
	return &Popper{
		gate: g, replication: cfg.Replication, clock: cfg.Clock, store: cfg.Store, appender: cfg.Appender, topics: cfg.Topics, groups: cfg.Groups, modes: cfg.Modes,
		offsets: cfg.Offsets, clients: cfg.Clients, pops: cfg.Pops, held: cfg.HeldPops, counters: cfg.Counters,
		downgrade: cfg.Downgrade, nameServers: cfg.NameServers,
	}
}

// A Poll is a pop or a notification, through all its attempts.
type Poll struct {
	pop.Request
	// NotifyOnly makes it a notification, which takes nothing and only says that a pop would.
	NotifyOnly bool
	Filter     Expression
	// The wait ends PollMillis after BornTime, which is by the client's clock, or 0 for now.
	BornTime, PollMillis int64
	Waker                Waker

	client    *Client
	deadline  time.Time
	round     uint64 // of the held pops, when it came
	wanted    *filter.Filter
	badFilter error
}

// PollStatus is how an attempt at a Poll ended.
type PollStatus uint8

// The first three answer a Poll.
const (
	PollFound PollStatus = iota
	PollEmpty
	// PollFull says that there was nothing, and no room to wait.
	PollFull
	// PollHeld says that it waits. Its Waker is to call [Popper.ResumePoll] or [Popper.AbandonPoll].
	PollHeld
)

// PollResult is the end of one attempt. A notification's has only the status.
type PollResult struct {
	Status PollStatus
	pop.Result
}

func (p *Poll) line() waiters.Line {
	return waiters.Line{Key: p.Key, Queue: max(p.Queue, -1), Notifications: p.NotifyOnly}
}

// Poll makes the first attempt at a pop or a notification.
func (po *Popper) Poll(c *Caller, p *Poll) (PollResult, error) {
	p.round = po.held.Round()
	if err := po.admitOnMaster(c, acl.Sub, acl.Rights, onTopic(p.Topic), onGroup(p.Group)); err != nil {
		return PollResult{}, err
	}
	now, limit := po.clock.Now().UnixMilli(), maxHold.Milliseconds()
	born := min(max(cmp.Or(p.BornTime, now), 0), now+limit)
	left := born - now + min(max(p.PollMillis, -limit), limit)
	p.client, p.deadline = c.Client, time.Now().Add(time.Duration(min(left, limit))*time.Millisecond)
	po.compileFilter(p)
	return po.attempt(p)
}

// compileFilter takes SQL92 even without enablePropertyFilter, as Java does. A
// notification goes only by tags.
func (po *Popper) compileFilter(p *Poll) {
	if p.NotifyOnly && (!po.settings.Get().UseMessageFilterForNotification || p.Filter.Type == "") {
		p.Filter.Text = ""
	}
	if p.Filter.Text == "" {
		return
	}
	switch wanted, err := filter.Compile(p.Filter.Type, p.Filter.Text); {
	case err != nil:
		p.badFilter = badFilter(protocol.SubscriptionParseFailed, p.Filter.Text, err)
	case !p.NotifyOnly || filter.IsTagType(p.Filter.Type):
		p.wanted = wanted
	}
}

// ResumePoll tries a Poll again that was held.
func (po *Popper) ResumePoll(p *Poll) (PollResult, error) {
	result, err := po.attempt(p)
	if err != nil || !p.NotifyOnly && (result.Status == PollEmpty || result.Status == PollFull) {
		po.AbandonPoll(p)
	}
	return result, err
}

// AbandonPoll is for a Poll that was woken and has not used its turn. The next in its line gets it.
func (po *Popper) AbandonPoll(p *Poll) { po.held.WakeLine(p.line()) }

func (po *Popper) attempt(p *Poll) (result PollResult, err error) {
	switch {
	case p.round != po.held.Round(), !po.role.IsMaster(): // the client asks again at once, and is then forwarded or refused
		return PollResult{Status: PollEmpty}, nil
	case po.role.IsFenced():
		return result, protocol.Errorf(protocol.ServiceNotAvailable, "this broker hands out no messages: %v", appender.ErrFenced)
	}
	if p.NotifyOnly {
		if err := cmp.Or(po.checkQueue(&p.Request), p.badFilter); err != nil || po.pops.Ready(&p.Request, p.wanted) {
			return result, err
		}
		return PollResult{Status: po.hold(p, p.wanted)}, nil
	}
	if err := cmp.Or(po.checkPop(p), p.badFilter); err != nil {
		return result, err
	}
	if result.Result, err = po.pops.Take(&p.Request, p.wanted); err != nil {
		return result, err
	}
	po.offsets.NoteSubscription(p.Key)
	if result.Count == 0 {
		po.counters.EmptyRead()
		result.Status = po.hold(p, nil)
		return result, nil
	}
	po.downgrade.Note(downgrade.Pop)
	if result.Rest > 0 {
		po.held.WakeLine(p.line())
	}
	err = p.client.show(&result.Records)
	return result, err
}

// hold has a Poll that found nothing wait, if it has time left. It may be tried again
// before hold returns, but no attempt changes it.
func (po *Popper) hold(p *Poll, tags *filter.Filter) PollStatus {
	wait := time.Until(p.deadline) - popMargin
	if p.PollMillis <= 0 || wait <= 0 {
		return PollEmpty
	}
	size := p.wanted.Size() + len(p.Filter.Text) + len(p.Filter.Type) + len(p.AttemptID)
	if po.held.Hold(waiters.Waiter{Owner: &p.client.pops, Round: p.round, Bytes: size, Wake: p.Waker.Wake}, p.line(), wait) != nil {
		return PollFull
	}
	if po.pops.Ready(&p.Request, tags) { // a message came before it was held
		po.held.WakeLine(p.line())
	}
	return PollHeld
}

func (po *Popper) checkPop(p *Poll) error {
	switch late := time.Since(p.deadline); {
	case late > popSlack:
		return protocol.Errorf(protocol.PollingTimeout, "bornTime + pollTime was %v ago: the client has given up, or its clock is behind", late.Round(time.Millisecond))
	case p.MaxCount < 1 || p.MaxCount > pop.MaxCount:
		return protocol.Errorf(protocol.InvalidParameter, "maxMsgNums is %d, and must be from 1 to %d", p.MaxCount, pop.MaxCount)
	case !po.settings.Get().TimerWheelEnable:
		return protocol.Errorf(protocol.SystemError, "pops need timerWheelEnable")
	case len(p.AttemptID) > maxAttemptID:
		return protocol.Errorf(protocol.InvalidParameter, "attemptId has %d bytes, and the limit is %d", len(p.AttemptID), maxAttemptID)
	}
	if err := po.checkQueue(&p.Request); err != nil || p.Ordered {
		return err
	}
	if retry := pop.RetryTopic(p.Key, false); len(retry) > message.MaxTopicV2 {
		return protocol.Errorf(protocol.InvalidParameter, "no message could return: the name of the retry topic %s has over %d bytes", retry, message.MaxTopicV2)
	}
	return po.checkInvisibility(p.InvisibleMillis)
}

// checkQueue makes Java's checks, in Java's order.
func (po *Popper) checkQueue(req *pop.Request) error {
	topic, exists := po.topics.Get(req.Topic)
	switch {
	case !po.settings.Get().Permits(body.PermRead):
		return protocol.Errorf(protocol.NoPermission, "brokerPermission closes this broker to pops")
	case !exists:
		return topics.NotFound(req.Topic)
	case !topic.Perm.Has(body.PermRead):
		return protocol.Errorf(protocol.NoPermission, "topic %s has no read permission", req.Topic)
	case req.Queue >= topic.ReadQueues:
		return noSuchQueue(protocol.InvalidParameter, topic, req.Queue)
	}
	group, err := po.groups.Find(req.Group)
	if err == nil && !group.ConsumeEnable {
		return protocol.Errorf(protocol.NoPermission, "group %s has consumeEnable=false", req.Group)
	}
	return err
}

func (po *Popper) checkInvisibility(millis int64) error {
	if limit := po.settings.Get().TimerMaxDelay; millis > limit.Milliseconds() {
		return protocol.Errorf(protocol.SystemError, "invisibleTime is %d ms, and timerMaxDelaySec allows %d", millis, limit.Milliseconds())
	}
	return nil
}

// Peek returns up to maxCount messages that a pop would take, and changes nothing.
func (po *Popper) Peek(c *Caller, q GroupQueue, maxCount int32) (pop.Result, error) {
	if err := po.admit(c, acl.Sub, acl.Rights, onTopic(q.Topic), onGroup(q.Group)); err != nil {
		return pop.Result{}, err
	}
	req := pop.Request{Key: q.Key, Queue: q.Queue, MaxCount: maxCount}
	if err := po.checkQueue(&req); err != nil {
		return pop.Result{}, err
	}
	seen, err := po.pops.Peek(&req)
	if err == nil {
		err = c.show(&seen.Records)
	}
	return seen, err
}

// Waiting returns how many pops wait for a queue.
func (po *Popper) Waiting(c *Caller, q GroupQueue) (int, error) {
	if err := po.admitToView(c, onTopic(q.Topic), onGroup(q.Group)); err != nil {
		return 0, err
	}
	p := Poll{Request: pop.Request{Key: q.Key, Queue: q.Queue}}
	if err := po.checkQueue(&p.Request); err != nil {
		return 0, err
	}
	return po.held.InLine(p.line()), nil
}

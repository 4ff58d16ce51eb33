package broker

// Pulls: codes 11 and 361. Data that is in memory is copied on the connection's
// goroutine, and the rest in the pool of slow requests. A pull that waited for a
// message goes on as a task of its connection, only as fast as the consumer reads.

import (
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/progress"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
)

const (
	// maxHold caps how long a client may ask for a pull to be held.
	maxHold = time.Hour
	// skipHold is how much longer a pull is held once a message that it does not
	// want has come. Java too ends such a wait at its next check, within 5 s.
	skipHold = 5 * time.Second
)

// pull is one request, through all its attempts.
type pull struct {
	header.Pull
	ticket remoting.Ticket
	// from is past QueueOffset if only unwanted messages came while it was held.
	from     int64
	deadline time.Time // of the hold, once that has begun
	cold     bool      // its messages are not in memory
}

// admission is what a pull that passed its checks reads with.
type admission struct {
	filter   *filter.Filter
	reply    header.PullReply
	whenSlow int64 // the broker for a consumer that reads from the disk
}

func (s *session) pull(req *protocol.Frame) (*protocol.Frame, error) {
	p := &pull{ticket: remoting.TicketOf(req)}
	if err := header.Decode(req.Fields, &p.Pull); err != nil {
		return nil, err
	}
	p.from = p.QueueOffset
	pass, refusal := s.admit(p)
	if refusal != nil {
		return refusal, nil
	}
	if p.SysFlag&header.PullSubscribes != 0 {
		s.offsets.NoteSubscription(offsets.Key{Topic: p.Topic, Group: p.Group})
	}
	if p.SysFlag&header.PullCommits != 0 {
		err := s.progress.Commit(offsets.Key{Topic: p.Topic, Group: p.Group}, p.Queue, p.CommitOffset)
		if err != nil && !errors.Is(err, progress.ErrDoubted) {
			return nil, err
		}
	}
	err := s.read(p, pass, true)
	if !errors.Is(err, store.ErrCold) {
		return nil, err
	}
	p.cold = true
	s.conn.Go(req, func(*protocol.Frame) *protocol.Frame {
		s.resume(p)
		return nil
	})
	return nil, nil
}

// resume tries a pull again, checks and all, since time has passed.
func (s *session) resume(p *pull) {
	pass, refusal := s.admit(p)
	if refusal == nil {
		if err := s.read(p, pass, false); err != nil {
			refusal = protocol.ErrorResponse(err)
		}
	}
	if refusal != nil {
		s.conn.Reply(p.ticket, refusal)
	}
}

// admit makes Java's checks, in Java's order.
func (s *session) admit(p *pull) (pass admission, refusal *protocol.Frame) {
	refuse := func(err error) (admission, *protocol.Frame) { return pass, withNoFields(protocol.ErrorResponse(err)) }
	forbid := func(kind int32, format string, args ...any) (admission, *protocol.Frame) {
		resp := protocol.ErrorResponse(protocol.Errorf(protocol.NoPermission, format, args...))
		resp.Fields = header.Encode(&header.PullRefusal{ForbiddenType: kind})
		return pass, resp
	}
	if !body.Perm(s.live().BrokerPermission).Has(body.PermRead) {
		return forbid(header.BrokerForbidden, "brokerPermission closes this broker to pulls")
	}
	group, err := s.groups.Find(p.Group)
	if err != nil {
		return refuse(err)
	}
	topic, exists := s.topics.Get(p.Topic)
	switch {
	case !group.ConsumeEnable:
		return forbid(header.GroupForbidden, "group %s has consumeEnable=false", p.Group)
	case !exists:
		return refuse(topics.NotFound(p.Topic))
	case !topic.Perm.Has(body.PermRead):
		return forbid(header.TopicForbidden, "topic %s has no read permission", p.Topic)
	case p.Queue < 0 || p.Queue >= topic.ReadQueues:
		return refuse(protocol.Errorf(protocol.InvalidParameter, "topic %s has no queue %d: it has %d to read", p.Topic, p.Queue, topic.ReadQueues))
	case p.LiteTopic != "":
		return refuse(unsupported("lite topics"))
	}
	pass.reply = header.PullReply{TopicSysFlag: topic.SysFlag, GroupSysFlag: group.SysFlag}
	if s.live().SlaveReadEnable {
		pass.reply.SuggestedBrokerID, pass.whenSlow = group.BrokerID, group.WhichBrokerWhenConsumeSlowly
	}

	expressionType := p.ExpressionType
	if p.SysFlag&header.PullSubscribes != 0 {
		if pass.filter, err = filter.Compile(p.ExpressionType, p.Subscription); err != nil && s.filterAllowed(p.ExpressionType) == nil {
			return refuse(badFilter(protocol.SubscriptionParseFailed, p.Subscription, err))
		}
	} else {
		sub, model := s.clients.SubscriptionFor(s.conn, p.Group, p.Topic)
		switch {
		case model == body.Broadcasting && !group.ConsumeBroadcastEnable:
			return forbid(header.BroadcastForbidden, "group %s has consumeBroadcastEnable=false", p.Group)
		case sub == nil:
			return refuse(protocol.Errorf(protocol.SubscriptionNotExist, "no heartbeat has subscribed group %s to topic %s", p.Group, p.Topic))
		case sub.Version < p.SubVersion:
			return refuse(protocol.Errorf(protocol.SubscriptionNotLatest, "no heartbeat has brought subscription version %d yet", p.SubVersion))
		case sub.Err != nil:
			return refuse(badFilter(protocol.FilterDataNotExist, sub.Expression, sub.Err))
		}
		pass.filter, expressionType = sub.Filter, sub.ExpressionType
	}
	switch {
	case !s.groups.MayRead(p.Group, p.Topic):
		return forbid(header.SubscriptionForbidden, "group %s is forbidden to read topic %s", p.Group, p.Topic)
	case s.filterAllowed(expressionType) != nil:
		return refuse(s.filterAllowed(expressionType))
	case s.live().RejectPullConsumerEnable && !s.clients.IsMember(s.conn, p.Group):
		return refuse(protocol.Errorf(protocol.SubscriptionNotExist, "rejectPullConsumerEnable admits only the push consumers of group %s", p.Group))
	}
	return pass, nil
}

func (b *Broker) filterAllowed(expressionType string) error {
	if filter.IsTagType(expressionType) || b.live().EnablePropertyFilter {
		return nil
	}
	return protocol.Errorf(protocol.SystemError, "filters of type %.32q need enablePropertyFilter=true", expressionType)
}

func badFilter(code protocol.Code, expression string, err error) error {
	return protocol.Errorf(code, "the filter %.200q: %v", expression, err)
}

// read answers a pull or holds it, unless it fails.
func (s *session) read(p *pull, pass admission, residentOnly bool) error {
	key := offsets.Key{Topic: p.Topic, Group: p.Group}
	if offset, pending := s.offsets.TakeReset(key, p.Queue); pending {
		s.redirect(p, pass, offset, "OFFSET_RESET")
		return nil
	}
	verdict, err := s.progress.Pull(key, p.Queue, p.from, s.clients.Broadcaster(s.conn, p.Group))
	if err != nil {
		return err
	}
	if verdict.Moved {
		s.redirect(p, pass, verdict.Next, "")
		return nil
	}
	s.conn.AwaitRoom()
	buffer := s.buffers.Get().(*[]byte)
	records, found, err := s.readFor(p, (*buffer)[:0], reader.Request{
		Queue: store.QueueID{Topic: p.Topic, Queue: p.Queue}, Offset: p.from, MaxCount: int(p.MaxCount), Filter: pass.filter,
		Keep: s.pops.KeeperWith(key, pass.filter.Keeper()), ResidentOnly: residentOnly,
	})
	if cap(records) <= 1<<20 {
		*buffer = records
		defer s.buffers.Put(buffer)
	}
	if err != nil {
		if !errors.Is(err, store.ErrCold) {
			s.log.Error("a pull failed", "topic", p.Topic, "queue", p.Queue, "offset", p.from, "error", err)
		}
		return err
	}
	s.offsets.NotePull(key, p.Queue, found.Next)
	if p.from >= found.Min {
		verdict.Handed(p.from, found.Next)
	}
	code, status := outcome(p.QueueOffset, found)
	onSlave := s.role() == replica
	// A slave may only lag, or have started later, so it sends the consumer to the master.
	if onSlave && code == protocol.PullOffsetMoved && !s.cfg.OffsetCheckInSlave {
		if code, found.Next = protocol.PullRetryImmediately, p.QueueOffset; p.QueueOffset > found.Max {
			code = protocol.PullNotFound
		}
	}
	if wait := s.timeToHold(p, code, found); wait > 0 {
		return s.hold(p, wait)
	}
	if onSlave && code == protocol.PullNotFound && !s.cfg.EnableSlaveActingMaster {
		code = protocol.PullRetryImmediately
	}
	if p.cold && s.live().SlaveReadEnable {
		pass.reply.SuggestedBrokerID = pass.whenSlow
	}
	s.answerPull(p, pass, code, status, found, records)
	return nil
}

// redirect sends a consumer to another offset.
func (s *session) redirect(p *pull, pass admission, to int64, status string) {
	moved := store.ReadResult{Next: to}
	moved.Min, moved.Max = s.store.Bounds(store.QueueID{Topic: p.Topic, Queue: p.Queue})
	if status == "" { // Java's words for an offset that the queue does not have
		_, status = outcome(max(p.from, moved.Max+1), moved)
	}
	s.answerPull(p, pass, protocol.PullOffsetMoved, status, moved, nil)
}

func (s *session) answerPull(p *pull, pass admission, code protocol.Code, status string, found store.ReadResult, records []byte) {
	pass.reply.NextOffset, pass.reply.MinOffset, pass.reply.MaxOffset = found.Next, found.Min, found.Max
	resp := protocol.NewResponse(code, header.Encode(&pass.reply), s.shown(records))
	resp.Remark = []byte(status)
	s.conn.Reply(p.ticket, resp)
}

// outcome returns the code and the remark that Java gives for a read at offset.
func outcome(offset int64, found store.ReadResult) (protocol.Code, string) {
	switch {
	case found.Count > 0:
		return protocol.Success, "FOUND"
	case found.Max == 0 && offset == 0:
		return protocol.PullNotFound, "NO_MESSAGE_IN_QUEUE"
	case found.Max == 0:
		return protocol.PullOffsetMoved, "NO_MESSAGE_IN_QUEUE"
	case offset < found.Min:
		return protocol.PullOffsetMoved, "OFFSET_TOO_SMALL"
	case offset == found.Max:
		return protocol.PullNotFound, "OFFSET_OVERFLOW_ONE"
	case offset > found.Max:
		return protocol.PullOffsetMoved, "OFFSET_OVERFLOW_BADLY"
	}
	return protocol.PullRetryImmediately, "NO_MATCHED_MESSAGE"
}

// timeToHold says how much longer a pull waits after a read, and moves it past
// messages that it does not want.
func (s *session) timeToHold(p *pull, code protocol.Code, found store.ReadResult) time.Duration {
	if found.Count > 0 || p.SysFlag&header.PullMayWait == 0 {
		return 0
	}
	now := time.Now()
	switch held := !p.deadline.IsZero(); {
	case code == protocol.PullNotFound && !held:
		wait := time.Duration(min(p.WaitMillis, maxHold.Milliseconds())) * time.Millisecond
		if !s.live().LongPollingEnable {
			wait = s.live().ShortPollingTimeMills
		}
		p.deadline = now.Add(max(0, wait))
	case code == protocol.PullRetryImmediately && held && found.Next == found.Max:
		if p.from == p.QueueOffset && p.deadline.Sub(now) > skipHold {
			p.deadline = now.Add(skipHold)
		}
		p.from = found.Next
	case code != protocol.PullNotFound:
		return 0
	}
	return p.deadline.Sub(now)
}

func (s *session) hold(p *pull, wait time.Duration) error {
	p.ticket.Held = true
	queue, from := store.QueueID{Topic: p.Topic, Queue: p.Queue}, p.from // p is another goroutine's once held
	err := s.polls.Hold(waiters.Waiter{
		Owner: &s.held, Bytes: len(p.Subscription),
		Wake: func(stopping bool) {
			if stopping {
				// After code 19 the client would pull again at once, and wait on a dead connection.
				s.conn.Reply(p.ticket, protocol.ErrorResponse(protocol.Errorf(protocol.ServiceNotAvailable, "the broker is stopping")))
				return
			}
			s.conn.Later(func() { s.resume(p) })
		},
	}, queue, from, wait)
	if err != nil {
		return protocol.Errorf(protocol.SystemBusy, "%v", err)
	}
	if _, end := s.store.Bounds(queue); end > from {
		s.polls.Grew([]store.QueueEnd{{QueueID: queue, End: end}})
	}
	return nil
}

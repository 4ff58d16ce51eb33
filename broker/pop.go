package broker

// POP: taking messages (200050), peeking at them (200052), waiting to hear of them
// (200054) and counting those who wait (200055). Package pop has the state.

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/waiters"
	"github.com/goddard-mq/goddard/internal/wayback"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store/vfs"
)

const (
	// Java ends a wait popMargin early, and refuses a pop that comes popSlack late.
	popMargin = 50 * time.Millisecond
	popSlack  = 500 * time.Millisecond
	// maxAttemptID is far more than the UUID that clients send.
	maxAttemptID = 256
)

func (b *Broker) openPops(fs vfs.FS) (err error) {
	if b.modes, err = openModes(fs, b.log, b.cfg.StorePathRootDir); err != nil {
		return err
	}
	b.pops, err = pop.Open(pop.Config{
		Settings: &b.cfg, FS: fs, Log: b.log, Host: b.live().storeHost, Relay: b.relay, Offsets: b.offsets, Topics: b.topics,
		Store: b.store, Clock: b.wall, Meters: b.rates, Appender: b.appender, Reader: b.reader, Waiters: b.popWaiters, Progress: b.progress, Skips: b.skips,
		Wheel: func(ctx context.Context, topic string, visit func(*message.Record)) error {
			return b.timers.Waiting(ctx, topic, visit)
		},
		HasGroup: func(name string) bool {
			_, exists := b.groups.Get(name)
			return exists
		},
		EnsureTopic: func(name string) error {
			_, err := b.ownTopic(groupTopic(name, 1, false))
			return err
		},
		Postpone: func(record *message.Record, wait time.Duration) { b.timers.ParkFor(record, wait) },
	})
	return err
}

// refuseWith gives an error the fields of an empty reply, as Java does for these requests.
func refuseWith(empty header.Header, err error) *protocol.Frame {
	resp := protocol.ErrorResponse(err)
	resp.Fields = header.Encode(empty)
	return resp
}

func noSuchQueue(code protocol.Code, topic body.TopicConfig, queue int32) error {
	return protocol.Errorf(code, "topic %s has no queue %d: it has %d to read", topic.Name, queue, topic.ReadQueues)
}

// mayPop makes Java's checks, in Java's order.
func (s *session) mayPop(h *header.PopQueue) error {
	topic, exists := s.topics.Get(h.Topic)
	switch {
	case !body.Perm(s.live().BrokerPermission).Has(body.PermRead):
		return protocol.Errorf(protocol.NoPermission, "brokerPermission closes this broker to pops")
	case !exists:
		return topics.NotFound(h.Topic)
	case !topic.Perm.Has(body.PermRead):
		return protocol.Errorf(protocol.NoPermission, "topic %s has no read permission", h.Topic)
	case h.Queue >= topic.ReadQueues:
		return noSuchQueue(protocol.InvalidParameter, topic, h.Queue)
	}
	group, err := s.groups.Find(h.Group)
	if err == nil && !group.ConsumeEnable {
		return protocol.Errorf(protocol.NoPermission, "group %s has consumeEnable=false", h.Group)
	}
	return err
}

// popFilter takes SQL92 even without enablePropertyFilter, as Java does.
func popFilter(h *header.Notification) (*filter.Filter, error) {
	if h.Expression == "" {
		return nil, nil
	}
	wanted, err := filter.Compile(h.ExpressionType, h.Expression)
	if err != nil {
		return nil, badFilter(protocol.SubscriptionParseFailed, h.Expression, err)
	}
	return wanted, nil
}

func (s *session) checkInvisibility(millis int64) error {
	if limit := s.cfg.TimerMaxDelay; millis > limit.Milliseconds() {
		return protocol.Errorf(protocol.SystemError, "invisibleTime is %d ms, and timerMaxDelaySec allows %d", millis, limit.Milliseconds())
	}
	return nil
}

func lineOf(h *header.PopQueue, notifications bool) waiters.Line {
	return waiters.Line{Key: offsets.Key{Topic: h.Topic, Group: h.Group}, Queue: max(h.Queue, -1), Notifications: notifications}
}

// poll is a pop or a notification, through all its attempts.
type poll struct {
	*header.Notification
	line     waiters.Line
	ticket   remoting.Ticket
	deadline time.Time
	bytes    int // of its filter
	// attempt returns the reply, or nil once the request is held.
	attempt func() *protocol.Frame
}

func (b *Broker) newPoll(req *protocol.Frame, h *header.Notification) *poll {
	now := b.wall.Now().UnixMilli()
	if h.BornTime == 0 {
		h.BornTime = now
	}
	limit := maxHold.Milliseconds()
	left := min(max(h.BornTime, 0), now+limit) - now + min(max(h.PollMillis, -limit), limit)
	return &poll{
		Notification: h, line: lineOf(&h.PopQueue, req.Code == protocol.Notification), ticket: remoting.TicketOf(req),
		deadline: time.Now().Add(time.Duration(min(left, limit)) * time.Millisecond),
	}
}

// await holds a request that found nothing. If it returns neither true, the time is up.
func (s *session) await(p *poll, tags *filter.Filter) (held, full bool) {
	wait := time.Until(p.deadline) - popMargin
	if p.PollMillis <= 0 || wait <= 0 {
		return false, false
	}
	p.ticket.Held = true
	waiter := waiters.Waiter{Owner: &s.polling, Bytes: p.bytes + len(p.Expression) + len(p.ExpressionType) + len(p.AttemptID)}
	waiter.Wake = func(stopping bool) {
		if stopping {
			s.conn.Reply(p.ticket, protocol.ErrorResponse(protocol.Errorf(protocol.ServiceNotAvailable, "the broker is stopping")))
			return
		}
		s.conn.Later(func() {
			s.conn.AwaitRoom()
			if s.conn.Err() == nil { // or what it took would be hidden for nothing
				resp := p.attempt()
				if resp != nil {
					s.conn.Reply(p.ticket, resp)
				}
				if resp == nil || resp.Code == protocol.Success {
					return
				}
			}
			s.popWaiters.WakeLine(p.line) // it has not used its turn
		})
	}
	if s.popWaiters.Hold(waiter, p.line, wait) != nil {
		return false, true
	}
	if s.pops.Ready(popRequest(p.Notification), tags) {
		s.popWaiters.WakeLine(p.line)
	}
	return true, false
}

func (s *session) pop(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.Pop
	if err := header.Decode(req.Fields, &h); err != nil {
		return nil, err
	}
	p := s.newPoll(req, &h.Notification)
	wanted, unparsed := popFilter(p.Notification)
	p.bytes = wanted.Size()
	p.attempt = func() *protocol.Frame {
		err := s.admitPop(&h, p.deadline)
		if err == nil {
			err = unparsed
		}
		var taken pop.Result
		if err == nil {
			asked := popRequest(&h.Notification)
			asked.MaxCount, asked.InvisibleMillis, asked.FromFirst = h.MaxCount, h.InvisibleMillis, h.InitMode == 0
			taken, err = s.pops.Take(asked, wanted)
		}
		if err != nil {
			return refuseWith(new(header.PopReply), err)
		}
		s.offsets.NoteSubscription(p.line.Key)
		if taken.Count > 0 {
			s.wayBack.Note(wayback.Pop)
			if taken.Rest > 0 {
				s.popWaiters.WakeLine(p.line)
			}
			return s.popReply(popHeader(&taken), &taken, protocol.Success)
		}
		s.figures.emptyReads.Add(1)
		switch held, full := s.await(p, nil); {
		case held:
			return nil
		case full:
			return s.popReply(popHeader(&taken), &taken, protocol.PollingFull)
		}
		return s.popReply(popHeader(&taken), &taken, protocol.PollingTimeout)
	}
	return p.attempt(), nil
}

func (s *session) admitPop(h *header.Pop, deadline time.Time) error {
	retry := pop.RetryTopic(offsets.Key{Topic: h.Topic, Group: h.Group}, false)
	switch late := time.Since(deadline); {
	case late > popSlack:
		return protocol.Errorf(protocol.PollingTimeout, "bornTime + pollTime was %v ago: the client has given up, or its clock is behind", late.Round(time.Millisecond))
	case h.MaxCount < 1 || h.MaxCount > pop.MaxCount:
		return protocol.Errorf(protocol.InvalidParameter, "maxMsgNums is %d, and must be from 1 to %d", h.MaxCount, pop.MaxCount)
	case !s.cfg.TimerWheelEnable:
		return protocol.Errorf(protocol.SystemError, "pops need timerWheelEnable")
	case len(h.AttemptID) > maxAttemptID:
		return protocol.Errorf(protocol.InvalidParameter, "attemptId has %d bytes, and the limit is %d", len(h.AttemptID), maxAttemptID)
	}
	if err := s.mayPop(&h.PopQueue); err != nil || h.Order {
		return err
	}
	if len(retry) > message.MaxTopicV2 {
		return protocol.Errorf(protocol.InvalidParameter, "no message could return: the name of the retry topic %s has over %d bytes", retry, message.MaxTopicV2)
	}
	return s.checkInvisibility(h.InvisibleMillis)
}

func (s *session) popReply(h *header.PopReply, result *pop.Result, code protocol.Code) *protocol.Frame {
	resp := protocol.NewResponse(code, header.Encode(h), s.shown(result.Records))
	if resp.Remark = []byte("FOUND"); code != protocol.Success {
		resp.Remark = []byte("NO_MESSAGE_IN_QUEUE")
	}
	return resp
}

func (s *session) peek(h *header.Peek) (*protocol.Frame, error) {
	var seen pop.Result
	err := s.mayPop(&h.PopQueue)
	if err == nil {
		seen, err = s.pops.Peek(&pop.Request{Key: offsets.Key{Topic: h.Topic, Group: h.Group}, Queue: h.Queue, MaxCount: h.MaxCount})
	}
	switch {
	case err != nil:
		return refuseWith(new(header.PopReply), err), nil
	case seen.Count == 0:
		return s.popReply(peekHeader(&seen), &seen, protocol.PullNotFound), nil
	}
	return s.popReply(peekHeader(&seen), &seen, protocol.Success), nil
}

func (s *session) notification(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.Notification
	if err := header.Decode(req.Fields, &h); err != nil {
		return nil, err
	}
	if !s.cfg.UseMessageFilterForNotification || h.ExpressionType == "" {
		h.Expression = ""
	}
	p := s.newPoll(req, &h)
	tags, unparsed := popFilter(&h)
	if !filter.IsTagType(h.ExpressionType) {
		tags = nil
	}
	p.bytes = tags.Size()
	p.attempt = func() *protocol.Frame {
		err := s.mayPop(&h.PopQueue)
		if err == nil {
			err = unparsed
		}
		if err != nil {
			return refuseWith(new(header.NotificationReply), err)
		}
		answer := header.NotificationReply{HasMessage: s.pops.Ready(popRequest(&h), tags)}
		if !answer.HasMessage {
			var held bool
			if held, answer.PollingFull = s.await(p, tags); held {
				return nil
			}
		}
		return protocol.NewResponse(protocol.Success, header.Encode(&answer), nil)
	}
	return p.attempt(), nil
}

func (s *session) pollingInfo(h *header.PopQueue) (*protocol.Frame, error) {
	if err := s.mayPop(h); err != nil {
		return refuseWith(new(header.PollingInfoReply), err), nil
	}
	return reply(&header.PollingInfoReply{Waiting: int32(s.popWaiters.InLine(lineOf(h, false)))}, nil)
}

func popRequest(h *header.Notification) *pop.Request {
	return &pop.Request{Key: offsets.Key{Topic: h.Topic, Group: h.Group}, Queue: h.Queue, Ordered: h.Order, AttemptID: h.AttemptID}
}

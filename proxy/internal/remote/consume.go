package remote

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// pollSlack is how long after its wait a long poll may be answered.
const pollSlack = 3 * time.Second

// notificationOf leaves bornTime 0, so the broker counts the wait by its own clock.
func notificationOf(p *backend.Pop) header.Notification {
	return header.Notification{
		PopQueue:   header.PopQueue{Group: p.Group, Topic: p.Topic, Queue: -1},
		PollMillis: p.Wait.Milliseconds(), ExpressionType: p.FilterType, Expression: p.Filter, Order: p.Ordered, AttemptID: p.AttemptID,
	}
}

func (b broker) poll(ctx context.Context, wait time.Duration, req *protocol.Frame) (*protocol.Frame, error) {
	dialling, cancel := context.WithTimeout(ctx, pollSlack)
	defer cancel()
	conn, err := b.all.polls.Conn(dialling, b.addr)
	if err != nil {
		return nil, err
	}
	if req.Code == protocol.PopMessage { // the broker cannot be told to drop it
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel = context.WithTimeout(ctx, wait+pollSlack)
	defer cancel()
	return conn.Call(ctx, req)
}

func (b broker) Pop(ctx context.Context, p *backend.Pop) ([]backend.Popped, error) {
	const fromLast = 1
	h := header.Pop{Notification: notificationOf(p), MaxCount: p.MaxCount, InvisibleMillis: p.Invisible.Milliseconds(), InitMode: fromLast}
	resp, err := b.poll(ctx, p.Wait, protocol.NewRequest(protocol.PopMessage, header.Encode(&h), nil))
	switch {
	case err != nil:
		return nil, err
	case resp.Code == protocol.PollingTimeout, resp.Code == protocol.PullNotFound:
		return nil, nil
	case resp.Code != protocol.Success:
		return nil, resp.Err()
	}
	var reply header.PopReply
	if err := header.Decode(resp.Fields, &reply); err != nil {
		return nil, err
	}
	return poppedOf(p.Subscription, b.name, &reply, resp.Body)
}

func (b broker) Await(ctx context.Context, p *backend.Pop) (bool, error) {
	h := notificationOf(p)
	resp, err := b.poll(ctx, p.Wait, protocol.NewRequest(protocol.Notification, header.Encode(&h), nil))
	if err != nil {
		return false, err
	}
	if err := resp.Err(); err != nil {
		return false, err
	}
	var reply header.NotificationReply
	err = header.Decode(resp.Fields, &reply)
	return reply.HasMessage, err
}

func ackOf(of backend.Subscription, h messaging.Handle) header.Ack {
	queue := header.PopQueue{Group: of.Group, Topic: h.StoredTopic(of.Topic, of.Group), Queue: h.Queue}
	return header.Ack{PopQueue: queue, Handle: h.ExtraInfo(), Offset: h.Offset}
}

func (b broker) Ack(ctx context.Context, of backend.Subscription, h messaging.Handle) error {
	ack := ackOf(of, h)
	_, err := b.call(ctx, protocol.AckMessage, header.Encode(&ack))
	return err
}

func (b broker) ChangeInvisibility(ctx context.Context, of backend.Subscription, h messaging.Handle, invisible time.Duration, suspend bool) (messaging.Handle, error) {
	change := header.ChangeInvisibility{Ack: ackOf(of, h), InvisibleMillis: invisible.Milliseconds(), Suspend: suspend}
	resp, err := b.call(ctx, protocol.ChangeMessageInvisibleTime, header.Encode(&change))
	var next header.Invisibility
	if err == nil {
		err = header.Decode(resp.Fields, &next)
	}
	return h.Changed(next.PopTime, next.InvisibleMillis, next.ReviveQueue), err
}

func (b broker) DeadLetter(ctx context.Context, of backend.Subscription, logOffset int64) error {
	settings, err := b.Group(ctx, of.Group)
	if err != nil {
		return err
	}
	if settings.RetryQueues <= 0 { // Java's broker would report success, and store nothing
		return b.sendAsSpent(ctx, of.Group, logOffset)
	}
	back := header.SendBack{Group: of.Group, LogOffset: logOffset, DelayLevel: -1, MaxReconsumeTimes: header.Some[int32](0)}
	_, err = b.call(ctx, protocol.ConsumerSendMsgBack, header.Encode(&back).With("originTopic", of.Topic)) // without which Java fails
	return err
}

// sendAsSpent is the other way to a dead letter: a send to the group's retry topic, with no retries left.
func (b broker) sendAsSpent(ctx context.Context, group string, logOffset int64) error {
	r, err := b.View(ctx, logOffset)
	if err != nil {
		return err
	}
	properties := r.Properties.Without(message.PropTransaction, message.PropTimerDeliverMs, message.PropTimerDelaySec, message.PropTimerDelayMs)
	if properties.Get(message.PropRetryTopic) == nil {
		properties = properties.With(message.PropRetryTopic, r.Topic)
	}
	h := header.Send{
		ProducerGroup: []byte(group), Topic: []byte(message.RetryPrefix + group), DefaultTopic: []byte(backend.Template), DefaultQueues: 1,
		SysFlag: int32(r.SysFlag &^ message.RolledBack), BornTime: r.BornTime, Flag: r.Flag, Properties: properties,
		ReconsumeTimes: max(r.ReconsumeTimes+1, 1), MaxReconsumeTimes: header.Some[int32](0),
	}
	resp, err := b.exchange(ctx, protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), r.Body)
	if err != nil {
		return err
	}
	return resp.Err()
}

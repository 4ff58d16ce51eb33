package grpcapi

// ReceiveMessage: its checks, and the writing of what it has popped.

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/internal/inflate"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/convert"
	"github.com/goddard-mq/goddard/proxy/internal/renewal"
	"github.com/goddard-mq/goddard/proxy/internal/sessions"
)

const (
	maxReceives = 100_000
	// maxDelivering is the bytes of popped messages at which no more are popped until clients have read them.
	maxDelivering = 512 << 20
	// maxPopCount is the most that a broker gives to one pop.
	maxPopCount  = 32
	maxFilter    = 64 << 10
	maxAttemptID = 256

	// replyTime is the end of a call's deadline that a wait leaves for the reply.
	replyTime = 500 * time.Millisecond
	// giveBackTime is how soon a message returns that could not be sent.
	giveBackTime = time.Second
)

// A receive is one call, once it has passed its checks.
type receive struct {
	*call
	pop     backend.Pop
	filter  sessions.Filter
	attempt sessions.Attempt // with the broker that the client asked for
	until   time.Time
	session *sessions.Session
	// A push consumer has a receive going for each broker. Other clients take them in turn.
	isPush, renews bool
}

func (a *API) receive(_ any, stream grpc.ServerStream) error {
	const method = "ReceiveMessage"
	req, began := new(messaging.ReceiveMessageRequest), a.now()
	refuse := func(cause error) error {
		status := statusOf(cause)
		a.observe(method, status, began)
		return sendStatus(stream, status)
	}
	c, err := a.begin(stream.Context(), method)
	if err != nil {
		return refuse(err)
	}
	if err := stream.RecvMsg(req); err != nil {
		return err
	}
	defer c.handled(req)
	defer a.receives.Add(-1)
	if a.receives.Add(1) > maxReceives {
		return refuse(messaging.Errorf(messaging.Code_TOO_MANY_REQUESTS, "the proxy holds %d receives, which is its limit", maxReceives))
	}
	r, err := a.checkReceive(c, req)
	if err != nil {
		return refuse(err)
	}
	popped, err := a.poll(r)
	switch {
	case err != nil:
		return refuse(err)
	case len(popped) == 0:
		return refuse(messaging.Errorf(messaging.Code_MESSAGE_NOT_FOUND, "no new message"))
	}
	a.observe(method, statusOf(nil), began)
	return a.deliver(r, stream, popped)
}

// sendStatus is the whole reply of a receive that has no message.
func sendStatus(stream grpc.ServerStream, status *messaging.Status) error {
	if err := stream.SendMsg(&messaging.ReceiveMessageResponse{Content: &messaging.ReceiveMessageResponse_Status{Status: status}}); err != nil {
		return err
	}
	return sendTime(stream)
}

func sendTime(stream grpc.ServerStream) error {
	return stream.SendMsg(&messaging.ReceiveMessageResponse{Content: &messaging.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamppb.Now()}})
}

func filterOf(given *messaging.FilterExpression) (sessions.Filter, error) {
	filter := sessions.Filter{Type: body.ExpressionTag, Text: given.GetExpression()}
	isBlank := strings.TrimSpace(filter.Text) == ""
	switch {
	case len(filter.Text) > maxFilter:
		return filter, messaging.Errorf(messaging.Code_ILLEGAL_FILTER_EXPRESSION, "the filter has %d bytes, and the limit is %d", len(filter.Text), maxFilter)
	case given.GetType() == messaging.FilterType_SQL && isBlank:
		return filter, messaging.Errorf(messaging.Code_ILLEGAL_FILTER_EXPRESSION, "the SQL filter is empty")
	case given.GetType() == messaging.FilterType_SQL:
		filter.Type = body.ExpressionSQL92
	case isBlank, strings.TrimSpace(filter.Text) == "*":
		filter.Text = "*"
	case filter.Tags() == nil:
		return filter, messaging.Errorf(messaging.Code_ILLEGAL_FILTER_EXPRESSION, "the filter %.200q has separators and no tag", filter.Text)
	}
	return filter, nil
}

func (a *API) checkInvisibility(invisible, least time.Duration) error {
	switch most := a.cfg.MaxInvisible; {
	case invisible < least:
		return messaging.Errorf(messaging.Code_ILLEGAL_INVISIBLE_TIME, "the invisible time is %v, and must be at least %v", invisible, least)
	case most > 0 && invisible > most:
		return messaging.Errorf(messaging.Code_ILLEGAL_INVISIBLE_TIME, "the invisible time is %v, and maxInvisibleTimeMills allows %v", invisible, most)
	}
	return nil
}

func (a *API) checkReceive(c *call, req *messaging.ReceiveMessageRequest) (_ *receive, err error) {
	r := &receive{call: c, isPush: req.AutoRenew, renews: req.AutoRenew && a.cfg.EnableProxyAutoRenew}
	r.pop.Subscription, err = c.allowToConsume(req.Group, req.MessageQueue.GetTopic())
	if err != nil {
		return nil, err
	}
	r.filter, err = filterOf(req.FilterExpression)
	if err != nil {
		return nil, err
	}
	r.pop.FilterType, r.pop.Filter, r.pop.AttemptID = r.filter.Type, r.filter.Text, req.GetAttemptId()
	r.pop.MaxCount, r.pop.Invisible = min(req.BatchSize, maxPopCount), req.InvisibleDuration.AsDuration()
	switch {
	case req.BatchSize < 1:
		return nil, messaging.Errorf(messaging.Code_BAD_REQUEST, "the batch size is %d, and must be at least 1", req.BatchSize)
	case len(r.pop.AttemptID) > maxAttemptID:
		return nil, messaging.Errorf(messaging.Code_BAD_REQUEST, "the attempt id has %d bytes, and the limit is %d", len(r.pop.AttemptID), maxAttemptID)
	case r.renews, r.isPush && req.InvisibleDuration == nil:
		r.pop.Invisible = a.cfg.DefaultInvisible
	default:
		err = a.checkInvisibility(r.pop.Invisible, a.cfg.MinInvisible)
	}
	if err != nil {
		return nil, err
	}
	r.until = time.Now().Add(a.waitOf(c.ctx, req))
	r.session, err = a.sessionOf(c)
	if err != nil {
		return nil, err
	}
	if err := r.session.Learn(r.pop.Group, r.isPush, r.pop.Topic, r.filter); err != nil {
		return nil, err
	}
	r.session.Join(c.ctx)
	r.attempt = sessions.Attempt{ID: r.pop.AttemptID, Addr: c.addr}
	r.attempt.Assignment = sessions.Assignment{Topic: r.pop.Topic, Broker: req.MessageQueue.GetBroker().GetName(), Queue: req.MessageQueue.GetId()}
	r.attempt.Deadline, _ = c.ctx.Deadline()
	if r.renews {
		r.session.Begin(&r.attempt)
	}
	return r, a.checkRoom(r)
}

// waitOf returns how long a receive waits for a message. An SDK that states no time has
// put it in its deadline.
func (a *API) waitOf(ctx context.Context, req *messaging.ReceiveMessageRequest) time.Duration {
	wait := a.cfg.MaxLongPolling
	if req.LongPollingTimeout != nil {
		wait = min(wait, req.LongPollingTimeout.AsDuration())
	}
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)-replyTime)
	}
	return max(wait, 0)
}

func (a *API) checkRoom(r *receive) error {
	if a.delivering.Load() > maxDelivering {
		return messaging.Errorf(messaging.Code_TOO_MANY_REQUESTS, "clients have yet to read %d MiB of messages, which is the proxy's limit", maxDelivering>>20)
	}
	if !r.renews {
		return nil
	}
	r.pop.MaxCount = int32(min(int(r.pop.MaxCount), r.session.Room()))
	if r.pop.MaxCount < 1 {
		return messaging.Errorf(messaging.Code_TOO_MANY_REQUESTS, "the proxy renews as many messages as it may for this client, or for all: acknowledge some first")
	}
	return nil
}

// sift returns the messages that a consumer is to get. The broker has matched tags only by
// their hashes. A message that has had all its attempts becomes a dead letter now, and if
// that fails it returns to be tried again. A group whose name is too long for a dead-letter
// topic goes on getting the message, which would otherwise block an ordered queue for good.
func (a *API) sift(ctx context.Context, r *receive, broker backend.Broker, group *body.GroupConfig, popped []backend.Popped) []backend.Popped {
	tags := r.filter.Tags()
	hasDeadLetters := len(message.DeadLetterPrefix)+len(r.pop.Group) <= message.MaxTopicV2
	return slices.DeleteFunc(popped, func(m backend.Popped) bool {
		var err error
		switch {
		case tags != nil && !slices.Contains(tags, string(m.Properties.Get(message.PropTags))):
			err = broker.Ack(ctx, r.pop.Subscription, m.Handle)
		case m.ReconsumeTimes > max(group.RetryMaxTimes, 0) && hasDeadLetters:
			err = deadLetter(ctx, broker, r.pop.Subscription, m.Handle)
		default:
			return false
		}
		if err != nil {
			a.log.Warn("a message that its group is not to get will return", "group", r.pop.Group, "topic", r.pop.Topic, "error", err)
		}
		return true
	})
}

// deliver sends popped messages. An SDK takes none from a stream that breaks, so then all
// are given back.
func (a *API) deliver(r *receive, stream grpc.ServerStream, popped []backend.Popped) error {
	var size int64
	for i := range popped {
		size += int64(popped[i].Size())
	}
	a.delivering.Add(size)
	defer a.delivering.Add(-size)
	if r.renews { // before the client can acknowledge any
		r.session.Hold(&r.attempt, heldOf(r, popped))
	}
	err := sendMessages(stream, r.pop.Topic, popped)
	if err != nil {
		a.giveBack(r, popped)
	}
	return err
}

func heldOf(r *receive, popped []backend.Popped) []renewal.Message {
	held := make([]renewal.Message, len(popped))
	for i := range popped {
		held[i] = renewal.Message{Group: r.pop.Group, Topic: r.pop.Topic, Handle: popped[i].Handle}
	}
	return held
}

func sendMessages(stream grpc.ServerStream, topic string, popped []backend.Popped) error {
	if err := stream.Context().Err(); err != nil {
		return err
	}
	if err := stream.SendMsg(&messaging.ReceiveMessageResponse{Content: &messaging.ReceiveMessageResponse_Status{Status: statusOf(nil)}}); err != nil {
		return err
	}
	var inflater inflate.Inflater
	for i := range popped {
		m := convert.Deliver(&popped[i].Record, topic, &inflater)
		m.SystemProperties.ReceiptHandle = new(popped[i].Handle.String())
		if err := stream.SendMsg(&messaging.ReceiveMessageResponse{Content: &messaging.ReceiveMessageResponse_Message{Message: m}}); err != nil {
			return err
		}
	}
	return sendTime(stream)
}

// giveBack has messages return soon, without using up an attempt. Any for which that fails
// are renewed no more, and return when their time is up.
func (a *API) giveBack(r *receive, popped []backend.Popped) {
	ctx := context.WithoutCancel(r.ctx)
	var failure error
	for _, m := range heldOf(r, popped) {
		_ = a.renewals.Settle(m, func(newest messaging.Handle) error { // which returns this function's nil
			if failure == nil {
				m.Handle = newest
				_, failure = a.change(ctx, m, giveBackTime, true)
			}
			return nil
		})
	}
}

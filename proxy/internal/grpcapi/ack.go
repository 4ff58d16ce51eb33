package grpcapi

// What a consumer does with a message that it has received: AckMessage,
// ChangeInvisibleDuration and ForwardMessageToDeadLetterQueue.

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/renewal"
)

// acksAtOnce is how many of one call's acks wait together, for a broker or its disk.
const acksAtOnce = 32

// settle runs op on the newest handle of a message, and ends its renewal if op succeeds.
// An expired handle is refused, since its message is on its way to another consumer.
func (a *API) settle(c *call, of backend.Subscription, text string, op func(backend.Broker, messaging.Handle) error) error {
	given, err := messaging.ParseHandle(text)
	if err != nil {
		return messaging.Errorf(messaging.Code_INVALID_RECEIPT_HANDLE, "%v", err)
	}
	a.sessions.Settled(c.identity())
	return a.renewals.Settle(renewal.Message{Group: of.Group, Topic: of.Topic, Handle: given}, func(newest messaging.Handle) error {
		if late := time.Since(newest.Expiry()); late > 0 {
			return messaging.Errorf(messaging.Code_INVALID_RECEIPT_HANDLE, "the receipt handle expired %v ago, and the message will be delivered again", late.Round(time.Millisecond))
		}
		broker, err := a.directory.Broker(c.ctx, of.Topic, newest.Broker)
		if err != nil {
			return err
		}
		err = op(broker, newest)
		if err != nil {
			a.directory.Failed(of.Topic, newest.Broker, err)
		}
		return err
	})
}

func (a *API) ack(c *call, req *messaging.AckMessageRequest, resp *messaging.AckMessageResponse) error {
	of, err := c.allowToConsume(req.Group, req.Topic)
	if err != nil {
		return err
	}
	if len(req.Entries) == 0 || len(req.Entries) > maxBatch {
		return messaging.Errorf(messaging.Code_BAD_REQUEST, "the request has %d acks, and must have 1 to %d", len(req.Entries), maxBatch)
	}
	resp.Entries = make([]*messaging.AckMessageResultEntry, len(req.Entries))
	if len(req.Entries) == 1 {
		resp.Entries[0] = a.ackOne(c, of, req.Entries[0])
	} else {
		var all errgroup.Group
		all.SetLimit(acksAtOnce)
		for i, entry := range req.Entries {
			all.Go(func() error {
				resp.Entries[i] = a.ackOne(c, of, entry)
				return nil
			})
		}
		_ = all.Wait() // the entries have the errors
	}
	resp.Status = overall(resp.Entries)
	return nil
}

func (a *API) ackOne(c *call, of backend.Subscription, entry *messaging.AckMessageEntry) *messaging.AckMessageResultEntry {
	var err error
	if entry.GetLiteTopic() != "" {
		err = errLite()
	} else {
		err = a.settle(c, of, entry.ReceiptHandle, func(broker backend.Broker, h messaging.Handle) error { return broker.Ack(c.ctx, of, h) })
	}
	return &messaging.AckMessageResultEntry{MessageId: entry.MessageId, ReceiptHandle: entry.ReceiptHandle, Status: statusOf(err)}
}

func (a *API) changeInvisibility(c *call, req *messaging.ChangeInvisibleDurationRequest, resp *messaging.ChangeInvisibleDurationResponse) error {
	of, err := c.allowToConsume(req.Group, req.Topic)
	if err != nil {
		return err
	}
	if req.GetLiteTopic() != "" {
		return errLite()
	}
	invisible := req.InvisibleDuration.AsDuration()
	if err := a.checkInvisibility(invisible, 0); err != nil {
		return err
	}
	resp.ReceiptHandle = req.ReceiptHandle // some SDKs keep the reply's handle even after a failure
	return a.settle(c, of, req.ReceiptHandle, func(broker backend.Broker, h messaging.Handle) error {
		next, err := broker.ChangeInvisibility(c.ctx, of, h, invisible, req.GetSuspend())
		if err == nil {
			resp.ReceiptHandle = next.String()
		}
		return err
	})
}

// change is the renewal.Change of the proxy's own changes.
func (a *API) change(ctx context.Context, m renewal.Message, invisible time.Duration, suspend bool) (messaging.Handle, error) {
	broker, err := a.directory.Broker(ctx, m.Topic, m.Handle.Broker)
	if err != nil {
		return messaging.Handle{}, err
	}
	next, err := broker.ChangeInvisibility(ctx, backend.Subscription{Group: m.Group, Topic: m.Topic}, m.Handle, invisible, suspend)
	if err != nil {
		a.directory.Failed(m.Topic, m.Handle.Broker, err)
	}
	return next, err
}

func (a *API) forwardToDeadLetters(c *call, req *messaging.ForwardMessageToDeadLetterQueueRequest, _ *messaging.ForwardMessageToDeadLetterQueueResponse) error {
	of, err := c.allowToConsume(req.Group, req.Topic)
	if err != nil {
		return err
	}
	if req.GetLiteTopic() != "" {
		return errLite()
	}
	return a.settle(c, of, req.ReceiptHandle, func(broker backend.Broker, h messaging.Handle) error {
		// The handle is the caller's word, and could name any message of the log.
		mismatch := messaging.Errorf(messaging.Code_INVALID_RECEIPT_HANDLE, "the receipt handle does not name a message that group %s has from topic %s", of.Group, of.Topic)
		if h.LogOffset < 0 {
			return mismatch
		}
		stored, err := broker.View(c.ctx, h.LogOffset)
		if err != nil {
			return err
		}
		if stored.Topic != h.StoredTopic(of.Topic, of.Group) || stored.Queue != h.Queue || stored.QueueOffset != h.Offset {
			return mismatch
		}
		return deadLetter(c.ctx, broker, of, h)
	})
}

// deadLetter acknowledges a message only once its copy is safe.
func deadLetter(ctx context.Context, broker backend.Broker, of backend.Subscription, h messaging.Handle) error {
	if err := broker.DeadLetter(ctx, of, h.LogOffset); err != nil {
		return err
	}
	return broker.Ack(ctx, of, h)
}

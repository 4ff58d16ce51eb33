package proxyapi

import (
	"context"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// poll is a core.Poll with a client of its own, so that it can be dropped alone.
type poll struct {
	core.Poll
	client core.Client
	woken  chan bool
}

// Wake implements core.Waker.
func (p *poll) Wake(stopping bool) { p.woken <- stopping }

// poll makes attempts until one is not held.
func (b *Backend) poll(ctx context.Context, want *backend.Pop, notifyOnly bool) (result core.PollResult, err error) {
	p := &poll{client: core.Client{Peer: b.nobody.Peer}, woken: make(chan bool, 1)}
	p.Poll = core.Poll{
		Request: pop.Request{
			Key: offsets.Key{Topic: want.Topic, Group: want.Group}, Queue: -1,
			MaxCount: want.MaxCount, InvisibleMillis: want.Invisible.Milliseconds(), Ordered: want.Ordered, AttemptID: want.AttemptID,
		},
		NotifyOnly: notifyOnly, Filter: core.Expression{Type: want.FilterType, Text: want.Filter}, PollMillis: want.Wait.Milliseconds(), Waker: p,
	}
	c := &core.Caller{Client: &p.client, Request: protocol.PopMessage}
	err = b.asMaster(c, func(c *core.Caller) (err error) {
		result, err = b.core.Popper.Poll(c, &p.Poll)
		return err
	})
	for err == nil && result.Status == core.PollHeld {
		select {
		case <-ctx.Done():
			b.core.Members.Disconnect(&p.client)
			b.core.Popper.AbandonPoll(&p.Poll) // it may just have been woken
			return core.PollResult{}, ctx.Err()
		case stopping := <-p.woken:
			if stopping {
				return core.PollResult{}, core.Stopping()
			}
		}
		err = b.asMaster(c, func(*core.Caller) (err error) {
			result, err = b.core.Popper.ResumePoll(&p.Poll)
			return err
		})
	}
	return outcomeOf(result, err)
}

// outcomeOf turns a poll's last attempt into what a proxy expects. An attempt that a busy
// machine makes after the poll's time has found nothing, and is no failure.
func outcomeOf(result core.PollResult, err error) (core.PollResult, error) {
	switch {
	case err != nil && protocol.ErrorResponse(err).Code == protocol.PollingTimeout:
		return core.PollResult{Status: core.PollEmpty}, nil
	case err == nil && result.Status == core.PollFull:
		return result, protocol.Errorf(protocol.PollingFull, "the broker holds as many waiting pops as popPollingSize and maxPopPollingSize allow")
	}
	return result, err
}

// Await implements backend.Broker.
func (b *Backend) Await(ctx context.Context, want *backend.Pop) (bool, error) {
	result, err := b.poll(ctx, want, true)
	return err == nil && result.Status == core.PollFound, err
}

// Pop implements backend.Broker.
func (b *Backend) Pop(ctx context.Context, want *backend.Pop) ([]backend.Popped, error) {
	result, err := b.poll(ctx, want, false)
	if err != nil || result.Count == 0 {
		return nil, err
	}
	records, err := allOf(&result.Records)
	if err != nil {
		return nil, err
	}
	popped := make([]backend.Popped, 0, len(records))
	for i, taken := range result.Queues {
		for _, offset := range taken.Offsets {
			m := backend.Popped{Record: records[len(popped)]}
			m.Handle = messaging.Handle{
				Start: taken.Start, PopTime: result.PopTime, InvisibleMillis: result.InvisibleMillis, ReviveQueue: result.ReviveQueue,
				RetryTopic: int32(taken.RetryMark), Broker: b.cfg.BrokerName, Queue: taken.Queue, Offset: offset, LogOffset: m.LogOffset,
			}
			if want.Ordered {
				countRepeats(&m, result.OrderCounts[i].Repeats)
			}
			popped = append(popped, m)
		}
	}
	return popped, nil
}

func countRepeats(m *backend.Popped, repeats []pop.Repeat) {
	for _, repeat := range repeats {
		if repeat.Offset == m.Handle.Offset && repeat.Times > 0 {
			m.ReconsumeTimes = repeat.Times
		}
	}
}

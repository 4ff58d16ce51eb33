package history

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

// retry is the pause after a failure.
const retry = 100 * time.Millisecond

// Traffic is clients that send and consume until it is stopped.
//
// Beside the senders that follow the route, each broker has its own, and its own
// consumers, which stay with it whatever its role: a deposed master is always asked to
// acknowledge and to show what it must not.
type Traffic struct {
	group   *Group
	pace    time.Duration
	stop    context.CancelFunc
	clients sync.WaitGroup

	mu          sync.Mutex
	history     History
	lastFailure error // of a routed send
	lastRouted  Event // At is when its send began
}

// Start begins traffic in which each sender pauses for pace between messages.
func (g *Group) Start(ctx context.Context, pace time.Duration) *Traffic {
	ctx, stop := context.WithCancel(ctx)
	t := &Traffic{group: g, pace: pace, stop: stop, history: History{Tried: map[string]bool{}}}
	for queue := range int32(queues) {
		t.clients.Go(func() { t.sendByRoute(ctx, queue) })
		for _, broker := range g.Brokers {
			t.clients.Go(func() { t.sendTo(ctx, broker, queue) })
			t.clients.Go(func() { t.consume(ctx, broker, queue) })
		}
	}
	return t
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// send records a message as acknowledged only on SEND_OK. Any other may or may not be stored.
func (t *Traffic) send(ctx context.Context, broker string, queue int32) (Event, error) {
	t.mu.Lock()
	// All have one size, so logs that part ways keep their records in step, and nothing
	// but the bodies gives them away.
	text := fmt.Sprintf("message %09d", len(t.history.Tried))
	t.history.Tried[text] = true
	t.mu.Unlock()

	h := header.Send{
		ProducerGroup: []byte("history"), Topic: []byte(t.group.Topic), DefaultTopic: []byte("TBW102"), DefaultQueues: queues,
		Queue: queue, BornTime: time.Now().UnixMilli(),
	}
	resp, err := t.group.call(ctx, broker, protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte(text))
	var receipt header.SendReply
	if err == nil {
		err = header.Decode(resp.Fields, &receipt)
	}
	if err != nil {
		return Event{}, err
	}
	e := Event{Place{receipt.Queue, receipt.QueueOffset}, text, broker, time.Now()}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.history.Acked = append(t.history.Acked, e)
	return e, nil
}

func (t *Traffic) sendTo(ctx context.Context, broker string, queue int32) {
	for wait := t.pace; pause(ctx, wait); {
		wait = t.pace
		if _, err := t.send(ctx, broker, queue); err != nil {
			wait = max(retry, t.pace)
		}
	}
}

func (t *Traffic) sendByRoute(ctx context.Context, queue int32) {
	master, routed := "", time.Now()
	for wait := t.pace; pause(ctx, wait); {
		var e Event
		var err error
		began := time.Now()
		if master == "" || began.Sub(routed) >= time.Second { // a former master passes sends on, and fails none
			master, err = t.group.Routed(ctx)
			routed = began
		}
		if err == nil {
			e, err = t.send(ctx, master, queue)
		}
		t.mu.Lock()
		if e.At, wait = began, t.pace; err == nil {
			t.lastRouted = e
		} else {
			t.lastFailure, master, wait = err, "", retry
		}
		t.mu.Unlock()
	}
}

// consume goes back a little after a failure, where a log would have been cut.
func (t *Traffic) consume(ctx context.Context, broker string, queue int32) {
	seen := map[Place]string{}
	for at, failed := (Place{Queue: queue}), false; pause(ctx, t.pace); {
		events, err := t.group.pull(ctx, broker, at, time.Second)
		if err != nil {
			if !failed {
				at.Offset = max(0, at.Offset-32)
			}
			failed = true
			pause(ctx, retry)
			continue
		}
		at.Offset, failed = at.Offset+int64(len(events)), false
		events = slices.DeleteFunc(events, func(e Event) bool { return seen[e.Place] == e.Body })
		for _, e := range events {
			seen[e.Place] = e.Body
		}
		t.mu.Lock()
		t.history.Consumed = append(t.history.Consumed, events...)
		t.mu.Unlock()
	}
}

// FlowsSince returns the broker that has acknowledged a routed send which began after
// that time, or why there is none.
func (t *Traffic) FlowsSince(since time.Time) (broker string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.lastRouted.At.After(since) {
		return "", fmt.Errorf("no send has been acknowledged; the last failure: %v", t.lastFailure) //nolint:errorlint // it may be nil
	}
	return t.lastRouted.Broker, nil
}

// Acked returns the sends that have been acknowledged so far.
func (t *Traffic) Acked() []Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.history.Acked)
}

// Stop ends the clients, and returns what they saw. It may be repeated.
func (t *Traffic) Stop() History {
	t.stop()
	t.clients.Wait()
	return t.history
}

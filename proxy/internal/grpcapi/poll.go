package grpcapi

// The waiting of a receive.
//
// A simple consumer asks one broker at a time, and would wait out its time on an empty one
// while another has messages. So where a topic has several, its receive pops each in turn
// without waiting, and then waits for word from any. A handle names its broker, so the SDK
// need not know.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/directory"
)

const (
	// retryPause is between attempts on a broker that is away, or a topic that is not there yet.
	retryPause = 250 * time.Millisecond
	// watchPause is between two waits for word, so that a false one cannot make a receive spin.
	watchPause = 20 * time.Millisecond
	// brokerMargin is about how much earlier than asked a broker ends a wait.
	brokerMargin = 100 * time.Millisecond
)

// poll returns a receive's messages, or none when its time is up. It waits out a broker's
// restart, and reports an outage only if that lasts.
func (a *API) poll(r *receive) ([]backend.Popped, error) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	defer context.AfterFunc(a.serving, cancel)()
	for round := 0; ; round++ {
		brokers, err := a.brokersOf(ctx, r)
		var popped []backend.Popped
		if err == nil {
			popped, err = a.popAny(ctx, r, brokers)
		}
		left := time.Until(r.until)
		switch {
		case len(popped) > 0:
			return popped, nil
		case ctx.Err() != nil:
			return nil, nil
		case left < brokerMargin, err != nil && !directory.IsOutage(err):
			return nil, err
		case err != nil, len(brokers) == 0:
			pause(ctx, min(left, retryPause))
		case len(brokers) == 1: // its pop has waited, and found only what was sifted out
			pause(ctx, min(left, time.Duration(round)*time.Millisecond))
		default:
			pause(ctx, min(left, time.Duration(min(round, 1))*watchPause))
			a.awaitAny(ctx, r, brokers)
		}
		if err := a.checkAgain(r); err != nil {
			return nil, err
		}
	}
}

// checkAgain is for a receive that has waited. Its user may have lost a right meanwhile, or a
// broker may have restarted with access control on.
func (a *API) checkAgain(r *receive) error {
	if err := a.authenticate(r.call, "ReceiveMessage"); err != nil {
		return err
	}
	return r.allow(backend.Sub, r.pop.Topic, r.pop.Group)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// brokersOf lists the brokers that a receive reads, from the one that it named on. A topic
// that its first send has yet to create has none.
func (a *API) brokersOf(ctx context.Context, r *receive) ([]string, error) {
	route, err := a.directory.Route(ctx, r.pop.Topic)
	if err != nil || route.Missing {
		return nil, err
	}
	isNamed := func(q body.QueueData) bool { return q.BrokerName == r.attempt.Broker }
	named := slices.IndexFunc(route.Readable, isNamed)
	switch {
	case r.isPush && slices.ContainsFunc(route.Queues, isNamed):
		return []string{r.attempt.Broker}, nil
	case len(route.Readable) == 0 && slices.ContainsFunc(route.Queues, func(q body.QueueData) bool { return route.Master(q.BrokerName) == "" }):
		return nil, protocol.Errorf(protocol.ServiceNotAvailable, "topic %s has no master to read from", r.pop.Topic)
	case len(route.Readable) == 0:
		return nil, messaging.Errorf(messaging.Code_FORBIDDEN, "topic %s has no queue with the read permission", r.pop.Topic)
	}
	names := make([]string, len(route.Readable))
	for i := range names {
		names[i] = route.Readable[(max(named, 0)+i)%len(names)].BrokerName
	}
	return names, nil
}

// popAny returns the messages of the first broker that has some. It fails if a broker
// refuses the receive, or if all are away.
func (a *API) popAny(ctx context.Context, r *receive, brokers []string) ([]backend.Popped, error) {
	var wait time.Duration
	if len(brokers) == 1 {
		wait = max(time.Until(r.until), 0)
	}
	var refusal, outage error
	answered := false
	for _, name := range a.directory.Sound(brokers) {
		popped, err := a.popFrom(ctx, r, name, wait)
		switch {
		case len(popped) > 0, ctx.Err() != nil:
			return popped, ctx.Err()
		case err == nil:
			answered = true
			continue
		case directory.IsOutage(err):
			outage = err
		default:
			refusal = err
		}
		a.directory.Failed(r.pop.Topic, name, err)
	}
	if answered {
		return nil, refusal
	}
	return nil, cmp.Or(refusal, outage)
}

// popOn returns a broker, and a receive's pop as it is on that broker.
func (a *API) popOn(ctx context.Context, pop backend.Pop, name string) (backend.Broker, *backend.Pop, body.GroupConfig, error) {
	broker, err := a.directory.Broker(ctx, pop.Topic, name)
	if err != nil {
		return nil, nil, body.GroupConfig{}, err
	}
	group, err := a.directory.GroupOn(ctx, broker, name, pop.Group)
	pop.Ordered = group.ConsumeMessageOrderly
	return broker, &pop, group, err
}

func (a *API) popFrom(ctx context.Context, r *receive, name string, wait time.Duration) ([]backend.Popped, error) {
	broker, pop, group, err := a.popOn(ctx, r.pop, name)
	if err != nil {
		return nil, err
	}
	pop.Wait = wait
	popped, err := broker.Pop(ctx, pop)
	if directory.IsOutage(err) {
		a.directory.DoubtGroup(broker, name, pop.Group)
	}
	return a.sift(context.WithoutCancel(ctx), r, broker, &group, popped), err
}

// awaitAny waits until one of some brokers may have a message, or a receive's time is up.
// A broker cannot be told that a wait is over, so all receives share one for each broker.
func (a *API) awaitAny(ctx context.Context, r *receive, brokers []string) {
	ctx, cancel := context.WithDeadline(ctx, r.until)
	defer cancel()
	watch := backend.Pop{Subscription: r.pop.Subscription, Wait: a.cfg.MaxLongPolling}
	for _, name := range brokers {
		word := a.watches.DoChan(watch.Group+" "+watch.Topic+" "+name, func() (any, error) {
			a.watch(watch, name)
			return nil, nil
		})
		go func() {
			select {
			case <-word:
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	<-ctx.Done()
}

// watch returns when a broker may have a message, or after a while.
func (a *API) watch(pop backend.Pop, name string) {
	broker, watch, _, err := a.popOn(a.serving, pop, name)
	found := false
	if err == nil {
		found, err = broker.Await(a.serving, watch)
	}
	if err != nil {
		a.directory.Failed(pop.Topic, name, err)
	}
	if !found { // it may have had no room for the wait
		pause(a.serving, retryPause)
	}
}

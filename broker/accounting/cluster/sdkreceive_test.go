package cluster

// gRPC consumers: simple ones and push ones, in groups that are ordered or not.

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/broker/accounting/internal/sdk"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// An sdkKind is the gRPC consumer that a group runs, if any. Its style says whether it is ordered.
type sdkKind string

const (
	simpleConsumer sdkKind = " behind a gRPC simple consumer"
	pushConsumer   sdkKind = " behind a gRPC push consumer"
)

const (
	receiveTime = 5 * time.Second
	// sdkRetries is the retryMaxTimes of a gRPC group, after which the proxy makes a dead letter.
	sdkRetries = 2
	// renewedFor is the longest that a proxy keeps a message hidden, in place of three hours.
	renewedFor = 3 * time.Minute
)

// chooseSDK gives a group only mainTopic, since a gRPC consumer always asks to start at a topic's end.
func (w *world) chooseSDK(g *group) {
	g.sdk, g.style = pick(w, simpleConsumer, pushConsumer, pushConsumer), pick(w, popping, popping, poppingInOrder)
	g.topics, g.deletable = []string{mainTopic}, false
}

func (a *actor) receiveForEver(g *group) {
	wants := &sdk.Consumer{Group: g.name, Broker: brokerName, Push: g.sdk == pushConsumer, Topics: g.topics}
	wants.FilterType, wants.Filter = g.filter(mainTopic)
	c := a.newSDKClient(g.name, wants.Settings(), func(*sdk.Check) {})
	for {
		request := wants.Receive(mainTopic, pick[int32](a.world, 4, 32), time.Duration(a.invisibility())*time.Millisecond, receiveTime)
		var messages []*messaging.Message
		r := a.invoke(c, receiveTime+callTimeout, func(ctx context.Context, conn *sdk.Conn) (status *messaging.Status) {
			status, messages = conn.Receive(ctx, request)
			return status
		})
		if r.status.GetCode() != messaging.Code_MESSAGE_NOT_FOUND {
			a.logf("%s: receives: %v", g.name, r)
		}
		if !r.ok() {
			a.sleep(time.Second)
			continue
		}
		records := make([]message.Record, len(messages))
		for i, m := range messages {
			var err error
			records[i], err = sdk.Record(m, g.name)
			a.must(err)
		}
		deliveries := a.take(g, r, records)
		work := func(a *actor, i int) bool { return a.handle(c, g, deliveries[i], messages[i]) }
		for i := range deliveries {
			if g.style == popping {
				a.spawn(func(a *actor) { work(a, i) })
			} else if !work(a, i) {
				break
			}
		}
		if a.slips(3) {
			a.sleepUpTo(backOff)
		}
	}
}

// handle works on a message, and reports whether an ordered consumer may go on to the next.
func (a *actor) handle(c *sdkClient, g *group, d delivery, m *messaging.Message) (goesOn bool) {
	if a.slips(5) {
		a.sleepUpTo(4 * time.Second)
	}
	if g.sdk == pushConsumer {
		a.consumePushed(c, g, d, m)
		return true
	}
	if a.slips(8) {
		a.hideAtProxy(c, g, d, m, time.Duration(a.invisibility())*time.Millisecond)
	}
	if a.slips(6) || isPoison(d) && !a.calm {
		a.logf("%s: drops %v", g.name, d.entry)
		return false
	}
	a.ackAtProxy(c, g, d, m)
	return true
}

// isPoison picks the messages that a gRPC consumer always fails.
func isPoison(d delivery) bool { return d.id%12 == 0 }

// consumePushed repeats each call until the proxy takes it or says that the handle has expired, as the SDKs do.
func (a *actor) consumePushed(c *sdkClient, g *group, d delivery, m *messaging.Message) {
	switch {
	case a.slowPops && a.slips(8):
		a.sleepUntil(a.reckoning, time.Minute)
		a.sleep(max(0, 65*time.Second-time.Since(g.handed[d.position])))
		a.count("messages that a push consumer held for over 60 s")
	case !a.slowPops && a.slips(12): // past its first renewal
		a.sleep(8*time.Second + a.upTo(8*time.Second))
	}
	settle := a.ackAtProxy
	if fails := a.slips(8) || isPoison(d) && !a.calm; fails && g.style == poppingInOrder {
		settle = a.giveUp
	} else if fails {
		settle = func(c *sdkClient, g *group, d delivery, m *messaging.Message) answer {
			return a.hideAtProxy(c, g, d, m, time.Second)
		}
	}
	for r := settle(c, g, d, m); !r.ok() && r.status.GetCode() != messaging.Code_INVALID_RECEIPT_HANDLE; r = settle(c, g, d, m) {
		a.sleep(time.Second)
	}
}

func (a *actor) ackAtProxy(c *sdkClient, g *group, d delivery, m *messaging.Message) answer {
	g.consumed[d.sent] = true
	r := a.invoke(c, callTimeout, func(ctx context.Context, conn *sdk.Conn) *messaging.Status { return conn.Ack(ctx, g.name, m) })
	a.logf("%s: acks %v: %v", g.name, d.entry, r)
	return r
}

func (a *actor) hideAtProxy(c *sdkClient, g *group, d delivery, m *messaging.Message, invisible time.Duration) answer {
	r := a.invoke(c, callTimeout, func(ctx context.Context, conn *sdk.Conn) *messaging.Status {
		return conn.Hide(ctx, g.name, m, invisible)
	})
	a.logf("%s: hides %v for %v: %v", g.name, d.entry, invisible, r)
	return r
}

// giveUp does not count the message as consumed, so only its dead letter accounts for it.
func (a *actor) giveUp(c *sdkClient, g *group, d delivery, m *messaging.Message) answer {
	r := a.invoke(c, callTimeout, func(ctx context.Context, conn *sdk.Conn) *messaging.Status { return conn.GiveUp(ctx, g.name, m) })
	a.logf("%s: gives up on %v: %v", g.name, d.entry, r)
	g.sendBacks[d.sent] = append(g.sendBacks[d.sent], r)
	a.count("dead letters that a gRPC consumer asked for")
	return r
}

package accounting

// gRPC consumers: simple ones and push ones, in groups that are ordered or not.

import (
	"context"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/accounting/internal/sdk"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

const (
	// sdkRetries is the retryMaxTimes of a gRPC group, after which the proxy makes a dead letter.
	sdkRetries = 2
	// These are the defaults of defaultInvisibleTimeMills, and of channelExpiredTimeout with the time to notice it.
	pushInvisibility, silenceLimit = time.Minute, 130 * time.Second
)

// A receiver is a POP consumer behind the proxy.
//
// The proxy renews what a push consumer holds, so such a message must not return while the
// consumer lives. Once that has vanished, the message must return within silenceLimit. Where
// a fault may have kept the proxy from the broker, it may return at once, or only when its
// last renewal has run out.
type receiver struct {
	popper
	sdk    *sdkPeer
	wants  sdk.Consumer
	inHand []*parcel
	// dropped are those of a push consumer that has vanished.
	dropped []*parcel
	sifted  map[*entry]*wait // the returns of those that have had their last attempt
	// hasSettings says that the group is not one that the broker would make by itself.
	hasSettings bool
	empty       int // the receives that found nothing at emptyAt
	emptyAt     time.Time
}

// A parcel is a lease, with the message that has its receipt handle.
type parcel struct {
	lease
	message     *messaging.Message
	since, busy time.Time // when it came, and until when the listener works on it
	back        time.Time // by when it returns, once it is dropped
}

// lastRenewalEnd allows for the renewals until the proxy misses the consumer. Each is for at most
// three times as long as the message has been held, and for no more than an hour.
func (p *parcel) lastRenewalEnd() time.Time {
	return time.Now().Add(silenceLimit + min(3*time.Since(p.since), time.Hour))
}

func newReceiver(g *group, push bool) *receiver {
	c := &receiver{popper: popper{group: g}, wants: sdk.Consumer{Group: g.name, Broker: brokerName, Push: push, Topics: g.topics}}
	c.sifted = map[*entry]*wait{}
	c.wants.FilterType, c.wants.Filter = g.filter(g.topics[0])
	c.sdk = &sdkPeer{w: g.w, name: g.name, settings: c.wants.Settings(), checked: func(*sdk.Check) {}}
	g.fromLatest = true // the proxy always asks for that
	return c
}

func (c *receiver) forget() {
	c.sdk.hangUp()
	c.sdk.lives++
	c.sdk.lastBeat = time.Time{}
	if c.wants.Push {
		for _, p := range c.inHand {
			c.w.count("messages that a push consumer vanished with")
			c.returnsBy(p, time.Now().Add(silenceLimit))
		}
		c.dropped = append(c.dropped, c.inHand...)
	}
	c.inHand = nil
}

// returnsBy lets a message that was renewed return from now on, and gives it until a time at least.
func (c *receiver) returnsBy(p *parcel, at time.Time) {
	p.back = later(p.back, at.Add(lateness))
	if p.wait == nil {
		c.blocked = later(c.blocked, p.back)
		return
	}
	p.wait.due, p.wait.deadline = earlier(p.wait.due, time.Now()), p.back
}

// doubtRenewals is for the start and the end of a time in which the proxy cannot change a message's invisibility.
func (w *world) doubtRenewals() {
	for _, g := range w.groups {
		c, is := g.consumer.(*receiver)
		if !is || !c.wants.Push {
			continue
		}
		for _, p := range c.inHand {
			if p.wait != nil {
				p.wait.due = earlier(p.wait.due, time.Now())
			}
		}
		c.dropped = slices.DeleteFunc(c.dropped, func(p *parcel) bool {
			return g.has(p.entry, done) && (p.wait == nil || !p.wait.pending())
		})
		for _, p := range c.dropped {
			c.returnsBy(p, time.Now().Add(silenceLimit))
			if !w.calm { // in which the proxy loses none of what it knows
				c.returnsBy(p, p.lastRenewalEnd())
			}
		}
	}
}

func (c *receiver) act() (busy bool) {
	w := c.w
	if !c.hasSettings || c.absent {
		w.putGroup(c.group, true)
		c.hasSettings, c.absent = !w.server.crashed(), c.absent && w.server.crashed()
	}
	for _, name := range c.topics {
		if t := w.topics[name]; t != nil && !w.slips(4) {
			busy = c.receiveFrom(t) || busy
		}
	}
	for _, p := range slices.Clone(c.inHand) {
		busy = true
		if !slices.Contains(c.inHand, p) || w.slips(5) || !w.calm && time.Now().Before(p.busy) { // it is still at work
			continue
		}
		if c.settle(p) {
			c.inHand = slices.DeleteFunc(c.inHand, func(other *parcel) bool { return other == p })
		}
	}
	return busy
}

func (c *receiver) receiveFrom(t *topic) (busy bool) {
	w, r := c.w, c.w.reading(c.group, t)
	invisible := pushInvisibility
	if !c.wants.Push {
		invisible = c.invisibility()
	}
	asked := r.cursors[:t.read]
	for _, at := range asked {
		if w.mayStartLate(at) {
			at.allow(start, at.queue.end())
		}
	}
	c.expectSifting(t, invisible)
	request := c.wants.Receive(t.name, pick(w, []int32{1, 4, 32}), invisible, 0)
	var messages []*messaging.Message
	a := c.sdk.call(func(ctx context.Context, conn *sdk.Conn) (status *messaging.Status) {
		status, messages = conn.Receive(ctx, request)
		return status
	})
	w.logf("%s: receives from %s for %v: %v", c.name, t.name, invisible, a)
	// A proxy that has no route yet says that there is no message, and does not ask the broker.
	answered := a.ok() || a.heard && a.status.Code == messaging.Code_MESSAGE_NOT_FOUND && w.routesAreSettled()
	if answered {
		r.join()
	}
	w.observe()
	for _, at := range asked {
		at.unplaced = at.unplaced && !answered
	}
	for _, m := range messages {
		record, err := sdk.Record(m, c.name)
		w.must(err)
		for _, d := range c.take(a, []message.Record{record}) {
			c.hold(d, m, invisible, a.heard)
		}
	}
	if c.wants.Push && a.ok() { // the next receive follows at once, and so shows the proxy that the reply has come
		c.receiveFrom(t)
	}
	if w.calm && answered && len(messages) == 0 { // a filter looks only so far at a time, and no reply says so
		return slices.ContainsFunc(asked, func(at *cursor) bool { return len(at.unread()) > 0 }) && c.mayLookFurther()
	}
	return !a.heard || len(messages) > 0
}

// mayLookFurther is true of the first few empty receives in one instant.
func (c *receiver) mayLookFurther() bool {
	if !c.emptyAt.Equal(time.Now()) {
		c.empty, c.emptyAt = 0, time.Now()
	}
	c.empty++
	return c.empty < 8
}

func (c *receiver) hold(d *delivery, m *messaging.Message, invisible time.Duration, heard bool) {
	w := c.w
	p := &parcel{lease: lease{entry: d.entry}, message: m, since: time.Now()}
	w.logf("  got: %v, at attempt %d", d.entry, m.SystemProperties.GetDeliveryAttempt())
	if d.record.ReconsumeTimes > sdkRetries && len(deadLetterPrefix+c.name) <= message.MaxTopicV2 {
		w.failf("group %s got %v, which has had all its attempts", c.name, d.entry)
	}
	if d.record.ReconsumeTimes == sdkRetries {
		w.expectRetry(c.group, d.entry, byDeadLetter, 0)
	}
	c.hide(&p.lease, invisible, heard)
	if !heard {
		return
	}
	w.checkPassed(c.cursorOf(d.entry), d.offset)
	c.inHand = append(c.inHand, p)
	if !c.wants.Push {
		return
	}
	for _, other := range c.inHand {
		if other != p && other.entry == p.entry && other.wait != nil { // after a reset, the proxy renews only the newer delivery
			other.wait.due = time.Now()
		}
	}
	if w.slips(6) {
		p.busy = time.Now().Add(pick(w, []time.Duration{65, 65, 130}) * time.Second)
	}
	if p.wait != nil {
		p.wait.due, p.wait.deadline = time.Now().Add(never), time.Now().Add(never)
	}
}

// expectSifting is for the messages that have had their last attempt. The proxy pops such a one,
// and does not show it. If it then fails to store the dead letter, the message returns.
func (c *receiver) expectSifting(t *topic, invisible time.Duration) {
	for _, r := range c.w.readings {
		if r.group != c.group {
			continue
		}
		for _, at := range r.cursors {
			for _, e := range at.queue.entries {
				if e.source == t && e.owner == c.group && e.retries > sdkRetries && at.marks[e.offset]&done == 0 {
					at.marks[e.offset] |= handed
					c.expectSifted(e, invisible)
				}
			}
		}
	}
}

func (c *receiver) expectSifted(e *entry, invisible time.Duration) {
	x := c.sifted[e]
	if x == nil {
		c.w.expectRetry(c.group, e, byDeadLetter, 0)
		x = c.w.expectRetry(c.group, e, byPop, 0)
		c.sifted[e] = x
	}
	if !c.w.calm { // or else nothing fails
		x.deadline = later(x.deadline, time.Now().Add(invisible+lateness))
	}
}

// settle reports whether the consumer is rid of a message.
func (c *receiver) settle(p *parcel) bool {
	w, fails := c.w, c.w.slips(3) || p.id%8 == 0 && !c.w.calm
	if !c.wants.Push {
		switch {
		case w.slips(6):
			c.hideAtProxy(p, c.invisibility())
			return false
		case !fails:
			c.ackAtProxy(p)
		}
		return true
	}
	var a answer
	switch {
	case !fails:
		a = c.ackAtProxy(p)
	case c.style == poppingInOrder:
		a = c.giveUp(p)
	default:
		a = c.hideAtProxy(p, pick(w, []time.Duration{1, 5, 10})*time.Second)
	}
	if a.ok() && time.Since(p.since) > pushInvisibility {
		w.count("messages that a push consumer held for over 60 s")
	}
	if a.heard && a.status.Code == messaging.Code_INVALID_RECEIPT_HANDLE {
		if p.wait != nil && p.wait.pending() && time.Now().Before(p.wait.due) {
			w.failf("the handle of %v is refused, although its consumer has held it all the time", p.entry)
		}
		c.returnsBy(p, p.lastRenewalEnd())
		c.dropped = append(c.dropped, p)
		return true
	}
	if w.calm && !a.ok() { // an SDK would try for ever, as after its topic's deletion
		c.stopConsumer()
	}
	return a.ok()
}

func (c *receiver) ackAtProxy(p *parcel) answer {
	a := c.sdk.call(func(ctx context.Context, conn *sdk.Conn) *messaging.Status { return conn.Ack(ctx, c.name, p.message) })
	if c.wants.Push && p.wait != nil && (a.ok() || !a.heard) { // the renewals have ended, and a crash may yet undo the ack
		p.wait.due, p.wait.deadline = time.Now(), time.Now()
	}
	c.noteAck(&p.lease, a)
	return a
}

func (c *receiver) hideAtProxy(p *parcel, length time.Duration) answer {
	a := c.sdk.call(func(ctx context.Context, conn *sdk.Conn) *messaging.Status {
		return conn.Hide(ctx, c.name, p.message, length)
	})
	old := p.wait
	c.noteChange(&p.lease, length, a)
	if c.wants.Push && old != p.wait {
		old.due, old.deadline = earlier(old.due, p.wait.due), time.Now()
	}
	c.w.observe()
	return a
}

// giveUp does not count the message as consumed, so only its dead letter accounts for it.
func (c *receiver) giveUp(p *parcel) answer {
	x := c.w.expectRetry(c.group, p.entry, byDeadLetter, 0)
	a := c.sdk.call(func(ctx context.Context, conn *sdk.Conn) *messaging.Status {
		return conn.GiveUp(ctx, c.name, p.message)
	})
	c.w.logf("%s: gives up on %v: %v", c.name, p.entry, a)
	x.owed = a.ok()
	c.w.observe()
	return a
}

package cluster

// The operator moves groups in mainTopic: by a reset, or by a copy of another group's offsets.

import (
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// A move is an operator's try to put a group at an offset.
type move struct {
	place
	began time.Time
	// skips says that the group may pass over the messages before the offset.
	skips bool
	// repeats says that the move was acknowledged, so that the group must be given every
	// message from the offset on, even those that it has had.
	repeats bool
}

// resetOffsets moves a group to an offset, which may be forward, or back to a time.
func (a *actor) resetOffsets() {
	g := a.groups[a.random.IntN(2)]
	if a.oneIn(2) {
		a.killConsumer(g)
	}
	h := &header.ResetOffset{Group: g.name, Topic: mainTopic, Time: a.began.Add(a.upTo(time.Since(a.began))).UnixMilli()}
	if a.oneIn(2) {
		q := queueName{mainTopic, a.random.Int32N(2)}
		r := a.administer(request(protocol.GetMaxOffset, &header.Queue{Topic: q.topic, ID: q.id}, nil))
		if !r.ok() {
			return
		}
		h.Queue, h.Offset = header.Some(q.id), header.Some(a.random.Int64N(a.offsetIn(r)+1))
		g.moves = append(g.moves, move{place: place{q, h.Offset.Value}, began: time.Now(), skips: true})
		g.reached[q] = max(g.reached[q], h.Offset.Value)
	}
	r := a.administer(request(protocol.InvokeBrokerToResetOffset, h, nil))
	var reply body.ResetOffsets
	if r.ok() {
		a.decodeBody(r, &reply)
		a.count("resets")
	}
	a.logf("operator: resets %s (offset %v) at %s: %v %v", g.name, h.Offset, a.stamp(r.began), r, reply.Offsets)
	for q, offset := range reply.Offsets {
		g.moves = append(g.moves, move{place: place{queueName{q.Topic, q.QueueID}, offset}, began: r.began, repeats: true})
	}
}

// copyOffsets is done while the group that gets them is stopped.
func (a *actor) copyOffsets() {
	from, to := a.groups[0], a.groups[1]
	a.killConsumer(to)
	h := &header.CloneOffsets{From: from.name, To: to.name, Topic: mainTopic, Offline: true}
	r := a.insist("copy offsets", func() answer { return a.administer(request(protocol.CloneGroupOffset, h, nil)) })
	a.logf("operator: copies the offsets of %s to %s: %v", from.name, to.name, r)
	a.count("copies of offsets")
	for q, offset := range from.reached {
		if q.topic == mainTopic {
			to.moves = append(to.moves, move{place: place{q, offset}, began: r.began, skips: true})
		}
	}
}

// dues applies a group's moves to an entry. It says whether the group may pass the entry
// over, and otherwise after what time the group must be given it again, if at all.
func (g *group) dues(e entry) (maySkip bool, againAfter time.Time) {
	for _, m := range g.moves {
		switch {
		case m.queueName != e.at.queueName:
		case m.skips && e.at.offset < m.offset:
			maySkip, againAfter = true, time.Time{}
		case m.repeats && e.at.offset >= m.offset:
			againAfter = m.began
		}
	}
	return maySkip, againAfter
}

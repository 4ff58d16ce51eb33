package pop

import (
	"context"
	"math"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// mergedPops merges checkpoints and acks that come in any order.
type mergedPops map[identity]*mergedPop

type mergedPop struct {
	body *checkpointBody
	popPosition
	queueID int32
	acked   []int64
}

func (m mergedPops) add(l *ledger, r *message.Record, queueID int32) {
	e, err := l.decode(r)
	if err != nil {
		return // the reviver reports it
	}
	of := func(id identity) *mergedPop {
		if m[id] == nil {
			m[id] = new(mergedPop)
		}
		return m[id]
	}
	if e.ack != nil {
		one := of(e.ack.identity())
		one.acked = append(one.acked, e.ack.offsets()...)
	} else {
		one := of(e.checkpoint.identity())
		one.body, one.popPosition, one.queueID = e.checkpoint, popPositionOf(r), queueID
	}
}

// open returns the checkpoints with a message in flight. They are in no revive queue's list.
func (m mergedPops) open(l *ledger) (all []*checkpoint) {
	for _, one := range m {
		if one.body == nil {
			continue
		}
		c := l.newCheckpoint(one.body, one.popPosition, &reviveQueue{id: one.queueID})
		c.ack(one.acked)
		if len(c.unacked()) > 0 {
			all = append(all, c)
		}
	}
	return all
}

func (p *Pops) readWheel(ctx context.Context, wheel Wheel) (mergedPops, error) {
	m := mergedPops{}
	return m, wheel(ctx, p.ledger.topic, func(r *message.Record) {
		queue, _ := protocol.ParseInt(r.Properties.Get(message.PropRealQueue))
		m.add(p.ledger, r, int32(min(queue, math.MaxInt32)))
	})
}

package quorum

import (
	"math"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

// maxBatch limits the entries of one APPEND in bytes, unless the first is larger. As JSON they
// grow by up to two thirds, and should still fit the 256 KiB that a connection reads at once: a
// larger frame needs a buffer of its own.
const maxBatch = 144 << 10

// A pusher fills and sends the machine's orders for one follower.
type pusher struct {
	*Leader
	id             string
	entries, frame []byte // buffers
}

func (p *pusher) run(wake chan struct{}) {
	for {
		for p.leading.Err() == nil && p.pushNext() {
		}
		if cap(p.frame) > 4*maxBatch { // they grew for one large entry
			p.entries, p.frame = nil, nil
		}
		if !p.sleep(wake) {
			return
		}
	}
}

// pushNext reports whether there was an order. Its reply comes on another goroutine.
func (p *pusher) pushNext() bool {
	var order raft.Order
	var found bool
	p.step(func(m *raft.Machine) { order, found = m.NextPush(p.term, p.id, p.metadataLimit) })
	if !found {
		return false
	}
	readErr := p.fill(&order)
	if !p.step(func(m *raft.Machine) { found = m.Sending(&order) }) || !found {
		return false
	}
	finish := func(reply *dledger.PushReply) {
		p.step(func(m *raft.Machine) { m.Pushed(&order, reply) })
		p.Grew()
	}
	if readErr != nil {
		if p.warned.isDue("a read for " + p.id) {
			p.cfg.Log.Error("cannot read the entries that a follower needs", "member", p.id, "error", readErr)
		}
		finish(nil)
		return false
	}
	p.frame = order.Push.AppendTo(p.frame[:0])
	conn, call, err := p.start(p.leading, p.pushes, p.id, protocol.NewRequest(dledger.PushEntries, nil, p.frame))
	if err != nil {
		finish(nil)
		return false
	}
	p.working.Go(func() {
		reply := new(dledger.PushReply)
		if p.await(p.leading, conn, call, reply) != nil {
			finish(nil)
			return
		}
		p.warnOfRefusal(order.Push.Type, reply.Code)
		finish(reply)
	})
	return true
}

// metadataLimit returns the log offset from which entries depend on metadata that the follower
// lacks. A Java follower copies whole tables when it likes, and nothing waits for that.
func (p *pusher) metadataLimit(isGoddard bool) int64 {
	if !isGoddard {
		return math.MaxInt64
	}
	return p.cfg.Changes.CopyLimit(changes.Slave{ID: conf.BrokerIDOf(p.id)})
}

func (p *pusher) fill(order *raft.Order) error {
	switch order.Push.Type {
	case dledger.Commit:
		return nil
	case dledger.Compare, dledger.Truncate:
		entry, err := p.ledger.Entry(order.Index)
		if err == nil {
			order.Push.Entries = dledger.Entries(entry)
		}
		return err
	}
	limit := maxBatch
	if !order.Push.Batch {
		limit = 0
	}
	entries, err := p.ledger.ReadAfter(p.entries, order.After, limit)
	if err != nil {
		return err
	}
	p.entries = entries
	size, after := 0, order.After
	for e := range entries.All() {
		if !order.Allows(after) {
			break
		}
		size, after = size+len(e), e.Point()
	}
	order.Push.Entries = entries[:size]
	return nil
}

func (p *pusher) warnOfRefusal(kind dledger.PushType, code dledger.Code) {
	expected := code == dledger.OK || code == dledger.NotFollower || code == dledger.InconsistentState && kind != dledger.Truncate
	if !expected && p.warned.isDue("a refusal by "+p.id) {
		p.cfg.Log.Warn("a follower refuses entries; its log has the cause", "member", p.id, "push", kind, "answer", code)
	}
}

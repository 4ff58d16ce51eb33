package locks

// Leases in the commit log. A record's body is a lock request in Java's JSON, and its tag
// says what was done and gives the version of the format. A Java broker copies the records,
// and does not read them.

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

const (
	lockTag, unlockTag = "lock.v1", "unlock.v1"
	// queuesPerRecord keeps a record small, however many queues a client holds.
	queuesPerRecord = 64
)

// log appends what was done with some queues. g.mu is held.
func (g *Granter) log(tag, group, client string, queues []body.MessageQueue) error {
	var records []*message.Record
	for some := range slices.Chunk(queues, queuesPerRecord) {
		records = append(records, &message.Record{
			Topic: topics.LockTopic, BornTime: g.cfg.Clock.Now().UnixMilli(), BornHost: g.cfg.Host, StoreHost: g.cfg.Host,
			Properties: message.AppendProperty(nil, message.PropTags, tag),
			Body:       fastjson.Marshal(&body.LockRequest{Group: group, ClientID: client, Queues: some}),
		})
	}
	return g.cfg.Appender.Append(records...)
}

// awaitLog waits until a grant's records are as safe as a send, and on every broker that can be elected.
func (g *Granter) awaitLog(p *pending) error {
	if err := g.cfg.Appender.WaitSafe(); err != nil {
		return err
	}
	return p.term.Confirmed(p.logEnd)
}

// Inherit gives an elected broker the leases that its log holds, before it serves. Their age
// is by the clock of the master that granted them. That clock may be behind this one by as
// much as a lease outlasts its client's belief in it.
func (g *Granter) Inherit() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	queue, logged := store.QueueID{Topic: topics.LockTopic}, New(g.cfg.Table.lifetime)
	from, err := g.cfg.Relay.OffsetAt(queue, g.cfg.Clock.Now().Add(-logged.lifetime).UnixMilli())
	if err != nil {
		return fmt.Errorf("find the queue locks of the last master: %w", err)
	}
	unreadable := func(offset int64, cause error) error {
		g.cfg.Log.Error("a record of queue locks cannot be read, so its queues may go to other consumers", "offset", offset, "error", cause)
		return nil
	}
	_, err = g.cfg.Relay.Scan(queue, from, math.MaxInt64, func(r *message.Record) {
		age := max(0, g.cfg.Clock.Now().Sub(time.UnixMilli(r.StoreTime)))
		if err := logged.replay(string(r.Properties.Get(message.PropTags)), r.Body, age); err != nil {
			_ = unreadable(r.QueueOffset, err) // it cannot fail
		}
	}, unreadable)
	if err != nil {
		return fmt.Errorf("read the queue locks of the last master: %w", err)
	}
	g.cfg.Table.inherit(logged)
	return nil
}

// replay applies a record to a table that only its caller has.
func (t *Table) replay(tag string, content []byte, age time.Duration) error {
	var req body.LockRequest
	if err := fastjson.Unmarshal(content, &req); err != nil {
		return err
	}
	switch {
	case tag == unlockTag:
		t.unlock(req.Group, req.ClientID, req.Queues)
	case tag != lockTag:
		return fmt.Errorf("its tag is %.32q", tag)
	case age < t.lifetime:
		for _, queue := range req.Queues {
			t.put(req.Group, queue, lease{client: req.ClientID, until: time.Now().Add(t.lifetime - age), logged: true})
		}
	}
	return nil
}

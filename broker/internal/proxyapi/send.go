package proxyapi

// What producers ask for.

import (
	"context"
	"math"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// maxGatheredBody is the size of a body from which a write of its own costs it little.
const maxGatheredBody = 16 << 10

// A sending is one call to Send, and its result.
type sending struct {
	caller  core.Caller
	message core.Message
	receipt backend.Receipt
	err     error
}

// sendBatch is the core.Receiver of sends that are stored together.
type sendBatch struct {
	batch core.Batch
	added []*sending
	done  chan struct{}
}

func (b *sendBatch) Receive(n int, r *core.Receipt) {
	s := b.added[n]
	s.err = r.Err
	if r.Err == nil {
		s.receipt = backend.Receipt{Status: r.Status.Code(), QueueOffset: r.QueueOffset, LogOffset: r.LogOffsets[0], RecallHandle: string(r.RecallHandle)}
	}
}

func (b *sendBatch) Blocked() {}

func (b *sendBatch) Done() { b.done <- struct{}{} }

// Send implements backend.Broker. The appender limits its wait.
func (b *Backend) Send(_ context.Context, send *backend.Send) (backend.Receipt, error) {
	s := &sending{caller: *b.caller(protocol.SendMessageV2), message: core.Message{
		Topic: []byte(send.Topic), Queue: send.Queue, Template: []byte(backend.Template), TemplateQueues: send.TemplateQueues,
		Body: send.Body, Properties: send.Properties, SysFlag: send.SysFlag, BornTime: send.BornTime, Packed: send.Packed,
	}}
	s.caller.Origin = send.BornHost
	err := b.asMaster(&s.caller, func(*core.Caller) error {
		if len(send.Body) >= maxGatheredBody || b.core.Producer.MayCreateTopic(&s.message) {
			b.storeSends([]*sending{s})
		} else {
			b.sends.do(s, b.storeSends)
		}
		return s.err
	})
	return s.receipt, err
}

// storeSends gives each send its result. One that is refused leaves the others as they are.
func (b *Backend) storeSends(sends []*sending) {
	to := b.batches.Get().(*sendBatch)
	defer b.batches.Put(to)
	for _, s := range sends {
		s.err = b.core.Producer.Add(&to.batch, &s.caller, &s.message)
		if s.err == nil {
			to.added = append(to.added, s)
		}
	}
	b.core.Producer.Commit(&to.batch, to)
	<-to.done
	clear(to.added)
	to.added = to.added[:0]
}

// EndTransaction implements backend.Broker.
func (b *Backend) EndTransaction(_ context.Context, o *backend.Outcome) error {
	b.awaitVisible(o.LogOffset)
	return b.asMaster(b.caller(protocol.EndTransaction), func(c *core.Caller) error {
		waitSafe, err := b.core.Producer.EndTransaction(c, core.TransactionEnd{Topic: o.Topic, Outcome: txn.Outcome{
			LogOffset: o.LogOffset, QueueOffset: o.QueueOffset, ProducerGroup: o.Topic, Commit: o.Commit, FromCheck: o.FromCheck, MessageID: o.MessageID,
		}})
		if waitSafe != nil {
			return waitSafe()
		}
		return err
	})
}

// FindHalves implements backend.Broker.
func (b *Backend) FindHalves(_ context.Context, messageID string) ([]message.Record, error) {
	found, err := b.core.Messages.Query(b.caller(protocol.QueryMessage), core.Query{Topic: message.HalfTopic, Key: messageID, Kind: core.ByUniqKey, End: math.MaxInt64})
	if err != nil {
		return nil, err
	}
	return allOf(&found.Records)
}

// Recall implements backend.Broker.
func (b *Backend) Recall(_ context.Context, topic, handle string) (id string, err error) {
	err = b.asMaster(b.caller(protocol.RecallMessage), func(c *core.Caller) (err error) {
		id, err = b.core.Producer.Recall(c, topic, topic, handle)
		return err
	})
	return id, err
}

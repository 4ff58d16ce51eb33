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

// sending is a batch of one send, and its core.Receiver.
type sending struct {
	batch   core.Batch
	receipt backend.Receipt
	err     error
	done    chan struct{}
}

func (s *sending) Receive(_ int, r *core.Receipt) {
	s.receipt, s.err = backend.Receipt{}, r.Err
	if r.Err == nil {
		s.receipt = backend.Receipt{Status: r.Status.Code(), QueueOffset: r.QueueOffset, LogOffset: r.LogOffsets[0], RecallHandle: string(r.RecallHandle)}
	}
}

func (s *sending) Blocked() {}

func (s *sending) Done() { s.done <- struct{}{} }

// Send implements backend.Broker. The appender limits its wait.
func (b *Backend) Send(_ context.Context, send *backend.Send) (backend.Receipt, error) {
	s := b.sends.Get().(*sending)
	defer b.sends.Put(s)
	c := b.caller(protocol.SendMessageV2)
	c.Origin = send.BornHost
	err := b.asMaster(c, func(c *core.Caller) error {
		err := b.core.Producer.Add(&s.batch, c, &core.Message{
			Topic: []byte(send.Topic), Queue: send.Queue, Template: []byte(backend.Template), TemplateQueues: send.TemplateQueues,
			Body: send.Body, Properties: send.Properties, SysFlag: send.SysFlag, BornTime: send.BornTime, Packed: send.Packed,
		})
		if err != nil {
			return err
		}
		b.core.Producer.Commit(&s.batch, s)
		<-s.done
		return s.err
	})
	if err != nil {
		return backend.Receipt{}, err
	}
	return s.receipt, nil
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

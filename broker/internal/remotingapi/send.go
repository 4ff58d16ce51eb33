package remotingapi

// SEND_MESSAGE, SEND_MESSAGE_V2 and SEND_BATCH_MESSAGE. The sends of one read are gathered
// in a batch, which is committed when the connection has no more at hand. Nothing here allocates.

import (
	"strconv"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// maxKeptText is the size beyond which the memory of a reply is not kept for reuse.
const maxKeptText = 256 << 10

// sendBatch is a core.Batch, and the requests that its sends came from.
type sendBatch struct {
	api     *API
	conn    *remoting.Conn
	batch   core.Batch
	tickets []remoting.Ticket

	// Memory that is used again and again.
	text     []byte
	fields   protocol.Fields
	region   protocol.Fields // the regionFields of settings
	settings *settings.Snapshot
}

func (a *API) send(r *request) (*protocol.Frame, error) {
	var h header.Send
	r.reject(h.Scan(r.frame.Code, r.frame.Fields))
	s, m := r.session, messageOf(r.frame, &h)
	if s.sends == nil {
		s.sends = a.sendBatches.Get().(*sendBatch)
		s.sends.conn = s.conn
	}
	if err := a.core.Producer.Add(&s.sends.batch, &r.Caller, &m); err != nil {
		return r.refuseWith(regionFields(a.cfg.Settings.Get()), err)
	}
	s.sends.tickets = append(s.sends.tickets, remoting.TicketOf(r.frame))
	if s.sends.batch.IsFull() {
		s.commitSends()
	}
	return nil, nil
}

func messageOf(frame *protocol.Frame, h *header.Send) core.Message {
	return core.Message{
		Topic: h.Topic, Queue: h.Queue, Template: h.DefaultTopic, TemplateQueues: h.DefaultQueues, UnitMode: h.UnitMode,
		Body: frame.Body, Properties: h.Properties, Flag: h.Flag, SysFlag: message.SysFlag(h.SysFlag), BornTime: h.BornTime, Packed: h.Batch,
		ReconsumeTimes: h.ReconsumeTimes, RetryLimit: retryLimit(frame.Version, h.MaxReconsumeTimes), OneWay: frame.IsOneWay(),
	}
}

// regionFields are in every reply to a send that Java has begun to serve.
func regionFields(cfg *settings.Snapshot) protocol.Fields {
	return protocol.Fields{}.With(message.PropTraceOn, strconv.FormatBool(cfg.TraceOn)).With(message.PropRegion, cfg.RegionID)
}

func (s *session) commitSends() {
	if b := s.sends; b != nil {
		s.sends = nil
		s.api.cfg.Forwarder.NoteSend()
		if s.api.fewCores {
			s.api.stored.Add(int64(b.batch.Len()))
		}
		s.api.cfg.Role.Extend() // until its sends have been answered
		s.api.core.Producer.Commit(&b.batch, b)
	}
}

// Receive implements core.Receiver.
func (b *sendBatch) Receive(n int, receipt *core.Receipt) {
	if cfg := b.api.cfg.Settings.Get(); cfg != b.settings {
		b.settings, b.region = cfg, regionFields(cfg)
	}
	switch ticket := b.tickets[n]; {
	case receipt.Err != nil:
		b.conn.Reply(ticket, refusal(b.region, receipt.Err))
	case ticket.OneWay:
		b.conn.Reply(ticket, &protocol.Frame{}) // which is only counted
	default:
		b.conn.Reply(ticket, &protocol.Frame{Code: receipt.Status.Code(), Version: protocol.Current, Fields: b.encode(receipt)})
	}
}

// encode makes a header.SendReply by hand, to spare allocations.
func (b *sendBatch) encode(r *core.Receipt) protocol.Fields {
	b.text, b.fields = b.text[:0], b.fields[:0]
	start := 0
	field := func(name string) { // whose value has just been added to the text
		value := b.text[start:]
		b.text = append(b.text, name...)
		b.fields = append(b.fields, protocol.Field{Key: b.text[len(b.text)-len(name):], Value: value})
		start = len(b.text)
	}
	b.text = strconv.AppendInt(b.text, int64(r.Queue), 10)
	field("queueId")
	if len(r.UniqKey) > 0 {
		b.text = append(b.text, r.UniqKey...)
		field("transactionId")
	}
	for i, logOffset := range r.LogOffsets {
		if i > 0 {
			b.text = append(b.text, ',')
		}
		b.text = message.OffsetID{Host: r.Host, LogOffset: logOffset}.AppendTo(b.text)
	}
	field("msgId")
	b.fields = append(b.fields, b.region...)
	b.text = strconv.AppendInt(b.text, r.QueueOffset, 10)
	field("queueOffset")
	if len(r.RecallHandle) > 0 {
		b.text = append(b.text, r.RecallHandle...)
		field("recallHandle")
	}
	return b.fields
}

// Blocked implements core.Receiver. The replies that are ready must not wait with it.
func (b *sendBatch) Blocked() { b.conn.Flush() }

// Done implements core.Receiver.
func (b *sendBatch) Done() {
	b.api.cfg.Role.Leave()
	if cap(b.text) <= maxKeptText {
		b.conn, b.tickets = nil, b.tickets[:0]
		b.api.sendBatches.Put(b)
	}
}

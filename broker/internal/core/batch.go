package core

import (
	"errors"
	"net/netip"

	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// fullBatch is the size at which a batch is to be committed without waiting for more sends.
const fullBatch = 256 << 10

// SendStatus says how safe a message that is in the master's log has become.
type SendStatus uint8

// The statuses, by RocketMQ's names for them.
const (
	SendOK SendStatus = iota
	FlushDiskTimeout
	FlushSlaveTimeout
	SlaveNotAvailable
)

// Code returns the response code of a send that ended so.
func (s SendStatus) Code() protocol.Code {
	return [...]protocol.Code{protocol.Success, protocol.FlushDiskTimeout, protocol.FlushSlaveTimeout, protocol.SlaveNotAvailable}[s]
}

// A Receipt answers one send. It and its slices are valid only while the Receiver has it.
type Receipt struct {
	// Err, unless nil, says that the message may not be stored, and the rest means nothing.
	Err    error
	Status SendStatus

	Queue       int32
	QueueOffset int64
	// Host and each of LogOffsets make an offset message id. A packed send has several.
	Host       netip.AddrPort
	LogOffsets []int64
	UniqKey    []byte
	// RecallHandle is empty unless the message waits for a timer, and can be recalled.
	RecallHandle []byte
}

// A Receiver takes the receipts of a batch. Its methods are called one at a time, from
// any goroutine, and only Blocked may block.
type Receiver interface {
	// Receive is called once for each send, with its number in the order of adding.
	Receive(n int, r *Receipt)
	// Blocked says that Commit is about to wait, because too much waits to be safe already.
	Blocked()
	// Done is the last call. The batch is empty again.
	Done()
}

// A Batch gathers one client's sends, so that they share one write and one wait. Sends
// join it by [Producer.Add], and [Producer.Commit] stores and answers them. The zero value
// is empty, and one that is used again allocates nothing.
type Batch struct {
	client  *Client
	records store.Batch
	sends   []send
	keys    []byte // the sends' unique keys
	runs    []meterRun

	// From Commit until Done.
	settings *settings.Live
	receiver Receiver
	wait     appender.Wait

	// Memory that is used again and again.
	properties message.Properties
	receipt    Receipt
}

// send is what it takes to make one Receipt.
type send struct {
	topic            string
	queue            int32
	first, count     int // of its records in the batch
	keyStart, keyEnd int
	slot             int64 // of a timer message that can be recalled, or 0
	noWait           bool
}

// meterRun is neighbours in a batch that one meter counts.
type meterRun struct {
	key    rate.Key
	bounds [6]int64
	rate.Run
}

// Len returns the number of messages.
func (b *Batch) Len() int { return b.records.Len() }

// IsFull reports whether the batch should be committed now.
func (b *Batch) IsFull() bool { return b.records.Size() >= fullBatch }

// note adds the send whose records were the last to be added.
func (b *Batch) note(s send, uniqKey []byte) {
	s.first, s.keyStart, s.keyEnd = b.records.Len()-s.count, len(b.keys), len(b.keys)+len(uniqKey)
	b.keys = append(b.keys, uniqKey...)
	b.sends = append(b.sends, s)
}

// tally notes a record for its meter. first says that it is the first of its send.
func (b *Batch) tally(record *message.Record, opts *sendOptions, first bool) {
	key := rate.Key{Topic: record.Topic, Kind: rate.PutNormal}
	switch {
	case opts.half:
		key.Kind = rate.PutTransactional
	case opts.sharded:
		key.Kind = rate.PutFIFO
	case opts.delayLevel > 0 || opts.hasTime:
		key.Kind = rate.PutDelayed
	}
	if len(b.runs) == 0 || b.runs[len(b.runs)-1].key != key {
		b.runs = append(b.runs, meterRun{key: key, bounds: key.Kind.Bounds()})
	}
	run := &b.runs[len(b.runs)-1]
	run.Observe(&run.bounds, int64(record.Size()))
	if first {
		run.Times++
	}
}

// Commit stores a batch with one write. Each send gets its receipt as soon as it is as
// safe as it asked to be, which may be before Commit returns. The batch must be left
// alone until to.Done is called.
func (p *Producer) Commit(b *Batch, to Receiver) {
	b.settings, b.receiver = p.settings, to
	if len(b.sends) == 0 {
		b.finish()
		return
	}
	term, err := p.append(b)
	waits, waiting := err == nil && term.Waits(), false
	for n := range b.sends {
		if waits && !b.sends[n].noWait {
			waiting = true
		} else {
			b.answer(n, SendOK, err)
		}
	}
	if waiting {
		term.Await(&b.wait, &b.records, len(b.keys), (*batchWaiter)(b))
	} else {
		b.finish()
	}
}

// append writes a batch, and counts it.
func (p *Producer) append(b *Batch) (appender.Term, error) {
	term, err := p.appender.Begin()
	if err != nil && !errors.Is(err, store.ErrFollowing) {
		return term, err
	}
	if err == nil {
		began := p.counters.BeginAppend(len(b.sends))
		err = term.Append(&b.records)
		p.counters.EndAppend(began, len(b.sends), err)
	}
	if err != nil {
		p.log.Error("sends were refused: the store could not append", "sends", len(b.sends), "error", err)
		return term, appender.NotStored(err)
	}
	for i := range b.runs {
		p.meters.AddRun(b.runs[i].key, &b.runs[i].Run)
	}
	return term, nil
}

// batchWaiter is a Batch as an appender.Waiter.
type batchWaiter Batch

func (w *batchWaiter) Blocked() { w.receiver.Blocked() }

func (w *batchWaiter) Safe(err error) {
	b := (*Batch)(w)
	// In a DLedger group a message that is not known to be committed may be lost, and no status says that.
	if errors.Is(err, store.ErrTimeout) && b.settings.Get().DLedger.Enabled {
		err = errors.New("the leader's disk did not sync it in time")
	}
	status, err := statusOf(err)
	for n := range b.sends {
		if !b.sends[n].noWait {
			b.answer(n, status, err)
		}
	}
	b.finish()
}

func statusOf(waited error) (SendStatus, error) {
	switch {
	case waited == nil:
		return SendOK, nil
	case errors.Is(waited, store.ErrTimeout):
		return FlushDiskTimeout, nil
	case errors.Is(waited, appender.ErrNoSlave):
		return SlaveNotAvailable, nil
	case errors.Is(waited, appender.ErrCopyTimeout):
		return FlushSlaveTimeout, nil
	}
	// Any status would tell the client that the message is stored.
	return SendOK, appender.MayBeLost(waited)
}

func (b *Batch) answer(n int, status SendStatus, err error) {
	r, s := &b.receipt, &b.sends[n]
	r.Err, r.Status, r.LogOffsets, r.RecallHandle = err, status, r.LogOffsets[:0], r.RecallHandle[:0]
	if err == nil {
		cfg := b.settings.Get()
		r.Queue, r.QueueOffset = s.queue, b.records.Placed(s.first).QueueOffset
		r.Host, r.UniqKey = b.client.storeHost(cfg), b.keys[s.keyStart:s.keyEnd]
		for i := range s.count {
			r.LogOffsets = append(r.LogOffsets, b.records.Placed(s.first+i).LogOffset)
		}
		if s.slot != 0 {
			r.RecallHandle = protocol.RecallHandle{Topic: s.topic, Broker: cfg.BrokerName, Slot: s.slot, UniqKey: string(r.UniqKey)}.AppendTo(r.RecallHandle)
		}
	}
	b.receiver.Receive(n, r)
}

// finish empties the batch, and lets go of its memory if that has grown large.
func (b *Batch) finish() {
	receiver := b.receiver
	if b.records.Size()+len(b.properties) > 2*fullBatch {
		*b = Batch{}
	}
	b.records.Reset()
	b.sends, b.keys, b.runs = b.sends[:0], b.keys[:0], b.runs[:0]
	b.client, b.receiver = nil, nil
	receiver.Done()
}

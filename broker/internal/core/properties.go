package core

// What a send's properties ask of the broker, and what the broker adds to them.

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// sendOptions is what a send's properties ask for.
type sendOptions struct {
	uniqKey     []byte
	noWait      bool   // the receipt need not wait until the message is safe
	unsupported string // a feature that Goddard does not have

	delayLevel         int32
	badDelay, half     bool
	hasTime, hasWaited bool
	sharded            bool // which only statistics ask
}

// isTimed reports whether the message is for a timer. One that is sent on after its wait is not.
func (o *sendOptions) isTimed() bool { return o.hasTime && !o.hasWaited }

// isDeferred reports whether the message is not simply to be delivered now.
func (o *sendOptions) isDeferred() bool {
	return o.delayLevel > 0 || o.badDelay || o.isTimed() || o.half
}

func (o *sendOptions) read(name, value []byte) {
	switch string(name) {
	case message.PropUniqKey:
		o.uniqKey = value
	case message.PropWait:
		o.noWait = !isTrue(value)
	case message.PropDelayLevel:
		level, ok := protocol.ParseInt(value)
		o.delayLevel, o.badDelay = int32(level), !ok || level != int64(int32(level))
	case message.PropTimerDelaySec, message.PropTimerDelayMs, message.PropTimerDeliverMs:
		o.hasTime = true
	case timer.PropSlot:
		o.hasWaited = true
	case message.PropTransaction:
		o.half = isTrue(value)
	case "__SHARDINGKEY":
		o.sharded = true
	case message.PropPriority:
		o.unsupported = "priority messages"
	case message.PropLiteTopic:
		o.unsupported = "lite topics"
	case message.PropMultiDispatch:
		o.unsupported = "LMQ"
	}
}

func isTrue(value []byte) bool { return bytes.EqualFold(value, []byte("true")) }

func optionsOf(properties message.Properties) (o sendOptions) {
	for name, value := range properties.All() {
		o.read(name, value)
	}
	return o
}

// storedProperties adds to dst what is stored for a message that came with sent, and
// reads its options on the way. A dead letter gets the delay level -1, which is Java's
// mark of one.
func (p *Producer) storedProperties(dst, sent message.Properties, dead bool, opts *sendOptions) message.Properties {
	for name, value := range sent.All() {
		switch string(name) {
		case message.PropRegion, message.PropTraceOn, message.PropCluster, message.PropPopHandle:
			continue
		case message.PropDelayLevel:
			if dead {
				continue
			}
		}
		opts.read(name, value)
		dst = message.AppendProperty(dst, name, value)
	}
	if dead {
		dst = message.AppendProperty(dst, message.PropDelayLevel, "-1")
	}
	cfg := p.settings.Get()
	if opts.uniqKey == nil {
		opts.uniqKey = p.keys.next(cfg.StoreHost.Addr())
		dst = message.AppendProperty(dst, message.PropUniqKey, opts.uniqKey)
	}
	return append(dst, cfg.Properties...)
}

// uniqKeys makes unique keys for the messages that come without one.
type uniqKeys struct {
	process uint64 // a random number
	count   atomic.Uint32
}

// next returns a key in the form that Java's tools take apart to narrow a search: an
// address, six bytes for the process, the milliseconds since the month began, and a counter.
func (k *uniqKeys) next(host netip.Addr) []byte {
	now := time.Now()
	month := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.Local)
	address := host.As16()
	id := append(make([]byte, 0, 28), address[16-host.BitLen()/8:]...)
	id = binary.BigEndian.AppendUint64(id, k.process)[:len(id)+6]
	id = binary.BigEndian.AppendUint32(id, uint32(now.Sub(month).Milliseconds()))
	id = binary.BigEndian.AppendUint16(id, uint16(k.count.Add(1)))
	return message.AppendHex(make([]byte, 0, 2*len(id)), id)
}

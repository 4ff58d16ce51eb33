package broker

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Names that are both properties of a message and fields of a send's reply.
const (
	regionKey = "MSG_REGION"
	traceKey  = "TRACE_ON"
)

// asks is what a send's properties ask of the broker.
type asks struct {
	uniqKey []byte
	noWait  bool   // the reply need not wait for a sync
	lacking string // a feature that Goddard does not have

	delayLevel         int32
	badDelay, half     bool
	hasTime, hasWaited bool
	sharded            bool // which only statistics ask
}

// timed reports whether the message is for a timer. One that is sent on after its wait is not.
func (a *asks) timed() bool { return a.hasTime && !a.hasWaited }

// later reports whether the message is not simply to be delivered now.
func (a *asks) later() bool { return a.delayLevel > 0 || a.badDelay || a.timed() || a.half }

func (a *asks) read(name, value []byte) {
	switch string(name) {
	case message.PropUniqKey:
		a.uniqKey = value
	case message.PropWait:
		a.noWait = !isTrue(value)
	case message.PropDelayLevel:
		level, ok := protocol.ParseInt(value)
		a.delayLevel, a.badDelay = int32(level), !ok || level != int64(int32(level))
	case message.PropTimerDelaySec, message.PropTimerDelayMs, message.PropTimerDeliverMs:
		a.hasTime = true
	case timer.PropSlot:
		a.hasWaited = true
	case message.PropTransaction:
		a.half = isTrue(value)
	case "__SHARDINGKEY":
		a.sharded = true
	case message.PropPriority:
		a.lacking = "priority messages"
	case message.PropLiteTopic:
		a.lacking = "lite topics"
	case message.PropMultiDispatch:
		a.lacking = "LMQ"
	}
}

func isTrue(value []byte) bool { return bytes.EqualFold(value, []byte("true")) }

func inspect(properties message.Properties) (a asks) {
	for name, value := range properties.All() {
		a.read(name, value)
	}
	return a
}

// stamp is what this broker adds to every message and to the reply to its send.
type stamp struct {
	own    message.Properties
	fields protocol.Fields

	idPrefix []byte
	idCount  atomic.Uint32
}

func (s *stamp) init(cfg *conf.Broker, host netip.Addr) {
	traceOn := strconv.FormatBool(cfg.TraceOn)
	s.fields = protocol.Fields{}.With(traceKey, traceOn).With(regionKey, cfg.RegionID)
	if cfg.RegionID != "" {
		s.own = message.AppendProperty(s.own, regionKey, cfg.RegionID)
	}
	s.own = message.AppendProperty(s.own, message.PropCluster, cfg.BrokerClusterName)
	s.own = message.AppendProperty(s.own, traceKey, traceOn)
	s.idPrefix = binary.BigEndian.AppendUint64(host.AsSlice(), rand.Uint64())[:host.BitLen()/8+6]
}

// properties adds what is stored for a message that came with sent to dst. A dead
// letter gets the delay level -1, which is Java's mark of one.
func (s *stamp) properties(dst, sent message.Properties, dead bool) (message.Properties, asks) {
	var a asks
	for name, value := range sent.All() {
		switch string(name) {
		case regionKey, traceKey, message.PropCluster, message.PropPopHandle:
			continue
		case message.PropDelayLevel:
			if dead {
				continue
			}
		}
		a.read(name, value)
		dst = message.AppendProperty(dst, name, value)
	}
	if dead {
		dst = message.AppendProperty(dst, message.PropDelayLevel, "-1")
	}
	if a.uniqKey == nil {
		a.uniqKey = s.newUniqKey()
		dst = message.AppendProperty(dst, message.PropUniqKey, a.uniqKey)
	}
	return append(dst, s.own...), a
}

// newUniqKey returns an id in the form that Java's tools take apart to narrow a
// search: an address, six bytes for the process, the milliseconds since the
// month began, and a counter.
func (s *stamp) newUniqKey() []byte {
	now := time.Now()
	month := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.Local)
	id := append(make([]byte, 0, 28), s.idPrefix...)
	id = binary.BigEndian.AppendUint32(id, uint32(now.Sub(month).Milliseconds()))
	id = binary.BigEndian.AppendUint16(id, uint16(s.idCount.Add(1)))
	return message.AppendHex(make([]byte, 0, 2*len(id)), id)
}

// refusal is the reply to a send that was not stored.
func (s *stamp) refusal(err error) *protocol.Frame {
	resp := protocol.ErrorResponse(err)
	resp.Fields = s.fields
	return resp
}

package inspect

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// maxTracked limits the ids and the deliveries of the messages that are followed.
// It matters only for a key that thousands of messages share.
const maxTracked = 1 << 12

// A tracker follows messages. Each copy that a broker stores has an offset id of
// its own, and the property UNIQ_KEY ties them together. An acknowledgement names
// only a place in a queue, so it is matched with an earlier delivery.
type tracker struct {
	keys       []string
	ids        map[string]bool
	logOffsets map[int64]bool
	retries    map[int64]int64 // of the delivered copy at each offset of the log
	places     []delivery      // where sends put the messages; they have no group
	deliveries []delivery      // not yet acknowledged
}

type delivery struct {
	server             netip.AddrPort
	broker             string
	group, topic       string
	queue, queueOffset int64
	popped             bool
}

func newTracker(wanted []string) *tracker {
	t := &tracker{keys: wanted, ids: map[string]bool{}, logOffsets: map[int64]bool{}, retries: map[int64]int64{}}
	for _, id := range wanted {
		t.ids[id], t.ids[strings.ToUpper(id)] = true, true
	}
	return t
}

func (t *tracker) learn(id []byte) {
	if len(id) > 0 && len(id) <= display.MaxWord && len(t.ids) < maxTracked {
		t.ids[string(id)] = true
	}
}

func (t *tracker) learnOffsetID(id []byte) {
	if parsed, err := message.ParseOffsetID(string(id)); err == nil && len(t.logOffsets) < maxTracked {
		t.learn(id)
		t.logOffsets[parsed.LogOffset] = true
	}
}

// is reports whether a message is one of those followed, and learns its other ids.
func (t *tracker) is(m traffic.Message, id []byte) bool {
	if m.Record != nil {
		id = message.OffsetID{Host: m.Record.StoreHost(), LogOffset: m.Record.LogOffset()}.AppendTo(nil)
	}
	unique := m.Properties.Get(message.PropUniqKey)
	found := t.ids[string(id)] || t.ids[string(unique)] || t.ids[string(m.Properties.Get("ORIGIN_MESSAGE_ID"))]
	for key := range bytes.FieldsSeq(m.Properties.Get(message.PropKeys)) {
		found = found || slices.Contains(t.keys, string(key))
	}
	if found {
		t.learn(unique)
		t.learnOffsetID(id)
	}
	return found
}

// step returns what an event does to a followed message, or "".
func (t *tracker) step(e *capture.Event) string {
	switch f := e.Frame; {
	case e.Call != nil:
		return t.callStep(e)
	case e.DLedger != nil:
		if push := traffic.Push(e); push != nil && push.Type != dledger.Compare {
			return t.records(e)
		}
		return ""
	case f == nil || traffic.HasRecords(f):
		return cmp.Or(t.records(e), t.passedOver(e))
	case !f.IsResponse():
		return t.request(e)
	case t.isDeadLetter(e):
		return "dead letter"
	case e.Request != nil && traffic.IsSend(e.Request.Frame):
		return t.sendReply(e)
	}
	return t.passedOver(e)
}

// isDeadLetter reports whether an event is the reply by which a broker takes a message out of its retries.
func (t *tracker) isDeadLetter(e *capture.Event) bool {
	if e.Request == nil || !traffic.IsStored(e.Frame) {
		return false
	}
	request := e.Request.Frame
	if request.Code != protocol.ConsumerSendMsgBack && !traffic.IsSend(request) {
		return false
	}
	return traffic.GivesUp(request, t.retries[traffic.Number(request, "offset")]) && t.request(e.Request) != ""
}

// passedOver finds a pull that went past a message without delivering it, as the
// broker's filter did not match.
func (t *tracker) passedOver(e *capture.Event) string {
	if !traffic.Answers(e, protocol.PullMessage) && !traffic.Answers(e, protocol.LitePullMessage) || traffic.Failed(e) || e.Kind == capture.Partial {
		return ""
	}
	pull := e.Request.Frame
	for _, p := range t.places {
		if p.from(e.Request) && string(traffic.Field(pull, "topic")) == p.topic && traffic.Number(pull, "queueId") == p.queue &&
			traffic.Number(pull, "queueOffset") <= p.queueOffset && p.queueOffset < traffic.Number(e.Frame, "nextBeginOffset") {
			return "passed over"
		}
	}
	return ""
}

func (t *tracker) sendReply(e *capture.Event) (step string) {
	ids, send := traffic.Field(e.Frame, "msgId"), e.Request.Frame
	place := delivery{
		server: e.Conn.Server, broker: traffic.Clip(traffic.Field(send, "bname")), topic: traffic.Clip(traffic.Field(send, "topic")),
		queue: traffic.Number(e.Frame, "queueId"), queueOffset: traffic.Number(e.Frame, "queueOffset"),
	}
	for m := range traffic.Messages(e.Request) {
		var id []byte
		if id, ids, _ = bytes.Cut(ids, []byte(",")); t.is(m, id) {
			if step = "stored"; len(id) == 0 && traffic.Failed(e) {
				step = "refused"
			} else if len(t.places) < maxTracked && !waits(m) {
				t.places = append(t.places, place)
			}
		}
		place.queueOffset++
	}
	return step
}

// waits reports whether a message first goes to a queue of the broker's own, whose offset its send is then told.
func waits(m traffic.Message) bool {
	for name := range m.Properties.All() {
		if isDeferral(name) {
			return true
		}
	}
	return false
}

func isDeferral(property []byte) bool {
	switch string(property) {
	case message.PropDelayLevel, message.PropTimerDeliverMs, message.PropTimerDelayMs, message.PropTimerDelaySec, message.PropTransaction:
		return true
	}
	return false
}

func (t *tracker) records(e *capture.Event) (step string) {
	request := traffic.Asked(e)
	for m := range traffic.Messages(e) {
		if m.Record == nil || !t.is(m, nil) {
			continue
		}
		r := m.Record.Record()
		switch {
		case e.HA != nil, e.DLedger != nil:
			step = "replicated"
		case traffic.IsRequest(e, protocol.CheckTransactionState):
			step = "checked back"
		case request != nil && traffic.Field(request, "consumerGroup") == nil:
			step = "looked up"
		case r.ReconsumeTimes > 0:
			step = "redelivered"
		default:
			step = "delivered"
		}
		if !strings.HasSuffix(step, "delivered") || request == nil {
			continue
		}
		if len(t.retries) < maxTracked {
			t.retries[r.LogOffset] = int64(r.ReconsumeTimes)
		}
		d := delivery{
			e.Conn.Server, traffic.Clip(traffic.Field(request, "bname")), traffic.Clip(traffic.Field(request, "consumerGroup")), r.Topic,
			int64(r.Queue), r.QueueOffset, request.Code == protocol.PopMessage,
		}
		if d.popped && r.ReconsumeTimes > 0 { // it comes under its first topic, from the retry topic's queue
			d.topic = ""
		}
		if len(t.deliveries) < maxTracked && !slices.Contains(t.deliveries, d) {
			t.deliveries = append(t.deliveries, d)
		}
	}
	return step
}

func (t *tracker) request(e *capture.Event) string {
	f, step := e.Frame, ""
	for m := range traffic.Messages(e) {
		if t.is(m, nil) {
			if step = "sent"; bytes.HasPrefix(traffic.Field(f, "topic"), []byte(message.RetryPrefix)) {
				step = "sent back"
			}
		}
	}
	names := func(idField, offsetField string) bool {
		if id := traffic.Field(f, idField); len(id) > 0 {
			return t.ids[string(id)]
		}
		return traffic.Field(f, offsetField) != nil && t.logOffsets[traffic.Number(f, offsetField)]
	}
	found := false
	switch f.Code {
	case protocol.ConsumerSendMsgBack:
		step, found = "sent back", names("originMsgId", "offset")
	case protocol.EndTransaction:
		step, found = outcome(f), names("msgId", "commitLogOffset")
	case protocol.ViewMessageByID:
		step, found = "looked up", names("msgId", "offset")
	case protocol.QueryMessage:
		step, found = "looked up", names("key", "offset")
	case protocol.RecallMessage:
		step, found = "recalled", t.recalls(string(traffic.Field(f, "recallHandle")))
	case protocol.UpdateConsumerOffset, protocol.PullMessage, protocol.LitePullMessage:
		step = "acknowledged"
		found = (f.Code == protocol.UpdateConsumerOffset || traffic.Number(f, "sysFlag")&header.PullCommits != 0) &&
			t.settle(e, func(d delivery) bool {
				return !d.popped && d.in(f) && traffic.Number(f, "commitOffset") > d.queueOffset
			})
	case protocol.AckMessage:
		step, found = "acknowledged", t.settle(e, func(d delivery) bool { return d.popped && d.in(f) && traffic.Number(f, "offset") == d.queueOffset })
	case protocol.ChangeMessageInvisibleTime:
		step = "put off"
		found = slices.ContainsFunc(t.deliveries, func(d delivery) bool {
			return d.popped && d.from(e) && d.in(f) && traffic.Number(f, "offset") == d.queueOffset
		})
	case protocol.BatchAckMessage:
		step, found = "acknowledged", t.batchAck(e)
	default:
		found = true
	}
	if !found {
		return ""
	}
	return step
}

// recalls reports whether a recall handle is that of a followed message.
func (t *tracker) recalls(handle string) bool {
	text, _ := base64.URLEncoding.DecodeString(handle)
	return t.ids[string(text[bytes.LastIndexByte(text, ' ')+1:])]
}

func outcome(f *protocol.Frame) string {
	switch message.SysFlag(traffic.Number(f, "commitOrRollback")) {
	case message.Committed:
		return "committed"
	case message.RolledBack:
		return "rolled back"
	}
	return "left open"
}

// settle forgets the deliveries that a request acknowledges, and reports whether there were any.
func (t *tracker) settle(e *capture.Event, acknowledged func(delivery) bool) bool {
	before := len(t.deliveries)
	t.deliveries = slices.DeleteFunc(t.deliveries, func(d delivery) bool { return d.from(e) && acknowledged(d) })
	return len(t.deliveries) < before
}

// from reports whether a request goes to the broker that made the delivery.
func (d delivery) from(e *capture.Event) bool {
	if name := traffic.Field(e.Frame, "bname"); len(name) > 0 && d.broker != "" {
		return string(name) == d.broker
	}
	to := e.Conn.Server
	apart := int(to.Port()) - int(d.server.Port())
	return to.Addr() == d.server.Addr() && (apart == 0 || apart == 2 || apart == -2) // the fast port is 2 lower
}

// in reports whether a request is about the delivery's queue and group.
func (d delivery) in(f *protocol.Frame) bool {
	topic := string(traffic.Field(f, "topic"))
	return string(traffic.Field(f, "consumerGroup")) == d.group && traffic.Number(f, "queueId") == d.queue &&
		(topic == d.topic || d.topic == "" && strings.HasPrefix(topic, message.RetryPrefix))
}

func (t *tracker) batchAck(e *capture.Event) (found bool) {
	var batch struct {
		Acks []struct {
			Group string `fastjson:"c"`
			Topic string `fastjson:"t"`
			Retry string `fastjson:"r"`
			Start int64  `fastjson:"so"`
			Queue int64  `fastjson:"q"`
			Bits  string `fastjson:"b"`
		} `fastjson:"acks"`
	}
	traffic.Unmarshal(e.Frame, &batch)
	for _, ack := range batch.Acks {
		bits, _ := base64.StdEncoding.DecodeString(ack.Bits)
		if ack.Retry != "0" {
			ack.Topic = ""
		}
		found = t.settle(e, func(d delivery) bool {
			i := d.queueOffset - ack.Start
			return d.popped && d.group == ack.Group && d.topic == ack.Topic && d.queue == ack.Queue &&
				i >= 0 && i/8 < int64(len(bits)) && bits[i/8]>>(i%8)&1 != 0
		}) || found
	}
	return found
}

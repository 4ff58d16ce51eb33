package inspect

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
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
	places     []delivery // where sends put the messages; they have no group
	deliveries []delivery // not yet acknowledged
}

type delivery struct {
	server             netip.AddrPort
	broker             string
	group, topic       string
	queue, queueOffset int64
	popped             bool
}

func newTracker(wanted []string) *tracker {
	t := &tracker{keys: wanted, ids: map[string]bool{}, logOffsets: map[int64]bool{}}
	for _, id := range wanted {
		t.ids[id], t.ids[strings.ToUpper(id)] = true, true
	}
	return t
}

func (t *tracker) learn(id []byte) {
	if len(id) > 0 && len(id) <= maxWord && len(t.ids) < maxTracked {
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
func (t *tracker) is(m carried, id []byte) bool {
	if m.record != nil {
		id = message.OffsetID{Host: m.record.StoreHost(), LogOffset: m.record.LogOffset()}.AppendTo(nil)
	}
	unique := m.properties.Get(message.PropUniqKey)
	found := t.ids[string(id)] || t.ids[string(unique)] || t.ids[string(m.properties.Get("ORIGIN_MESSAGE_ID"))]
	for key := range bytes.FieldsSeq(m.properties.Get(message.PropKeys)) {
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
	case f == nil || hasRecords(f):
		return cmp.Or(t.records(e), t.passedOver(e))
	case !f.IsResponse():
		return t.request(e)
	case e.Request != nil && isSend(e.Request.Frame):
		return t.sendReply(e)
	}
	return t.passedOver(e)
}

// passedOver finds a pull that went past a message without delivering it, as the
// broker's filter did not match.
func (t *tracker) passedOver(e *capture.Event) string {
	if !answers(e, protocol.PullMessage) && !answers(e, protocol.LitePullMessage) || Failed(e) || e.Kind == capture.Partial {
		return ""
	}
	pull := e.Request.Frame
	for _, p := range t.places {
		if p.from(e.Request) && string(field(pull, "topic")) == p.topic && number(pull, "queueId") == p.queue &&
			number(pull, "queueOffset") <= p.queueOffset && p.queueOffset < number(e.Frame, "nextBeginOffset") {
			return "passed over"
		}
	}
	return ""
}

func (t *tracker) sendReply(e *capture.Event) (step string) {
	ids, send := field(e.Frame, "msgId"), e.Request.Frame
	place := delivery{
		server: e.Conn.Server, broker: clip(field(send, "bname")), topic: clip(field(send, "topic")),
		queue: number(e.Frame, "queueId"), queueOffset: number(e.Frame, "queueOffset"),
	}
	for m := range messages(e.Request) {
		var id []byte
		if id, ids, _ = bytes.Cut(ids, []byte(",")); t.is(m, id) {
			if step = "stored"; len(id) == 0 && Failed(e) {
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
func waits(m carried) bool {
	for name := range m.properties.All() {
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
	request := asked(e)
	for m := range messages(e) {
		if m.record == nil || !t.is(m, nil) {
			continue
		}
		r := m.record.Record()
		switch {
		case e.HA != nil:
			step = "replicated"
		case isRequest(e, protocol.CheckTransactionState):
			step = "checked back"
		case request != nil && field(request, "consumerGroup") == nil:
			step = "looked up"
		case r.ReconsumeTimes > 0:
			step = "redelivered"
		default:
			step = "delivered"
		}
		if !strings.HasSuffix(step, "delivered") || request == nil {
			continue
		}
		d := delivery{
			e.Conn.Server, clip(field(request, "bname")), clip(field(request, "consumerGroup")), r.Topic,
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
	const commitsOffset = 1
	f, step := e.Frame, ""
	for m := range messages(e) {
		if t.is(m, nil) {
			if step = "sent"; bytes.HasPrefix(field(f, "topic"), []byte(message.RetryPrefix)) {
				step = "sent back"
			}
		}
	}
	names := func(idField, offsetField string) bool {
		if id := field(f, idField); len(id) > 0 {
			return t.ids[string(id)]
		}
		return field(f, offsetField) != nil && t.logOffsets[number(f, offsetField)]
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
		handle, _ := base64.URLEncoding.DecodeString(string(field(f, "recallHandle")))
		step, found = "recalled", t.ids[string(handle[bytes.LastIndexByte(handle, ' ')+1:])]
	case protocol.UpdateConsumerOffset, protocol.PullMessage, protocol.LitePullMessage:
		step = "acknowledged"
		found = (f.Code == protocol.UpdateConsumerOffset || number(f, "sysFlag")&commitsOffset != 0) &&
			t.settle(e, func(d delivery) bool { return !d.popped && d.in(f) && number(f, "commitOffset") > d.queueOffset })
	case protocol.AckMessage:
		step, found = "acknowledged", t.settle(e, func(d delivery) bool { return d.popped && d.in(f) && number(f, "offset") == d.queueOffset })
	case protocol.ChangeMessageInvisibleTime:
		step = "put off"
		found = slices.ContainsFunc(t.deliveries, func(d delivery) bool {
			return d.popped && d.from(e) && d.in(f) && number(f, "offset") == d.queueOffset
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

func outcome(f *protocol.Frame) string {
	switch message.SysFlag(number(f, "commitOrRollback")) {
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
	if name := field(e.Frame, "bname"); len(name) > 0 && d.broker != "" {
		return string(name) == d.broker
	}
	to := e.Conn.Server
	apart := int(to.Port()) - int(d.server.Port())
	return to.Addr() == d.server.Addr() && (apart == 0 || apart == 2 || apart == -2) // the fast port is 2 lower
}

// in reports whether a request is about the delivery's queue and group.
func (d delivery) in(f *protocol.Frame) bool {
	topic := string(field(f, "topic"))
	return string(field(f, "consumerGroup")) == d.group && number(f, "queueId") == d.queue &&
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
	unmarshal(e.Frame, &batch)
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

// clip returns text from the capture at a length that a table can afford.
func clip[T ~string | ~[]byte](text T) string {
	const maxName = 300 // above any valid topic or group
	return strings.Clone(string(text[:min(len(text), maxName)]))
}

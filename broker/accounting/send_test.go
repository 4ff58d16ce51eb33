package accounting

// Producers: plain messages, batches, delay levels, timers and recalls.

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	producerGroup = "producers"
	maxBody       = 4 << 20 // the default of maxMessageSize
)

// levelLength returns the default of messageDelayLevel for a level.
func levelLength(level int) time.Duration {
	seconds := []time.Duration{1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200}
	return seconds[min(level, len(seconds))-1] * time.Second
}

// sent is a message, of which there may be many copies.
type sent struct {
	id        int
	topicName string
	topic     *topic // nil until its send has created that
	queueID   int32  // negative if the broker chooses
	tag       string
	size      int // of its body
	padding   int // of its properties
	bySDK     bool
	waits     []*wait

	parkedAt     int64 // the log offset of its last copy in one of the broker's own topics
	recallHandle string
}

func (m *sent) String() string { return "m" + strconv.Itoa(m.id) }

func (m *sent) body() []byte {
	text := []byte(m.String() + " ")
	return bytes.Repeat(text, m.size/len(text)+1)[:max(m.size, len(text))]
}

func (m *sent) uniqueKey() string { return fmt.Sprintf("%032X", m.id) }

func (m *sent) properties(pairs ...string) (p message.Properties) {
	pairs = append(pairs, message.PropUniqKey, m.uniqueKey(), message.PropTags, m.tag, "colour", m.tag)
	for i := 0; i < len(pairs); i += 2 {
		p = message.AppendProperty(p, pairs[i], pairs[i+1])
	}
	if m.padding > 0 {
		p = message.AppendProperty(p, "padding", strings.Repeat("p", m.padding))
	}
	return p
}

// identify returns the message of a record, which must be whole, or nil.
func (w *world) identify(record *message.Record) *sent {
	name, _, _ := bytes.Cut(record.Body, []byte(" "))
	digits, ours := bytes.CutPrefix(name, []byte("m"))
	id, err := strconv.Atoi(string(digits))
	if !ours || err != nil || id >= len(w.messages) {
		return nil
	}
	m := w.messages[id]
	p := record.Properties
	if !bytes.Equal(record.Body, m.body()) || string(p.Get(message.PropTags)) != m.tag || len(p.Get("padding")) != m.padding {
		w.failf("%v has changed on its way to %s", m, record.Topic)
	}
	return m
}

// compose returns nil if the route has no queue to write to. A topic that does not
// exist is now and then created by the send.
func (w *world) compose() *sent {
	name := pick(w, w.topicNames)
	m := &sent{topicName: name, topic: w.topics[name], tag: pick(w, []string{"red", "red", "blue"}), size: w.random.IntN(600)}
	switch {
	case m.topic == nil && !w.oneIn(8):
		return nil
	case w.oneIn(20):
		m.queueID = -1
	case m.topic != nil:
		m.queueID = w.random.Int32N(m.topic.write)
	}
	if w.segmentSize > maxBody && w.oneIn(25) {
		m.size = maxBody - w.random.IntN(2)
	} else if w.segmentSize > 2*message.MaxProperties && w.oneIn(6) {
		m.padding = message.MaxProperties - 90 - w.random.IntN(300)
	}
	return w.register(m)
}

func (w *world) register(m *sent) *sent {
	m.id = len(w.messages)
	w.messages = append(w.messages, m)
	return m
}

func sendHeader(m *sent, properties message.Properties) *header.Send {
	return &header.Send{
		ProducerGroup: []byte(producerGroup), Topic: []byte(m.topicName), DefaultTopic: []byte("TBW102"), DefaultQueues: 2,
		Queue: m.queueID, Properties: properties,
	}
}

func sendRequest(h *header.Send, content []byte) *protocol.Frame {
	return protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), content)
}

// submit sends a request, whose waits are owed if it is acknowledged.
func (w *world) submit(req *protocol.Frame, what string, waits ...*wait) answer {
	m := waits[0].sent
	a := w.producer.do(req)
	w.logf("send %v to %s/%d, %s%s: %v", m, m.topicName, m.queueID, m.tag, what, a)
	if m.topic == nil {
		w.maybeCreated = append(w.maybeCreated, m.topicName)
		w.lookUp(m.topicName)
	}
	for _, x := range waits {
		x.topic = w.topics[m.topicName]
		x.owed, x.revoked = a.ok(), a.refused()
	}
	switch {
	case a.ok():
		w.count("acknowledged sends")
	case a.refused() && m.padding == 0 && !w.diskMayRefuse():
		w.failf("the send of %v was refused for no cause", m)
	}
	return a
}

func (w *world) sendPlain() {
	for range 1 + w.random.IntN(3) {
		if m := w.compose(); m != nil {
			w.submit(sendRequest(sendHeader(m, m.properties()), m.body()), "", w.expect(m, bySend, 0))
		}
	}
}

func (w *world) sendBatch() {
	first := w.compose()
	if first == nil {
		return
	}
	first.size = min(first.size, maxBody/2)
	items := message.Item{Body: first.body(), Properties: first.properties()}.AppendTo(nil)
	waits := []*wait{w.expect(first, bySend, 0)}
	for range 1 + w.random.IntN(6) {
		m := w.register(&sent{topicName: first.topicName, topic: first.topic, queueID: first.queueID, tag: first.tag})
		items = message.Item{Body: m.body(), Properties: m.properties()}.AppendTo(items)
		waits = append(waits, w.expect(m, bySend, 0))
	}
	h := sendHeader(first, nil)
	h.Batch = true
	req := protocol.NewRequest(protocol.SendBatchMessage, h.Fields(protocol.SendBatchMessage), items)
	w.submit(req, fmt.Sprintf(", and %d more in a batch", len(waits)-1), waits...)
}

func (w *world) sendDelayed() {
	if m := w.compose(); m != nil {
		level := pick(w, []int{1, 1, 2, 2, 3, 4, 5, 18, 19})
		req := sendRequest(sendHeader(m, m.properties(message.PropDelayLevel, strconv.Itoa(level))), m.body())
		w.submit(req, fmt.Sprintf(", delayed by %v", levelLength(level)), w.expect(m, byDelay, levelLength(level)))
	}
}

// timerLength keeps a large timer short, since the small wheel stores it again every few minutes, and the disk is in memory.
func (w *world) timerLength(m *sent) time.Duration {
	length := pick(w, []time.Duration{1, 2, 5, 10, 20, 45, 90, 3600, 72 * 3600}) * time.Second
	if m.size > maxBody/2 {
		return min(length, time.Hour)
	}
	return length
}

func (w *world) sendTimer() {
	m := w.compose()
	if m == nil {
		return
	}
	length := w.timerLength(m)
	x := w.expect(m, byTimer, length)
	name, value := message.PropTimerDelaySec, int64(length.Seconds())
	switch w.random.IntN(3) {
	case 0:
		name, value = message.PropTimerDelayMs, length.Milliseconds()
	case 1:
		x.wallTime = w.wallClock().Add(length)
		name, value = message.PropTimerDeliverMs, x.wallTime.UnixMilli()
	}
	req := sendRequest(sendHeader(m, m.properties(name, strconv.FormatInt(value, 10))), m.body())
	if a := w.submit(req, fmt.Sprintf(", %s in %v", name, length), x); a.ok() {
		m.recallHandle = a.Fields.Get("recallHandle")
	}
}

// recallTimer is certain to work only before the timer's slot begins.
func (w *world) recallTimer() {
	x := pickWhere(w, w.waits, func(x *wait) bool { return x.cause == byTimer && x.pending() && x.recallHandle != "" })
	if x == nil {
		return
	}
	var a answer
	if w.hasProxy() && w.oneIn(2) { // either protocol takes the other's handles
		a = w.recallAtProxy(x.sent)
	} else {
		a = w.producer.ask(protocol.RecallMessage, &header.Recall{ProducerGroup: producerGroup, Topic: x.topicName, Handle: x.recallHandle}, nil)
	}
	w.logf("recall %v: %v", x.sent, a)
	if a.refused() {
		return
	}
	w.count("recalls")
	x.owed, x.revoked = false, a.ok() && time.Until(x.due) > 2*time.Second
}

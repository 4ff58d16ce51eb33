package cluster

// Producers: plain messages, batches, delay levels, timers and recalls.

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

const producerGroup = "producers"

type producer struct{ *client }

func (a *actor) startProducer(name string) {
	p := &producer{a.newClient(name)}
	a.producers = append(a.producers, p)
	a.answerChecks(p)
	heartbeat := &body.Heartbeat{ClientID: name, Producers: []body.ProducerData{{Group: producerGroup}}}
	a.spawn(func(a *actor) { a.keepInTouch(p.client, userTopics(), heartbeat, func() {}) })
	sends := []choice[func(*actor, *producer, *sent)]{
		{10, (*actor).sendPlain}, {1, (*actor).sendBatch}, {2, (*actor).sendDelayed}, {3, (*actor).sendTimer}, {2, (*actor).sendHalf},
	}
	a.spawn(func(a *actor) {
		for a.sleepUpTo(time.Second); !a.calm; a.sleepUpTo(2500 * time.Millisecond) {
			topic := pick(a.world, mainTopic, mainTopic, mainTopic, scratchTopic, autoTopic)
			m := a.compose(topic, a.random.Int32N(max(p.routes[topic].WriteQueues, 1)))
			a.spawn(func(a *actor) { choose(a.world, sends)(a, p, m) })
		}
	})
}

func (w *world) compose(topic string, queue int32) *sent {
	m := &sent{id: len(w.messages), topic: topic, queue: queue, tag: pick(w, "red", "red", "blue"), size: w.random.IntN(300)}
	m.began = time.Now()
	w.messages = append(w.messages, m)
	return m
}

// sendHeader lets a send create only autoTopic.
func sendHeader(m *sent, properties message.Properties) *header.Send {
	h := &header.Send{
		ProducerGroup: []byte(producerGroup), Topic: []byte(m.topic), DefaultTopic: []byte("none"), DefaultQueues: 2,
		Queue: m.queue, Properties: properties, BornTime: time.Now().UnixMilli(),
	}
	if m.topic == autoTopic {
		h.DefaultTopic = []byte("TBW102")
	}
	return h
}

func sendRequest(h *header.Send, content []byte) *protocol.Frame {
	return protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), content)
}

// wasStored reports whether a reply says where its message lies, safe or not.
func (r answer) wasStored() bool {
	return r.ok() || r.is(protocol.FlushDiskTimeout) || r.is(protocol.FlushSlaveTimeout) || r.is(protocol.SlaveNotAvailable)
}

func fateOf(r answer) fate {
	switch {
	case r.ok():
		return acknowledged
	case r.Frame == nil || r.wasStored() || bytes.Contains(r.Remark, []byte("may be lost")):
		return inDoubt
	case bytes.Contains(r.Remark, []byte("may have carried it out")): // the broker passed it on, and heard nothing
		return inDoubt
	}
	return refused
}

// submit sends a request to the master that the client knows, and notes its messages' fate.
func (a *actor) submit(c *client, req *protocol.Frame, what string, messages ...*sent) answer {
	r := a.call(c, c.routes[mainTopic].master(), req, callTimeout)
	var reply header.SendReply
	if r.wasStored() {
		a.decodeHeader(r, &reply)
	}
	ids := strings.Split(reply.MessageID, ",")
	for i, m := range messages {
		m.fate, m.span = fateOf(r), r.span
		if r.wasStored() {
			id, err := message.ParseOffsetID(ids[min(i, len(ids)-1)])
			a.must(err)
			m.storedBy, m.logOffset = a.nameOf(id.Host.String()), id.LogOffset
		}
		a.count([...]string{"sends in doubt", "sends acknowledged", "sends refused"}[m.fate])
	}
	m := messages[0]
	a.logf("%s: sends %v to %s/%d%s at %s: %v, log offset %d", c.name, m, m.topic, m.queue, what, a.stamp(r.began), r, m.logOffset)
	return r
}

func (a *actor) sendPlain(p *producer, m *sent) { a.sendBy(p.client, m) }

func (a *actor) sendBy(c *client, m *sent) answer {
	return a.submit(c, sendRequest(sendHeader(m, m.properties()), m.body()), "", m)
}

func (a *actor) sendBatch(p *producer, first *sent) {
	messages := []*sent{first}
	for range 1 + a.random.IntN(4) {
		messages = append(messages, a.compose(first.topic, first.queue))
	}
	var items []byte
	for _, m := range messages {
		items = message.Item{Body: m.body(), Properties: m.properties()}.AppendTo(items)
	}
	h := sendHeader(first, nil)
	h.Batch = true
	req := protocol.NewRequest(protocol.SendBatchMessage, h.Fields(protocol.SendBatchMessage), items)
	a.submit(p.client, req, fmt.Sprintf(" with %d more", len(messages)-1), messages...)
}

func (a *actor) sendDelayed(p *producer, m *sent) {
	levels := strings.Fields(delayLevels)
	level := a.random.IntN(len(levels))
	m.delay, _ = time.ParseDuration(levels[level])
	req := sendRequest(sendHeader(m, m.properties(message.PropDelayLevel, strconv.Itoa(level+1))), m.body())
	a.submit(p.client, req, fmt.Sprintf(", delayed by %v,", m.delay), m)
}

// sendTimer recalls some of its messages.
func (a *actor) sendTimer(p *producer, m *sent) {
	m.delay = pick[time.Duration](a.world, 1, 2, 5, 8, 15) * time.Second
	property := pick(a.world,
		[]string{message.PropTimerDelaySec, fmt.Sprint(m.delay.Seconds())},
		[]string{message.PropTimerDelayMs, millis(m.delay)},
		[]string{message.PropTimerDeliverMs, fmt.Sprint(time.Now().Add(m.delay).UnixMilli())})
	r := a.submit(p.client, sendRequest(sendHeader(m, m.properties(property...)), m.body()), fmt.Sprintf(", due in %v,", m.delay), m)
	if !r.ok() || !a.oneIn(3) {
		return
	}
	a.sleepUpTo(m.delay)
	h := &header.Recall{ProducerGroup: producerGroup, Topic: m.topic, Handle: r.Fields.Get("recallHandle")}
	m.recall = &answer{}
	*m.recall = a.ask(p.client, p.routes[mainTopic].master(), protocol.RecallMessage, h, nil)
	a.logf("%s: recalls %v: %v", p.name, m, m.recall)
	a.count("recalls")
}

// isRecalled reports whether a recall was certain to work, as it is before the timer's slot begins.
func (w *world) isRecalled(m *sent) bool {
	r := m.recall
	return r != nil && r.ok() && m.began.Add(m.delay).Sub(r.ended) > w.skew+2*time.Second && !w.mayBeLost(r.from, r.span)
}

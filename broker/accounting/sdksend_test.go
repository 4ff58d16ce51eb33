package accounting

// The gRPC producer: plain and ordered messages, batches, delays, recalls and transactions.

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/broker/accounting/internal/sdk"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

func (w *world) newPublisher() *sdkPeer {
	return &sdkPeer{
		w: w, name: "publisher", settings: sdk.ProducerSettings(w.topicNames),
		checked: func(check *sdk.Check) { w.producer.sdkChecks <- check },
	}
}

// draft is compose for gRPC, where the proxy picks the queue. It returns nil in a seed without a proxy.
func (w *world) draft() (*sent, *messaging.Message) {
	if !w.hasProxy() {
		return nil, nil
	}
	m := w.compose()
	if m == nil {
		return nil, nil
	}
	m.queueID, m.padding, m.bySDK = -1, m.padding/3, true // maxUserPropertySize is half of what a record takes
	return m, m.draft()
}

func (m *sent) draft() *messaging.Message {
	draft := &messaging.Message{
		Topic: sdk.Named(m.topicName), Body: m.body(), UserProperties: map[string]string{"colour": m.tag},
		SystemProperties: &messaging.SystemProperties{MessageId: m.uniqueKey(), Tag: &m.tag},
	}
	if m.padding > 0 {
		draft.UserProperties["padding"] = strings.Repeat("p", m.padding)
	}
	return draft
}

// publish is submit for gRPC, where each message has a result of its own. It returns the first, if that is acknowledged.
func (w *world) publish(what string, waits []*wait, drafts ...*messaging.Message) *messaging.SendResultEntry {
	m := waits[0].sent
	var reply messaging.SendMessageResponse
	a := w.publisher.call(func(ctx context.Context, conn *sdk.Conn) *messaging.Status {
		return conn.Call(ctx, "SendMessage", &messaging.SendMessageRequest{Messages: drafts}, &reply)
	})
	w.logf("publish %v to %s, %s%s: %v", m, m.topicName, m.tag, what, a)
	if m.topic == nil {
		w.maybeCreated = append(w.maybeCreated, m.topicName)
		w.lookUp(m.topicName)
	}
	if (a.ok() || len(reply.Entries) > 0) && len(reply.Entries) != len(waits) {
		w.failf("the proxy gives %d results for %d messages", len(reply.Entries), len(waits))
	}
	for i, x := range waits {
		if len(reply.Entries) > 0 {
			a.status = reply.Entries[i].Status
		}
		x.topic = w.topics[m.topicName]
		x.owed, x.revoked = a.ok(), a.refused()
		switch {
		case a.ok():
			w.count("acknowledged gRPC sends")
		case a.refused() && !w.diskMayRefuse() && w.routesAreSettled() && w.isWritable(m.topic):
			w.failf("the send of %v was refused for no cause: %v", x.sent, a)
		}
	}
	if !waits[0].owed {
		return nil
	}
	return reply.Entries[0]
}

// isWritable reports whether a topic's route takes sends. Only clients and the proxy heed that.
func (w *world) isWritable(t *topic) bool {
	perm := w.settings["brokerPermission"]
	if t == nil { // a broker with less than both permissions offers no template for new topics
		return perm == "" || perm == "6"
	}
	return perm != "4" && t.perm != body.PermRead
}

func (w *world) publishPlain() {
	if m, draft := w.draft(); m != nil {
		w.publish("", []*wait{w.expect(m, bySend, 0)}, draft)
	}
}

// publishBatch gives some messages a message group, so that the proxy stores the batch in parts.
func (w *world) publishBatch() {
	first, draft := w.draft()
	if first == nil {
		return
	}
	waits, drafts := []*wait{w.expect(first, bySend, 0)}, []*messaging.Message{draft}
	for range 1 + w.random.IntN(6) {
		m := w.register(&sent{topicName: first.topicName, topic: first.topic, queueID: -1, tag: first.tag, bySDK: true})
		draft := m.draft()
		if group := pick(w, []string{"", "", "left", "right"}); group != "" {
			draft.SystemProperties.MessageGroup = &group
		}
		waits, drafts = append(waits, w.expect(m, bySend, 0)), append(drafts, draft)
	}
	w.publish(fmt.Sprintf(", and %d more in a batch", len(waits)-1), waits, drafts...)
}

func (w *world) publishDelayed() {
	m, draft := w.draft()
	if m == nil {
		return
	}
	x := w.expect(m, byTimer, w.timerLength(m))
	x.wallTime = w.wallClock().Add(x.length)
	draft.SystemProperties.DeliveryTimestamp = timestamppb.New(x.wallTime)
	m.recallHandle = w.publish(fmt.Sprintf(", due in %v", x.length), []*wait{x}, draft).GetRecallHandle()
}

func (w *world) publishHalf() {
	m, draft := w.draft()
	if m == nil {
		return
	}
	h := w.expectHalf(m)
	draft.SystemProperties.MessageType = messaging.MessageType_TRANSACTION
	result := w.publish(", as a half", []*wait{h.wait}, draft)
	if !h.noteSend(result != nil) {
		return
	}
	h.transactionID = result.TransactionId
	if w.oneIn(2) {
		w.producer.endAtProxy(h, h.transactionID, false)
	}
}

// endAtProxy does not try again. If the outcome is refused or lost, the next check must settle the matter.
func (p *producer) endAtProxy(h *half, transactionID string, fromCheck bool) {
	commit := p.decide(h)
	a := p.w.publisher.call(func(ctx context.Context, conn *sdk.Conn) *messaging.Status {
		return conn.End(ctx, h.topicName, h.uniqueKey(), transactionID, commit, fromCheck)
	})
	p.w.logf("  through the proxy: %v", a)
	p.w.observe()
}

func (p *producer) answerAtProxy(check *sdk.Check) {
	record, err := sdk.Record(check.Message, "")
	p.w.must(err)
	p.w.count("checks of transactions through the proxy")
	if h := p.checked(&record); h != nil {
		p.endAtProxy(h, check.TransactionId, true)
	}
}

func (w *world) recallAtProxy(m *sent) answer {
	return w.publisher.call(func(ctx context.Context, conn *sdk.Conn) *messaging.Status {
		return conn.Recall(ctx, m.topicName, m.recallHandle)
	})
}

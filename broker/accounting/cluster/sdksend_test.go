package cluster

// The gRPC producer: plain and ordered messages, batches, delays, recalls and transactions.

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/broker/accounting/internal/sdk"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

// startSDKProducer keeps away from scratchTopic, which any gRPC send would create again.
func (a *actor) startSDKProducer(name string) {
	var c *sdkClient
	c = a.newSDKClient(name, sdk.ProducerSettings([]string{mainTopic, autoTopic}), func(check *sdk.Check) {
		a.spawn(func(a *actor) { a.answerCheck(c, check) })
	})
	sends := []choice[func(*actor, *sdkClient, string)]{
		{8, (*actor).publishPlain}, {2, (*actor).publishBatch}, {3, (*actor).publishDelayed}, {3, (*actor).publishHalf},
	}
	a.spawn(func(a *actor) {
		for a.sleepUpTo(time.Second); !a.calm; a.sleepUpTo(2500 * time.Millisecond) {
			a.spawn(func(a *actor) {
				choose(a.world, sends)(a, c, pick(a.world, mainTopic, mainTopic, mainTopic, autoTopic))
			})
		}
	})
}

// draft composes a message. The proxy picks its queue, which may be the last.
func (w *world) draft(topic string) (*sent, *messaging.Message) {
	m := w.compose(topic, maxQueues-1)
	m.bySDK = true
	system := &messaging.SystemProperties{MessageId: m.uniqueKey(), Tag: &m.tag}
	return m, &messaging.Message{Topic: sdk.Named(topic), Body: m.body(), SystemProperties: system}
}

// fateOfStatus leaves every failure of the servers in doubt, since the proxy's own wait may have ended.
func fateOfStatus(status *messaging.Status) fate {
	switch code := status.GetCode(); {
	case code == messaging.Code_OK:
		return acknowledged
	case status == nil, code >= messaging.Code_INTERNAL_ERROR, strings.Contains(status.Message, "may "):
		return inDoubt
	}
	return refused
}

// publish sends messages, and notes their fates. It returns the first one's result if that is acknowledged.
func (a *actor) publish(c *sdkClient, what string, messages []*sent, drafts ...*messaging.Message) *messaging.SendResultEntry {
	var reply messaging.SendMessageResponse
	r := a.invoke(c, callTimeout, func(ctx context.Context, conn *sdk.Conn) *messaging.Status {
		return conn.Call(ctx, "SendMessage", &messaging.SendMessageRequest{Messages: drafts}, &reply)
	})
	if (r.ok() || len(reply.Entries) > 0) && len(reply.Entries) != len(messages) {
		a.failf("%s gives %d results for %d messages", r.from, len(reply.Entries), len(messages))
	}
	for i, m := range messages {
		m.fate, m.span = fateOfStatus(r.status), r.span
		if len(reply.Entries) > 0 {
			m.fate, m.queueOffset = fateOfStatus(reply.Entries[i].Status), reply.Entries[i].Offset
		}
		a.count([...]string{"gRPC sends in doubt", "gRPC sends acknowledged", "gRPC sends refused"}[m.fate])
	}
	a.logf("%s: sends %v to %s%s at %s: %v", c.name, messages, messages[0].topic, what, a.stamp(r.began), r)
	if messages[0].fate != acknowledged {
		return nil
	}
	return reply.Entries[0]
}

func (a *actor) publishPlain(c *sdkClient, topic string) {
	m, draft := a.draft(topic)
	a.publish(c, "", []*sent{m}, draft)
}

// publishBatch gives some messages a message group, so that the proxy sends the batch in parts.
func (a *actor) publishBatch(c *sdkClient, topic string) {
	var messages []*sent
	var drafts []*messaging.Message
	for range 2 + a.random.IntN(4) {
		m, draft := a.draft(topic)
		if group := pick(a.world, "", "", "left", "right"); group != "" {
			draft.SystemProperties.MessageGroup = &group
		}
		messages, drafts = append(messages, m), append(drafts, draft)
	}
	a.publish(c, "", messages, drafts...)
}

func (a *actor) publishDelayed(c *sdkClient, topic string) {
	m, draft := a.draft(topic)
	m.delay = pick[time.Duration](a.world, 1, 2, 5, 8, 15) * time.Second
	draft.SystemProperties.DeliveryTimestamp = timestamppb.New(time.Now().Add(m.delay))
	result := a.publish(c, fmt.Sprintf(", due in %v,", m.delay), []*sent{m}, draft)
	if result.GetRecallHandle() == "" || !a.oneIn(3) {
		return
	}
	a.sleepUpTo(m.delay)
	m.recall = &answer{}
	*m.recall = a.invoke(c, callTimeout, func(ctx context.Context, conn *sdk.Conn) *messaging.Status {
		return conn.Recall(ctx, topic, result.RecallHandle)
	})
	a.logf("%s: recalls %v: %v", c.name, m, m.recall)
	a.count("gRPC recalls")
}

// publishHalf ends some transactions itself, perhaps at another proxy, and leaves the rest to a check.
func (a *actor) publishHalf(c *sdkClient, topic string) {
	m, draft := a.draft(topic)
	m.half, draft.SystemProperties.MessageType = true, messaging.MessageType_TRANSACTION
	result := a.publish(c, ", as a half,", []*sent{m}, draft)
	if result == nil || a.oneIn(3) {
		return
	}
	if a.oneIn(2) {
		a.sleepUpTo(5 * transactionTimeout)
	}
	a.endAtProxy(c, m, result.TransactionId, false)
}

// endAtProxy does not try again. If the outcome is lost, the next check settles the matter.
func (a *actor) endAtProxy(c *sdkClient, m *sent, transactionID string, fromCheck bool) {
	commit := a.decide(m, fromCheck) == message.Committed
	a.invoke(c, callTimeout, func(ctx context.Context, conn *sdk.Conn) *messaging.Status {
		return conn.End(ctx, m.topic, m.uniqueKey(), transactionID, commit, fromCheck)
	})
}

func (a *actor) answerCheck(c *sdkClient, check *sdk.Check) {
	record, err := sdk.Record(check.Message, "")
	a.must(err)
	m := a.entryOf(&record).sent
	if !m.half || !m.bySDK || record.Topic != m.topic {
		a.failf("a proxy checks %v of topic %s, which is in none of its transactions", m, record.Topic)
	}
	a.count("gRPC checks of transactions")
	if !a.slips(3) {
		a.endAtProxy(c, m, check.TransactionId, true)
	}
}

// checkPublished wants the log to hold what a proxy has acknowledged, at the queue offset that it gave.
func (a *actor) checkPublished() {
	found := map[*sent]bool{}
	for _, e := range a.log {
		if e.sent != nil && (isWaitingRoom(e.at.topic) || e.delay > 0 || e.at.offset == e.queueOffset) {
			found[e.sent] = true
		}
	}
	for _, m := range a.messages {
		if m.bySDK && m.fate == acknowledged && !found[m] && !a.mayBeLost(anyBroker, m.span) {
			a.failf("an acknowledged message is lost: a proxy took %v for offset %d, at %s s", m, m.queueOffset, a.stamp(m.began))
		}
	}
}

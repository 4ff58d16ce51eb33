package clients

import (
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol/message"
)

func delays() []suite.Scenario {
	recalling := suite.Versions{From: "5.3.2"}
	return []suite.Scenario{
		{Name: "delay/custom-levels", Clients: suite.AllClients, Run: delayLevels},
		{Name: "timer/three-spellings", Java: java5(), Clients: suite.AllClients, Run: timers},
		{Name: "timer/recall", Java: recalling, Clients: suite.JavaClients, JavaClients: recalling, Run: recall},
	}
}

func delayLevels(t *suite.T) {
	topic := t.Topic(1)
	producer, consumer := t.Producer(), t.Consumer(topic)
	consumer.Receives(producer.Send(topic.Message("now")))
	// By default these would wait 5 s and 2 h. A level beyond the last counts as the last.
	for _, c := range []struct{ level, millis int64 }{{2, 2000}, {18, 1000}} {
		began := time.Now()
		sent := producer.Send(with(topic.Messages(1)[0], message.PropDelayLevel, c.level))
		sent[0].Properties = nil
		assert.GreaterOrEqual(t, consumer.Receives(moved(sent))[0].StoredAt-began.UnixMilli(), c.millis, "the wait at level %d", c.level)
	}
}

func timers(t *suite.T) {
	topic := t.Topic(1)
	producer, consumer := t.Producer(), t.Consumer(topic)
	consumer.Receives(producer.Send(topic.Message("now")))
	for _, name := range []string{message.PropTimerDeliverMs, message.PropTimerDelaySec, message.PropTimerDelayMs} {
		began := time.Now().UnixMilli()
		value := map[string]int64{message.PropTimerDeliverMs: began + 2000, message.PropTimerDelaySec: 2, message.PropTimerDelayMs: 2000}[name]
		sent := producer.Send(with(topic.Message(name), name, value))
		// Java rounds a time down to its wheel's second.
		assert.GreaterOrEqual(t, consumer.Receives(moved(sent))[0].StoredAt-began, int64(1000), "the wait for %s", name)
	}
}

func recall(t *suite.T) {
	topic := t.Topic(1)
	producer, consumer := t.Producer(), t.Consumer(topic)
	consumer.Receives(producer.Send(topic.Message("now")))
	due := time.Now().UnixMilli() + 6000
	producer.Recall(producer.Send(with(topic.Message("recalled"), message.PropTimerDeliverMs, due))[0])
	consumer.Receives(moved(producer.Send(with(topic.Message("kept"), message.PropTimerDeliverMs, due+1000))))
	stored(t, topic.Name, 2)
}

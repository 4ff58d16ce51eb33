package clients

import (
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/driver"
	"github.com/goddard-mq/goddard/conformance/suite"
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

// notBefore checks when messages entered their queue, in milliseconds after began by their bodies.
func notBefore(t *suite.T, received []driver.Received, began time.Time, waits map[string]int64) {
	for _, r := range received {
		assert.GreaterOrEqual(t, r.StoredAt-began.UnixMilli(), waits[string(r.Body)], "the wait of %q", r.Body)
	}
}

func delayLevels(t *suite.T) {
	topic := t.Topic(1)
	producer, consumer := t.Producer(), t.Consumer(topic)
	consumer.Receives(producer.Send(topic.Message("now")))
	began := time.Now()
	sent := producer.Send(with(topic.Message("second"), message.PropDelayLevel, 2), with(topic.Message("first"), message.PropDelayLevel, 1),
		with(topic.Message("beyond"), message.PropDelayLevel, 18)) // which is 2 h by default
	sent[2].Properties = nil // it comes with the last level
	notBefore(t, consumer.Receives(moved(sent)), began, map[string]int64{"first": 1000, "second": 2000, "beyond": 1000})
}

func timers(t *suite.T) {
	topic := t.Topic(1)
	producer, consumer := t.Producer(), t.Consumer(topic)
	consumer.Receives(producer.Send(topic.Message("now")))
	began := time.Now()
	sent := producer.Send(with(topic.Message("at"), message.PropTimerDeliverMs, began.UnixMilli()+2500),
		with(topic.Message("seconds"), message.PropTimerDelaySec, 2), with(topic.Message("millis"), message.PropTimerDelayMs, 2200))
	// Java rounds a time down to its wheel's second.
	notBefore(t, consumer.Receives(moved(sent)), began, map[string]int64{"at": 1500, "seconds": 1000, "millis": 1200})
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

package clients

import (
	"strings"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

func text() []suite.Scenario {
	return []suite.Scenario{
		{Name: "text/read-by-every-client", Clients: suite.AllClients, Run: readByEveryClient},
		{Name: "text/tag-filter-in-a-pull", Clients: suite.AllClients, Run: foreignTagInAPull},
		{Name: "text/tag-filter", Clients: suite.AllClients, Run: foreignTagFilter},
	}
}

// foreignTag has characters of two, three and four bytes. Java hashes the last
// as two units.
const foreignTag = "café-订单-🚀"

func foreign(topic *suite.Topic, body string) driver.Message {
	return driver.Message{
		Topic: topic.Name, Tag: foreignTag, Keys: []string{"ключ", "鍵🔑"},
		Properties: map[string]string{"città": `"São Paulo" \ <東京> 🌍` + "\t\n\u2028"},
		Body:       []byte(body + " Ünïcödé 消息 🎉 \x00\xff\xfe"),
	}
}

func readByEveryClient(t *suite.T) {
	topic := t.Topic(1)
	producer := t.Producer()
	plain := producer.Send(foreign(topic, "plain"), foreign(topic, strings.Repeat("压缩", 4096)))
	batch := producer.SendBatch(foreign(topic, "first of a batch"), foreign(topic, "second of a batch"))
	awaitReadable(t, batch)
	for _, client := range t.Clients(suite.AllClients) {
		t.Logf("read with %s", client)
		_, messages := t.As(client).ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Pull}).Pull(topic.Queues[0], 0, 32)
		t.Same(append(plain, batch...), messages)
	}
}

func foreignTagInAPull(t *suite.T) {
	topic := t.Topic(1)
	sent := t.Producer().Send(foreign(topic, "wanted"), tagged("订单", topic.Message("unwanted")))
	awaitReadable(t, sent)
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Pull, Tags: foreignTag})
	_, messages := consumer.Pull(topic.Queues[0], 0, 32)
	t.Same(sent[:1], messages)
	pulled, _ := consumer.Pull(topic.Queues[0], 1, 32)
	assert.Equal(t, "NO_MATCHED_MSG", pulled.Status)
}

// foreignTagFilter is filtered by the subscription in the consumer's heartbeat.
func foreignTagFilter(t *suite.T) {
	topic := t.Topic(1)
	sent := t.Producer().Send(tagged("订单", topic.Message("unwanted")), foreign(topic, "wanted"), tagged("end", topic.Message("last")))
	consumer := t.ConsumerWith(topic, driver.ConsumerOptions{Style: driver.Orderly, Tags: foreignTag + " || end"})
	t.Eventually("the last message", func() error { return suite.Missing(sent[2:], consumer.Received()) })
	received := consumer.Received()
	if !t.Client().IsGo() {
		t.Same(sent[1:], received)
		return
	}
	t.Differs(suite.Difference{
		Name: "The Go client's push consumer can filter on tags that are not ASCII",
		Reason: "The Go client's heartbeat carries wrong hash codes for tags that are not ASCII. " +
			"Java trusts those hash codes, and silently skips the messages. Goddard computes the hash codes itself.",
	}, func(t *suite.T) { t.Same(sent[1:], received) })
}

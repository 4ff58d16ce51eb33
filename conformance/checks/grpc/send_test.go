//go:build conformance

package grpc

import (
	"bytes"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// elaborate has every field of a normal message.
func elaborate() driver.Message {
	return driver.Message{
		Tag: "标签", Keys: []string{"key", "clé"}, Properties: map[string]string{"colour": "blue", "città": "Zürich 東京"},
		Body: []byte("grüße \x00\xff"),
	}
}

func normalMessages(s scene) {
	topic := s.topic(normal, 4)
	large := driver.Message{Body: bytes.Repeat([]byte("0123456789abcdef"), 1<<16)}
	want := s.producer(topic).send(elaborate(), text("plain"), large)
	got := s.simple(topic).consume(len(want))
	arrived(s.T, want, got)
	assert.Equal(s, []int{1, 1, 1}, attempts(got))
}

func asyncSend(s scene) {
	topic := s.topic(normal, 2)
	want := s.producer(topic).sendWith(driver.Request{Op: driver.OpSend, Mode: driver.Async}, elaborate())
	arrived(s.T, []sent{want}, s.simple(topic).consume(1))
}

func batchSend(s scene) {
	topic := s.topic(normal, 2)
	messages := []driver.Message{elaborate(), text("second"), text("third")}
	for i := range messages {
		messages[i].Topic = topic
	}
	ids := strings.Split(s.producer(topic).must(driver.Request{Op: driver.OpSend, Messages: messages}).Receipt.ID, ",")
	got := s.simple(topic).consume(len(messages))
	assert.Equal(s, []string{string(elaborate().Body), "second", "third"}, bodies(got))
	if s.target == javaLocal { // In cluster mode that receipt has every id, joined as the driver joins them.
		assert.Len(s, ids, 1, "Java's proxy gives a batch one receipt")
		return
	}
	require.Len(s, ids, len(messages))
	var want []sent
	for i, m := range messages {
		want = append(want, sent{m, driver.Receipt{ID: ids[i]}})
	}
	arrived(s.T, want, got)
}

// overTLS shares the port with the other scenarios, which use plain text.
func overTLS(s scene) {
	s.tls = true
	topic := s.topic(normal, 1)
	want := s.producer(topic).send(elaborate())
	arrived(s.T, want, s.simple(topic).consume(1))
}

// later returns a message that is due so long from now.
func later(body string, wait time.Duration) driver.Message {
	return driver.Message{Body: []byte(body), DeliverAt: time.Now().Add(wait).Unix()}
}

func delayedSend(s scene) {
	topic := s.topic(delayed, 1)
	producer, consumer := s.producer(topic), s.simple(topic)
	producer.send(later("tomorrow", 20*time.Hour))
	want := producer.send(later("soon", 6*time.Second))
	got := consumer.consume(1)
	arrived(s.T, want, got)
	// Java's timers keep time to the second.
	assert.GreaterOrEqual(s, time.UnixMicro(got[0].DeliveredAt).Unix(), want[0].DeliverAt-1)
}

func recall(s scene) {
	topic := s.topic(delayed, 1)
	producer, consumer := s.producer(topic), s.simple(topic)
	recalled := producer.send(later("recalled", 12*time.Second))[0]
	reply := producer.must(driver.Request{Op: driver.OpRecall, Topic: topic, Key: recalled.RecallHandle})
	assert.Equal(s, recalled.ID, reply.Receipt.ID)
	want := producer.send(later("kept", 14*time.Second))
	arrived(s.T, want, consumer.consume(1))
}

func transaction(s scene) {
	topic := s.topic(transactional, 1)
	producer, consumer := s.transactor(topic, driver.Unknown), s.simple(topic)
	producer.end(producer.begin(text("rolled back")), driver.Rollback)
	half := producer.begin(elaborate())
	assert.Empty(s, bodies(consumer.poll(forLong)))
	producer.end(half, driver.Commit)
	arrived(s.T, []sent{half}, consumer.consume(1))
}

// checkBack leaves two transactions open, on topics whose producers give opposite answers.
func checkBack(s scene) {
	kept, dropped := s.topic(transactional, 1), s.topic(transactional, 1)
	committer, refuser := s.transactor(kept, driver.Commit), s.transactor(dropped, driver.Rollback)
	refused, committed := refuser.begin(text("refused")), committer.begin(elaborate())
	// A broker may ask again before it has the first answer.
	arrived(s.T, []sent{refused}, refuser.heard(1)[:1])
	arrived(s.T, []sent{committed}, committer.heard(1)[:1])
	arrived(s.T, []sent{committed}, s.simple(kept).consume(1)[:1])
	assert.Empty(s, s.records(s.T, dropped, 0))
}

package scenes

// In these scenes one consumer fails to keep up with its messages.

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/cmd/recordings/stage"
	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// poisonNumber is that of order-7, the message that a listener hangs or fails on.
const poisonNumber = 7

func poisonTag(number int) string {
	if number == poisonNumber {
		return driver.Poison
	}
	return ""
}

func hungConsumer(s *stage.Stage) {
	const queues = 4
	client := javaClientOn4(s)
	broker := warmBroker(s, client, nil)
	orders := broker.Topic("orders", queues)
	orders.Tag = poisonTag
	s.BeginCapture()
	consumer := client.ConsumerWith("billing-1", orders, driver.ConsumerOptions{Group: group, Features: driver.Features{Hangs: true}})
	producer := client.Producer("shop")
	first := producer.Send(orders, poisonNumber)
	consumer.Await(first)
	stream := producer.Stream(orders, 2*time.Second)
	s.Sleep(47 * time.Second)
	later := stream.Stop()
	consumer.Await(later.Sent)
	s.EndCapture()

	assert.Empty(s, later.Errors)
	poison := first[poisonNumber-1]
	for queue := range queues {
		committed := broker.Offset(protocol.QueryConsumerOffset, group, orders.Name, queue)
		if queue == poison.Queue.ID {
			assert.Equal(s, poison.Offset, committed, "the offset of the queue that is held up")
		} else {
			assert.Greater(s, committed, poison.Offset+2, "the offset of queue %d", queue)
		}
	}
}

func deadLetter(s *stage.Stage) {
	const retries = 2
	client := javaClientOn4(s)
	broker := warmBroker(s, client, oracle.Settings{"messageDelayLevel": "1s 1s 1s 2s"})
	orders := broker.Topic("orders", 2)
	orders.Tag = poisonTag
	// A group that has run before has this topic. A new one would find it after 30 s.
	broker.Topic(message.RetryPrefix+group, 1)
	s.BeginCapture()
	options := driver.ConsumerOptions{Group: group, Features: driver.Features{Failures: retries + 1, MaxRetries: retries}}
	consumer, producer := client.ConsumerWith("billing-1", orders, options), client.Producer("shop")
	sent := producer.Send(orders, poisonNumber+2)
	s.Eventually("the retries", func() error {
		if count := len(consumer.Received()); count != len(sent)+retries {
			return fmt.Errorf("there have been %d deliveries", count)
		}
		return nil
	})
	s.Sleep(2 * time.Second)
	consumer.Await(producer.Send(orders, 2))
	s.Sleep(6 * time.Second) // Both clients have then committed their offsets.
	s.EndCapture()

	found, err := broker.Call(protocol.QueryMessage, protocol.Fields{}.With("topic", message.DeadLetterPrefix+group).
		With("key", "order-7").With("maxNum", "8").With("beginTimestamp", "0").With("endTimestamp", fmt.Sprint(time.Now().Add(time.Hour).UnixMilli())))
	require.NoError(s, err, "the look-up of the dead letter")
	dead, err := message.DecodeAll(found.Body)
	require.NoError(s, err)
	require.Len(s, dead, 1)
	assert.Equal(s, sent[poisonNumber-1].Body, dead[0].Body)
}

// padded returns the topic's next message with a body of that size, which gzip makes small again.
func padded(topic *stage.Topic, size int) driver.Message {
	m := topic.Next()
	m.Body = append(m.Body, bytes.Repeat([]byte(" "), size-len(m.Body))...)
	return m
}

// slowConsumer freezes a consumer, and answers each of its long polls with a large message.
func slowConsumer(s *stage.Stage) {
	const queues, size = 4, 128 << 10
	orders := warmBroker(s, s.GoClient(), nil).Topic("orders", queues)
	s.BeginCapture()
	consumer := s.GoClient().Consumer("billing-1", group, orders)
	producer := s.GoClient().ProducerWith("shop", driver.ProducerOptions{Uncompressed: true})
	sent := producer.Send(orders, queues)
	consumer.Await(sent)
	s.Sleep(2 * time.Second)

	consumer.Pause()
	for range queues {
		large, err := producer.TrySend(padded(orders, size))
		require.NoError(s, err)
		sent = append(sent, large)
	}
	for range 6 {
		s.Sleep(2 * time.Second)
		sent = append(sent, producer.Send(orders, 1)...)
	}
	assert.True(s, probesClosedWindow(s), "a socket of the broker waits for its peer's window to open")
	consumer.Resume()
	consumer.Await(sent)
	s.EndCapture()
}

// probesClosedWindow reports whether a socket in the namespace has its zero window probe timer running.
func probesClosedWindow(s *stage.Stage) bool {
	const timerColumn, probeTimer = 5, "04:"
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		sockets, err := os.ReadFile(table)
		if !os.IsNotExist(err) {
			require.NoError(s, err)
		}
		for socket := range bytes.Lines(sockets) {
			if bytes.HasPrefix(bytes.Fields(socket)[timerColumn], []byte(probeTimer)) {
				return true
			}
		}
	}
	return false
}

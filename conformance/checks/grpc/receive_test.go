//go:build conformance

package grpc

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// fifoReceive gets each message group in order, and nothing past a message that it still holds.
func fifoReceive(s scene) {
	topic := s.topic(fifo, 4)
	producer := s.producer(topic)
	consumer := s.consumer(topic, driver.ConsumerOptions{Style: driver.Simple, Group: s.group(policy{ordered: true})})
	want := producer.send(grouped(1, 1)...)
	got := consumer.receive(1, forLong)
	want = append(want, producer.send(driver.Message{Group: "group-0", Body: []byte("blocked")})...)
	assert.Empty(s, bodies(consumer.poll(forLong)))
	consumer.ack(got...)
	want = append(want, producer.send(grouped(12, 3)...)...)
	got = append(got, consumer.consume(len(want)-1)...)
	arrived(s.T, want, got)
	inOrder(s.T, want, got)
}

// tagFilter has two tags with one hash, which is all that a broker compares.
func tagFilter(s scene) {
	topic := s.topic(normal, 1)
	tagged := func(tag string) driver.Message { return driver.Message{Tag: tag, Body: []byte("tag " + tag)} }
	all := s.producer(topic).send(tagged("other"), tagged("BB"), tagged("Aa"), text("none"), tagged("last"))
	consumer := s.consumer(topic, driver.ConsumerOptions{Style: driver.Simple, Tags: "Aa || last"})
	arrived(s.T, []sent{all[2], all[4]}, consumer.consume(2))
}

func sqlFilter(s scene) {
	topic := s.topic(normal, 1)
	priced := func(price, region string) driver.Message {
		return driver.Message{Properties: map[string]string{"price": price, "region": region}, Body: []byte(price + " in " + region)}
	}
	all := s.producer(topic).send(priced("5", "north"), priced("50", "north"), text("none"), priced("50", "south"), priced("11", "east"))
	consumer := s.consumer(topic, driver.ConsumerOptions{Style: driver.Simple, Features: driver.Features{SQL: "price > 10 AND region IN ('north', 'east')"}})
	arrived(s.T, []sent{all[1], all[4]}, consumer.consume(2))
}

// redelivery takes two messages and acknowledges the first. Only the second comes again.
func redelivery(s scene) {
	const invisible = 10 * time.Second
	topic := s.topic(normal, 1)
	want := s.producer(topic).send(text("acknowledged"), elaborate())
	consumer := s.simple(topic)
	asked := time.Now()
	first := consumer.receive(2, invisible)
	arrived(s.T, want, first)
	consumer.ack(first[0])
	again := consumer.consume(1)
	arrived(s.T, want[1:], again)
	assert.Equal(s, []int{2}, attempts(again))
	assert.GreaterOrEqual(s, time.Since(asked), invisible-time.Second)
}

// changedInvisibility takes three messages. It keeps one for longer and acknowledges it after
// its first time has passed, hands one back early, and leaves one to show when that time has.
func changedInvisibility(s scene) {
	topic := s.topic(normal, 1)
	producer, consumer := s.producer(topic), s.simple(topic)
	want := producer.send(text("kept"), text("left"))
	first := consumer.receive(2, 10*time.Second)
	arrived(s.T, want, first)
	consumer.change(first[0], forLong)
	want = append(want, producer.send(text("handed back"))...)
	consumer.change(consumer.receive(1, forLong)[0], time.Second)
	again := consumer.consume(2)
	arrived(s.T, want[1:], again)
	assert.Equal(s, []int{2, 2}, attempts(again))
	consumer.ack(first[0])
}

// deadLetter never acknowledges a message. The proxy moves it when it is taken once too often.
func deadLetter(s scene) {
	topic, group := s.topic(normal, 1), s.group(policy{attempts: 2})
	graveyard := s.deadLetterTopic(s.T, group)
	want := s.producer(topic).send(elaborate())
	consumer := s.consumer(topic, driver.ConsumerOptions{Style: driver.Simple, Group: group})
	var got []driver.Received
	eventually(s.T, "the dead letter", func() error {
		got = append(got, consumer.poll(3*time.Second)...)
		return s.holds(graveyard, 1)
	})
	assert.Equal(s, []int{1, 2}, attempts(got))
	s.buried(graveyard, want[0])
}

// buried checks that a message is the only dead letter, and that an SDK can read it there.
func (s scene) buried(graveyard string, want sent) {
	s.Helper()
	eventually(s.T, "the dead letter", func() error { return s.holds(graveyard, 1) })
	want.Topic = graveyard
	arrived(s.T, []sent{want}, s.simple(graveyard).consume(1))
}

// holds returns an error unless the first queue of a topic has at least count messages.
func (s scene) holds(topic string, count int) error {
	return atLeast(count, make([]driver.Received, len(s.records(s.T, topic, 0))))
}

// push has the listener fail once on one message.
func push(s scene) {
	topic := s.topic(normal, 4)
	consumer := s.consumer(topic, driver.ConsumerOptions{Tags: "poison || 标签", Features: driver.Features{Failures: 1}})
	all := s.producer(topic).send(text("filtered out"), elaborate(), poison("fails once"))
	got := consumer.heard(3)
	require.Equal(s, []int{1, 1, 2}, attempts(got))
	arrived(s.T, all[1:], got[:2])
	arrived(s.T, all[2:], got[2:])
}

func pushDeadLetter(s scene) {
	topic, group := s.topic(normal, 1), s.group(policy{attempts: 2})
	graveyard := s.deadLetterTopic(s.T, group)
	consumer := s.consumer(topic, driver.ConsumerOptions{Group: group, Features: driver.Features{Failures: 100}})
	want := s.producer(topic).send(poison("always fails"))
	s.buried(graveyard, want[0])
	assert.Equal(s, []int{1, 2}, attempts(consumer.heard(2)))
}

// pushInOrder fails once in the middle of a message group.
func pushInOrder(s scene) {
	const failing = 7
	topic := s.topic(fifo, 4)
	producer, messages := s.producer(topic), grouped(15, 3)
	messages[failing].Tag = driver.Poison
	want := producer.send(messages...)
	consumer := s.consumer(topic, driver.ConsumerOptions{Group: s.group(policy{ordered: true}), Features: driver.Features{Failures: 1}})
	want = slices.Insert(want, failing, want[failing])
	consumer.heard(len(want))
	// These come only once the others have been acknowledged.
	want = append(want, producer.send(grouped(3, 3)...)...)
	inOrder(s.T, want, consumer.heard(len(want)))
}

// orderedDeadLetter has the SDK give up on a message, after which its group goes on.
func orderedDeadLetter(s scene) {
	topic, group := s.topic(fifo, 1), s.group(policy{ordered: true, attempts: 2})
	graveyard := s.deadLetterTopic(s.T, group)
	producer, messages := s.producer(topic), grouped(2, 1)
	messages[0].Tag = driver.Poison
	consumer := s.consumer(topic, driver.ConsumerOptions{Group: group, Features: driver.Features{Failures: 100}})
	failed := producer.send(messages[0])[0]
	s.buried(graveyard, failed)
	next := producer.send(messages[1])[0]
	inOrder(s.T, []sent{failed, failed, next}, consumer.heard(3))
}

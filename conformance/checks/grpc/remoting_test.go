//go:build conformance

package grpc

import (
	"bytes"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/protocol/message"
)

// The official clients that speak remoting.
var (
	goClient   = driver.Kind{}
	javaClient = driver.Kind{Java: oracle.Reference5}
)

func (s scene) remoting(kind driver.Kind, request driver.Request) *client {
	s.Helper()
	request.NameServers = []string{s.nameServer}
	c, err := s.open(s.rig.remotingProgram(s.T, kind), request)
	require.NoError(s, err)
	return c
}

// sendByRemoting sends a message with Go's client and again with Java's.
func (s scene) sendByRemoting(topic string, m driver.Message) (all []sent) {
	s.Helper()
	for _, kind := range []driver.Kind{goClient, javaClient} {
		options := driver.ProducerOptions{Group: s.rig.unique("producers"), TimeoutMillis: int(patience.Milliseconds())}
		all = append(all, s.remoting(kind, driver.Request{Op: driver.OpProducer, Topic: topic, Producer: &options}).send(m)...)
	}
	return all
}

// compressible is over the 4 KiB from which a remoting client compresses.
func compressible() driver.Message {
	return driver.Message{Body: bytes.Repeat([]byte("again and "), 1000)}
}

func fromRemoting(s scene) {
	topic := s.topic(normal, 2)
	want := s.sendByRemoting(topic, elaborate())
	arrived(s.T, want, s.simple(topic).consume(len(want)))
}

func compressedByRemoting(s scene) {
	topic := s.topic(normal, 1)
	want := s.sendByRemoting(topic, compressible())
	consumer := s.simple(topic)
	eventually(s.T, "the records", func() error { return s.holds(topic, len(want)) })
	for _, record := range s.records(s.T, topic, 0) {
		require.NotZero(s, record.SysFlag&message.Compressed)
	}
	if s.target.proxy == java && !s.sdk.has(inflatesZlib) {
		got, err := consumer.tryReceive(forLong)
		intact := err == nil && len(got) > 0 && bytes.Equal(got[0].Body, want[0].Body)
		assert.False(s, intact, "Java's proxy passes zlib on, and calls it gzip")
		return
	}
	arrived(s.T, want, consumer.consume(len(want)))
}

func toRemoting(s scene) {
	topic := s.topic(normal, 2)
	want := s.producer(topic).send(elaborate(), compressible())
	for _, kind := range []driver.Kind{goClient, javaClient} {
		options := driver.ConsumerOptions{Group: s.group(policy{})}
		arrived(s.T, want, s.remoting(kind, driver.Request{Op: driver.OpConsumer, Topic: topic, Consumer: &options}).heard(len(want)))
	}
}

package dledger

// Traffic from the official clients.

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	clientPace = time.Second
	// sendMillis lets each of the Go client's three tries have its 3 s.
	sendMillis = 3 * 3000
	// refreshMillis is how often Java's client asks for routes and sends heartbeats. The Go client's 30 s is fixed.
	refreshMillis = 2000
	// delayLevel waits 5 s, as a timer message does, so every change of leader finds some of each pending.
	delayLevel, timerMillis = 2, 5000
)

// A stream is one producer's messages of one kind.
type stream struct {
	name   string
	client driver.Kind
	send   func(messages []driver.Message) ([]suite.Sent, error)
	count  int // of the messages in a send
	// placed says that a receipt gives the message's place in the topic.
	placed bool
	// hidden says that no consumer may get the messages.
	hidden bool

	acked    []suite.Sent
	failures []error
}

// clients are streams to one topic, and a consumer of each client that must get it all.
type clients struct {
	t         *suite.T
	topic     *suite.Topic
	consumers []*suite.Consumer
	sending   context.Context
	stop      context.CancelFunc
	senders   []<-chan struct{}

	mu      sync.Mutex
	streams []*stream
	tried   map[string]bool // by body, but for those of hidden streams
}

func newClients(t *suite.T, topic string) *clients {
	c := &clients{t: t, topic: &suite.Topic{Name: topic}, tried: map[string]bool{}}
	c.sending, c.stop = context.WithCancel(t.Context())
	t.Cleanup(c.stop)
	return c
}

// singly sends with these properties, which a broker may take off.
func singly(producer *suite.Producer, properties map[string]string) func([]driver.Message) ([]suite.Sent, error) {
	return func(messages []driver.Message) ([]suite.Sent, error) {
		messages[0].Properties = properties
		sent, err := producer.TrySend(messages[0])
		return []suite.Sent{sent}, err
	}
}

// startEveryKind has a client consume, and send each kind of message that the group's Java has.
func (c *clients) startEveryKind(client driver.Kind) {
	t, features := c.t.As(client), driver.Features{HeartbeatMillis: refreshMillis}
	c.consumers = append(c.consumers, t.ConsumerWith(c.topic, driver.ConsumerOptions{RouteMillis: refreshMillis, Features: features}))
	options := driver.ProducerOptions{TimeoutMillis: sendMillis, RouteMillis: refreshMillis, Features: features}
	producer := t.ProducerWith(options)
	c.start(&stream{name: "ordinary", client: client, count: 1, placed: true, send: singly(producer, nil)})
	c.start(&stream{name: "batch", client: client, count: 3, placed: true, send: func(messages []driver.Message) ([]suite.Sent, error) {
		return producer.TrySendBatch(messages...)
	}})
	c.start(&stream{name: "delayed", client: client, count: 1, send: singly(producer, map[string]string{message.PropDelayLevel: strconv.Itoa(delayLevel)})})
	if (suite.Versions{From: "5"}).Has(t.Version()) {
		c.start(&stream{name: "timer", client: client, count: 1, send: singly(producer, map[string]string{message.PropTimerDelayMs: strconv.Itoa(timerMillis)})})
	}
	for _, outcome := range []driver.Outcome{driver.Commit, driver.Rollback} {
		options.Check = outcome
		transactor, decided := t.ProducerWith(options), false
		c.start(&stream{name: string(outcome), client: client, count: 1, hidden: outcome == driver.Rollback, send: func(messages []driver.Message) ([]suite.Sent, error) {
			decided = !decided // the other half are left to the broker's check
			if decided {
				return transactor.TryTransact(messages[0], outcome)
			}
			return transactor.TryTransact(messages[0], driver.Unknown)
		}})
	}
}

func (c *clients) start(s *stream) {
	s.name = fmt.Sprint(s.client, "-", s.name)
	c.mu.Lock()
	c.streams = append(c.streams, s)
	c.mu.Unlock()
	c.senders = append(c.senders, c.t.Go(func() {
		for number := 0; ; number += s.count {
			select {
			case <-c.sending.Done():
				return
			case <-time.After(clientPace):
				c.sendNext(s, number)
			}
		}
	}))
}

func (c *clients) sendNext(s *stream, number int) {
	messages := make([]driver.Message, s.count)
	c.mu.Lock()
	for i := range messages {
		key := fmt.Sprintf("%s-%06d", s.name, number+i)
		messages[i] = driver.Message{Topic: c.topic.Name, Keys: []string{key}, Body: []byte(key)}
		c.tried[key] = !s.hidden
	}
	c.mu.Unlock()
	sent, err := s.send(messages)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		s.acked = append(s.acked, sent...)
	} else {
		s.failures = append(s.failures, err)
	}
}

func everyStream(*stream) bool   { return true }
func ofJava(s *stream) bool      { return !s.client.IsGo() }
func isPlaced(s *stream) bool    { return s.placed }
func isDelivered(s *stream) bool { return !s.hidden }

// advance waits until each of the chosen streams has had a send begun and acknowledged since the call.
func (c *clients) advance(chosen func(*stream) bool) {
	before := map[*stream]int{}
	c.t.Within(healing, "the official clients' sends to be acknowledged", func() (err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, s := range c.streams {
			if _, known := before[s]; !known {
				before[s] = len(s.acked)
			}
			if chosen(s) && len(s.acked) < before[s]+2*s.count {
				err = fmt.Errorf("the stream %s is stuck, and its last failure was: %v", s.name, s.failures[max(0, len(s.failures)-1):])
			}
		}
		return err
	})
}

// acked returns what has been acknowledged so far in the chosen streams.
func (c *clients) acked(chosen func(*stream) bool) (sent []suite.Sent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.streams {
		if chosen(s) {
			sent = append(sent, s.acked...)
		}
	}
	return sent
}

// reachConsumers waits until each consumer has all that has been acknowledged so far.
func (c *clients) reachConsumers() {
	acked := c.acked(isDelivered)
	for _, consumer := range c.consumers {
		c.t.Within(healing, consumer.Group+" to get every acknowledged message", func() error { return suite.Missing(acked, consumer.Received()) })
	}
	c.t.Logf("each consumer has all %d acknowledged messages", len(acked))
}

// stopSending leaves the consumers running, and the producers there to answer checks.
func (c *clients) stopSending() {
	c.stop()
	for _, sender := range c.senders {
		<-sender
	}
	var counts []string
	for _, s := range c.streams {
		counts = append(counts, fmt.Sprintf("%s %d and %d", s.name, len(s.acked), len(s.failures)))
	}
	c.t.Logf("acknowledged messages and failed sends: %s", strings.Join(counts, "; "))
}

// history returns what the clients saw, once they have stopped sending.
func (c *clients) history() history.History {
	seen := history.History{Repeats: true, Tried: c.tried}
	event := func(content []byte, r driver.Receipt) history.Event {
		return history.Event{Place: history.Place{Queue: int32(r.Queue.ID), Offset: r.Offset}, Body: string(content), Broker: r.OffsetID}
	}
	for _, s := range c.acked(isPlaced) {
		seen.Acked = append(seen.Acked, event(s.Body, s.Receipt))
	}
	for _, consumer := range c.consumers {
		for _, r := range consumer.Received() {
			seen.Consumed = append(seen.Consumed, event(r.Body, r.Receipt))
		}
	}
	return seen
}

// failures returns those of every stream so far.
func (c *clients) failures() (errs []error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.streams {
		errs = slices.Concat(errs, s.failures)
	}
	return errs
}

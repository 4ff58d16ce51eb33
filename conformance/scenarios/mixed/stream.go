package mixed

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// A stream is what was sent to one topic, and the consumers that must get it.
type stream struct {
	topic     *suite.Topic
	consumers map[driver.Kind]*suite.Consumer

	// Under traffic, these are guarded by traffic.mu.
	tried       map[string]bool // by body
	acked       []ack
	refused     int
	lastFailure string
}

// An ack is a message that a broker acknowledged to a client.
type ack struct {
	suite.Sent
	client driver.Kind
	began  time.Time
}

func newStream(t *suite.T, topic *suite.Topic, clients []driver.Kind) *stream {
	s := &stream{topic: topic, tried: map[string]bool{}, lastFailure: "none"}
	s.subscribe(t, clients...)
	return s
}

// subscribe starts a consumer of each client, in a new group, and from now on
// judges only those.
func (s *stream) subscribe(t *suite.T, clients ...driver.Kind) {
	s.consumers = map[driver.Kind]*suite.Consumer{}
	for _, client := range clients {
		s.consumers[client] = t.As(client).ConsumerWith(s.topic, driver.ConsumerOptions{RouteMillis: routeMillis})
	}
}

// next returns a message to send.
func (s *stream) next() driver.Message {
	message := s.topic.Messages(1)[0]
	s.tried[string(message.Body)] = true
	return message
}

func (s *stream) delivered(sent []suite.Sent) error {
	for client, consumer := range s.consumers {
		if err := suite.Missing(sent, asAcknowledged(sent, consumer.Received())); err != nil {
			return fmt.Errorf("the %s consumer: %w", client, err)
		}
	}
	return nil
}

// requireAll waits for each consumer to get every message, unchanged and from
// where its receipt says, and fails if one got a message that was never sent.
func (s *stream) requireAll(t *suite.T, sent []suite.Sent) {
	t.Within(healing, "every acknowledged message of "+s.topic.Name, func() error { return s.delivered(sent) })
	for client, consumer := range s.consumers {
		received := consumer.Received()
		t.Logf("the %s consumer got %d", client, len(received))
		t.Same(sent, asAcknowledged(sent, received))
		if i := slices.IndexFunc(received, func(r driver.Received) bool { return !s.tried[string(r.Body)] }); i >= 0 {
			t.Errorf("the %s consumer got %.60q from %+v, which nobody sent", client, received[i].Body, received[i].Receipt)
		}
	}
}

// asAcknowledged keeps one delivery from each place that a receipt names. The
// rest are a fault's due: a retry stores a second copy, and a consumer that
// lost its place reads some again.
func asAcknowledged(sent []suite.Sent, received []driver.Received) []driver.Received {
	type place struct {
		queue  driver.Queue
		offset int64
		body   string
	}
	promised := map[place]bool{}
	for _, s := range sent {
		promised[place{s.Queue, s.Offset, string(s.Body)}] = true
	}
	kept := map[place]driver.Received{}
	for _, r := range received {
		if at := (place{r.Queue, r.Offset, string(r.Body)}); promised[at] {
			kept[at] = r
		}
	}
	return slices.Collect(maps.Values(kept))
}

package mixed

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/conformance/driver"
	"github.com/goddard-mq/goddard/conformance/suite"
)

const (
	// A producer has several senders, so that one waiting on a silent broker
	// does not halt the rest.
	senders = 3
	pace    = 150 * time.Millisecond
	// sendTimeout is the default of both clients.
	sendTimeout = 3 * time.Second
	// routeRefresh is for Java's client. The Go client's 30 s is fixed.
	routeRefresh = 2 * time.Second
	// healing bounds the clients' return to a broker. The Go client may need a
	// route refresh, a heartbeat and a rebalance in turn, which take 80 s, and
	// after a long cut TCP may be slow to try again.
	healing = 2*time.Minute + suite.Patience
)

// Traffic is a Go and a Java producer that send steadily, and a Go and a Java
// consumer that must each get every message acknowledged to either.
type traffic struct {
	t       *suite.T
	clients []driver.Kind
	stop    context.CancelFunc
	senders []<-chan struct{}

	mu      sync.Mutex
	streams []*stream // Producers send to the last.
}

// A stream is the traffic of one topic.
type stream struct {
	topic     *suite.Topic
	consumers map[driver.Kind]*suite.Consumer

	// Guarded by traffic.mu.
	tried     map[string]bool // by body
	acked     []ack
	refused   int
	lastError error
}

// An ack is a message that a broker acknowledged to a client.
type ack struct {
	suite.Sent
	client driver.Kind
	began  time.Time
}

func startTraffic(t *suite.T, topic *suite.Topic) *traffic {
	ctx, stop := context.WithCancel(t.Context())
	tr := &traffic{t: t, clients: []driver.Kind{{}, {Java: t.Version()}}, stop: stop}
	tr.moveTo(topic)
	for _, client := range tr.clients {
		producer := t.As(client).ProducerWith(driver.ProducerOptions{
			TimeoutMillis: int(sendTimeout.Milliseconds()),
			RouteMillis:   int(routeRefresh.Milliseconds()),
		})
		for range senders {
			tr.senders = append(tr.senders, t.Go(func() {
				for {
					select {
					case <-ctx.Done():
						return
					case <-time.After(pace):
						tr.send(client, producer)
					}
				}
			}))
		}
	}
	return tr
}

// moveTo has the running producers send to another topic from now on.
func (tr *traffic) moveTo(topic *suite.Topic) {
	s := &stream{topic: topic, consumers: map[driver.Kind]*suite.Consumer{}, tried: map[string]bool{}}
	for _, client := range tr.clients {
		s.consumers[client] = tr.t.As(client).ConsumerWith(topic, driver.ConsumerOptions{RouteMillis: int(routeRefresh.Milliseconds())})
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.streams = append(tr.streams, s)
}

func (tr *traffic) send(client driver.Kind, producer *suite.Producer) {
	tr.mu.Lock()
	s := tr.streams[len(tr.streams)-1]
	message := s.topic.Messages(1)[0]
	s.tried[string(message.Body)] = true
	tr.mu.Unlock()

	began := time.Now()
	sent, err := producer.TrySend(message)

	tr.mu.Lock()
	defer tr.mu.Unlock()
	if err != nil {
		s.refused, s.lastError = s.refused+1, err
		return
	}
	s.acked = append(s.acked, ack{sent, client, began})
}

// current returns the latest stream as it is now.
func (tr *traffic) current() stream {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return *tr.streams[len(tr.streams)-1]
}

// flowsThrough waits until, by way of each broker, a message that each
// producer sent after this call has reached each consumer.
func (tr *traffic) flowsThrough(brokers ...*suite.Node) {
	since := time.Now()
	var names []string
	for _, broker := range brokers {
		names = append(names, broker.Name)
	}
	what := "traffic through " + strings.Join(names, " and ")
	tr.t.Within(healing, what, func() error {
		s := tr.current()
		var witnesses []suite.Sent
		for _, broker := range names {
			for _, client := range tr.clients {
				i := slices.IndexFunc(s.acked, func(a ack) bool {
					return a.began.After(since) && a.client == client && a.Queue.Broker == broker
				})
				if i < 0 {
					return fmt.Errorf("%s has acknowledged nothing to the %s producer; the last error of any send is %w", broker, client, s.lastError)
				}
				witnesses = append(witnesses, s.acked[i].Sent)
			}
		}
		return s.delivered(witnesses)
	})
	tr.t.Logf("%s took %v", what, time.Since(since).Round(100*time.Millisecond))
}

func (s *stream) delivered(sent []suite.Sent) error {
	for client, consumer := range s.consumers {
		if err := suite.Missing(sent, asAcknowledged(sent, consumer.Received())); err != nil {
			return fmt.Errorf("the %s consumer: %w", client, err)
		}
	}
	return nil
}

// endsWithNothingLost stops the producers. Then each consumer must get every
// acknowledged message, unchanged and from where its receipt says, and
// nothing that was never sent.
func (tr *traffic) endsWithNothingLost() {
	t := tr.t
	tr.stop()
	for _, sender := range tr.senders {
		<-sender
	}
	for _, s := range tr.streams {
		var sent []suite.Sent
		for _, a := range s.acked {
			sent = append(sent, a.Sent)
		}
		t.Logf("%s: %d sends were acknowledged and %d failed", s.topic.Name, len(sent), s.refused)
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

package mixed

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

const (
	// A producer has several senders, so that one waiting on a silent broker
	// does not halt the rest.
	senders = 3
	pace    = 150 * time.Millisecond
	// These are the clients' defaults. Java's three tries share 3 s, and each
	// of Go's has that long. With less, Go's round robin spends its retries
	// unanswered, and can skip the one live broker on every send.
	javaSendMillis = 3000
	goSendMillis   = 3 * 3000
	// routeMillis is for Java's client. The Go client's 30 s is fixed.
	routeMillis = 2000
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

func startTraffic(t *suite.T, topic *suite.Topic) *traffic {
	ctx, stop := context.WithCancel(t.Context())
	tr := &traffic{t: t, clients: []driver.Kind{{}, {Java: t.Version()}}, stop: stop}
	tr.moveTo(topic)
	for _, client := range tr.clients {
		options := driver.ProducerOptions{TimeoutMillis: javaSendMillis, RouteMillis: routeMillis}
		if client.IsGo() {
			options.TimeoutMillis = goSendMillis
		}
		producer := t.As(client).ProducerWith(options)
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
	s := newStream(tr.t, topic, tr.clients)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.streams = append(tr.streams, s)
}

func (tr *traffic) send(client driver.Kind, producer *suite.Producer) {
	tr.mu.Lock()
	s := tr.streams[len(tr.streams)-1]
	message := s.next()
	tr.mu.Unlock()

	began := time.Now()
	sent, err := producer.TrySend(message)

	tr.mu.Lock()
	defer tr.mu.Unlock()
	if err != nil {
		s.refused, s.lastFailure = s.refused+1, err.Error()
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
	lastAwaited := "nothing"
	tr.t.Within(healing, what, func() error {
		err := tr.flowed(since, names)
		if err != nil {
			lastAwaited = err.Error()
		}
		return err
	})
	tr.t.Logf("%s took %.1fs; last awaited: %.60s", what, time.Since(since).Seconds(), lastAwaited)
}

func (tr *traffic) flowed(since time.Time, brokers []string) error {
	s := tr.current()
	var witnesses []suite.Sent
	for _, broker := range brokers {
		for _, client := range tr.clients {
			i := slices.IndexFunc(s.acked, func(a ack) bool {
				return a.began.After(since) && a.client == client && a.Queue.Broker == broker
			})
			if i < 0 {
				return fmt.Errorf("the %s producer has no receipt from %s; the last failure of any send: %s", client, broker, s.lastFailure)
			}
			witnesses = append(witnesses, s.acked[i].Sent)
		}
	}
	return s.delivered(witnesses)
}

// endsWithNothingLost stops the producers, and judges each topic's deliveries.
func (tr *traffic) endsWithNothingLost() {
	tr.stop()
	for _, sender := range tr.senders {
		<-sender
	}
	for _, s := range tr.streams {
		var sent []suite.Sent
		for _, a := range s.acked {
			sent = append(sent, a.Sent)
		}
		tr.t.Logf("%s: %d sends were acknowledged and %d failed", s.topic.Name, len(sent), s.refused)
		s.requireAll(tr.t, sent)
		// Those consumers kept up, so they had most messages before any fault.
		// A new group shows that the brokers still hold them.
		tr.t.Logf("a new group reads %s from the start", s.topic.Name)
		s.subscribe(tr.t, driver.Kind{})
		s.requireAll(tr.t, sent)
	}
}

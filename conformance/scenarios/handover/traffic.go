package handover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

const (
	pace = 300 * time.Millisecond
	// sendMillis lets each of the Go client's three tries have its 3 s.
	sendMillis = 3 * 3000
	// routeMillis is for Java's client. The Go client's 30 s is fixed.
	routeMillis = 2000
	// healing allows the Go client a route, a heartbeat, a rebalance and a lock in turn.
	healing = 3 * suite.Patience
)

// A line is one producer's messages, each sent only after the one before was acknowledged.
type line struct {
	client driver.Kind
	queue  *driver.Queue // nil if the client chooses
	acked  []suite.Sent
	failed int
	last   error
}

func (l *line) String() string {
	if l.queue == nil {
		return fmt.Sprintf("%s to any queue", l.client)
	}
	return fmt.Sprintf("%s to %s/%d", l.client, l.queue.Broker, l.queue.ID)
}

// traffic is a Go and a Java producer, each with a line to every queue and one to
// any, and a Go and a Java orderly consumer that must each get it all.
type traffic struct {
	t         *suite.T
	topic     *suite.Topic
	consumers map[string]*suite.Consumer
	stop      context.CancelFunc
	senders   []<-chan struct{}

	mu    sync.Mutex
	lines []*line
}

func startTraffic(t *suite.T, topic *suite.Topic) *traffic {
	ctx, stop := context.WithCancel(t.Context())
	tr := &traffic{t: t, topic: topic, stop: stop, consumers: map[string]*suite.Consumer{}}
	for _, client := range []driver.Kind{{}, {Java: t.Version()}} {
		options := driver.ConsumerOptions{Style: driver.Orderly, RouteMillis: routeMillis, Features: driver.Features{HeartbeatMillis: routeMillis}}
		tr.consumers[client.String()] = t.As(client).ConsumerWith(topic, options)
		producer := t.As(client).ProducerWith(driver.ProducerOptions{TimeoutMillis: sendMillis, RouteMillis: routeMillis})
		lines := []*line{{client: client}}
		for _, queue := range topic.Queues {
			lines = append(lines, &line{client: client, queue: &queue})
		}
		for _, l := range lines {
			tr.lines, tr.senders = append(tr.lines, l), append(tr.senders, t.Go(func() { tr.send(ctx, producer, l) }))
		}
	}
	return tr
}

// send repeats a message until it gets SEND_OK, as an application that needs order does.
func (tr *traffic) send(ctx context.Context, producer *suite.Producer, l *line) {
	for number := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pace):
		}
		// The padding takes the logs across segment ends.
		sent, err := producer.TrySendTo(l.queue, tr.topic.Message(fmt.Sprintf("%v #%06d%s", l, number, strings.Repeat(" ", 1000))))
		tr.mu.Lock()
		if err == nil {
			l.acked, number = append(l.acked, sent), number+1
		} else {
			l.failed, l.last = l.failed+1, err
		}
		tr.mu.Unlock()
	}
}

// advances waits until each of the chosen lines has had a send begun and acknowledged
// since the call, and returns all that has been acknowledged by then.
func (tr *traffic) advances(chosen func(*line) bool) (acked []suite.Sent) {
	before := map[*line]int{}
	tr.t.Within(healing, "sends to be acknowledged", func() (err error) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		acked = nil
		for _, l := range tr.lines {
			if _, known := before[l]; !known {
				before[l] = len(l.acked)
			}
			if acked = append(acked, l.acked...); chosen(l) && len(l.acked) < before[l]+2 {
				err = fmt.Errorf("the line %v is stuck, and its last failure was: %w", l, l.last)
			}
		}
		return err
	})
	return acked
}

// flows waits for Java's producer to reach these pairs, and for the Go client's to
// get through anywhere: it may take 30 s to hear that a master is back.
func (tr *traffic) flows(pairs ...*pair) {
	tr.advances(func(l *line) bool {
		if l.queue == nil {
			return true
		}
		return !l.client.IsGo() && slices.ContainsFunc(pairs, func(p *pair) bool { return p.name == l.queue.Broker })
	})
}

// reachesConsumers waits for new messages of every line, and all before them.
func (tr *traffic) reachesConsumers() {
	tr.delivered(tr.advances(func(*line) bool { return true }))
	tr.t.Logf("every line reaches both consumers")
}

func (tr *traffic) delivered(acked []suite.Sent) {
	for who, consumer := range tr.consumers {
		tr.t.Within(healing, "the "+who+" consumer to get every acknowledged message", func() error {
			stored := map[place]bool{}
			for _, r := range consumer.Received() {
				stored[place{r.Queue, r.Offset, string(r.Body)}] = true
			}
			for _, s := range acked {
				if !stored[place{s.Queue, s.Offset, string(s.Body)}] {
					return fmt.Errorf("it lacks %.40q, at %d of %v", s.Body, s.Offset, s.Queue)
				}
			}
			return nil
		})
	}
}

// A place is a message where a receipt says that it is.
type place struct {
	queue  driver.Queue
	offset int64
	body   string
}

// endsWithNothingLost adds a new group, which shows that the brokers still hold
// what the others read as it came.
func (tr *traffic) endsWithNothingLost() {
	tr.stop()
	for _, sender := range tr.senders {
		<-sender
	}
	tr.consumers["new"] = tr.t.ConsumerWith(tr.topic, driver.ConsumerOptions{Style: driver.Orderly})
	var acked []suite.Sent
	for _, l := range tr.lines {
		acked = append(acked, l.acked...)
		tr.t.Logf("%v: %d acknowledged, %d failed", l, len(l.acked), l.failed)
	}
	tr.delivered(acked)
	for _, who := range slices.Sorted(maps.Keys(tr.consumers)) {
		tr.requireOrder(who, tr.consumers[who].Received())
	}
}

// requireOrder allows copies: a failed send may have been stored, and a consumer may
// go back to its last commit. But no queue skips, and no line's message overtakes another.
func (tr *traffic) requireOrder(who string, received []driver.Received) {
	type stream struct {
		queue driver.Queue
		line  string
	}
	next, latest, seen := map[driver.Queue]int64{}, map[stream]string{}, map[string]bool{}
	again := 0
	for _, r := range received {
		require.LessOrEqual(tr.t, r.Offset, next[r.Queue], "the next offset of %v for the %s consumer", r.Queue, who)
		if r.Offset < next[r.Queue] {
			again++
		}
		next[r.Queue] = max(next[r.Queue], r.Offset+1)
		text := strings.TrimSpace(string(r.Body))
		if from, _, _ := strings.Cut(text, " #"); !seen[text] && !strings.HasSuffix(from, "any queue") {
			require.Less(tr.t, latest[stream{r.Queue, from}], text, "the order of %v for the %s consumer", r.Queue, who)
			latest[stream{r.Queue, from}] = text
		}
		seen[text] = true
	}
	tr.t.Logf("the %s consumer got %d messages, %d copies from repeated sends, and read %d again", who, len(seen), len(received)-len(seen)-again, again)
}

package stage

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// sendTimeoutMillis is the default of both clients.
const sendTimeoutMillis = 3000

// A Producer sends synchronously.
type Producer struct{ instance }

// Producer starts a producer. The name is that of its instance and of its group.
func (c Client) Producer(name string) *Producer {
	return c.ProducerWith(name, driver.ProducerOptions{})
}

// ProducerWith is Producer with options.
func (c Client) ProducerWith(name string, options driver.ProducerOptions) *Producer {
	options.Group = cmp.Or(options.Group, name)
	options.TimeoutMillis = cmp.Or(options.TimeoutMillis, sendTimeoutMillis)
	return &Producer{c.open(name, driver.Request{Op: driver.OpProducer, Producer: &options})}
}

// TrySend sends a message that may be refused. Any status but SEND_OK is an error.
func (p *Producer) TrySend(m driver.Message) (suite.Sent, error) {
	reply, err := p.do(driver.Request{Op: driver.OpSend, Messages: []driver.Message{m}})
	return suite.Sent{Message: m, Receipt: reply.Receipt}, err
}

// Send sends the topic's next messages, each of which must be acknowledged.
func (p *Producer) Send(topic *Topic, count int) (all []suite.Sent) {
	for range count {
		sent, err := p.TrySend(topic.Next())
		require.NoError(p.s, err, "a send by %s", p.name)
		all = append(all, sent)
	}
	return all
}

// Transact sends a half message and then gives its outcome. It needs a producer with
// [driver.Features.Check].
func (p *Producer) Transact(m driver.Message, outcome driver.Outcome) (suite.Sent, error) {
	reply, err := p.do(driver.Request{Op: driver.OpTransact, Messages: []driver.Message{m}, Outcome: outcome})
	return suite.Sent{Message: m, Receipt: reply.Receipt}, err
}

// Checked returns the half messages that the broker has asked about since the last call.
func (p *Producer) Checked() []driver.Received {
	return p.must(driver.Request{Op: driver.OpTake}).Messages
}

// A Stream is a producer that sends at a steady pace, whatever becomes of each send.
type Stream struct {
	stop chan struct{}
	done <-chan struct{}

	mu     sync.Mutex
	result Sends
}

// Sends is what became of a stream's messages.
type Sends struct {
	Sent   []suite.Sent
	Errors []error
	// Latencies has an entry for each of Sent.
	Latencies []time.Duration
}

// Stream sends the topic's next message at once, and then another after each interval.
func (p *Producer) Stream(topic *Topic, interval time.Duration) *Stream {
	stream := &Stream{stop: make(chan struct{})}
	stream.done = p.s.Go(func() {
		for {
			began := time.Now()
			sent, err := p.TrySend(topic.Next())
			stream.add(sent, time.Since(began), err)
			select {
			case <-time.After(interval):
			case <-stream.stop:
				return
			case <-p.s.ctx.Done():
				return
			}
		}
	})
	return stream
}

func (s *Stream) add(sent suite.Sent, latency time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.result.Errors = append(s.result.Errors, err)
		return
	}
	s.result.Sent = append(s.result.Sent, sent)
	s.result.Latencies = append(s.result.Latencies, latency)
}

// SoFar returns the sends that have ended.
func (s *Stream) SoFar() Sends {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Sends{slices.Clone(s.result.Sent), slices.Clone(s.result.Errors), slices.Clone(s.result.Latencies)}
}

// Stop waits for the send that is under way, and returns them all.
func (s *Stream) Stop() Sends {
	close(s.stop)
	<-s.done
	return s.SoFar()
}

// Package load sends messages to any RocketMQ-compatible server as fast as it
// takes them, or at a fixed rate, and reports what was acknowledged and how soon.
//
// It often shares a machine with the server, so a send costs it one copy of a
// ready-made frame and a few patched digits, and each write carries as many
// frames as may be sent.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// DefaultTopic is the one existing topic that a run may change, to give it more queues.
const DefaultTopic = "GoddardBench"

// Options describe a run. Start from [BaseCase], and set an address.
type Options struct {
	// NameServer leads to every master that holds the topic, or to all masters
	// if it is new. Broker, if set, is used instead.
	NameServer, Broker string
	Topic              string

	Size        int // bytes in a body
	Batch       int // messages in a request
	Queues      int // on each broker; more than 65,536 are in the topics Topic-0, Topic-1 and so on
	Connections int // to each broker
	InFlight    int // unanswered requests on each connection
	Codec       protocol.Codec

	// The run ends at the first of these that is above 0.
	Duration time.Duration
	Count    int64 // messages, rounded up to whole batches

	// Rate, if above 0, is the messages to send a second. Latency then counts from
	// when a request was due, so a server that holds up its clients is charged for it.
	Rate float64
	// Consume, which needs Rate, has a consumer take the messages as they come.
	Consume bool
	// Timeout is how long the server may leave a connection's requests unanswered.
	Timeout time.Duration
	// Progress, if set, is told the running total of acknowledged messages. Calls
	// come one at a time, from the path that reads replies, and must be quick.
	Progress func(acknowledged int64)
}

// BaseCase returns the workload of Goddard's headline figures.
func BaseCase() Options {
	return Options{
		Topic: DefaultTopic, Size: 1024, Batch: 1, Queues: 16, Connections: 4, InFlight: 64,
		Duration: 10 * time.Second, Timeout: 30 * time.Second,
	}
}

// Check says what is wrong with the options.
func (o Options) Check() error {
	within := func(name string, n, most int) error {
		if n < 1 || n > most {
			return fmt.Errorf("%s is %d: expected 1 to %d", name, n, most)
		}
		return nil
	}
	err := errors.Join(message.CheckTopic(o.Topic), within("size", o.Size, maxBody), within("batch", o.Batch, 10000),
		within("queues", o.Queues, maxQueues), within("connections", o.Connections, 10000), within("in-flight", o.InFlight, maxInFlight))
	switch {
	case err != nil:
		return err
	case int64(o.Batch)*int64(o.Size+itemOverhead) > maxBody+itemOverhead:
		return fmt.Errorf("a batch of %d messages of %d bytes does not fit in a frame of 16 MiB", o.Batch, o.Size)
	case o.NameServer == "" && o.Broker == "":
		return errors.New("give the address of a name server or a broker")
	case o.Duration < 0 || o.Count < 0 || o.Duration == 0 && o.Count == 0:
		return errors.New("give a duration or a count above 0")
	case o.Rate < 0 || o.Rate > 0 && o.Rate < 0.01 || math.IsNaN(o.Rate) || math.IsInf(o.Rate, 0):
		return fmt.Errorf("rate is %v: expected 0.01 or more, or 0 for no limit", o.Rate)
	case o.Consume && o.Rate == 0:
		return errors.New("timing a consumer needs a rate")
	case o.Consume && o.Queues > topicQueues:
		return fmt.Errorf("a consumer is timed on at most %d queues", topicQueues)
	case o.Timeout <= 0:
		return errors.New("the timeout must be above 0")
	}
	return nil
}

// A run is what the senders of one Run share.
type run struct {
	Options
	id      uint64 // starts each message's UNIQ_KEY
	topics  []string
	body    []byte
	began   time.Time
	tally   *tally
	brokers []broker
	senders []*sender
	// queueLag is how long to wait for a queue that is short: Java fills its
	// queues some time after it answers.
	queueLag time.Duration
}

// Run creates the topic if need be, sends, and waits for the last reply. Ending
// ctx stops the sending early and is no error. Once sending has begun there is a
// result, even beside an error.
func Run(ctx context.Context, o Options) (*Result, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	r := &run{Options: o, id: rand.Uint64(), topics: o.topicNames(), body: make([]byte, o.Size), tally: newTally(o.Progress), queueLag: o.Timeout}
	for i := range r.body {
		r.body[i] = byte('!' + rand.IntN(94))
	}
	var err error
	if r.brokers, err = prepare(ctx, o); err != nil {
		return nil, err
	}
	defer func() {
		for _, s := range r.senders {
			_ = s.conn.Close()
		}
	}()
	if err := r.connect(ctx); err != nil {
		return nil, err
	}

	r.began = time.Now()
	var finish func(int64) (Latency, error)
	if o.Consume {
		r.began = r.began.Add(headStart)
		if finish, err = r.follow(ctx); err != nil {
			return nil, err
		}
		time.Sleep(time.Until(r.began))
	}
	if o.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.Duration)
		defer cancel()
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range r.senders {
		group.Go(func() error { return s.annotate(s.write(ctx)) })
		group.Go(func() error { return s.annotate(s.read()) })
	}
	err = group.Wait()
	result := r.result(time.Since(r.began))
	if err == nil && result.Acknowledged == 0 && len(result.Refusals) > 0 {
		err = fmt.Errorf("no send was acknowledged: %s", result.Refusals[0])
	}
	if finish != nil {
		var failed error
		result.Delivery, failed = finish(result.Acknowledged)
		err = errors.Join(err, failed)
	}
	return result, err
}

func (r *run) connect(ctx context.Context) error {
	total := int64(len(r.brokers) * r.Connections)
	if total > maxSenders {
		return fmt.Errorf("%d connections in all: the limit is %d", total, maxSenders)
	}
	requests := (cmp.Or(min(r.Count, maxMessages), maxMessages) + int64(r.Batch) - 1) / int64(r.Batch)
	for b := range r.brokers {
		frames := r.newFrames(r.brokers[b].name)
		for range r.Connections {
			index := int64(len(r.senders))
			s, err := r.newSender(ctx, b, frames, (requests+total-1-index)/total)
			if err != nil {
				return err
			}
			r.senders = append(r.senders, s)
		}
	}
	return nil
}

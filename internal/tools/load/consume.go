package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// headStart is the time that the consumer has to place its polls.
const headStart = 200 * time.Millisecond

// follow holds a long poll on each queue from its present end, and times each of the run's
// messages from when its send was due. The function that it returns waits for count of them.
func (r *run) follow(ctx context.Context) (finish func(count int64) (Latency, error), err error) {
	a, delivered := newAdmin(r.Options), newTally(nil)
	starts := make([]int64, len(r.brokers)*r.Queues)
	for i := range starts {
		reply, err := a.call(ctx, r.brokers[i/r.Queues].addr, request(protocol.GetMaxOffset, &header.Queue{Topic: r.Topic, ID: int32(i % r.Queues)}))
		if err != nil {
			a.close()
			return nil, err
		}
		starts[i], _ = strconv.ParseInt(reply.Fields.Get("offset"), 10, 64)
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	polls, ctx := errgroup.WithContext(ctx)
	for i, offset := range starts {
		polls.Go(func() error { return r.poll(ctx, a, r.brokers[i/r.Queues].addr, i%r.Queues, offset, delivered) })
	}
	return func(count int64) (Latency, error) {
		defer a.close()
		for since := time.Now(); delivered.count() < count && ctx.Err() == nil && time.Since(since) < r.Timeout; {
			time.Sleep(time.Millisecond)
		}
		stop()
		if err := polls.Wait(); !errors.Is(err, context.Canceled) {
			return Latency{}, err
		} else if got := delivered.count(); got < count {
			return Latency{}, fmt.Errorf("a consumer got only %d of %d acknowledged messages", got, count)
		}
		return delivered.percentiles(), nil
	}, nil
}

func (r *run) poll(ctx context.Context, a admin, addr string, queue int, offset int64, delivered *tally) error {
	prefix := []byte(r.keyPrefix())
	var latencies []time.Duration
	for {
		reply, err := a.call(ctx, addr, request(protocol.PullMessage, &header.Pull{
			Group: group, Topic: r.Topic, Queue: int32(queue), QueueOffset: offset, MaxCount: 32,
			SysFlag: header.PullSubscribes | header.PullMayWait, WaitMillis: r.Timeout.Milliseconds() / 2, Subscription: "*", ExpressionType: "TAG",
		}), protocol.PullNotFound, protocol.PullRetryImmediately)
		if err != nil {
			return err
		}
		latencies = latencies[:0]
		for rest := reply.Body; len(rest) > 0; {
			record, err := message.Parse(rest)
			if err != nil {
				return err
			}
			rest, offset = rest[len(record):], record.QueueOffset()+1
			serial, ours := bytes.CutPrefix(record.Properties().Get(message.PropUniqKey), prefix)
			if n, err := strconv.ParseUint(string(serial), 16, 64); ours && err == nil && int(n>>numberBits) < len(r.senders) {
				latencies = append(latencies, time.Since(r.began)-r.senders[n>>numberBits].dueAt(int64(n&(1<<numberBits-1))/int64(r.Batch)))
			}
		}
		delivered.acknowledge(latencies, 1)
	}
}

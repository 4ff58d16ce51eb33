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

// PopAll pops a topic's messages from the first, 32 at a time from each queue, and
// acknowledges each by itself as Java's consumer does. It returns once it has had count.
func PopAll(ctx context.Context, o Options, consumers string, count int64) error {
	a := newAdmin(o)
	defer a.close()
	brokers, err := a.named(ctx, o.Broker)
	if err != nil {
		return err
	}
	acked, since := newTally(nil), time.Now()
	pops, ctx := errgroup.WithContext(ctx)
	for queue := range int32(o.Queues) {
		pops.Go(func() error {
			for at := (header.PopQueue{Group: consumers, Topic: o.Topic, Queue: queue}); acked.count() < count; {
				n, err := a.pop(ctx, brokers[0], at)
				if acked.acknowledge(make([]time.Duration, n), 1); err != nil {
					return err
				} else if n == 0 && time.Since(since) > 10*o.Timeout {
					return fmt.Errorf("only %d of %d messages could be popped", acked.count(), count)
				} else if n == 0 {
					time.Sleep(5 * time.Millisecond)
				}
			}
			return nil
		})
	}
	return pops.Wait()
}

func (a admin) pop(ctx context.Context, b broker, at header.PopQueue) (n int, err error) {
	h := header.Pop{MaxCount: 32, InvisibleMillis: 60_000}
	h.PopQueue, h.BornTime = at, time.Now().UnixMilli()
	reply, err := a.call(ctx, b.addr, request(protocol.PopMessage, &h), protocol.PullNotFound, protocol.PollingTimeout)
	if err != nil || len(reply.Body) == 0 {
		return 0, err
	}
	records, err := message.DecodeAll(reply.Body)
	if err != nil {
		return 0, err
	}
	handle := fmt.Sprint(records[0].QueueOffset, " ", reply.Fields.Get("popTime"), " ", reply.Fields.Get("invisibleTime"), " ",
		reply.Fields.Get("reviveQid"), " 0 ", b.name, " ", at.Queue, " ")
	var acks errgroup.Group
	for _, record := range records {
		acks.Go(func() error {
			_, err := a.call(ctx, b.addr, request(protocol.AckMessage, &header.Ack{PopQueue: at, Handle: fmt.Sprint(handle, record.QueueOffset), Offset: record.QueueOffset}))
			return err
		})
	}
	return len(records), acks.Wait()
}

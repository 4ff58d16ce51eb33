package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

type receiver struct {
	topic  string
	puller rocketmq.PullConsumer // nil for the push styles
	stop   func() error

	mu       sync.Mutex
	inbox    []driver.Received
	assigned []driver.Queue
}

func startConsumer(request driver.Request) (client, error) {
	style := request.Consumer.Style
	if request.Consumer.VIP {
		return nil, errors.New("the Go client cannot use the VIP port")
	}
	r := &receiver{topic: request.Topic}
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: cmp.Or(request.Consumer.Tags, "*")}
	options := []consumer.Option{
		consumer.WithNameServer(request.NameServers),
		consumer.WithInstance(request.Handle),
		consumer.WithGroupName(request.Consumer.Group),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
		consumer.WithConsumerOrder(style == driver.Orderly),
		consumer.WithConsumerModel(consumer.Clustering),
		consumer.WithStrategy(r.allocate),
	}
	options = append(options, consumerFeatures(request, &selector)...)
	switch style {
	case driver.Pull, driver.LitePull:
		return r, r.startPulling(options, selector, style == driver.LitePull)
	case driver.Broadcast:
		options = append(options, consumer.WithConsumerModel(consumer.BroadCasting))
	}
	pusher, err := rocketmq.NewPushConsumer(options...)
	if err != nil {
		return nil, err
	}
	r.stop = pusher.Shutdown
	err = pusher.Subscribe(r.topic, selector, func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		r.deliver(messages)
		return verdict(request.Consumer, messages[0]), nil
	})
	if err != nil {
		return nil, err
	}
	return r, pusher.Start()
}

func (r *receiver) startPulling(options []consumer.Option, selector consumer.MessageSelector, poll bool) error {
	puller, err := rocketmq.NewPullConsumer(options...)
	if err != nil {
		return err
	}
	r.puller, r.stop = puller, puller.Shutdown
	if err := puller.Subscribe(r.topic, selector); err != nil {
		return err
	}
	if err := puller.Start(); err != nil || !poll {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	polling.Go(func() {
		for ctx.Err() == nil {
			if polled, err := puller.Poll(ctx, time.Minute); err == nil {
				r.deliver(polled.GetMsgList())
				puller.ACK(ctx, polled, consumer.ConsumeSuccess)
			}
		}
	})
	r.stop = func() error {
		cancel()
		polling.Wait()
		return puller.Shutdown()
	}
	return nil
}

func (r *receiver) Shutdown() error { return r.stop() }

// allocate is the default strategy, watched.
func (r *receiver) allocate(group, id string, queues []*primitive.MessageQueue, ids []string) []*primitive.MessageQueue {
	mine := consumer.AllocateByAveragely(group, id, queues, ids)
	if len(queues) > 0 && queues[0].Topic == r.topic {
		var assigned []driver.Queue
		for _, q := range mine {
			assigned = append(assigned, fromQueue(q))
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.assigned = assigned
	}
	return mine
}

func (r *receiver) deliver(messages []*primitive.MessageExt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inbox = append(r.inbox, received(messages)...)
}

func (r *receiver) handle(request driver.Request) (reply driver.Reply, err error) {
	switch {
	case request.Op == driver.OpTake:
		r.mu.Lock()
		defer r.mu.Unlock()
		reply.Messages, reply.Queues, r.inbox = r.inbox, r.assigned, nil
	case r.puller == nil:
		err = errors.New("only a pull consumer can do this")
	case request.Op == driver.OpPull:
		return r.pull(request)
	case request.Op == driver.OpCommit:
		err = r.commit(*request.Queue, request.Offset)
	case request.Op == driver.OpCommitted:
		reply.Offset, err = r.puller.CurrentOffset(toQueue(*request.Queue))
	default:
		err = errNoSuchOp
	}
	return reply, err
}

func (r *receiver) pull(request driver.Request) (driver.Reply, error) {
	result, err := r.puller.PullFrom(context.Background(), toQueue(*request.Queue), request.Offset, request.Max)
	if err != nil {
		return driver.Reply{}, err
	}
	status := map[primitive.PullStatus]string{
		primitive.PullFound:         "FOUND",
		primitive.PullNoNewMsg:      "NO_NEW_MSG",
		primitive.PullNoMsgMatched:  "NO_MATCHED_MSG",
		primitive.PullOffsetIllegal: "OFFSET_ILLEGAL",
	}[result.Status]
	return driver.Reply{
		Pulled:   driver.Pulled{Status: status, Next: result.NextBeginOffset, Min: result.MinOffset, Max: result.MaxOffset},
		Messages: received(result.GetMessageExts()),
	}, nil
}

func (r *receiver) commit(queue driver.Queue, offset int64) error {
	r.mu.Lock()
	owned := slices.Contains(r.assigned, queue)
	r.mu.Unlock()
	if !owned {
		return errors.New("the Go client would drop a commit to a queue that it has not been assigned")
	}
	if err := r.puller.UpdateOffset(toQueue(queue), offset); err != nil {
		return err
	}
	return r.puller.PersistOffset(context.Background(), r.topic)
}

func received(messages []*primitive.MessageExt) []driver.Received {
	var list []driver.Received
	for _, m := range messages {
		list = append(list, driver.Received{
			Message: driver.Message{
				Topic: m.Topic, Tag: m.GetTags(), Properties: m.GetProperties(), Body: m.Body,
				Keys: strings.FieldsFunc(m.GetKeys(), func(r rune) bool { return r == ' ' }),
			},
			Receipt:  driver.Receipt{ID: m.MsgId, OffsetID: m.OffsetMsgId, Queue: fromQueue(m.Queue), Offset: m.QueueOffset},
			StoredAt: m.StoreTimestamp, DeliveredAt: time.Now().UnixMicro(), Retries: int(m.ReconsumeTimes),
		})
	}
	return list
}

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

type sender struct {
	rocketmq.Producer
	timeout time.Duration
	// first holds other sends back during the first. The client shows a new route's queues before
	// it has noted the brokers' addresses, and a send in between fails with "route info not found".
	first sync.Once
}

func startProducer(request driver.Request) (client, error) {
	options := request.Producer
	if options.VIP {
		return nil, errors.New("the Go client cannot use the VIP port")
	}
	all := append(producerFeatures(request),
		producer.WithNameServer(request.NameServers),
		producer.WithInstanceName(request.Handle),
		producer.WithGroupName(options.Group),
		producer.WithQueueSelector(chosenOr{producer.NewRoundRobinQueueSelector()}),
	)
	if options.Check != "" {
		return startTransactor(options.Check, all)
	}
	p, err := rocketmq.NewProducer(all...)
	if err != nil {
		return nil, err
	}
	return &sender{Producer: p, timeout: time.Duration(options.TimeoutMillis) * time.Millisecond}, p.Start()
}

// chosenOr sends a message to the queue that it names, if it names one.
type chosenOr struct{ producer.QueueSelector }

func (s chosenOr) Select(m *primitive.Message, queues []*primitive.MessageQueue, lastBroker string) *primitive.MessageQueue {
	if m.Queue != nil {
		return m.Queue
	}
	return s.QueueSelector.Select(m, queues, lastBroker)
}

func (s *sender) handle(request driver.Request) (reply driver.Reply, err error) {
	if request.Op == driver.OpRequest {
		return s.request(request.Messages[0])
	} else if request.Op != driver.OpSend {
		return driver.Reply{}, errNoSuchOp
	}
	wasFirst := false
	s.first.Do(func() {
		wasFirst = true
		reply, err = s.send(request)
	})
	if wasFirst {
		return reply, err
	}
	return s.send(request)
}

func (s *sender) send(request driver.Request) (driver.Reply, error) {
	var messages []*primitive.Message
	for _, m := range request.Messages {
		message := official(m)
		if request.Queue != nil {
			message.Queue = toQueue(*request.Queue)
		}
		messages = append(messages, message)
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	switch request.Mode {
	case driver.OneWay:
		return driver.Reply{}, s.SendOneWay(ctx, messages...)
	case driver.Async:
		return receipt(s.sendAsync(ctx, messages))
	}
	return receipt(s.SendSync(ctx, messages...))
}

func official(m driver.Message) *primitive.Message {
	message := primitive.NewMessage(m.Topic, m.Body).WithTag(m.Tag).WithKeys(m.Keys)
	for name, value := range m.Properties {
		message.WithProperty(name, value)
	}
	return message
}

func (s *sender) sendAsync(ctx context.Context, messages []*primitive.Message) (*primitive.SendResult, error) {
	type outcome struct {
		result *primitive.SendResult
		err    error
	}
	// After an error the client may call back a second time.
	done := make(chan outcome, 2)
	err := s.SendAsync(ctx, func(_ context.Context, result *primitive.SendResult, err error) {
		done <- outcome{result, err}
	}, messages...)
	if err != nil {
		return nil, err
	}
	select {
	case o := <-done:
		return o.result, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func receipt(result *primitive.SendResult, err error) (driver.Reply, error) {
	if err != nil {
		return driver.Reply{}, err
	}
	if result.Status != primitive.SendOK {
		return driver.Reply{}, fmt.Errorf("the status is not SEND_OK: %v", result)
	}
	return driver.Reply{Receipt: driver.Receipt{
		ID: result.MsgID, OffsetID: result.OffsetMsgID, Queue: fromQueue(result.MessageQueue), Offset: result.QueueOffset,
	}}, nil
}

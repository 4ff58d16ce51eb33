package main

import (
	"context"
	"math"
	"sync"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// suspension is how long an orderly consumer waits after a failure.
const suspension = 20 * time.Millisecond

func producerFeatures(request driver.Request) []producer.Option {
	f := request.Producer.Features
	options := []producer.Option{producer.WithNamespace(f.Namespace), producer.WithCredentials(credentials(request))}
	if request.Producer.Uncompressed {
		options = append(options, producer.WithCompressMsgBodyOverHowmuch(math.MaxInt32))
	}
	if f.Trace {
		options = append(options, producer.WithTrace(traceConfig(request, request.Producer.Group)))
	}
	return options
}

func consumerFeatures(request driver.Request, selector *consumer.MessageSelector) []consumer.Option {
	f := request.Consumer.Features
	options := []consumer.Option{consumer.WithNamespace(f.Namespace), consumer.WithSuspendCurrentQueueTimeMillis(suspension)}
	if f.Trace {
		options = append(options, consumer.WithTrace(traceConfig(request, request.Consumer.Group)))
	}
	options = append(options, consumer.WithCredentials(credentials(request)))
	if f.SQL != "" {
		*selector = consumer.MessageSelector{Type: consumer.SQL92, Expression: f.SQL}
	}
	if f.FromLast {
		options = append(options, consumer.WithConsumeFromWhere(consumer.ConsumeFromLastOffset))
	}
	if f.MaxRetries > 0 {
		options = append(options, consumer.WithMaxReconsumeTimes(int32(f.MaxRetries)))
	}
	return options
}

// credentials that are empty sign nothing.
func credentials(request driver.Request) primitive.Credentials {
	return primitive.Credentials{AccessKey: request.AccessKey, SecretKey: request.SecretKey}
}

func traceConfig(request driver.Request, group string) *primitive.TraceConfig {
	return &primitive.TraceConfig{Access: primitive.Local, GroupName: group, NamesrvAddrs: request.NameServers}
}

// verdict is what a push consumer says of a message.
func verdict(options *driver.ConsumerOptions, m *primitive.MessageExt) consumer.ConsumeResult {
	if options.Hangs && m.GetTags() == driver.Poison {
		select {}
	}
	switch {
	case m.GetTags() != driver.Poison || int(m.ReconsumeTimes) >= options.Failures:
		return consumer.ConsumeSuccess
	case options.Style == driver.Orderly:
		return consumer.SuspendCurrentQueueAMoment
	}
	return consumer.ConsumeRetryLater
}

func (s *sender) request(m driver.Message) (driver.Reply, error) {
	reply, err := s.Request(context.Background(), s.timeout, official(m))
	if err != nil {
		return driver.Reply{}, err
	}
	return driver.Reply{Messages: []driver.Received{{
		Message: driver.Message{Topic: reply.Topic, Properties: reply.GetProperties(), Body: reply.Body},
	}}}, nil
}

// A transactor is a transactional producer.
type transactor struct {
	rocketmq.TransactionProducer
	check    driver.Outcome
	outcomes sync.Map // from a message that is being sent

	mu      sync.Mutex
	checked []driver.Received
}

func startTransactor(check driver.Outcome, options []producer.Option) (_ client, err error) {
	t := &transactor{check: check}
	if t.TransactionProducer, err = rocketmq.NewTransactionProducer(t, options...); err != nil {
		return nil, err
	}
	return t, t.Start()
}

func state(outcome driver.Outcome) primitive.LocalTransactionState {
	return map[driver.Outcome]primitive.LocalTransactionState{
		driver.Commit: primitive.CommitMessageState, driver.Rollback: primitive.RollbackMessageState, driver.Unknown: primitive.UnknowState,
	}[outcome]
}

func (t *transactor) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	outcome, _ := t.outcomes.Load(m)
	return state(outcome.(driver.Outcome))
}

func (t *transactor) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.checked = append(t.checked, driver.Received{Message: driver.Message{Topic: m.Topic, Body: m.Body}, Receipt: driver.Receipt{ID: m.MsgId}})
	return state(t.check)
}

func (t *transactor) handle(request driver.Request) (reply driver.Reply, err error) {
	switch request.Op {
	case driver.OpTake:
		t.mu.Lock()
		defer t.mu.Unlock()
		reply.Messages, t.checked = t.checked, nil
		return reply, nil
	case driver.OpTransact:
		m := official(request.Messages[0])
		t.outcomes.Store(m, request.Outcome)
		defer t.outcomes.Delete(m)
		result, err := t.SendMessageInTransaction(context.Background(), m)
		if err != nil {
			return reply, err
		}
		return receipt(result.SendResult, nil)
	}
	return reply, errNoSuchOp
}

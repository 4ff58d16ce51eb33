package suite

import (
	"cmp"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
)

// A Producer is one of the scenario's client.
type Producer struct{ instance }

// A Sent is a message that a broker has acknowledged. After a one-way send the
// receipt is empty.
type Sent struct {
	driver.Message
	driver.Receipt
}

// Producer starts a producer in a group of its own.
func (t *T) Producer() *Producer { return t.ProducerWith(driver.ProducerOptions{}) }

// ProducerWith is Producer with options. A send's default limit is [Patience].
func (t *T) ProducerWith(options driver.ProducerOptions) *Producer {
	options.Group = cmp.Or(options.Group, t.Unique("producers"))
	options.TimeoutMillis = cmp.Or(options.TimeoutMillis, int(Patience.Milliseconds()))
	return &Producer{t.open(driver.Request{Op: driver.OpProducer, Producer: &options}, options.LongHeader)}
}

// Send sends each message in turn, and waits for its acknowledgement.
func (p *Producer) Send(messages ...driver.Message) []Sent { return p.each(driver.Sync, nil, messages) }

// SendTo is Send to one queue.
func (p *Producer) SendTo(queue driver.Queue, messages ...driver.Message) []Sent {
	return p.each(driver.Sync, &queue, messages)
}

// SendOneWay sends each message, and waits for nothing.
func (p *Producer) SendOneWay(messages ...driver.Message) []Sent {
	return p.each(driver.OneWay, nil, messages)
}

// SendAsync sends all the messages at once, and waits for every callback.
func (p *Producer) SendAsync(messages ...driver.Message) []Sent {
	sent := make([]Sent, len(messages))
	p.t.Together(len(messages), func(i int) { sent[i] = p.each(driver.Async, nil, messages[i:i+1])[0] })
	return sent
}

// TrySend is Send for one message that may be refused. Any status but SEND_OK
// is an error, and one from the client library is a [*driver.Error].
func (p *Producer) TrySend(message driver.Message) (Sent, error) { return p.TrySendTo(nil, message) }

// TrySendTo is TrySend to one queue, unless that is nil.
func (p *Producer) TrySendTo(queue *driver.Queue, message driver.Message) (Sent, error) {
	reply, err := p.do(driver.Request{Op: driver.OpSend, Queue: queue, Messages: []driver.Message{message}})
	return Sent{message, reply.Receipt}, err
}

func (p *Producer) each(mode driver.Mode, queue *driver.Queue, messages []driver.Message) []Sent {
	var sent []Sent
	for i, message := range messages {
		reply := p.must(driver.Request{Op: driver.OpSend, Mode: mode, Queue: queue, Messages: messages[i : i+1]})
		sent = append(sent, Sent{message, reply.Receipt})
	}
	return sent
}

// SendBatch sends two or more messages in one request.
func (p *Producer) SendBatch(messages ...driver.Message) []Sent {
	sent, err := p.TrySendBatch(messages...)
	p.t.must(err, "%s client, %s", p.t.client, driver.OpSend)
	return sent
}

// TrySendBatch is SendBatch for messages that may be refused.
func (p *Producer) TrySendBatch(messages ...driver.Message) ([]Sent, error) {
	reply, err := p.do(driver.Request{Op: driver.OpSend, Messages: messages})
	if err != nil {
		return nil, err
	}
	receipt := reply.Receipt
	offsetIDs := strings.Split(receipt.OffsetID, ",")
	if len(offsetIDs) != len(messages) {
		p.t.Fatalf("a batch of %d was acknowledged with the ids %q", len(messages), receipt.OffsetID)
	}
	sent := make([]Sent, len(messages))
	for i, message := range messages {
		sent[i] = Sent{message, driver.Receipt{OffsetID: offsetIDs[i], Queue: receipt.Queue, Offset: receipt.Offset + int64(i)}}
	}
	return sent, nil
}

// FindByKey looks messages up in the brokers' key index. It needs Java's client.
func (p *Producer) FindByKey(topic *Topic, key string) ([]driver.Received, error) {
	reply, err := p.do(driver.Request{Op: driver.OpFindByKey, Topic: topic.Name, Key: key})
	return reply.Messages, err
}

// FindByOffsetID asks the broker that the id names. It needs Java's client.
func (p *Producer) FindByOffsetID(topic *Topic, id string) ([]driver.Received, error) {
	reply, err := p.do(driver.Request{Op: driver.OpFindByOffsetID, Topic: topic.Name, Key: id})
	return reply.Messages, err
}

// FindByID looks a message up by the id that its client made. It needs Java's client.
func (p *Producer) FindByID(topic *Topic, id string) ([]driver.Received, error) {
	reply, err := p.do(driver.Request{Op: driver.OpFindByID, Topic: topic.Name, Key: id})
	return reply.Messages, err
}

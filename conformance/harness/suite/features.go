package suite

import "github.com/goddard-mq/goddard/conformance/harness/driver"

// Transact sends a half message and then gives its outcome. It needs a producer
// with [driver.Features.Check]. Only the id is known of where the message will be.
func (p *Producer) Transact(message driver.Message, outcome driver.Outcome) []Sent {
	sent, err := p.TryTransact(message, outcome)
	p.t.must(err, "%s client, %s", p.t.client, driver.OpTransact)
	return sent
}

// TryTransact is Transact for a half message that may be refused.
func (p *Producer) TryTransact(message driver.Message, outcome driver.Outcome) ([]Sent, error) {
	reply, err := p.do(driver.Request{Op: driver.OpTransact, Messages: []driver.Message{message}, Outcome: outcome})
	return []Sent{{message, driver.Receipt{ID: reply.Receipt.ID}}}, err
}

// Checked returns the half messages that brokers have asked about since the last call.
func (p *Producer) Checked() []driver.Received {
	return p.must(driver.Request{Op: driver.OpTake}).Messages
}

// Request sends a message, and waits for the reply to it.
func (p *Producer) Request(message driver.Message) driver.Received {
	return p.must(driver.Request{Op: driver.OpRequest, Messages: []driver.Message{message}}).Messages[0]
}

// Recall takes a timer message back. It needs Java's 5.x client.
func (p *Producer) Recall(sent Sent) {
	p.must(driver.Request{Op: driver.OpRecall, Topic: sent.Topic, Key: sent.RecallHandle})
}

// SendBatchUnlabelled is [Producer.SendBatch] for a client that tells no ids.
func (p *Producer) SendBatchUnlabelled(messages ...driver.Message) (sent []Sent) {
	p.must(driver.Request{Op: driver.OpSend, Messages: messages})
	for _, message := range messages {
		sent = append(sent, Sent{Message: message})
	}
	return sent
}

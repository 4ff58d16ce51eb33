package sdkload

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// Receive takes the Count messages that Send left in the topic, up to 32 in each call, and
// acknowledges each with a call of its own. It fails if one is missing, changed or repeated.
//
// It leaves receives held at the server, so the group is of no further use on that topic.
func (l Load) Receive(ctx context.Context) (Result, error) {
	all := &receipts{body: newBody(l.Size), seen: make([]atomic.Bool, l.Count)}
	return l.run(ctx, messaging.ClientType_SIMPLE_CONSUMER, func(w *worker) error {
		c := &consumer{worker: w, receipts: all}
		c.ackPrefix = encode(&messaging.AckMessageRequest{Group: &messaging.Resource{Name: l.Group}, Topic: &messaging.Resource{Name: l.Topic}})
		for _, queue := range w.queues {
			c.requests = append(c.requests, receiveRequest(l.Group, queue))
		}
		for range max(1, l.InFlight/receiveBatch) {
			c.receiveNext()
		}
		if err := w.runUntil(func() bool { return all.acked.Load() == l.Count }); err != nil {
			return err
		}
		return errFinished
	})
}

// receipts is what the consumers of a load share.
type receipts struct {
	body  []byte
	seen  []atomic.Bool
	acked atomic.Int64
}

// check notes that a message has arrived.
func (r *receipts) check(id, body []byte) error {
	if len(body) != len(r.body) || !bytes.Equal(body[8:], r.body[8:]) {
		return fmt.Errorf("the body of message %.100q has changed", id)
	}
	number := binary.BigEndian.Uint64(body)
	if number >= uint64(len(r.seen)) {
		return fmt.Errorf("message %d was never sent", number)
	}
	if r.seen[number].Swap(true) {
		return fmt.Errorf("message %d came twice", number)
	}
	return checkID(id, int64(number))
}

type consumer struct {
	*worker
	*receipts
	requests       [][]byte // one for each queue
	turn           int
	ackPrefix, ack []byte
}

// receiveNext starts a receive. Its end starts the acks, and the last of those starts the next receive.
func (c *consumer) receiveNext() {
	var entries [][]byte
	began, ackedBefore := c.now, c.acked.Load()
	c.turn++
	c.receive(c.requests[c.turn%len(c.requests)], func(message []byte) error {
		system := field(message, messageSystem)
		id := field(system, systemMessageID)
		entries = append(entries, appendField(appendField(make([]byte, 0, 128), ackID, id), ackHandle, field(system, systemHandle)))
		return c.check(id, field(message, messageBody))
	}, func() error {
		if len(entries) > 0 {
			c.acknowledge(entries, began)
			return nil
		}
		if c.now.Sub(began) > longPoll/2 && c.acked.Load() == ackedBefore {
			return fmt.Errorf("only %d of %d messages came", ackedBefore, len(c.seen))
		}
		c.receiveNext()
		return nil
	})
}

func (c *consumer) acknowledge(entries [][]byte, began time.Time) {
	left := len(entries)
	end := func() error {
		c.finish(began)
		c.acked.Add(1)
		left--
		if left == 0 {
			c.receiveNext()
		}
		return nil
	}
	for _, entry := range entries {
		c.ack = appendField(append(c.ack[:0], c.ackPrefix...), ackRequestEntries, entry)
		c.start(&call{method: "AckMessage", timeout: requestTimeout, message: checkAck, end: end}, c.ack)
	}
}

func checkAck(reply []byte) error {
	return errors.Join(checkReply(reply), checkStatus(field(field(reply, replyEntries), ackStatus)))
}

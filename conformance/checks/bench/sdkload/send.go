package sdkload

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/goddard-mq/goddard/protocol/messaging"
)

// Send sends normal messages, one in each call, each with a tag and a key of its own.
func (l Load) Send(ctx context.Context) (Result, error) {
	var taken atomic.Int64
	return l.run(ctx, messaging.ClientType_PRODUCER, func(w *worker) error {
		p := &producer{worker: w, load: l, began: w.now, taken: &taken}
		for _, queue := range w.queues {
			p.templates = append(p.templates, l.newTemplate(queue.Id))
		}
		for range l.InFlight {
			p.sendNext()
		}
		return w.runUntil(func() bool { return p.waiting == 0 })
	})
}

// A template is an encoded request to one queue, and the parts of it that differ between messages.
type template struct{ request, id, key, body []byte }

func (l Load) newTemplate(queue int32) template {
	zero, body := strings.Repeat("0", numberDigits), newBody(l.Size)
	request := encode(&messaging.SendMessageRequest{Messages: []*messaging.Message{{
		Topic: &messaging.Resource{Name: l.Topic},
		SystemProperties: &messaging.SystemProperties{
			Tag: proto.String("created"), Keys: []string{keyPrefix + zero}, MessageId: idPrefix + zero, QueueId: queue,
			BodyEncoding: messaging.Encoding_IDENTITY, MessageType: messaging.MessageType_NORMAL,
			BornTimestamp: timestamppb.New(time.Now().Truncate(time.Millisecond)), BornHost: hostName,
		},
		Body: body,
	}}})
	after := func(prefix string) []byte { return request[bytes.Index(request, []byte(prefix+zero))+len(prefix):] }
	return template{request: request, id: after(idPrefix), key: after(keyPrefix), body: request[bytes.LastIndex(request, body):]}
}

type producer struct {
	*worker
	load      Load
	templates []template
	began     time.Time
	taken     *atomic.Int64 // numbers, by all producers
	waiting   int
}

// sendNext starts a send, whose end starts the next, until the load is over.
func (p *producer) sendNext() {
	if p.load.Duration > 0 && p.now.Sub(p.began) >= p.load.Duration {
		return
	}
	number, began := p.taken.Add(1)-1, p.now
	if number >= p.load.Count {
		return
	}
	t := p.templates[number%int64(len(p.templates))]
	putDigits(t.id, number)
	putDigits(t.key, number)
	binary.BigEndian.PutUint64(t.body, uint64(number))
	p.waiting++
	p.start(&call{method: "SendMessage", timeout: requestTimeout, message: func(reply []byte) error {
		if err := checkReply(reply); err != nil {
			return err
		}
		entry := field(reply, replyEntries)
		return errors.Join(checkStatus(field(entry, sentStatus)), checkID(field(entry, sentID), number))
	}, end: func() error {
		p.waiting--
		p.finish(began)
		p.sendNext()
		return nil
	}}, t.request)
}

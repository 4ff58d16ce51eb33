package load

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// PopAll pops a topic's messages from the first, 32 at a time from each queue.
// Each gets an ack request of its own, as from Java's consumer. It returns once it has had count.
func PopAll(ctx context.Context, o Options, consumers string, count int64) error {
	a := newAdmin(o)
	defer a.close()
	brokers, err := a.named(ctx, o.Broker)
	if err != nil {
		return err
	}
	var acked atomic.Int64
	pops, ctx := errgroup.WithContext(ctx)
	for queue := range int32(o.Queues) {
		pops.Go(func() error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", o.Broker)
			if err != nil {
				return err
			}
			defer conn.Close() //nolint:errcheck // every reply has been read
			p := popper{admin: a, broker: brokers[0], at: header.PopQueue{Group: consumers, Topic: o.Topic, Queue: queue}, conn: conn, in: bufio.NewReader(conn)}
			for since := time.Now(); acked.Load() < count; {
				n, err := p.round(ctx)
				if acked.Add(int64(n)); err != nil {
					return err
				} else if n == 0 && time.Since(since) > 10*o.Timeout {
					return fmt.Errorf("only %d of %d messages could be popped", acked.Load(), count)
				} else if n == 0 {
					time.Sleep(5 * time.Millisecond)
				}
			}
			return nil
		})
	}
	return pops.Wait()
}

type popper struct {
	admin
	broker broker
	at     header.PopQueue
	conn   net.Conn
	in     *bufio.Reader
	out    []byte
}

// round pops once and writes all the acks at once, or the load would cost more than the server.
func (p *popper) round(ctx context.Context) (n int, err error) {
	h := header.Pop{MaxCount: 32, InvisibleMillis: 60_000}
	h.PopQueue, h.BornTime = p.at, time.Now().UnixMilli()
	reply, err := p.call(ctx, p.broker.addr, request(protocol.PopMessage, &h), protocol.PullNotFound, protocol.PollingTimeout)
	if err != nil || len(reply.Body) == 0 {
		return 0, err
	}
	handle := ""
	p.out = p.out[:0]
	for rest := reply.Body; len(rest) > 0; n++ {
		record, err := message.Parse(rest)
		if err != nil {
			return 0, err
		}
		offset := record.QueueOffset()
		if rest = rest[len(record):]; n == 0 {
			handle = fmt.Sprint(offset, " ", reply.Fields.Get("popTime"), " ", reply.Fields.Get("invisibleTime"), " ",
				reply.Fields.Get("reviveQid"), " 0 ", p.broker.name, " ", p.at.Queue, " ")
		}
		ack := request(protocol.AckMessage, &header.Ack{PopQueue: p.at, Handle: handle + strconv.FormatInt(offset, 10), Offset: offset})
		ack.Opaque = int32(n)
		p.out = ack.AppendTo(p.out)
	}
	if err = p.conn.SetDeadline(time.Now().Add(p.timeout)); err == nil {
		_, err = p.conn.Write(p.out)
	}
	for left := n; left > 0 && err == nil; {
		var answered int
		answered, err = skim(p.in)
		left -= answered
	}
	return n, err
}

package main

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/internal/tools/load"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// popAll pops a topic's messages from the first, 32 at a time from each queue.
// Each gets an ack request of its own, as from Java's consumer. It returns once it has had count.
func popAll(ctx context.Context, o load.Options, consumers string, count int64) error {
	client := remoting.NewClient(remoting.Config{Codec: o.Codec, Log: slog.New(slog.DiscardHandler)}, nil)
	defer client.Close() //nolint:errcheck // every reply has been read
	var acked atomic.Int64
	pops, ctx := errgroup.WithContext(ctx)
	for queue := range int32(o.Queues) {
		pops.Go(func() error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", o.Broker)
			if err != nil {
				return err
			}
			defer conn.Close() //nolint:errcheck // every reply has been read
			p := popper{client: client, addr: o.Broker, timeout: o.Timeout, at: header.PopQueue{Group: consumers, Topic: o.Topic, Queue: queue}, conn: conn, in: bufio.NewReader(conn)}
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

// A popper pops one queue through client, and acknowledges on conn.
type popper struct {
	client  *remoting.Client
	addr    string
	timeout time.Duration
	at      header.PopQueue
	conn    net.Conn
	in      *bufio.Reader
	out     []byte
}

// round pops once and writes all the acks at once, or the load would cost more than the server.
func (p *popper) round(ctx context.Context) (n int, err error) {
	h := header.Pop{MaxCount: 32, InvisibleMillis: 60_000}
	h.PopQueue, h.BornTime = p.at, time.Now().UnixMilli()
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	reply, err := p.client.Call(ctx, p.addr, protocol.NewRequest(protocol.PopMessage, header.Encode(&h), nil))
	switch {
	case err != nil:
		return 0, err
	case reply.Code != protocol.Success && reply.Code != protocol.PullNotFound && reply.Code != protocol.PollingTimeout:
		return 0, fmt.Errorf("pop: %w", refusal(reply))
	case len(reply.Body) == 0:
		return 0, nil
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
				reply.Fields.Get("reviveQid"), " 0 ", brokerName, " ", p.at.Queue, " ")
		}
		fields := header.Encode(&header.Ack{PopQueue: p.at, Handle: handle + strconv.FormatInt(offset, 10), Offset: offset})
		ack := protocol.NewRequest(protocol.AckMessage, fields, nil)
		ack.Opaque = int32(n)
		p.out = ack.AppendTo(p.out)
	}
	if err = p.conn.SetDeadline(time.Now().Add(p.timeout)); err == nil {
		_, err = p.conn.Write(p.out)
	}
	for left := n; left > 0 && err == nil; {
		var answered int
		answered, err = readReplies(p.in)
		left -= answered
	}
	return n, err
}

package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/internal/tools/load"
	"github.com/goddard-mq/goddard/protocol"
)

// repeatRequests sends small requests in turn to addr for o.Duration, on o.Connections
// with o.InFlight each. It returns the replies a second, which must all be successes.
func repeatRequests(ctx context.Context, addr string, o load.Options, requests []*protocol.Frame) (rate float64, err error) {
	encoded := make([][]byte, len(requests))
	for i, r := range requests {
		encoded[i] = r.AppendTo(nil)
	}
	var answered atomic.Int64
	var all errgroup.Group
	began := time.Now()
	for i := range o.Connections {
		all.Go(func() error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err != nil {
				return err
			}
			defer conn.Close() //nolint:errcheck // every reply has been read
			if err := conn.SetDeadline(began.Add(o.Duration + o.Timeout)); err != nil {
				return err
			}
			in, next := bufio.NewReaderSize(conn, 1<<20), i*len(encoded)/o.Connections
			var out []byte
			for waiting := 0; ; {
				for out = out[:0]; waiting < o.InFlight && time.Since(began) < o.Duration; waiting, next = waiting+1, next+1 {
					out = append(out, encoded[next%len(encoded)]...)
				}
				if _, err := conn.Write(out); err != nil || waiting == 0 {
					return err
				}
				n, err := readReplies(in)
				if answered.Add(int64(n)); err != nil {
					return err
				}
				waiting -= n
			}
		})
	}
	err = all.Wait()
	return float64(answered.Load()) / time.Since(began).Seconds(), err
}

// readReplies takes one reply, and then those that have begun to arrive.
func readReplies(in *bufio.Reader) (n int, err error) {
	var reply protocol.Frame
	for ; n == 0 || in.Buffered() > 0; n++ {
		data, err := in.Peek(protocol.PrefixSize)
		size := 0
		if err == nil {
			size, err = protocol.Size(data, in.Size())
		}
		if err == nil {
			data, err = in.Peek(size)
		}
		if err == nil {
			err = reply.Decode(data)
		}
		if err != nil {
			return n, err
		} else if reply.Code != protocol.Success {
			return n, refusal(&reply)
		}
		_, _ = in.Discard(size) // it is in the buffer
	}
	return n, nil
}

func refusal(reply *protocol.Frame) error {
	return fmt.Errorf("refused with code %d (%s) %.300q", reply.Code, reply.Code.ResponseName(), reply.Remark)
}

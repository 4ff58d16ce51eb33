package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/internal/tools/load"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const readerArgument = "as-reader"

// coldRead runs a consumer of the backlog, and returns its messages a second. It is a
// process of the lowest priority, since a real one would not share the producers' CPU.
func (r *rig) coldRead(d time.Duration) (float64, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	out, err := oracle.Output(r.ctx, oracle.Command{Program: "chrt", Args: []string{"--idle", "0", self, readerArgument, r.broker.Addr(), d.String()}, Dir: r.dir})
	if err != nil {
		return 0, fmt.Errorf("the cold reader: %w: %s", err, out)
	}
	var count float64
	_, err = fmt.Sscan(out, &count)
	return count / d.Seconds(), err
}

// runReader pulls each queue from its start, as fast as it can, and prints how far it came.
func runReader(addr, duration string) error {
	d, err := time.ParseDuration(duration)
	if err != nil {
		return err
	}
	client, began := remoting.NewClient(remoting.Config{}, nil), time.Now()
	var count atomic.Int64
	var queues errgroup.Group
	for queue := range int32(load.BaseCase().Queues) {
		queues.Go(func() error {
			h := header.Pull{Group: "TOOLS_CONSUMER", Topic: load.DefaultTopic, Queue: queue, MaxCount: 32, SysFlag: header.PullSubscribes, Subscription: "*"}
			defer func() { count.Add(h.QueueOffset) }()
			for time.Since(began) < d {
				reply, err := client.Call(context.Background(), addr, protocol.NewRequest(protocol.PullMessage, header.Encode(&h), nil))
				if err != nil {
					return err
				} else if reply.Code != protocol.Success {
					return fmt.Errorf("the backlog ends at offset %d of queue %d: %w", h.QueueOffset, queue, reply.Err())
				}
				h.QueueOffset, _ = strconv.ParseInt(reply.Fields.Get("nextBeginOffset"), 10, 64)
			}
			return nil
		})
	}
	err = queues.Wait()
	fmt.Println(count.Load())
	return err
}

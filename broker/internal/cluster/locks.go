package cluster

// The requests of lockInStrictMode, by which a broker has the rest of its group lock queues too.

import (
	"context"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

// Lock returns the queues that another broker grants.
func (c *Client) Lock(ctx context.Context, addr string, req *body.LockRequest) ([]body.MessageQueue, error) {
	var reply body.LockReply
	_, err := c.call(ctx, addr, protocol.NewRequest(protocol.LockBatchMQ, nil, fastjson.Marshal(req)), &reply)
	return reply.Granted, err
}

// Unlock gives queues up on another broker.
func (c *Client) Unlock(ctx context.Context, addr string, req *body.LockRequest) error {
	_, err := c.call(ctx, addr, protocol.NewRequest(protocol.UnlockBatchMQ, nil, fastjson.Marshal(req)), nil)
	return err
}

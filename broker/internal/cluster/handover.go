package cluster

import (
	"context"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

// NotifyElection repeats the controller's notice of an election to another broker of the group.
func (c *Client) NotifyElection(ctx context.Context, addr string, master *header.Master, inSync *body.SyncStateSet) error {
	_, err := c.call(ctx, addr, protocol.NewRequest(protocol.NotifyBrokerRoleChanged, header.Encode(master), fastjson.Marshal(inSync)), nil)
	return err
}

// CopyProgress is Goddard's own request, by which a master that hands over has its
// successor copy its progress once more.
const CopyProgress protocol.Code = 30020

// OfferProgress returns once the slave at addr has copied this broker's progress.
func (c *Client) OfferProgress(ctx context.Context, addr string) error {
	_, err := c.call(ctx, addr, protocol.NewRequest(CopyProgress, nil, nil), nil)
	return err
}

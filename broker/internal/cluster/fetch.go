package cluster

// Reading a message from another group, whose acting master has left its revival to this broker.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Fetch reads a message from the broker with the lowest id in a group. It returns nil if the message has expired.
func (c *Client) Fetch(brokerName string, queue store.QueueID, offset int64) (*message.Record, error) {
	route := cmp.Or(c.Route(queue.Topic), new(body.Route))
	i := slices.IndexFunc(route.Brokers, func(group body.BrokerData) bool { return group.BrokerName == brokerName && len(group.Addrs) > 0 })
	if i < 0 {
		return nil, fmt.Errorf("no name server has that group in the route of topic %s", queue.Topic)
	}
	addrs := route.Brokers[i].Addrs
	h := header.Pull{
		Group: offsets.ToolsGroup, Topic: queue.Topic, Queue: queue.Queue, QueueOffset: offset, MaxCount: 1,
		SysFlag: header.PullSubscribes, Subscription: "*", ExpressionType: "TAG",
	}
	ctx, cancel := context.WithTimeout(context.Background(), routePatience)
	defer cancel()
	resp, err := c.call(ctx, addrs[slices.Min(slices.Collect(maps.Keys(addrs)))], protocol.NewRequest(protocol.PullMessage, header.Encode(&h), nil), nil)
	if _, refused := errors.AsType[*protocol.Error](err); refused {
		if first, ok := protocol.ParseInt([]byte(resp.Fields.Get("minOffset"))); ok && offset < first {
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	records, err := message.DecodeAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 || records[0].QueueOffset != offset {
		return nil, fmt.Errorf("the reply does not have the message at offset %d", offset)
	}
	return &records[0], nil
}

package main

// The large requests and replies that are JSON.

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// repeated makes a request once and decodes its reply into first. It returns the load in
// which every peer makes that request again, and must get the same bytes.
func (r *rig) repeated(request *protocol.Frame, first any) (*largeLoad, error) {
	var want []byte
	err := r.withPeer(func(p *peerConn) error {
		reply, err := p.call(request)
		if err != nil {
			return err
		}
		want = reply.Body
		return fastjson.Unmarshal(want, first)
	})
	return &largeLoad{
		peers:   crowdSize,
		request: func(_, _ int) *protocol.Frame { return request },
		check: func(_, _ int, reply *protocol.Frame) error {
			if !bytes.Equal(reply.Body, want) {
				return fmt.Errorf("%w: a reply of %d bytes differs from the first, of %d", errWrongBytes, len(reply.Body), len(want))
			}
			return nil
		},
	}, err
}

func longTopicName(n int) string { return fmt.Sprintf("orders-payments-settlement-events-%05d", n) }

func topicTables(r *rig) (*largeLoad, error) {
	var list body.CreateTopicList
	for n := range 20_000 {
		list.Topics = append(list.Topics, body.NewTopicConfig(longTopicName(n), 8, body.PermReadWrite))
	}
	if err := r.withPeer(func(p *peerConn) error {
		_, err := p.call(protocol.NewRequest(protocol.UpdateAndCreateTopicList, nil, fastjson.Marshal(&list)))
		return err
	}); err != nil {
		return nil, err
	}
	var table body.TopicAndMappingTable
	l, err := r.repeated(newRequest(protocol.GetAllTopicConfig, &header.TopicPage{}), &table)
	if err == nil && slices.ContainsFunc(list.Topics, func(t body.TopicConfig) bool { return table.Topics[t.Name].ReadQueues != t.ReadQueues }) {
		err = fmt.Errorf("%w: the table lacks a topic", errWrongBytes)
	}
	return l, err
}

// largeLocks has every peer renew the same locks, so that the requests and replies are large and the broker's table is not.
func largeLocks(r *rig) (*largeLoad, error) {
	wanted := body.LockRequest{Group: "orderly", ClientID: "client"}
	for n := range 20_000 {
		wanted.Queues = append(wanted.Queues, body.MessageQueue{Topic: longTopicName(n / 8), BrokerName: brokerName, QueueID: int32(n % 8)})
	}
	var locks body.LockReply
	l, err := r.repeated(protocol.NewRequest(protocol.LockBatchMQ, nil, fastjson.Marshal(&wanted)), &locks)
	if err == nil && !slices.Equal(locks.Granted, wanted.Queues) {
		err = fmt.Errorf("%w: %d of %d locks were granted", errWrongBytes, len(locks.Granted), len(wanted.Queues))
	}
	return l, err
}

func subscription(topic string, tags ...string) body.SubscriptionData {
	s := body.SubscriptionData{Topic: topic, Expression: strings.Join(tags, " || "), ExpressionType: body.ExpressionTag, Tags: tags, Version: 1}
	for _, tag := range tags {
		s.Codes = append(s.Codes, message.Hash(tag))
	}
	return s
}

func heartbeatRequest(clientID, group string, subscriptions ...body.SubscriptionData) *protocol.Frame {
	return protocol.NewRequest(protocol.Heartbeat, nil, fastjson.Marshal(&body.Heartbeat{ClientID: clientID, Consumers: []body.ConsumerData{{
		Group: group, ConsumeType: body.ConsumePassively, MessageModel: body.Clustering, ConsumeFromWhere: body.FromLastOffset, Subscriptions: subscriptions,
	}}}))
}

// largeHeartbeats has the members of one group each send about 1 MiB.
func largeHeartbeats(r *rig) (*largeLoad, error) {
	const group = "wide"
	var tags []string
	for n := range 10 {
		tags = append(tags, fmt.Sprint("order-state-", n))
	}
	var subscriptions []body.SubscriptionData
	for n := range 2000 {
		subscriptions = append(subscriptions, subscription(longTopicName(n), tags...))
	}
	beats := make([]*protocol.Frame, crowdSize)
	for peer := range beats {
		beats[peer] = heartbeatRequest(fmt.Sprint("client", peer), group, subscriptions...)
	}
	last := subscriptions[len(subscriptions)-1]
	return &largeLoad{
		peers:   crowdSize,
		request: func(_, peer int) *protocol.Frame { return beats[peer] },
		check: func(_, _ int, _ *protocol.Frame) error {
			reply, err := r.call(r.broker.Addr(), protocol.QuerySubscriptionByConsumer, &header.GroupTopic{Group: group, Topic: last.Topic}, nil)
			if err == nil && !bytes.Contains(reply.Body, []byte(last.Expression)) {
				err = fmt.Errorf("%w: the group's last subscription is %.200s", errWrongBytes, reply.Body)
			}
			return err
		},
	}, nil
}

package proxyapi

// gRPC clients as members of the broker's groups.

import (
	"context"
	"net/netip"
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/messaging"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// Join implements backend.Broker.
func (b *Backend) Join(_ context.Context, client backend.Client, m *backend.Membership) error {
	b.mu.Lock()
	member := b.members[client]
	if member == nil {
		member = &core.Client{Peer: &peer{client: client, brokerName: b.cfg.BrokerName}}
		b.members[client] = member
	}
	b.mu.Unlock()
	beat := core.Heartbeat{Heartbeat: m.Heartbeat, Language: m.Language, Version: protocol.Current, GRPC: true}
	beat.Consumers = slices.Clone(beat.Consumers) // the core may remove some
	_, err := b.core.Members.Heartbeat(&core.Caller{Client: member, Request: protocol.Heartbeat}, &beat)
	return err
}

// Leave implements backend.Broker.
func (b *Backend) Leave(client backend.Client) {
	b.mu.Lock()
	member := b.members[client]
	delete(b.members, client)
	b.mu.Unlock()
	if member != nil {
		b.core.Members.Disconnect(member)
	}
}

// peer implements clients.Peer. One without a client is no group's member, and is asked only for its address.
type peer struct {
	client     backend.Client
	brokerName string
}

func (p *peer) RemoteAddr() netip.AddrPort {
	if p.client == nil {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	return p.client.Addr()
}

// Rebalance has nothing to do, since every gRPC consumer pops every queue.
func (p *peer) Rebalance(string) error { return nil }

func (p *peer) ResetOffsets(*clients.OffsetReset) error {
	return core.Unsupported("a reset in a gRPC client, which keeps no offsets")
}

func (p *peer) Offsets(context.Context, string, string) (map[body.MessageQueue]int64, error) {
	return nil, core.Unsupported("the offsets of a gRPC client, which keeps none")
}

func (p *peer) PushReply(context.Context, *clients.Reply) error {
	return core.Unsupported("a reply to a gRPC client")
}

func (p *peer) CheckTransaction(check *txn.Check) error {
	return p.client.CheckTransaction(messaging.TransactionID{Broker: p.brokerName, LogOffset: check.LogOffset, QueueOffset: check.QueueOffset}, &check.Half)
}

func (p *peer) RunningInfo(ctx context.Context, params []clients.Param) (*clients.Answer, error) {
	return answerOf(p.client.RunningInfo(ctx, slices.Contains(params, clients.Param{Name: "jstackEnable", Value: "true"})))
}

func (p *peer) ConsumeDirectly(ctx context.Context, _ []clients.Param, m *clients.DirectMessage) (*clients.Answer, error) {
	record, err := firstOf(m.Record)
	if err != nil {
		return nil, err
	}
	return answerOf(p.client.ConsumeDirectly(ctx, &record))
}

func answerOf(content []byte, err error) (*clients.Answer, error) {
	if err != nil {
		return nil, err
	}
	return &clients.Answer{Code: protocol.Success, Body: content}, nil
}

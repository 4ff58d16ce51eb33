// Package remote is a proxy's backend for the brokers in other processes, Goddard's or
// Java's. It calls them over remoting, with the proxy's own credentials.
package remote

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// patience is the longest that a call takes, besides the wait of a long poll. It is longer
// than a broker waits for its disk or its slaves, and the client's deadline may cut it short.
const patience = 10 * time.Second

// Brokers holds the connections to all brokers.
type Brokers struct {
	wire remoting.Config
	// Pops have connections of their own, so their replies do not hold up those of sends.
	calls, polls *remoting.Client

	background sync.WaitGroup
	mu         sync.Mutex
	rosters    map[string]*roster // by address; nil once closed
}

// New returns Brokers without connections.
func New(wire remoting.Config) *Brokers {
	return &Brokers{wire: wire, calls: remoting.NewClient(wire, nil), polls: remoting.NewClient(wire, nil), rosters: map[string]*roster{}}
}

// At returns the master of a broker group. Two results for the same arguments are equal.
func (all *Brokers) At(name, addr string) backend.Broker { return broker{all, name, addr} }

// EndPolls fails every Pop and Await, now and later. The brokers drop those that they hold.
func (all *Brokers) EndPolls() { _ = all.polls.Close() } // it cannot fail

// Close closes every connection, which also ends the clients' memberships.
func (all *Brokers) Close() error {
	all.mu.Lock()
	rosters := all.rosters
	all.rosters = nil
	for _, r := range rosters {
		for _, l := range r.lanes {
			_ = l.calls.Close() // it cannot fail
		}
	}
	all.mu.Unlock()
	all.background.Wait()
	return errors.Join(all.polls.Close(), all.calls.Close())
}

type broker struct {
	all        *Brokers
	name, addr string
}

// String returns the address.
func (b broker) String() string { return b.addr }

// exchange returns the reply, whatever its code.
func (b broker) exchange(ctx context.Context, code protocol.Code, fields protocol.Fields, content []byte) (*protocol.Frame, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return b.all.calls.Call(ctx, b.addr, protocol.NewRequest(code, fields, content))
}

// call returns the reply, unless it is a refusal.
func (b broker) call(ctx context.Context, code protocol.Code, fields protocol.Fields) (*protocol.Frame, error) {
	resp, err := b.exchange(ctx, code, fields, nil)
	if err != nil {
		return nil, err
	}
	return resp, resp.Err()
}

func (b broker) Topic(ctx context.Context, name string) (body.TopicConfig, error) {
	var topic body.TopicConfigAndMapping
	resp, err := b.call(ctx, protocol.GetTopicConfig, header.Encode(&header.TopicName{Topic: name}))
	if err == nil {
		err = fastjson.Unmarshal(resp.Body, &topic)
	}
	return topic.TopicConfig, err
}

func (b broker) Group(ctx context.Context, name string) (group body.GroupConfig, err error) {
	resp, err := b.call(ctx, protocol.GetSubscriptionGroupConfig, header.Encode(&header.GetGroup{Group: name}))
	if err == nil {
		err = fastjson.Unmarshal(resp.Body, &group)
	}
	return group, err
}

func (b broker) View(ctx context.Context, logOffset int64) (message.Record, error) {
	resp, err := b.call(ctx, protocol.ViewMessageByID, header.Encode(&header.Offset{Offset: logOffset}))
	if err != nil {
		return message.Record{}, err
	}
	record, _, err := message.Decode(resp.Body)
	return record, err
}

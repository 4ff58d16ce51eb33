// Package proxyapi is the backend of the proxy that runs in the broker's process. Each
// method calls the core directly, with every right: the proxy has checked its client's.
package proxyapi

import (
	"context"
	"sync"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/store"
)

// Role counts the requests at work on a master, which lets them finish before it hands over.
type Role interface {
	IsMaster() bool
	// Enter counts a request, unless it reports that the broker is not the master.
	Enter() bool
	Leave()
}

// Config is what the backend needs.
type Config struct {
	Core       core.Core
	Role       Role
	BrokerName string
}

// Backend implements backend.Local.
type Backend struct {
	cfg  Config
	core core.Core
	// nobody is the client of every call that needs none of its own.
	nobody core.Client

	sends   gatherer[*sending]
	acks    gatherer[*core.Ack]
	batches sync.Pool // of *sendBatch

	mu      sync.Mutex
	members map[backend.Client]*core.Client
}

// New returns the backend.
func New(cfg Config) *Backend {
	b := &Backend{cfg: cfg, core: cfg.Core, nobody: core.Client{Peer: new(peer)}, members: map[backend.Client]*core.Client{}}
	b.batches.New = func() any { return &sendBatch{done: make(chan struct{}, 1)} }
	return b
}

// Leads implements backend.Local.
func (b *Backend) Leads(brokerName string) bool {
	return brokerName == b.cfg.BrokerName && b.cfg.Role.IsMaster()
}

func (b *Backend) caller(request protocol.Code) *core.Caller {
	return &core.Caller{Client: &b.nobody, Request: request}
}

// asMaster runs an operation that only a master serves, as a request that is at work on it.
func (b *Backend) asMaster(c *core.Caller, operation func(*core.Caller) error) error {
	c.OffMaster = !b.cfg.Role.Enter()
	if !c.OffMaster {
		defer b.cfg.Role.Leave()
	}
	return operation(c)
}

// Topic implements backend.Broker.
func (b *Backend) Topic(_ context.Context, name string) (body.TopicConfig, error) {
	return b.core.TopicAdmin.Get(b.caller(protocol.GetTopicConfig), name)
}

// Group implements backend.Broker.
func (b *Backend) Group(_ context.Context, name string) (body.GroupConfig, error) {
	return b.core.GroupAdmin.Get(b.caller(protocol.GetSubscriptionGroupConfig), name)
}

// View implements backend.Broker. It waits for a message that was acknowledged before its slaves had it.
func (b *Backend) View(_ context.Context, logOffset int64) (message.Record, error) {
	b.awaitVisible(logOffset)
	found, err := b.core.Messages.View(b.caller(protocol.ViewMessageByID), core.MessageRef{LogOffset: logOffset})
	if err != nil {
		return message.Record{}, err
	}
	return firstOf(&found)
}

func (b *Backend) awaitVisible(logOffset int64) {
	if wait := b.core.Producer.AwaitHalf(logOffset); wait != nil {
		_ = wait() // if the record is still hidden, its reader says so
	}
}

func firstOf(records *store.Records) (message.Record, error) {
	content, err := records.Bytes()
	if err != nil {
		return message.Record{}, err
	}
	record, _, err := message.Decode(content)
	return record, err
}

func allOf(records *store.Records) ([]message.Record, error) {
	content, err := records.Bytes()
	if err != nil {
		return nil, err
	}
	return message.DecodeAll(content)
}

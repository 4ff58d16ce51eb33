package core

import (
	"context"
	"errors"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// Limits on what one look-up returns, and on its wait for the index.
const (
	maxQueryBytes   = 12 << 20
	maxQueueEntries = 100_000
	maxIndexWait    = 10 * time.Second
)

// Messages finds messages and places in queues: by key, by offset and by time.
type Messages struct {
	gate
	store   *store.Store
	clients *clients.Table
}

func newMessages(cfg Config, g gate) *Messages {
	return &Messages{gate: g, store: cfg.Store, clients: cfg.Clients}
}

// KeyKind is what a Query's key is.
type KeyKind uint8

// The kinds of key.
const (
	ByKey KeyKind = iota
	ByUniqKey
	ByTag
)

// A Query looks for the messages of a topic that have a key and were stored in a range of time.
type Query struct {
	Topic, Key string
	Kind       KeyKind
	Begin, End int64
	// MaxCount does not count for a unique key, where defaultQueryMaxNum does.
	MaxCount int
}

// Query returns the records that match, and how far the index reaches.
func (m *Messages) Query(c *Caller, q Query) (found store.QueryResult, err error) {
	if err := m.admit(c, acl.Sub|acl.Get, acl.Rights, onTopic(q.Topic)); err != nil {
		return found, err
	}
	cfg := m.settings.Get()
	if q.Kind == ByUniqKey {
		q.MaxCount = cfg.DefaultQueryMaxNum
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxIndexWait)
	defer cancel()
	found, err = m.store.Query(ctx, store.QueryRequest{
		Topic: q.Topic, Key: q.Key, Tag: q.Kind == ByTag, Begin: q.Begin, End: q.End,
		MaxCount: min(q.MaxCount, cfg.MaxMsgsNumBatch), MaxBytes: maxQueryBytes,
	})
	if err == nil {
		err = c.show(&found.Records)
	}
	return found, err
}

// View returns the record at an offset of the log.
func (m *Messages) View(c *Caller, ref MessageRef) (found store.Records, _ error) {
	stored, err := m.onMessage(c, ref.LogOffset)
	if err != nil {
		return found, err
	}
	if err := m.authorize(c, acl.Get, acl.RightsOrAdmin, ifNamed(onTopic(ref.Topic))); err != nil {
		return found, err
	}
	if err := m.admit(c, acl.Sub|acl.Get, acl.RightsOrAdmin, stored); err != nil {
		return found, err
	}
	found, err = m.reader.Locate(ref.LogOffset)
	if err == nil {
		err = c.show(&found)
	}
	return found, err
}

// Bounds returns a queue's first offset, and the one after its last.
func (m *Messages) Bounds(c *Caller, queue store.QueueID) (first, end int64, err error) {
	if err := m.admitToView(c, onTopic(queue.Topic)); err != nil {
		return 0, 0, err
	}
	first, end = m.store.Bounds(queue)
	return first, end, nil
}

// OffsetAt returns the offset of the first message that was stored at or after a time,
// or with upper of the last at or before it.
func (m *Messages) OffsetAt(c *Caller, queue store.QueueID, millis int64, upper bool) (int64, error) {
	if err := m.admitToView(c, onTopic(queue.Topic)); err != nil {
		return 0, err
	}
	return m.store.OffsetAt(queue, millis, upper)
}

// EarliestTime returns when a queue's first message was stored, or -1 if it has none.
func (m *Messages) EarliestTime(c *Caller, queue store.QueueID) (int64, error) {
	first, _, err := m.Bounds(c, queue)
	if err != nil {
		return 0, err
	}
	return storeTime(m.store, queue, first)
}

// storeTime returns when a message was stored, or -1 if there is none at offset.
func storeTime(s *store.Store, queue store.QueueID, offset int64) (int64, error) {
	at, err := s.StoreTimeAt(queue, offset)
	if errors.Is(err, store.ErrNotFound) {
		return -1, nil
	}
	return at, err
}

// Entries returns some entries of a consume queue, and the subscription of q's group if
// that is named and online.
func (m *Messages) Entries(c *Caller, q GroupQueue, from int64, count int) (*body.QueueEntries, error) {
	if err := m.admitToView(c, onTopic(q.Topic), ifNamed(onGroup(q.Group))); err != nil {
		return nil, err
	}
	found := &body.QueueEntries{Subscription: m.clients.SubscriptionData(q.Group, q.Topic)}
	entries, err := m.store.Entries(q.id(), from, min(count, maxQueueEntries))
	found.MinOffset, found.MaxOffset = m.store.Bounds(q.id())
	if errors.Is(err, store.ErrNotFound) {
		return nil, protocol.Errorf(protocol.SystemError, "queue %d of topic %.255q has no entry %d: it goes from %d to %d",
			q.Queue, q.Topic, from, found.MinOffset, found.MaxOffset)
	}
	for _, e := range entries {
		found.Entries = append(found.Entries, body.QueueEntry{LogOffset: e.LogOffset, Size: e.Size, TagsCode: e.TagsCode})
	}
	return found, err
}

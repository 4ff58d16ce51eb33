package core

import (
	"math/rand/v2"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/retention"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/stats"
	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/broker/internal/txn"
	"github.com/goddard-mq/goddard/internal/clock"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// Producer is what producers ask for: sends, replies, recalls and the outcomes of transactions.
type Producer struct {
	gate
	clock        *clock.Clock
	store        *store.Store
	appender     *appender.Appender
	retention    *retention.Cleaner
	topics       *topics.Table
	ownTopics    *topics.Provider
	groups       *groups.Table
	clients      *clients.Table
	delays       *delay.Levels
	timers       *timer.Timers
	transactions *txn.Transactions
	meters       *rate.Meters
	counters     *stats.Counters
	retries      *retries

	keys    uniqKeys
	pushing *semaphore.Weighted // bytes of replies on their way to clients
}

func newProducer(cfg Config, g gate, r *retries) *Producer {
	return &Producer{
		gate: g, clock: cfg.Clock, store: cfg.Store, appender: cfg.Appender, retention: cfg.Retention,
		topics: cfg.Topics, ownTopics: cfg.OwnTopics, groups: cfg.Groups, clients: cfg.Clients,
		delays: cfg.Delays, timers: cfg.Timers, transactions: cfg.Transactions, meters: cfg.Meters, counters: cfg.Counters, retries: r,
		keys: uniqKeys{process: rand.Uint64()}, pushing: semaphore.NewWeighted(maxPushing),
	}
}

// A Message is one send. Its bytes are the caller's again when the operation returns.
type Message struct {
	Topic []byte
	// Queue is negative to leave the choice to the broker.
	Queue int32
	// Template is the topic whose settings are taken, with at most TemplateQueues queues,
	// if the send creates Topic.
	Template       []byte
	TemplateQueues int32
	UnitMode       bool

	Body       []byte
	Properties message.Properties
	Flag       int32
	SysFlag    message.SysFlag
	BornTime   int64
	// Packed says that Body is several messages, in the form of message.NextItem.
	Packed bool

	// These are for a consumer's send to its own retry topic.
	ReconsumeTimes int32
	RetryLimit     RetryLimit

	// OneWay says that nobody will read the receipt, so it need not wait for anything.
	OneWay bool
	// StaleRoute says of a reply that its sender takes this broker for the master that it was.
	StaleRoute bool
}

// topicOf returns a message's topic, or if that does not exist only its name. It
// allocates nothing for a topic that exists.
func (p *Producer) topicOf(m *Message) (topic body.TopicConfig, exists bool) {
	topic, exists = p.topics.Lookup(m.Topic)
	if !exists {
		topic.Name = string(m.Topic)
	}
	return topic, exists
}

// admitToSend asks no right of a send that is malformed, whose topic may not have been read.
func (p *Producer) admitToSend(c *Caller, topic acl.Resource) error {
	if c.Malformed != nil {
		topic = acl.Resource{}
	}
	return p.admitOnMaster(c, acl.Pub, acl.Rights, topic)
}

// recordOf checks a send, creates its topic if it may, and returns its record without the properties.
func (p *Producer) recordOf(c *Caller, m *Message, topic body.TopicConfig, exists bool) (record message.Record, err error) {
	cfg := p.settings.Get()
	if err := p.checkTopic(cfg, &topic); err != nil {
		return record, err
	}
	if !exists {
		if topic, err = p.createTopic(c, topic.Name, m); err != nil {
			return record, err
		}
	}
	record = message.Record{
		Topic: topic.Name, Queue: m.Queue, Flag: m.Flag, SysFlag: m.SysFlag, ReconsumeTimes: m.ReconsumeTimes,
		BornTime: m.BornTime, BornHost: c.Addr(), StoreHost: cfg.StoreHost, Body: m.Body,
	}
	switch queues := max(topic.ReadQueues, topic.WriteQueues); {
	case m.Queue >= queues, m.Queue < 0 && topic.WriteQueues <= 0:
		return record, protocol.Errorf(protocol.InvalidParameter, "topic %s has no queue %d: it has %d to write and %d to read",
			topic.Name, m.Queue, topic.WriteQueues, topic.ReadQueues)
	case m.Queue < 0:
		record.Queue = rand.Int32N(topic.WriteQueues)
	}
	if topic.FilterType == body.MultiTag {
		record.SysFlag |= message.MultiTags
	}
	switch {
	case len(m.Body) == 0:
		return record, illegal("the message has no body")
	case len(m.Body) > cfg.MaxMessageSize:
		return record, illegal("the body has %d bytes, and maxMessageSize is %d", len(m.Body), cfg.MaxMessageSize)
	case len(topic.Name) > message.MaxTopicV1 && !strings.HasPrefix(topic.Name, message.RetryPrefix):
		return record, illegal("only a retry topic may be longer than %d characters", message.MaxTopicV1)
	case record.SysFlag&message.InnerBatch != 0:
		return record, illegal("sysFlag marks an inner batch, and topic %s is not a BatchCQ topic", topic.Name)
	}
	return record, nil
}

func (p *Producer) checkTopic(cfg *settings.Snapshot, topic *body.TopicConfig) error {
	if opens := cfg.StartAcceptSendRequestTimeStamp; opens > 0 && p.clock.Now().UnixMilli() < opens {
		return protocol.Errorf(protocol.SystemError, "this broker takes no sends until %v", time.UnixMilli(opens))
	}
	// As on Java, the permission otherwise acts only through the routes.
	if topic.Order && !cfg.Permits(body.PermWrite) {
		return protocol.Errorf(protocol.NoPermission, "brokerPermission closes this broker to sends")
	}
	if err := topics.CheckName(topic.Name); err != nil {
		return err
	}
	if isBrokersOwn(topic.Name) {
		return protocol.Errorf(protocol.NoPermission, "only the broker writes to topic %s", topic.Name)
	}
	return nil
}

func (p *Producer) createTopic(c *Caller, name string, m *Message) (body.TopicConfig, error) {
	group, isRetry := strings.CutPrefix(name, message.RetryPrefix)
	if isRetry { // or the topic would stand in for a group that may not be made
		if _, err := p.groups.Find(group); err != nil {
			return body.TopicConfig{}, err
		}
	}
	var sysFlag int32
	if m.UnitMode && isRetry {
		sysFlag = body.TopicUnitSub
	} else if m.UnitMode {
		sysFlag = body.TopicUnit
	}
	err := p.ownTopics.Announce(p.topics.Inherit(name, string(m.Template), m.TemplateQueues, sysFlag))
	if _, exists := p.topics.Get(name); !exists && isRetry {
		_, err = p.ownTopics.Ensure(topics.ForGroup(name, 1, m.UnitMode))
	}
	topic, exists := p.topics.Get(name)
	if err == nil && !exists {
		err = topics.NotFound(name)
		p.log.Warn("a send was refused: its topic does not exist and may not be auto-created",
			"topic", name, "autoCreateTopicEnable", p.settings.Get().AutoCreateTopicEnable, "peer", c.Addr())
	}
	return topic, err
}

// checkStorable has the last word on a record that a client made.
func (p *Producer) checkStorable(record *message.Record, opts *sendOptions) error {
	switch {
	case opts.unsupported != "":
		return Unsupported(opts.unsupported)
	case !record.SysFlag.Queued():
		return illegal("sysFlag marks a prepared or rolled-back message, which no consumer would see")
	case len(record.Properties) > message.MaxProperties:
		return illegal("the properties have %d bytes, and the limit is %d", len(record.Properties), message.MaxProperties)
	case p.store.Ledger() != nil && record.Size() > dledger.MaxEntry-dledger.HeaderSize:
		return illegal("the message makes a record of %d bytes, and the limit in a DLedger group is %d, whatever maxMessageSize says: "+
			"a Java member could not copy more", record.Size(), dledger.MaxEntry-dledger.HeaderSize)
	case record.Size() > p.store.MaxJoinedSize():
		return illegal("a record of %d bytes does not fit mappedFileSizeCommitLog", record.Size())
	}
	return nil
}

package core

// Retries: a consumer sends a message back, or, when that fails, sends it to its retry
// topic itself. Once its retries are spent it is a dead letter.

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/appender"
	"github.com/goddard-mq/goddard/broker/internal/delay"
	"github.com/goddard-mq/goddard/broker/internal/groups"
	"github.com/goddard-mq/goddard/broker/internal/locks"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/rate"
	"github.com/goddard-mq/goddard/broker/internal/reader"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// firstRetryLevel is the delay level of a first retry; each one after waits a level longer.
const firstRetryLevel = 3

// RetryLimit is how many retries a consumer allows. Unless it is Set, its group's setting counts.
type RetryLimit struct {
	Value int32
	Set   bool
}

func (l RetryLimit) of(group *body.GroupConfig) int32 {
	if l.Set {
		return l.Value
	}
	return group.RetryMaxTimes
}

// SendBack is a message that a group failed to consume.
type SendBack struct {
	Group     string
	LogOffset int64
	// DelayLevel 0 leaves the choice to the broker, and a negative one gives up.
	DelayLevel int32
	RetryLimit RetryLimit
	UnitMode   bool
}

// SendBack stores a message's retry or dead letter. The consumer commits past the
// original, so unlike on Java it is stored whatever the permissions say of new messages,
// and is as safe as a send when this returns.
func (co *Consumer) SendBack(c *Caller, back SendBack) error {
	if err := co.authorizeSendBack(c, &back); err != nil {
		return err
	}
	if err := co.admitOnMaster(c, acl.Sub, acl.Rights); err != nil {
		return err
	}
	if err := co.retries.store(&back); err != nil {
		return protocol.Annotate(err, fmt.Sprintf("group %.255q cannot send back the message at offset %d of the log", back.Group, back.LogOffset))
	}
	return nil
}

// authorizeSendBack keeps a group from copying another topic's message into its retry
// topic. It goes by where the message is stored, since that is what the group would read.
func (co *Consumer) authorizeSendBack(c *Caller, back *SendBack) error {
	if c.Principal.Unlimited() {
		return nil
	}
	original, err := co.reader.Bodiless(back.LogOffset)
	if err := cmp.Or(c.Malformed, err); err != nil {
		return co.deny(c, err)
	}
	return co.authorize(c, acl.Sub, acl.Rights, onGroup(back.Group), onTopic(original.Topic))
}

// retries is what both ways of retrying share.
type retries struct {
	log       *slog.Logger
	settings  *settings.Live
	appender  *appender.Appender
	reader    *reader.Reader
	topics    *topics.Table
	ownTopics *topics.Provider
	groups    *groups.Table
	locks     *locks.Table
	delays    *delay.Levels
	meters    *rate.Meters
}

func newRetries(cfg Config) *retries {
	return &retries{
		log: cfg.Log, settings: cfg.Settings, appender: cfg.Appender, reader: cfg.Reader, topics: cfg.Topics, ownTopics: cfg.OwnTopics,
		groups: cfg.Groups, locks: cfg.Locks, delays: cfg.Delays, meters: cfg.Meters,
	}
}

func (r *retries) store(back *SendBack) error {
	if err := r.append(back); err != nil {
		return err
	}
	return r.appender.WaitSafe()
}

func (r *retries) append(back *SendBack) error {
	group, err := r.group(back.Group)
	if err != nil {
		return err
	}
	var retry body.TopicConfig
	var noRetries error // which does not stand in the way of a dead letter
	if group.RetryQueues > 0 {
		retry, noRetries = r.ownTopics.EnsureReadable(topics.ForGroup(message.RetryPrefix+back.Group, group.RetryQueues, back.UnitMode))
	}
	stored, done, err := r.reader.Borrow(back.LogOffset)
	if err != nil {
		return err
	}
	defer done()
	original := stored.Record()
	if !original.SysFlag.Queued() {
		return illegal("it was never in a queue")
	}

	var record message.Record
	failures := original.ReconsumeTimes
	switch {
	// Java drops the message of a group that has no retry queues.
	case back.DelayLevel < 0, failures >= back.RetryLimit.of(&group), group.RetryQueues <= 0:
		record, err = r.deadLetterOf(&original, back.Group)
	case noRetries != nil:
		err = noRetries
	default:
		level := cmp.Or(back.DelayLevel, firstRetryLevel+min(max(failures, 0), 1<<20))
		// Java picks among retryQueueNums even if the topic has fewer, where nobody reads.
		record, err = r.retryOf(&original, retry.Name, rand.Int32N(min(group.RetryQueues, retry.ReadQueues)), level)
	}
	if err == nil {
		err = r.appender.Append(&record)
	}
	if err != nil {
		return err
	}
	if record.Topic == message.DeadLetterPrefix+back.Group {
		r.log.Warn("a message became a dead letter", "group", back.Group, "topic", string(record.Properties.Get(message.PropRetryTopic)),
			"id", string(record.Properties.Get(message.PropUniqKey)), "retries", failures, "retryQueueNums", group.RetryQueues)
	}
	r.count(back.Group, &record)
	return nil
}

// group returns a group's settings. One that was deleted under its consumers goes on
// with the defaults, as long as it has its retry topic.
func (r *retries) group(name string) (body.GroupConfig, error) {
	group, err := r.groups.Find(name)
	if _, hasRetries := r.topics.Get(message.RetryPrefix + name); err != nil && hasRetries && message.CheckGroup(name) == nil {
		return body.NewGroupConfig(name), nil
	}
	return group, err
}

// spent reports whether a consumer's send to its own retry topic belongs among the dead
// letters. An orderly group retries in the client, so one that holds a lock has given up.
func (r *retries) spent(name string, m *Message) (bool, error) {
	group, err := r.group(name)
	return m.ReconsumeTimes > m.RetryLimit.of(&group) || r.locks.Held(name), err
}

// nextAttempt returns a copy of a message that has failed once more.
func (r *retries) nextAttempt(original *message.Record) message.Record {
	record := *original
	record.Properties = record.Properties.With(message.PropWait, "false")
	if record.Properties.Get(message.PropRetryTopic) == nil {
		record.Properties = record.Properties.With(message.PropRetryTopic, original.Topic)
	}
	if record.Properties.Get(message.PropOriginID) == nil {
		id := message.OffsetID{Host: original.StoreHost, LogOffset: original.LogOffset}
		record.Properties = record.Properties.With(message.PropOriginID, id.String())
	}
	record.StoreHost, record.PreparedOffset = r.settings.Get().StoreHost, 0
	record.ReconsumeTimes++
	return record
}

// withoutAdded drops the properties that the broker adds and no consumer needs.
func withoutAdded(p message.Properties) message.Properties {
	return p.Without(message.PropWait, message.PropOriginID, message.PropCluster, message.PropRegion, message.PropTraceOn,
		message.PropDelayLevel, message.PropRealTopic, message.PropRealQueue)
}

// retryOf returns a message's retry. One that would outgrow a limit does without the
// broker's properties, and then without its delay. It cannot do without its topic, by
// which a client finds the code that consumes it.
func (r *retries) retryOf(original *message.Record, topic string, queue, level int32) (message.Record, error) {
	retry := r.nextAttempt(original)
	retry.Topic, retry.Queue = topic, queue
	retry.Properties = pop.WithoutMarks(retry.Properties)
	for _, properties := range []message.Properties{retry.Properties, withoutAdded(retry.Properties)} {
		retry.Properties = properties
		parked := retry
		r.delays.Park(&parked, level)
		delivered := parked
		delivered.Topic = topic
		if r.appender.Fits(&parked) && r.appender.Fits(&delivered) {
			return parked, nil
		}
	}
	if !r.appender.Fits(&retry) {
		return retry, illegal("it has no room for the property %s", message.PropRetryTopic)
	}
	return retry, nil
}

// deadLetterOf returns a message's dead letter, with as many of the broker's properties as fit.
func (r *retries) deadLetterOf(original *message.Record, group string) (message.Record, error) {
	dead := r.nextAttempt(original)
	dead.Topic, dead.Queue = message.DeadLetterPrefix+group, 0
	dead.Properties = dead.Properties.With(message.PropDelayLevel, "0")
	if !r.appender.Fits(&dead) {
		dead.Properties = withoutAdded(dead.Properties)
	}
	if !r.appender.Fits(&dead) {
		dead.Properties = withoutAdded(original.Properties)
	}
	_, err := r.ownTopics.EnsureReadable(topics.ForGroup(dead.Topic, 1, false))
	return dead, err
}

// count counts a message that a group could not consume, under the topic that it was sent to.
func (r *retries) count(group string, record *message.Record) {
	key := rate.Key{Topic: string(record.Properties.Get(message.PropRetryTopic)), Group: group, Kind: rate.SentBack}
	if _, exists := r.topics.Get(key.Topic); !exists {
		key.Topic = message.RetryPrefix + group
	}
	r.meters.Add(key, 1, record.Size())
	if strings.HasPrefix(record.Topic, message.DeadLetterPrefix) {
		key.Kind = rate.DeadLetters
		r.meters.Add(key, 1, record.Size())
	}
}

package topics

import (
	"log/slog"

	"github.com/goddard-mq/goddard/protocol/body"
)

// ForGroup returns the settings of a topic that the broker makes for itself, such as a
// group's retry or dead-letter topic.
func ForGroup(name string, queues int32, unitMode bool) body.TopicConfig {
	topic := body.NewTopicConfig(name, queues, body.PermReadWrite)
	if unitMode {
		topic.SysFlag = body.TopicUnitSub
	}
	return topic
}

// A Provider makes the topics that the broker needs for itself, and has them announced.
type Provider struct {
	table    *Table
	log      *slog.Logger
	announce func()
}

// NewProvider returns a Provider that calls announce after each change to table.
func NewProvider(table *Table, log *slog.Logger, announce func()) *Provider {
	return &Provider{table, log, announce}
}

// Ensure returns a topic, which it creates if need be.
func (p *Provider) Ensure(wanted body.TopicConfig) (body.TopicConfig, error) {
	if topic, exists := p.table.Get(wanted.Name); exists {
		return topic, nil
	}
	return wanted, p.Announce(p.table.Ensure([]body.TopicConfig{wanted}))
}

// EnsureNamed creates a topic with one queue, unless it exists.
func (p *Provider) EnsureNamed(name string) error {
	_, err := p.Ensure(ForGroup(name, 1, false))
	return err
}

// EnsureReadable is Ensure for a retry or dead-letter topic that is about to get a
// message. One that has no queue to read is given one: a group that began with
// retryQueueNums=0 has such a topic. Its permission is left to the operator.
func (p *Provider) EnsureReadable(wanted body.TopicConfig) (body.TopicConfig, error) {
	topic, err := p.Ensure(wanted)
	if err != nil {
		return topic, err
	}
	if !topic.Perm.Has(body.PermRead) {
		p.log.Warn("a failed message goes to a topic that has no read permission, and waits there until it has", "topic", topic.Name)
	}
	if topic.ReadQueues > 0 {
		return topic, nil
	}
	topic.ReadQueues, topic.WriteQueues, topic.Attributes = 1, max(topic.WriteQueues, 1), nil
	return topic, p.Announce(p.table.Put([]body.TopicConfig{topic}))
}

// Announce takes the result of a change to the table, and tells the name servers of it.
func (p *Provider) Announce(changed bool, err error) error {
	if changed {
		p.announce()
	}
	return err
}

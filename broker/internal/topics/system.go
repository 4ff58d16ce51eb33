package topics

import (
	"maps"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

const (
	// OpHalfTopic holds the outcomes of transactions.
	OpHalfTopic = "RMQ_SYS_TRANS_OP_HALF_TOPIC"
	// RevivePrefix and the cluster's name make the topic of pops' checkpoints and acks.
	RevivePrefix = "rmq_sys_REVIVE_LOG_"
	// LockTopic holds the queue locks that elected masters have granted. It is in no topic table.
	LockTopic = "rmq_sys_GODDARD_QUEUE_LOCKS"
)

// template is the topic from which clients ask for new ones to be made.
const template = "TBW102"

// brokerOnly are the one-queue topics that only the broker writes.
var brokerOnly = [...]string{
	"SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT",
	message.HalfTopic, OpHalfTopic,
	"RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC", "RMQ_SYS_ROCKSDB_TRANS_OP_HALF_TOPIC",
}

// RefusesSends reports whether only the broker may write to a topic.
func RefusesSends(name string) bool {
	return name == message.ScheduleTopic || name == message.AbandonedTopic || name == LockTopic || slices.Contains(brokerOnly[:], name)
}

// IsSystem reports whether a topic is the broker's rather than a user's.
func (t *Table) IsSystem(name string) bool {
	_, builtIn := t.builtIn[name]
	return builtIn || strings.HasPrefix(name, "rmq_sys_") || slices.Contains(reserved[:], name)
}

// reserved are the system's names whatever the settings.
var reserved = [...]string{template, "RMQ_SYS_TRACE_TOPIC", "CHECKPOINT_TOPIC", message.AbandonedTopic}

// System lists the names of the system's topics, whether or not they exist.
func (t *Table) System() []string {
	names := append(slices.Collect(maps.Keys(t.builtIn)), reserved[:]...)
	slices.Sort(names)
	return slices.Compact(names)
}

// WhileUnused calls clean unless a topic exists or is the system's, and keeps it
// from being created meanwhile.
func (t *Table) WhileUnused(name string, clean func() error) error {
	_, err := t.file.Change(func() (*edit, error) {
		if t.file.Get(name) != nil || t.IsSystem(name) {
			return nil, nil
		}
		return nil, clean()
	})
	return err
}

// SetAutoCreate says whether sends may create topics. Allowing it creates the
// template, without which clients would not try. If that fails, nothing has changed.
func (t *Table) SetAutoCreate(cfg *conf.Broker) (changed bool, err error) {
	changed, err = t.put(func() ([]body.TopicConfig, error) {
		if _, exists := t.Get(template); exists || !cfg.AutoCreateTopicEnable {
			return nil, nil
		}
		return []body.TopicConfig{builtIn(cfg)[template]}, nil
	})
	if err == nil {
		t.autoCreate.Store(cfg.AutoCreateTopicEnable)
	}
	return changed, err
}

// builtIn returns the topics that every Java broker with these settings has.
func builtIn(cfg *conf.Broker) map[string]body.TopicConfig {
	topics := map[string]body.TopicConfig{}
	add := func(name string, queues int, perm body.Perm) {
		topics[name] = body.NewTopicConfig(name, int32(queues), perm)
	}
	inherited := func(usable bool) body.Perm {
		if usable {
			return body.PermInherit | body.PermReadWrite
		}
		return body.PermInherit
	}
	for _, name := range brokerOnly {
		add(name, 1, body.PermReadWrite)
	}
	add(message.ScheduleTopic, 18, body.PermReadWrite)
	add("BenchmarkTest", 1024, body.PermReadWrite)
	add(cfg.BrokerClusterName, 16, inherited(cfg.ClusterTopicEnable))
	add(cfg.BrokerName, 1, inherited(cfg.BrokerTopicEnable))
	add(cfg.BrokerClusterName+"_REPLY_TOPIC", 1, body.PermReadWrite)
	add(RevivePrefix+cfg.BrokerClusterName, cfg.ReviveQueueNum, body.PermReadWrite)
	add("rmq_sys_SYNC_BROKER_MEMBER_"+cfg.BrokerName, 1, body.PermInherit)
	if cfg.AutoCreateTopicEnable {
		add(template, cfg.DefaultTopicQueueNums, inherited(true))
	}
	if cfg.TraceTopicEnable {
		add(cfg.MsgTraceTopicName, 1, body.PermReadWrite)
	}
	if cfg.TimerWheelEnable {
		add(message.TimerTopic, 1, body.PermReadWrite)
	}
	return topics
}

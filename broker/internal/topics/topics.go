// Package topics owns a broker's table of topics and config/topics.json.
package topics

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/goddard-mq/goddard/broker/internal/attribute"
	"github.com/goddard-mq/goddard/broker/internal/catalog"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/internal/longlock"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Limits on what requests may create.
const (
	MaxTopics = 200_000
	MaxQueues = 65_536 // of one topic
)

// Table is the topics. A change is on disk before it is seen.
type Table struct {
	file       *catalog.Table[body.TopicTable, body.TopicConfig]
	log        *slog.Logger
	builtIn    map[string]body.TopicConfig
	autoCreate atomic.Bool
	allowMixed atomic.Bool
	rules      attribute.Rules

	retriesMu sync.Mutex
	retries   map[string]map[string]struct{} // see PopRetries

	deleting     longlock.RWMutex // taken before the file's lock
	fs           vfs.FS
	deletionPath string
	unfinished   []string // the topics that the file at that path names
}

// Open loads the table. As in Java, the file overrides the built-in topics.
func Open(fs vfs.FS, log *slog.Logger, cfg *conf.Broker, changed *changes.Log) (*Table, error) {
	t := &Table{log: log, retries: map[string]map[string]struct{}{}, builtIn: builtIn(cfg), rules: attribute.Rules{
		"queue.type":     {Fixed: true, Check: attribute.OneOf([]string{"SimpleCQ"}, "BatchCQ")},
		"cleanup.policy": {Fixed: true, Check: attribute.OneOf([]string{"DELETE"}, "COMPACTION")},
		"message.type": {Check: attribute.OneOf(
			[]string{"UNSPECIFIED", "NORMAL", "FIFO", "DELAY", "TRANSACTION", "MIXED"}, "PRIORITY", "LITE")},
		"reserve.time":          {Check: attribute.Between(-1, math.MaxInt64)},
		"lite.topic.expiration": {Check: attribute.Unsupported},
	}}
	t.fs, t.deletionPath = fs, filepath.Join(cfg.StorePathRootDir, "goddard", "deleting.json")
	t.autoCreate.Store(cfg.AutoCreateTopicEnable)
	t.AllowMixed(cfg.EnableMixedMessageType)
	var err error
	t.file, err = catalog.Open(fs, log, filepath.Join(cfg.StorePathRootDir, "config", "topics.json"), changed, t.format())
	return t, err
}

// NotFound is the error for a topic that is not in the table.
func NotFound(name string) error {
	return protocol.Errorf(protocol.TopicNotExist, "topic %.255q does not exist on this broker", name)
}

// CheckName refuses a name that no request may give to a topic.
func CheckName(name string) error {
	if err := message.CheckTopic(name); err != nil {
		return protocol.Errorf(protocol.InvalidParameter, "%v", err)
	}
	return nil
}

// put stores all of the topics that pick returns, or none. The table does not change while
// pick runs. Storing what is there already is no change.
func (t *Table) put(pick func() ([]body.TopicConfig, error)) (changed bool, err error) {
	t.deleting.RLock()
	defer t.deleting.RUnlock()
	var picked []body.TopicConfig
	changed, err = t.file.Change(func() (_ *edit, err error) {
		if picked, err = pick(); err != nil {
			return nil, err
		}
		picked = slices.DeleteFunc(picked, func(topic body.TopicConfig) bool {
			old := t.file.Get(topic.Name)
			return old != nil && same(old, &topic)
		})
		return t.editOf(picked)
	})
	if !changed {
		return false, err
	}
	for _, topic := range picked {
		t.log.Info("topic saved", "topic", topic.Name, "readQueues", topic.ReadQueues,
			"writeQueues", topic.WriteQueues, "perm", topic.Perm, "order", topic.Order)
	}
	return true, nil
}

// editOf returns the edit that stores some topics. A table that is over the limit already,
// as Java may have left it, can be changed but cannot grow.
func (t *Table) editOf(topics []body.TopicConfig) (*edit, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	e, added := &edit{Entries: map[string]*body.TopicConfig{}}, 0
	for _, topic := range topics {
		if e.Entries[topic.Name] == nil && t.file.Get(topic.Name) == nil {
			added++
		}
		e.Entries[topic.Name], e.Keys = &topic, append(e.Keys, Key(topic.Name))
	}
	if added > 0 && t.Len()+added > MaxTopics {
		return nil, fmt.Errorf("a broker holds at most %d topics", MaxTopics)
	}
	return e, nil
}

func same(first, second *body.TopicConfig) bool {
	a, b := *first, *second
	attributes := maps.Equal(a.Attributes, b.Attributes) // nil is as good as empty
	a.Attributes, b.Attributes = nil, nil
	return attributes && reflect.DeepEqual(a, b)
}

// AllowMixed says whether Put may give a topic the message type MIXED. Those that have it keep it.
func (t *Table) AllowMixed(allow bool) { t.allowMixed.Store(allow) }

// Put creates or updates all of the topics, or none. Their Attributes are changes.
func (t *Table) Put(wanted []body.TopicConfig) (changed bool, err error) {
	return t.put(func() (picked []body.TopicConfig, err error) {
		for _, topic := range wanted {
			if err := check(topic); err != nil {
				return nil, err
			}
			if topic.Attributes["+message.type"] == "MIXED" && !t.allowMixed.Load() {
				return nil, protocol.Errorf(protocol.InvalidParameter, "topic %s: the message type MIXED needs enableMixedMessageType=true", topic.Name)
			}
			old, exists := t.Get(topic.Name)
			topic.Attributes, err = t.rules.Apply(old.Attributes, topic.Attributes, !exists)
			if err != nil {
				return nil, protocol.Annotate(err, "topic "+topic.Name)
			}
			topic.Unknown = old.Unknown
			topic.FilterType = cmp.Or(topic.FilterType, body.SingleTag)
			picked = append(picked, topic)
		}
		return picked, nil
	})
}

func check(topic body.TopicConfig) error {
	switch err := CheckName(topic.Name); {
	case err != nil:
		return err
	case min(topic.ReadQueues, topic.WriteQueues) < 0 || max(topic.ReadQueues, topic.WriteQueues) > MaxQueues:
		return protocol.Errorf(protocol.InvalidParameter, "topic %s: readQueueNums is %d and writeQueueNums %d; each must be from 0 to %d",
			topic.Name, topic.ReadQueues, topic.WriteQueues, MaxQueues)
	}
	return nil
}

// Inherit creates a topic in the image of parent, with at most the given number
// of queues, if parent allows it and the topic does not exist.
func (t *Table) Inherit(name, parent string, queues, sysFlag int32) (changed bool, err error) {
	return t.put(func() ([]body.TopicConfig, error) {
		_, exists := t.Get(name)
		from, _ := t.Get(parent)
		// The file keeps the template even after auto-creation is turned off.
		if exists || !from.Perm.Has(body.PermInherit) || (parent == template && !t.autoCreate.Load()) {
			return nil, nil
		}
		queues = min(queues, from.WriteQueues)
		if queues <= 0 {
			return nil, protocol.Errorf(protocol.InvalidParameter,
				"topic %s was not created: defaultTopicQueueNums (d) and topic %s leave it no queue", name, parent)
		}
		topic := body.NewTopicConfig(name, queues, from.Perm&^body.PermInherit)
		topic.SysFlag, topic.FilterType = sysFlag, from.FilterType
		return []body.TopicConfig{topic}, nil
	})
}

// Ensure creates those of the topics that do not exist, and gives the others
// their Order. It is for the topics that belong to a group.
func (t *Table) Ensure(wanted []body.TopicConfig) (changed bool, err error) {
	pick := func() (picked []body.TopicConfig, err error) {
		for _, topic := range wanted {
			if old, exists := t.Get(topic.Name); exists && old.Order != topic.Order {
				old.Order = topic.Order
				picked = append(picked, old)
			} else if !exists {
				plain := topic // POP's retry topics may have a + in them, which no client's may
				plain.Name = strings.Replace(topic.Name, retrytopic.SeparatorV2, retrytopic.SeparatorV1, 1)
				if err := check(plain); err != nil {
					return nil, err
				}
				picked = append(picked, topic)
			}
		}
		return picked, nil
	}
	// Every heartbeat comes here, and must not wait behind another's write.
	if picked, err := pick(); len(picked) == 0 {
		return false, err
	}
	return t.put(pick)
}

// MarkOrdered makes order topics of those that are named and exist.
func (t *Table) MarkOrdered(names map[string]string) (changed bool, err error) {
	return t.put(func() (picked []body.TopicConfig, _ error) {
		for name := range names {
			if topic, exists := t.Get(name); exists {
				topic.Order = true
				picked = append(picked, topic)
			}
		}
		return picked, nil
	})
}

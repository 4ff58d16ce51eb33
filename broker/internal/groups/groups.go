// Package groups owns a broker's table of consumer groups and
// config/subscriptionGroup.json.
package groups

import (
	"cmp"
	"log/slog"
	"maps"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/internal/attribute"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/snapshot"
	"github.com/goddard-mq/goddard/internal/conf"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store/vfs"
)

// Limits on what requests may create.
const (
	MaxGroups     = 200_000
	maxGroupBytes = 8 << 10 // of one group's settings, as JSON
)

// Table is the groups. A change is on disk before it is seen.
type Table struct {
	file       *snapshot.File[body.GroupTable]
	changes    *changes.Log
	log        *slog.Logger
	autoCreate atomic.Bool
	createSys  bool // makes the system's groups unasked, whatever autoCreate says
	rules      attribute.Rules
}

// Open loads the table. As in Java, the file overrides the built-in groups.
func Open(fs vfs.FS, log *slog.Logger, cfg *conf.Broker, changed *changes.Log) (*Table, error) {
	t := &Table{log: log, changes: changed, createSys: cfg.EnableCreateSysGroup, rules: attribute.Rules{
		"priority.factor": {Check: attribute.Between(0, 100)},
	}}
	for _, name := range []string{
		"bind.topic", "sub.model", "sub.wildcard", "sub.client.quota", "sub.client.max.event.cnt",
		"sub.reset.offset.exclusive", "sub.reset.offset.unsubscribe",
	} {
		t.rules["lite."+name] = attribute.Rule{Check: attribute.Unsupported}
	}
	t.SetAutoCreate(cfg.AutoCreateSubscriptionGroup)
	var err error
	t.file, err = snapshot.Open(fs, log, filepath.Join(cfg.StorePathRootDir, "config", "subscriptionGroup.json"), complete)
	return t, err
}

func complete(table *body.GroupTable) {
	groups := map[string]body.GroupConfig{}
	for _, name := range []string{
		"TOOLS_CONSUMER", "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP", "CID_RMQ_SYS_TRANS",
		"CID_ONS-HTTP-PROXY", "CID_ONSAPI_PULL", "CID_ONSAPI_PERMISSION", "CID_ONSAPI_OWNER",
	} {
		groups[name] = body.NewGroupConfig(name)
	}
	for name, group := range table.Groups {
		group.Name = name
		groups[name] = group
	}
	table.Groups = groups
	table.DataVersion.Timestamp = cmp.Or(table.DataVersion.Timestamp, time.Now().UnixMilli())
}

// All returns the table as it is now. Nobody may change it.
func (t *Table) All() *body.GroupTable { return t.file.Get() }

// Get returns a group.
func (t *Table) Get(name string) (body.GroupConfig, bool) {
	group, ok := t.All().Groups[name]
	return group, ok
}

// NotFound is the error for a group that is not in the table.
func NotFound(name string) error {
	if err := message.CheckGroup(name); err != nil {
		return protocol.Errorf(protocol.SubscriptionGroupNotExist, "%v", err)
	}
	return protocol.Errorf(protocol.SubscriptionGroupNotExist, "consumer group %s does not exist on this broker", name)
}

// Find returns a group, which is created if that is allowed.
func (t *Table) Find(name string) (body.GroupConfig, error) {
	if err := t.AutoCreate(name); err != nil {
		return body.GroupConfig{}, err
	}
	group, ok := t.Get(name)
	if !ok {
		return group, NotFound(name)
	}
	return group, nil
}

// SetAutoCreate says whether groups may be made unasked.
func (t *Table) SetAutoCreate(on bool) { t.autoCreate.Store(on) }

// AutoCreate creates those of the groups that are missing and may be made unasked.
func (t *Table) AutoCreate(names ...string) error {
	missing := func(existing map[string]body.GroupConfig) (groups []body.GroupConfig, _ error) {
		for _, name := range names {
			if _, exists := existing[name]; !exists &&
				(t.autoCreate.Load() || t.createSys && strings.HasPrefix(name, "CID_RMQ_SYS_")) && message.CheckGroup(name) == nil {
				groups = append(groups, body.NewGroupConfig(name))
			}
		}
		return groups, nil
	}
	// Every pull comes here, and must not wait behind another's write.
	if groups, _ := missing(t.All().Groups); len(groups) == 0 {
		return nil
	}
	return t.put(missing)
}

// Put creates or updates all of the groups, or none. Their Attributes are changes.
func (t *Table) Put(wanted []body.GroupConfig) error {
	return t.put(func(groups map[string]body.GroupConfig) (picked []body.GroupConfig, err error) {
		for _, group := range wanted {
			if err := message.CheckGroup(group.Name); err != nil {
				return nil, protocol.Errorf(protocol.InvalidParameter, "%v", err)
			}
			old, exists := groups[group.Name]
			group.Attributes, err = t.rules.Apply(old.Attributes, group.Attributes, !exists)
			if err != nil {
				return nil, protocol.Annotate(err, "group "+group.Name)
			}
			if size := len(fastjson.Marshal(&group)); size > maxGroupBytes {
				return nil, protocol.Errorf(protocol.InvalidParameter,
					"group %s has %d bytes of settings, and the limit is %d", group.Name, size, maxGroupBytes)
			}
			picked = append(picked, group)
		}
		return picked, nil
	})
}

// put stores the groups that pick returns, given the table as it is.
func (t *Table) put(pick func(groups map[string]body.GroupConfig) ([]body.GroupConfig, error)) error {
	stored, err := entries().Put(t.file, t.changes, pick)
	for _, group := range stored {
		t.log.Info("consumer group saved", "group", group.Name, "consumeEnable", group.ConsumeEnable)
	}
	return err
}

func entries() snapshot.Entries[body.GroupTable, body.GroupConfig] {
	return snapshot.Entries[body.GroupTable, body.GroupConfig]{
		Plural: "consumer groups", Max: MaxGroups, Successor: successor, Key: Key,
		Of:   func(table *body.GroupTable) map[string]body.GroupConfig { return table.Groups },
		Name: func(group body.GroupConfig) string { return group.Name },
	}
}

func successor(old *body.GroupTable) *body.GroupTable {
	next := *old
	next.Groups, next.DataVersion = maps.Clone(old.Groups), old.DataVersion.Next(time.Now())
	return &next
}

// Delete removes a group, if it exists.
func (t *Table) Delete(name string) error {
	changed, err := t.file.Change(t.changes, func(old *body.GroupTable) (*body.GroupTable, []changes.Key, error) {
		if _, exists := old.Groups[name]; !exists {
			return nil, nil, nil
		}
		next := successor(old)
		next.Forbidden = maps.Clone(old.Forbidden)
		delete(next.Groups, name)
		delete(next.Forbidden, name)
		return next, []changes.Key{Key(name)}, nil
	})
	if changed {
		t.log.Info("consumer group deleted", "group", name)
	}
	return err
}

// MayRead reports whether a group has not been forbidden a topic.
func (t *Table) MayRead(group, topic string) bool {
	denied := t.All().Forbidden[group][topic]
	return denied < 0 || !body.Perm(denied).Has(body.PermRead)
}

// Has reports whether a group exists.
func (t *Table) Has(name string) bool {
	_, exists := t.Get(name)
	return exists
}

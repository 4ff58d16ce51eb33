// Package groups owns a broker's table of consumer groups and
// config/subscriptionGroup.json.
package groups

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/goddard-mq/goddard/broker/internal/attribute"
	"github.com/goddard-mq/goddard/broker/internal/catalog"
	"github.com/goddard-mq/goddard/broker/internal/changes"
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
	file       *catalog.Table[body.GroupTable, Copy]
	log        *slog.Logger
	autoCreate atomic.Bool
	createSys  bool // makes the system's groups unasked, whatever autoCreate says
	rules      attribute.Rules

	groups, bans atomic.Int64 // how many there are
}

// Open loads the table. As in Java, the file overrides the built-in groups.
func Open(fs vfs.FS, log *slog.Logger, cfg *conf.Broker, changed *changes.Log) (*Table, error) {
	t := &Table{log: log, createSys: cfg.EnableCreateSysGroup, rules: attribute.Rules{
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
	t.file, err = catalog.Open(fs, log, filepath.Join(cfg.StorePathRootDir, "config", "subscriptionGroup.json"), changed, t.format())
	return t, err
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
	missing := func() (groups []body.GroupConfig, _ error) {
		for _, name := range names {
			if !t.Has(name) &&
				(t.autoCreate.Load() || t.createSys && strings.HasPrefix(name, "CID_RMQ_SYS_")) && message.CheckGroup(name) == nil {
				groups = append(groups, body.NewGroupConfig(name))
			}
		}
		return groups, nil
	}
	// Every pull comes here, and must not wait behind another's write.
	if groups, _ := missing(); len(groups) == 0 {
		return nil
	}
	return t.put(missing)
}

// Put creates or updates all of the groups, or none. Their Attributes are changes.
func (t *Table) Put(wanted []body.GroupConfig) error {
	return t.put(func() (picked []body.GroupConfig, err error) {
		for _, group := range wanted {
			if err := message.CheckGroup(group.Name); err != nil {
				return nil, protocol.Errorf(protocol.InvalidParameter, "%v", err)
			}
			old, exists := t.Get(group.Name)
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

// put stores all of the groups that pick returns, or none. The table does not change while pick runs.
func (t *Table) put(pick func() ([]body.GroupConfig, error)) error {
	var picked []body.GroupConfig
	changed, err := t.file.Change(func() (_ *edit, err error) {
		if picked, err = pick(); err != nil || len(picked) == 0 {
			return nil, err
		}
		copies, added := make([]Copy, len(picked)), map[string]bool{}
		for i, group := range picked {
			copies[i], _ = t.Export(group.Name)
			if copies[i].Settings == nil {
				added[group.Name] = true
			}
			copies[i].Settings = &group
		}
		// A table that is over the limit already, as Java may have left it, can be changed but cannot grow.
		if len(added) > 0 && t.Len()+len(added) > MaxGroups {
			return nil, fmt.Errorf("a broker holds at most %d consumer groups", MaxGroups)
		}
		return editOf(copies...), nil
	})
	if !changed {
		return err
	}
	for _, group := range picked {
		t.log.Info("consumer group saved", "group", group.Name, "consumeEnable", group.ConsumeEnable)
	}
	return nil
}

// Delete removes a group, if it exists.
func (t *Table) Delete(name string) error {
	changed, err := t.file.Change(func() (*edit, error) {
		if !t.Has(name) {
			return nil, nil
		}
		return editOf(Copy{Name: name}), nil
	})
	if changed {
		t.log.Info("consumer group deleted", "group", name)
	}
	return err
}

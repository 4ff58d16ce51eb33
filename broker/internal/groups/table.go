package groups

// How the table lies in its file, and the ways to read it.

import (
	"github.com/goddard-mq/goddard/broker/internal/catalog"
	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/protocol/body"
)

type (
	content = catalog.Content[Copy]
	edit    = catalog.Edit[Copy]
)

// A Copy is all that the table has under one name. A name can be banned from topics
// without being a group's.
type Copy struct {
	Name      string            `fastjson:"name"`
	Settings  *body.GroupConfig `fastjson:"settings,omitzero"`
	Forbidden map[string]int32  `fastjson:"forbidden,omitzero"`
}

// entry returns what the table keeps for c, which is nil if c holds nothing.
func (c Copy) entry() *Copy {
	if c.Settings == nil && len(c.Forbidden) == 0 {
		return nil
	}
	return &c
}

// editOf returns the edit that stores some copies, for the slaves too.
func editOf(copies ...Copy) *edit {
	e := &edit{Entries: map[string]*Copy{}, Keys: make([]changes.Key, len(copies))}
	for i, c := range copies {
		e.Entries[c.Name], e.Keys[i] = c.entry(), Key(c.Name)
	}
	return e
}

func (t *Table) format() catalog.Format[body.GroupTable, Copy] {
	return catalog.Format[body.GroupTable, Copy]{
		Versioned: true, Load: load, Join: join, Observe: t.observe,
		Sections: []catalog.Section[Copy]{
			{Name: "forbiddenTable", Value: func(c *Copy) any {
				if len(c.Forbidden) == 0 {
					return nil
				}
				return c.Forbidden
			}},
			{Name: "subscriptionGroupTable", Value: func(c *Copy) any {
				if c.Settings == nil {
					return nil
				}
				return c.Settings
			}},
		},
	}
}

func load(table *body.GroupTable) content {
	entries := entriesOf(table)
	for _, name := range []string{
		"TOOLS_CONSUMER", "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP", "CID_RMQ_SYS_TRANS",
		"CID_ONS-HTTP-PROXY", "CID_ONSAPI_PULL", "CID_ONSAPI_PERMISSION", "CID_ONSAPI_OWNER",
	} {
		if _, inFile := table.Groups[name]; !inFile {
			entries[name] = &Copy{name, new(body.NewGroupConfig(name)), table.Forbidden[name]}
		}
	}
	return content{Entries: entries, Version: table.DataVersion, Unknown: table.Unknown}
}

func entriesOf(table *body.GroupTable) map[string]*Copy {
	entries := make(map[string]*Copy, len(table.Groups))
	for name, bans := range table.Forbidden {
		entries[name] = Copy{Name: name, Forbidden: bans}.entry()
	}
	for name, group := range table.Groups {
		group.Name = name
		entries[name] = &Copy{name, &group, table.Forbidden[name]}
	}
	return entries
}

func join(c content) *body.GroupTable {
	table := &body.GroupTable{
		DataVersion: c.Version, Unknown: c.Unknown,
		Groups: make(map[string]body.GroupConfig, len(c.Entries)), Forbidden: map[string]map[string]int32{},
	}
	for name, entry := range c.Entries {
		if entry.Settings != nil {
			table.Groups[name] = *entry.Settings
		}
		if len(entry.Forbidden) > 0 {
			table.Forbidden[name] = entry.Forbidden
		}
	}
	return table
}

// observe keeps the counts.
func (t *Table) observe(_ string, old, next *Copy) {
	count := func(c *Copy, sign int64) {
		if c == nil {
			return
		}
		t.bans.Add(sign * int64(len(c.Forbidden)))
		if c.Settings != nil {
			t.groups.Add(sign)
		}
	}
	count(next, 1)
	count(old, -1)
}

// Get returns a group.
func (t *Table) Get(name string) (body.GroupConfig, bool) {
	if c := t.file.Get(name); c != nil && c.Settings != nil {
		return *c.Settings, true
	}
	return body.GroupConfig{}, false
}

// Has reports whether a group exists.
func (t *Table) Has(name string) bool {
	c := t.file.Get(name)
	return c != nil && c.Settings != nil
}

// Len returns the number of groups.
func (t *Table) Len() int { return int(t.groups.Load()) }

// Version returns the table's version.
func (t *Table) Version() body.DataVersion { return t.file.Version() }

// All returns a copy of the table, which nobody may change. Its cost grows with the table.
func (t *Table) All() *body.GroupTable {
	table, _ := t.file.Snapshot()
	return table
}

// Close tidies the file.
func (t *Table) Close() { t.file.Close() }

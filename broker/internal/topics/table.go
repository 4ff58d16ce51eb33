package topics

// How the table lies in its file, and the ways to read it.

import (
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/catalog"
	"github.com/goddard-mq/goddard/broker/internal/retrytopic"
	"github.com/goddard-mq/goddard/protocol/body"
)

type (
	content = catalog.Content[body.TopicConfig]
	edit    = catalog.Edit[body.TopicConfig]
)

func (t *Table) format() catalog.Format[body.TopicTable, body.TopicConfig] {
	return catalog.Format[body.TopicTable, body.TopicConfig]{
		Versioned: true, Load: t.load, Join: join, Observe: t.observe,
		Sections: []catalog.Section[body.TopicConfig]{{Name: "topicConfigTable", Value: func(topic *body.TopicConfig) any { return topic }}},
	}
}

func (t *Table) load(table *body.TopicTable) content {
	entries := entriesOf(t.builtIn)
	maps.Copy(entries, entriesOf(table.Topics))
	return content{Entries: entries, Version: table.DataVersion, Unknown: table.Unknown}
}

func entriesOf(topics map[string]body.TopicConfig) map[string]*body.TopicConfig {
	entries := make(map[string]*body.TopicConfig, len(topics))
	for name, topic := range topics {
		topic.Name = name
		entries[name] = &topic
	}
	return entries
}

func join(c content) *body.TopicTable {
	table := &body.TopicTable{DataVersion: c.Version, Topics: make(map[string]body.TopicConfig, len(c.Entries)), Unknown: c.Unknown}
	for name, topic := range c.Entries {
		table.Topics[name] = *topic
	}
	return table
}

// observe keeps the index of retry topics.
func (t *Table) observe(name string, old, next *body.TopicConfig) {
	if (old == nil) == (next == nil) {
		return
	}
	t.retriesMu.Lock()
	defer t.retriesMu.Unlock()
	for _, popped := range retrytopic.Pops(name) {
		if next == nil {
			delete(t.retries[popped], name)
			if len(t.retries[popped]) == 0 {
				delete(t.retries, popped)
			}
			continue
		}
		if t.retries[popped] == nil {
			t.retries[popped] = map[string]struct{}{}
		}
		t.retries[popped][name] = struct{}{}
	}
}

// PopRetries returns the topics that have the name of a retry topic of some group's pops of topic.
func (t *Table) PopRetries(topic string) []string {
	t.retriesMu.Lock()
	defer t.retriesMu.Unlock()
	return slices.Sorted(maps.Keys(t.retries[topic]))
}

// Get returns a topic.
func (t *Table) Get(name string) (body.TopicConfig, bool) { return found(t.file.Get(name)) }

// Lookup is Get for a name in a buffer. It allocates nothing.
func (t *Table) Lookup(name []byte) (body.TopicConfig, bool) { return found(t.file.Lookup(name)) }

func found(topic *body.TopicConfig) (body.TopicConfig, bool) {
	if topic == nil {
		return body.TopicConfig{}, false
	}
	return *topic, true
}

// Len returns the number of topics.
func (t *Table) Len() int { return t.file.Len() }

// Version returns the table's version.
func (t *Table) Version() body.DataVersion { return t.file.Version() }

// All returns a copy of the table, which nobody may change. Its cost grows with the table.
func (t *Table) All() *body.TopicTable {
	table, _ := t.Snapshot()
	return table
}

// Snapshot is All with a serial number for Since.
func (t *Table) Snapshot() (table *body.TopicTable, serial int64) { return t.file.Snapshot() }

// Since returns the topics that have been stored since a serial number, or nil if it cannot
// tell which they are, and the present number.
func (t *Table) Since(serial int64) (part *body.TopicTable, next int64) { return t.file.Since(serial) }

// Close tidies the file.
func (t *Table) Close() { t.file.Close() }

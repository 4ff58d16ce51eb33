package routes

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/goddard-mq/goddard/protocol/body"
)

// growth is what a change would add.
type growth struct{ topics, queues, mapped int }

func (t *Table) fits(more growth) error {
	switch {
	case len(t.topics)+more.topics > t.limits.Topics:
		return fmt.Errorf("the name server would pass its limit of %d topics", t.limits.Topics)
	case t.queues+more.queues > t.limits.Queues:
		return fmt.Errorf("the name server would pass its limit of %d pairs of a topic and a broker group", t.limits.Queues)
	case t.mapped+more.mapped > t.limits.Mapped:
		return fmt.Errorf("the name server would pass its limit of %d static topic queues", t.limits.Mapped)
	}
	return nil
}

func (t *Table) checkRoom(r Registration) error {
	var more growth
	for key, config := range r.Table.Topics {
		tp := t.topics[cmp.Or(config.Name, key)]
		if tp == nil {
			more.topics++
		}
		if _, ok := tp.find(r.BrokerName); !ok {
			more.queues++
		}
	}
	for name, m := range r.Table.Mappings {
		more.mapped += weight(m) - t.topics[name].mappingWeight(m.BrokerName)
	}
	return t.fits(more)
}

func weight(m body.Mapping) int { return 1 + len(m.QueueIDs) }

func (tp *topic) mappingWeight(brokerName string) int {
	if tp != nil {
		if m, ok := tp.mappings[brokerName]; ok {
			return weight(m)
		}
	}
	return 0
}

// takeTopics adds what the table lacks, and replaces the rest only if the broker's
// topics have changed. So a wiped write permission outlasts periodic registrations.
func (t *Table) takeTopics(r Registration, g *group, changed bool) {
	for key, config := range r.Table.Topics {
		name := cmp.Or(config.Name, key)
		if _, ok := t.topics[name].find(g.name); ok && !changed {
			continue
		}
		q := body.QueueData{BrokerName: g.name, ReadQueues: config.ReadQueues, WriteQueues: config.WriteQueues, Perm: config.Perm, SysFlag: config.SysFlag}
		if r.BrokerID != body.MasterID && g.actingMaster {
			q.Perm &^= body.PermWrite
		}
		t.setQueues(name, q)
	}
	for name, m := range r.Table.Mappings {
		if tp := t.topics[name]; tp != nil && (changed || tp.mappingWeight(m.BrokerName) == 0) {
			if tp.mappings == nil {
				tp.mappings = map[string]body.Mapping{}
			}
			t.mapped += weight(m) - tp.mappingWeight(m.BrokerName)
			tp.mappings[m.BrokerName] = m
			t.revision++
		}
	}
	// Java would take a partial registration for the whole table,
	// and drop every other route until the next full registration.
	if r.Prune && len(r.Table.Mappings) == 0 && !r.isPartial() {
		listed := make(map[string]bool, len(r.Table.Topics))
		for key, config := range r.Table.Topics {
			listed[cmp.Or(config.Name, key)] = true
		}
		for name := range t.topics {
			if !listed[name] {
				t.dropQueues(name, g.name)
			}
		}
	}
}

func (t *Table) setQueues(name string, q body.QueueData) {
	tp := t.topics[name]
	if tp == nil {
		tp = new(topic)
		t.topics[name] = tp
	}
	switch i, ok := tp.find(q.BrokerName); {
	case !ok:
		tp.queues = slices.Insert(tp.queues, i, q)
		t.queues++
	case tp.queues[i] != q:
		tp.queues[i] = q
	default:
		return
	}
	t.revision++
}

func (t *Table) dropQueues(name, brokerName string) {
	tp := t.topics[name]
	i, ok := tp.find(brokerName)
	if !ok {
		return
	}
	tp.queues = slices.Delete(tp.queues, i, i+1)
	t.queues--
	t.revision++
	if len(tp.queues) == 0 {
		delete(t.topics, name)
		for _, m := range tp.mappings {
			t.mapped -= weight(m)
		}
	}
}

// RegisterTopic sets a topic's queues on groups that are already registered.
func (t *Table) RegisterTopic(name string, queues []body.QueueData) error {
	if err := checkName("topic", name); err != nil || len(queues) == 0 {
		return err
	}
	var more growth
	tp := t.topics[name]
	if tp == nil {
		more.topics++
	}
	for _, q := range queues {
		if t.groups[q.BrokerName] == nil {
			return fmt.Errorf("topic %q was not registered: no broker named %.80q is", name, q.BrokerName)
		}
		if _, ok := tp.find(q.BrokerName); !ok {
			more.queues++
		}
	}
	if err := t.fits(more); err != nil {
		return err
	}
	for _, q := range queues {
		q.BrokerName = t.groups[q.BrokerName].name // one copy of the text serves all
		t.setQueues(name, q)
	}
	return nil
}

// DeleteTopic drops a topic from one cluster's groups, or with "" from all.
func (t *Table) DeleteTopic(name, cluster string) {
	if tp := t.topics[name]; tp != nil {
		for _, q := range slices.Clone(tp.queues) {
			if cluster == "" || t.groups[q.BrokerName].inCluster(cluster) {
				t.dropQueues(name, q.BrokerName)
			}
		}
	}
}

// WipeWritePerm makes a group's topics unwritable, and counts them.
func (t *Table) WipeWritePerm(brokerName string) int {
	return t.changePerm(brokerName, func(p body.Perm) body.Perm { return p &^ body.PermWrite })
}

// AddWritePerm gives a group's topics exactly read and write, as Java does, and
// counts them.
func (t *Table) AddWritePerm(brokerName string) int {
	return t.changePerm(brokerName, func(body.Perm) body.Perm { return body.PermReadWrite })
}

func (t *Table) changePerm(brokerName string, change func(body.Perm) body.Perm) (topics int) {
	for name, tp := range t.topics {
		if i, ok := tp.find(brokerName); ok {
			q := tp.queues[i]
			q.Perm = change(q.Perm)
			t.setQueues(name, q)
			topics++
		}
	}
	return topics
}

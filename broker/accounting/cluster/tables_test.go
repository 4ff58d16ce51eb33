package cluster

// The model of the tables of topics and groups, and the operator's changes to them.

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	// mainTopic is widened and shrunk, scratchTopic is also deleted, and a send creates autoTopic.
	mainTopic    = "orders"
	scratchTopic = "scratch"
	autoTopic    = "auto"
	// Nobody uses these two names, so only the operator makes and deletes them.
	spareTopic = "spare"
	spareGroup = "spares"

	maxQueues   = 6
	absent      = "absent"
	topicFormat = "read=%d write=%d perm=%d"
)

func userTopics() []string { return []string{mainTopic, scratchTopic, autoTopic} }

type tableKey struct{ table, name string }

// A setting is one row of a table. A change that was acknowledged leaves it one possible
// value, and any other try adds one.
type setting struct{ possible []string }

func describeTopic(c body.TopicConfig) string {
	return fmt.Sprintf(topicFormat, c.ReadQueues, c.WriteQueues, c.Perm)
}

func describeGroup(c body.GroupConfig) string {
	return fmt.Sprintf("consumeEnable=%v retryMaxTimes=%d", c.ConsumeEnable, c.RetryMaxTimes)
}

// administer sends a request to the master in a fresh route, as mqadmin does.
func (a *actor) administer(req *protocol.Frame) answer {
	return a.order(a.lookUp(a.operator, "TBW102").master(), req)
}

// order sends one of the operator's requests. A paused broker would carry out two that
// await it in either order, so after a timeout the operator first sees whether it answers.
func (a *actor) order(addr string, req *protocol.Frame) answer {
	if a.unanswered[addr] {
		if r := a.ask(a.operator, addr, protocol.GetBrokerEpochCache, nil, nil); r.Frame == nil {
			return r
		}
		a.sleep(time.Millisecond)
	}
	r := a.call(a.operator, addr, req, 2*callTimeout)
	a.unanswered[addr] = r.Frame == nil
	if r.Frame == nil && addr != "" && a.mode.resignsWhilePaused {
		a.network.Reset(a.operator.host, netip.MustParseAddrPort(addr).Addr())
	}
	return r
}

// insist repeats a request until it is acknowledged.
func (a *actor) insist(what string, try func() answer) (r answer) {
	a.within(3*time.Minute, "the operator cannot "+what, func() string {
		if r = try(); r.ok() {
			return ""
		}
		return r.String()
	})
	return r
}

// change tries once to give a row a value.
func (a *actor) change(key tableKey, value string, req *protocol.Frame) answer {
	s := a.tables[key]
	if s == nil {
		s = &setting{possible: []string{absent}}
		a.tables[key] = s
	}
	r := a.administer(req)
	a.logf("operator: sets %s %s to %s at %s: %v", key.table, key.name, value, a.stamp(r.began), r)
	if r.ok() {
		s.possible = nil
		a.count("acknowledged changes to a " + key.table)
	}
	s.possible = append(s.possible, value)
	return r
}

func (a *actor) putTopic(name string, read, write int32, perm body.Perm) answer {
	h := &header.CreateTopic{Topic: name, ReadQueues: read, WriteQueues: write, Perm: int32(perm), FilterType: "SINGLE_TAG"}
	key, value := tableKey{"topic", name}, describeTopic(body.TopicConfig{ReadQueues: read, WriteQueues: write, Perm: perm})
	r := a.change(key, value, request(protocol.UpdateAndCreateTopic, h, nil))
	if !r.ok() { // even without the write permission, which a producer with an old route does not see
		a.tables[key].mayBeWidened(write)
	}
	return r
}

// mayBeWidened is for a change that was not acknowledged, and may have let sends into the
// first queues of a topic. A new master that lacks it makes just the queues that its log needs.
func (s *setting) mayBeWidened(queues int32) {
	for _, value := range s.possible {
		old := body.TopicConfig{Perm: body.PermReadWrite}
		_, _ = fmt.Sscanf(value, topicFormat, &old.ReadQueues, &old.WriteQueues, &old.Perm) // an absent topic has no queues
		for count := max(old.ReadQueues, old.WriteQueues) + 1; count <= queues; count++ {
			if widened := describeTopic(body.TopicConfig{ReadQueues: count, WriteQueues: count, Perm: old.Perm}); !slices.Contains(s.possible, widened) {
				s.possible = append(s.possible, widened)
			}
		}
	}
}

func (a *actor) removeTopic(name string) answer {
	return a.change(tableKey{"topic", name}, absent, request(protocol.DeleteTopicInBroker, &header.TopicName{Topic: name}, nil))
}

func (a *actor) putGroup(name string, mayConsume bool) answer {
	config := body.NewGroupConfig(name)
	config.ConsumeEnable, config.RetryMaxTimes = mayConsume, 16+a.random.Int32N(1000)
	for _, g := range a.groups {
		if g.name == name && g.sdk != "" {
			config.ConsumeMessageOrderly, config.RetryMaxTimes = g.style == poppingInOrder, sdkRetries
		}
	}
	return a.change(tableKey{"group", name}, describeGroup(config), request(protocol.UpdateAndCreateSubscriptionGroup, nil, &config))
}

func (a *actor) removeGroup(name string, withOffsets bool) answer {
	h := &header.DeleteGroup{Group: name, CleanOffsets: withOffsets}
	return a.change(tableKey{"group", name}, absent, request(protocol.DeleteSubscriptionGroup, h, nil))
}

func (a *actor) putMode(group string) answer {
	mode := body.ModeSetting{Topic: mainTopic, Group: group, Mode: body.ModePop, Share: a.random.Int32N(1000)}
	return a.change(tableKey{"consume mode", group}, fmt.Sprint(mode.Share), request(protocol.SetMessageRequestMode, nil, &mode))
}

// readTables returns a broker's topics, groups and consume modes.
func (a *actor) readTables(m *machine) map[tableKey]string {
	var topics body.TopicAndMappingTable
	var groups body.GroupTable
	var modes body.ModeTable
	a.decodeBody(a.inspect(m, protocol.GetAllTopicConfig, nil), &topics)
	a.decodeBody(a.inspect(m, protocol.GetAllSubscriptionGroupConfig, nil), &groups)
	a.decodeBody(a.inspect(m, protocol.GetAllMessageRequestMode, nil), &modes)
	rows := map[tableKey]string{}
	for group, mode := range modes.Modes[mainTopic] {
		rows[tableKey{"consume mode", group}] = fmt.Sprint(mode.Share)
	}
	for name, config := range topics.Topics {
		rows[tableKey{"topic", name}] = describeTopic(config)
	}
	for name, config := range groups.Groups {
		rows[tableKey{"group", name}] = describeGroup(config)
	}
	return rows
}

// inspect is for a question that a healthy broker must answer.
func (a *actor) inspect(m *machine, code protocol.Code, h header.Header) answer {
	return a.insist("inspect "+m.name, func() answer { return a.ask(a.operator, m.addr, code, h, nil) })
}

// checkTables holds the master's tables against the changes that were acknowledged.
func (a *actor) checkTables() {
	master := a.master()
	rows := a.readTables(master)
	for key, s := range a.tables {
		value, found := rows[key]
		if !found {
			value = absent
		}
		if !slices.Contains(s.possible, value) {
			a.failf("a change is lost: %s %s is %q on %v, and the operator left it as one of %q", key.table, key.name, value, master, s.possible)
		}
	}
}

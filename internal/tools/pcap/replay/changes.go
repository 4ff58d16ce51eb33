package replay

import (
	"sort"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A table is one kind of a server's state.
type table int

const (
	routes   table = iota // by topic, and shared by all name servers
	kv                    // shared too
	topics                // by topic
	messages              // by topic
	groups                // by group, as are the rest
	members
	offsets
	locks
	modes
)

// A subject is a part of a table that requests read or change.
type subject struct {
	table  table
	server *server
	name   string
}

// No topic or group has these names. A request that reads every row is concerned
// by a change to any, and a change to all rows concerns every reader.
const anyRow, allRows = "(any)", "(all)"

// An effect is what a change does to its subject.
type effect int

const (
	adds effect = iota
	alters
	removes
)

// A change is one effect of a request, or of a connection's end.
type change struct {
	subject
	effect effect
	by     *exchange
}

// rows returns the subjects under which a change is filed.
func (c change) rows() [2]subject { return [2]subject{c.subject, {c.table, c.server, anyRow}} }

// rows returns the subjects under which a reader finds what concerns it.
func (s subject) rows() [2]subject { return [2]subject{s, {s.table, s.server, allRows}} }

// lag is the longest that a Java server is taken to need for work that it does
// after its reply, or that has no reply.
const lag = 2 * time.Second

// isBackground reports whether a change can take effect after its exchange has ended.
func (c change) isBackground() bool {
	return c.by.reply == nil || c.table == messages || (c.table == routes && c.by.conn.server.isBroker) ||
		c.by.code() == protocol.UnregisterBroker
}

func (x *exchange) subject(t table, name string) subject {
	if name == "" {
		name = anyRow
	}
	if t == routes || t == kv {
		return subject{t, nil, name}
	}
	return subject{t, x.conn.server, name}
}

func (x *exchange) read(name string, tables ...table) {
	for _, t := range tables {
		x.reads = append(x.reads, x.subject(t, name))
	}
}

func (x *exchange) write(e effect, name string, tables ...table) {
	for _, t := range tables {
		x.writes = append(x.writes, change{x.subject(t, name), e, x})
	}
}

func (s *script) findChanges() {
	for _, x := range s.exchanges {
		if x.fromServer() {
			continue
		}
		x.findReads()
		if !x.failed() && x.skip == "" {
			x.findWrites()
			s.noteRegistration(x)
		}
		for _, c := range x.writes {
			for _, row := range c.rows() {
				s.changes[row] = append(s.changes[row], c)
			}
		}
	}
}

func (x *exchange) findReads() {
	switch code := x.code(); code {
	case protocol.PullMessage, protocol.LitePullMessage:
		x.read(x.topic, messages, topics)
		x.read(x.group, members, groups)
	case protocol.QueryConsumerOffset, protocol.GetConsumeStats:
		x.read(x.topic, messages)
		x.read(x.group, offsets, members)
	case protocol.PopMessage, protocol.PeekMessage, protocol.Notification, protocol.AckMessage, protocol.ChangeMessageInvisibleTime:
		x.read(x.topic, messages, topics)
		x.read(x.group, offsets)
	case protocol.InvokeBrokerToResetOffset:
		x.read(x.topic, messages)
		x.read(x.group, members, offsets)
	case protocol.QueryAssignment:
		x.read(x.topic, routes)
		x.read(x.group, members)
	case protocol.UpdateConsumerOffset:
		x.read(x.topic, topics)
		x.read(x.group, groups)
	case protocol.GetAllConsumerOffset:
		x.read("", offsets)
	case protocol.GetBrokerConsumeStats:
		x.read("", offsets, groups)
	case protocol.GetAllMessageRequestMode:
		x.read("", modes)
	case protocol.GetMaxOffset, protocol.GetMinOffset, protocol.SearchOffsetByTimestamp, protocol.GetEarliestMsgStoreTime,
		protocol.ViewMessageByID, protocol.GetTopicStatsInfo:
		x.read(x.topic, messages, topics)
	case protocol.QueryMessage: // whose reply says how far the whole index has come
		x.read("", messages)
	case protocol.GetConsumerListByGroup, protocol.GetConsumerConnectionList, protocol.GetProducerConnectionList:
		x.read(x.group, members)
	case protocol.Heartbeat:
		for _, consumer := range x.beat.Consumers {
			x.read(consumer.Group, members)
		}
	case protocol.GetTopicConfig, protocol.GetAllTopicConfig:
		x.read(x.topic, topics)
	case protocol.GetSubscriptionGroupConfig, protocol.GetAllSubscriptionGroupConfig:
		x.read(x.group, groups)
	case protocol.LockBatchMQ:
		x.read(x.group, locks)
	case protocol.GetKVConfig, protocol.GetKVListByNamespace:
		x.read("", kv)
	case protocol.RegisterBroker, protocol.QueryDataVersion, protocol.GetBrokerMemberGroup, protocol.WipeWritePermOfBroker, protocol.AddWritePermOfBroker:
		x.read("", kv, routes)
	default:
		if isRouteQuery(code) {
			x.read(x.topic, routes)
		} else if isSend(code) {
			x.read(x.topic, topics)
		}
	}
}

// effectOn says whether x adds a topic or a group, or alters one that was there.
func (x *exchange) effectOn(h *history) effect {
	if h != nil && h.maker == x {
		return adds
	}
	return alters
}

func (x *exchange) findWrites() {
	b := x.conn.server
	if x.isHangUp() {
		for group := range x.conn.beats {
			x.write(removes, group, members)
		}
		clear(x.conn.beats)
		return
	}
	for _, name := range x.definedTopics() {
		x.write(x.effectOn(b.topics[name]), name, topics, routes)
	}
	for _, name := range x.definedGroups() {
		x.write(x.effectOn(b.groups[name]), name, groups)
	}
	switch code := x.code(); code {
	case protocol.Heartbeat:
		x.findJoins()
	case protocol.UnregisterClient:
		delete(x.conn.beats, x.group)
		x.write(removes, x.group, members)
	case protocol.DeleteTopicInBroker:
		x.write(removes, x.topic, topics, messages, routes)
	case protocol.DeleteTopicInNamesrv:
		x.write(removes, x.topic, routes)
	case protocol.DeleteSubscriptionGroup:
		x.write(removes, x.group, groups, offsets)
	case protocol.WipeWritePermOfBroker, protocol.AddWritePermOfBroker:
		x.write(alters, allRows, routes)
	case protocol.UpdateConsumerOffset, protocol.InvokeBrokerToResetOffset, protocol.AckMessage, protocol.ChangeMessageInvisibleTime:
		x.write(alters, x.group, offsets)
	case protocol.PopMessage:
		x.write(alters, x.group, offsets)
		for _, retry := range x.popRetryTopics() {
			x.write(adds, retry, messages)
		}
	case protocol.LockBatchMQ, protocol.UnlockBatchMQ:
		x.write(alters, x.group, locks)
	case protocol.SetMessageRequestMode:
		x.write(alters, x.group, modes)
	case protocol.PutKVConfig, protocol.DeleteKVConfig:
		x.write(alters, allRows, kv)
	case protocol.ConsumerSendMsgBack:
		x.write(adds, message.RetryPrefix+x.group, messages)
		x.write(adds, message.DeadLetterPrefix+x.group, messages, topics, routes)
	case protocol.EndTransaction:
		x.write(adds, allRows, messages)
	default:
		if x.pullFlag(header.PullCommits) {
			x.write(alters, x.group, offsets)
		} else if isSend(code) {
			if x.write(adds, x.topic, messages); x.effectOn(b.topics[x.topic]) == adds {
				x.write(adds, x.topic, topics, routes)
			}
			if group, isRetry := strings.CutPrefix(x.topic, message.RetryPrefix); isRetry {
				x.write(adds, message.DeadLetterPrefix+group, messages, topics, routes)
			}
		}
	}
}

// findJoins leaves out what a heartbeat only repeats.
func (x *exchange) findJoins() {
	join := func(group, said string) {
		if before, isMember := x.conn.beats[group]; !isMember {
			x.write(adds, group, members)
		} else if before != said && !x.beat.WithoutSub {
			x.write(alters, group, members)
		}
		x.conn.beats[group] = said
	}
	for _, producer := range x.beat.Producers {
		join(producer.Group, x.conn.beats[producer.Group])
	}
	for _, consumer := range x.beat.Consumers {
		join(consumer.Group, string(fastjson.Marshal(&consumer)))
		if retry := message.RetryPrefix + consumer.Group; x.effectOn(x.conn.server.topics[retry]) == adds {
			x.write(adds, retry, topics, routes)
			x.write(adds, consumer.Group, groups)
		}
	}
}

// noteRegistration follows brokers as they come to and leave the name servers.
func (s *script) noteRegistration(x *exchange) {
	var leaving []*server
	switch {
	case x.isHangUp():
		leaving = x.conn.registrants
	case x.code() == protocol.UnregisterBroker:
		leaving = append(leaving, s.brokerAt(x.field("brokerAddr")))
	case x.code() == protocol.RegisterBroker:
		b := s.brokerAt(x.field("brokerAddr"))
		if b == nil {
			return
		}
		if len(b.away) == 0 {
			b.away = []period{{s.began, s.began}}
			if !x.conn.MidStream {
				b.away[0].to = s.ended
			}
		}
		if last := &b.away[len(b.away)-1]; last.to.Equal(s.ended) {
			last.to = x.ended
		}
		if n := len(x.conn.registrants); n == 0 || x.conn.registrants[n-1] != b {
			x.conn.registrants = append(x.conn.registrants, b)
		}
		if s.registers {
			x.write(alters, allRows, routes)
		}
	}
	for _, b := range leaving {
		if b != nil {
			b.away = append(b.away, period{x.began, s.ended})
			if s.registers {
				x.write(removes, allRows, routes)
			}
		}
	}
}

// changesNear returns the latest changes to a subject that were under way
// between two times, or had ended just before.
func (s *script) changesNear(about subject, from, to time.Time) (near []change) {
	const most = 256
	for _, row := range about.rows() {
		all := s.changes[row]
		end := sort.Search(len(all), func(i int) bool { return all[i].by.began.After(to) })
		for _, c := range all[max(0, end-most):end] {
			if !c.by.ended.Add(lag).Before(from) {
				near = append(near, c)
			}
		}
	}
	return near
}

package replay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

// An origin is where a topic or a group on one broker came from.
type origin int

const (
	// inherited ones were used with success and not created, so they are made beforehand.
	inherited origin = iota + 1
	// defined ones were first seen in a request that may as well have been an update.
	defined
	// created ones are known not to have existed when the capture began.
	created
)

// A history is what the capture shows of a topic or a group on one broker.
type history struct {
	origin origin
	// maker is the request that first defined or created it.
	maker *exchange
	// queues is the topic's route, and seen is one more than its highest queue id in use.
	queues *body.QueueData
	seen   int32
	// group is a group's settings.
	group *body.GroupConfig
	// definedAt is the event of the first request that sets its settings, or 0.
	// Later replies no longer tell how it was at the start.
	definedAt int64
}

func (h *history) define(by *exchange) { h.definedAt = cmp.Or(h.definedAt, by.first) }

// isNew reports whether the capture shows a topic's or a group's whole life.
func (s *server) isNew(h *history) bool { return s.blank || (h != nil && h.origin == created) }

// An originFinder goes through the capture's evidence in order.
type originFinder struct {
	*script
	// missing holds the topics that a server has said do not exist.
	missing map[string]bool
	// listed holds the names in a broker's last whole table of topics, or of groups.
	listed map[subject]map[string]bool
}

func (s *script) findEarlierState() {
	s.findBlankBrokers()
	v := originFinder{s, map[string]bool{}, map[subject]map[string]bool{}}
	// A change may show from its request on, and a use is certain only at its reply.
	for _, m := range s.inOrder() {
		if m.isReply {
			v.reply(m.exchange)
		} else if !m.failed() && m.skip == "" {
			v.request(m.exchange)
		}
	}
}

// findBlankBrokers finds those whose first act is to register a table of topics
// that has never changed, on a new connection.
func (s *script) findBlankBrokers() {
	acted := map[*server]bool{}
	for _, x := range s.exchanges {
		if x.code() == protocol.RegisterBroker {
			if b := s.brokerAt(x.field("brokerAddr")); b != nil && !acted[b] {
				r := x.registration()
				acted[b], b.blank = true, r != nil && r.Table.DataVersion.Counter == 0 && !x.conn.MidStream && !b.lossy
			}
		} else if x.reply != nil {
			acted[x.conn.server] = true
		}
	}
}

func note(table map[string]*history, name string, from origin, maker *exchange) *history {
	if table[name] == nil {
		table[name] = &history{origin: from, maker: maker}
	}
	return table[name]
}

// origin returns created if the topic was known to be missing, or else otherwise.
func (v originFinder) origin(b *server, topic string, otherwise origin) origin {
	if b.blank || v.missing[topic] || v.wasNotListed(topics, b, topic) {
		return created
	}
	return otherwise
}

func (v originFinder) wasNotListed(t table, b *server, name string) bool {
	names := v.listed[subject{t, b, anyRow}]
	return names != nil && !names[name]
}

// noteTable reads a table of topics or groups, unless the reply is only one page of it.
func (v originFinder) noteTable(x *exchange, t table, member, totalField string) {
	reply, _ := fastjson.Parse(x.reply.Frame.Body)
	rows, _ := reply.Get(member)
	if total, paged := number(x.reply.Frame, totalField); len(rows.Members) == 0 || (paged && total != int64(len(rows.Members))) {
		return
	}
	names := map[string]bool{}
	for _, row := range rows.Members {
		names[row.Key.Text] = true
	}
	v.listed[x.subject(t, anyRow)] = names
}

// isAnyDown reports whether an outage may have kept a topic that exists out of a route.
func (v originFinder) isAnyDown(x *exchange) bool {
	return x.conn.server.mayBeUnregisteredAt(x.began) && x.conn.server.lastOutage(x.last) != nil ||
		slices.ContainsFunc(v.servers, func(b *server) bool {
			o := b.lastOutage(x.last)
			return b.isMaster() && o != nil && x.began.Before(o.resumed.Add(lag))
		})
}

func (v originFinder) request(x *exchange) {
	b := x.conn.server
	for _, name := range x.definedTopics() {
		note(b.topics, name, v.origin(b, name, defined), x).define(x)
	}
	for _, name := range x.definedGroups() {
		from := defined
		if b.blank || v.missing[message.RetryPrefix+name] || v.wasNotListed(groups, b, name) {
			from = created
		}
		note(b.groups, name, from, x).define(x)
	}
	switch code := x.code(); {
	case isSend(code):
		if from := v.origin(b, x.topic, inherited); from == created {
			note(b.topics, x.topic, from, x)
		} else if x.succeeded() {
			note(b.topics, x.topic, from, nil)
		}
	case code == protocol.ConsumerSendMsgBack:
		if dead := message.DeadLetterPrefix + x.group; v.missing[dead] {
			note(b.topics, dead, created, x)
		}
	case code == protocol.Heartbeat:
		for _, consumer := range x.beat.Consumers {
			retry := message.RetryPrefix + consumer.Group
			note(b.topics, retry, v.origin(b, retry, defined), x)
			if v.groupOrigin(x, consumer.Group) == created {
				note(b.groups, consumer.Group, created, x)
			}
		}
	}
}

func (v originFinder) reply(x *exchange) {
	b, code := x.conn.server, x.code()
	switch {
	case x.answered(protocol.TopicNotExist) && code == protocol.GetRouteInfoByTopic:
		v.missing[x.topic] = v.missing[x.topic] || !v.isAnyDown(x)
	case x.answered(protocol.TopicNotExist):
		note(b.topics, x.topic, created, nil)
	case x.answered(protocol.SubscriptionGroupNotExist):
		note(b.groups, x.group, created, nil)
	}
	if x.failed() {
		return
	}
	for _, queues := range x.route().Queues {
		if master := v.findBroker(queues.BrokerName, false); master != nil {
			if h := v.usesTopic(master, x); h.queues == nil && h.definedAt == 0 {
				h.queues = &queues
			}
		}
	}
	switch {
	case isPull(code), code == protocol.UpdateConsumerOffset, code == protocol.PopMessage:
		v.usesTopic(b, x)
		v.usesGroup(x)
	case code == protocol.GetTopicStatsInfo, code == protocol.GetTopicConfig:
		v.usesTopic(b, x)
	case code == protocol.ConsumerSendMsgBack:
		v.usesGroup(x)
	case code == protocol.GetAllTopicConfig:
		v.noteTable(x, topics, "topicConfigTable", "totalTopicNum")
	case code == protocol.GetAllSubscriptionGroupConfig:
		v.noteTable(x, groups, "subscriptionGroupTable", "totalGroupNum")
	case code == protocol.GetSubscriptionGroupConfig:
		var config body.GroupConfig
		if h := v.usesGroup(x); h.group == nil && h.definedAt == 0 && fastjson.Unmarshal(x.reply.Frame.Body, &config) == nil {
			h.group = &config
		}
	}
	if id, ok := number(x.request.Frame, sendField(code, "queueId", "e")); ok && b.topics[x.topic] != nil && id < maxQueues {
		b.topics[x.topic].seen = max(b.topics[x.topic].seen, int32(id)+1)
	}
}

// maxQueues is more than any topic has.
const maxQueues = 1 << 16

// usesTopic also finds a topic that was missing and that someone out of view has created.
// Those that a broker makes by itself are left to the replay's broker.
func (v originFinder) usesTopic(b *server, x *exchange) *history {
	from := v.origin(b, x.topic, inherited)
	if b.topics[x.topic] == nil && from == created && !b.blank && !strings.HasPrefix(x.topic, "%") && !isBrokersOwn(x.topic) {
		x.appeared = append(x.appeared, subject{topics, b, x.topic})
	}
	return note(b.topics, x.topic, from, nil)
}

func (v originFinder) usesGroup(x *exchange) *history {
	return note(x.conn.server.groups, x.group, v.groupOrigin(x, x.group), nil)
}

// groupOrigin goes by the group's retry topic. A connection from before the capture
// may have made the group just then, with that topic still on its way to the routes.
func (v originFinder) groupOrigin(x *exchange, name string) origin {
	if v.wasNotListed(groups, x.conn.server, name) {
		return created
	}
	if x.conn.MidStream {
		return inherited
	}
	if x.conn.server.blank || v.missing[message.RetryPrefix+name] {
		return created
	}
	return inherited
}

// config returns an inherited topic as its route had it, or with room for the queues in use.
func (h *history) config(name string) body.TopicConfig {
	if q := h.queues; q != nil {
		topic := body.NewTopicConfig(name, q.ReadQueues, q.Perm)
		topic.WriteQueues, topic.SysFlag = q.WriteQueues, q.SysFlag
		return topic
	}
	usual := int32(4)
	if strings.HasPrefix(name, "%") {
		usual = 1
	}
	return body.NewTopicConfig(name, max(usual, h.seen), body.PermReadWrite)
}

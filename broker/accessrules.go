package broker

// What each request needs. A row of the dispatch table gives its permission and
// whether it is about the whole cluster; the table here says where a request names
// its topics and groups, and where Java's actions are not those of the permission.
//
// A finder must read a name just as the handler will. Unlike Java, every request that
// changes something or returns a message has a rule, and one that names a message by
// its offset is judged by that message's topic.

import (
	"bytes"
	"cmp"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A rule is what a request needs: in ACL 2.0 one of the actions on everything that
// it names, and in ACL 1.0 the level.
type rule struct {
	actions acl.Action
	level   acl.Level
	names   []finder
	stated  bool // false for the rule of a row that lacks one
}

// A finder adds what a request names. Its error is the one that the handler would give.
type finder func(*session, *protocol.Frame, *acl.Needs) error

// accessRules returns a rule for every row. One that is about topics or groups and
// does not say where they are named is left to those who may change the cluster.
func accessRules(routes map[protocol.Code]route) map[protocol.Code]rule {
	named, rules := namedRules(), map[protocol.Code]rule{}
	for code, row := range routes {
		r, stated := named[code]
		if !stated {
			r, stated = needs(theCluster), row.resources == onCluster
		}
		var asked rule
		switch {
		case r.actions != 0:
			asked = r
		case !stated, row.permission == change:
			asked = rule{actions: acl.Update, level: acl.Admin}
		case row.permission == view:
			asked = rule{actions: acl.Get, level: acl.AnyAccount}
		case row.permission == publish && row.resources != onCluster:
			asked = rule{actions: acl.Pub, level: acl.Rights}
		case row.permission == subscribe && row.resources != onCluster:
			asked = rule{actions: acl.Sub, level: acl.Rights}
		default:
			r, asked, stated = needs(theCluster), rule{actions: acl.Update, level: acl.Admin}, false
		}
		rules[code] = rule{asked.actions, asked.level, r.names, stated}
	}
	return rules
}

func needs(names ...finder) rule { return rule{names: names} }

// as overrides what the row's permission implies.
func (r rule) as(actions acl.Action, level acl.Level) rule {
	r.actions, r.level = actions, level
	return r
}

func namedRules() map[protocol.Code]rule {
	var (
		topic, anyTopic      = field(acl.Topic, "topic"), list(acl.Topic, "topic", "")
		group, consumerGroup = field(acl.Group, "group"), field(acl.Group, "consumerGroup")
		anyConsumerGroup     = list(acl.Group, "consumerGroup", "")
		consuming, settling  = needs(topic, consumerGroup), needs(poppedTopic, consumerGroup)
		// As on Java, every user may read these. None has a message or a secret in it.
		anyUser = needs().as(acl.Get, acl.AnyAccount)
		secrets = needs(theCluster).as(acl.Get, acl.Admin)
	)
	return map[protocol.Code]rule{
		protocol.SendMessage:        needs(sentTopic),
		protocol.SendMessageV2:      needs(sentTopic),
		protocol.SendBatchMessage:   needs(sentTopic),
		protocol.SendReplyMessage:   needs(replyTopic),
		protocol.SendReplyMessageV2: needs(replyTopic),

		protocol.ConsumerSendMsgBack:    needs(group, sentBack),
		protocol.RecallMessage:          needs(topic),
		protocol.EndTransaction:         needs(anyTopic, messageAt("commitLogOffset", acl.Pub)),
		protocol.ResumeCheckHalfMessage: needs(anyTopic, messageWithID),

		protocol.PullMessage:                consuming,
		protocol.LitePullMessage:            consuming,
		protocol.PopMessage:                 consuming,
		protocol.PeekMessage:                consuming,
		protocol.Notification:               consuming,
		protocol.PollingInfo:                consuming,
		protocol.AckMessage:                 settling,
		protocol.ChangeMessageInvisibleTime: settling,
		protocol.BatchAckMessage:            needs(inBody(acked)),
		protocol.QueryAssignment:            needs(inBody(func(q *body.AssignmentQuery, add adder) { add(acl.Topic, q.Topic); add(acl.Group, q.Group) })),
		protocol.SetMessageRequestMode: needs(inBody(func(m *body.ModeSetting, add adder) { add(acl.Topic, m.Topic); add(acl.Group, m.Group) })).
			as(acl.Sub|acl.Update, acl.RightsOrAdmin),

		protocol.QueryMessage:    needs(topic).as(acl.Sub|acl.Get, acl.Rights),
		protocol.ViewMessageByID: needs(anyTopic, messageAt("offset", acl.Sub|acl.Get)).as(acl.Get, acl.RightsOrAdmin),

		protocol.QueryConsumerOffset:       consuming.as(acl.Sub|acl.Get, acl.AnyAccount),
		protocol.UpdateConsumerOffset:      consuming.as(acl.Sub|acl.Update, acl.Rights),
		protocol.GetMinOffset:              needs(topic),
		protocol.GetMaxOffset:              needs(topic),
		protocol.SearchOffsetByTimestamp:   needs(topic),
		protocol.GetEarliestMsgStoreTime:   needs(topic),
		protocol.InvokeBrokerToResetOffset: needs(topic, group).as(acl.Update, acl.RightsOrAdmin),
		protocol.CloneGroupOffset:          needs(anyTopic, field(acl.Group, "destGroup")).as(acl.Update, acl.Admin),

		protocol.Heartbeat:                 needs(inBody(subscribed)),
		protocol.UnregisterClient:          needs(anyConsumerGroup),
		protocol.CheckClientConfig:         anyUser,
		protocol.GetConsumerListByGroup:    needs(consumerGroup).as(acl.Sub|acl.Get, acl.Rights),
		protocol.GetConsumerConnectionList: needs(consumerGroup),
		protocol.LockBatchMQ:               needs(inBody(locked)),
		protocol.UnlockBatchMQ:             needs(inBody(locked)),

		protocol.GetConsumerRunningInfo:          needs(consumerGroup).as(acl.Get, acl.AnyAccount),
		protocol.InvokeBrokerToGetConsumerStatus: needs(topic, group).as(acl.Get, acl.AnyAccount),
		protocol.ConsumeMessageDirectly:          needs(consumerGroup, anyTopic, messageWithID).as(acl.Sub, acl.RightsOrAdmin),

		protocol.UpdateAndCreateTopic:                 needs(topic).as(acl.Create, acl.Admin),
		protocol.UpdateAndCreateTopicList:             needs(inBody(listedTopics)).as(acl.Create, acl.Admin),
		protocol.DeleteTopicInBroker:                  needs(topic).as(acl.Delete, acl.Admin),
		protocol.GetTopicConfig:                       needs(topic),
		protocol.UpdateAndCreateSubscriptionGroup:     needs(inBody(func(g *body.GroupConfig, add adder) { add(acl.Group, g.Name) })).as(acl.Create, acl.Admin),
		protocol.UpdateAndCreateSubscriptionGroupList: needs(inBody(listedGroups)).as(acl.Create, acl.Admin),
		protocol.DeleteSubscriptionGroup:              needs(field(acl.Group, "groupName")).as(acl.Delete, acl.Admin),
		protocol.GetSubscriptionGroupConfig:           needs(group),
		protocol.UpdateAndGetGroupForbidden:           needs(topic, group).as(acl.Update, acl.Admin),

		protocol.GetTopicStatsInfo:           needs(topic),
		protocol.GetConsumeStats:             needs(consumerGroup, anyTopic, list(acl.Topic, "topicList", ";")),
		protocol.QueryTopicConsumeByWho:      needs(topic),
		protocol.QueryTopicsByConsumer:       needs(group),
		protocol.QuerySubscriptionByConsumer: needs(group, anyTopic),
		protocol.QueryConsumeTimeSpan:        needs(topic, group),
		protocol.QueryConsumeQueue:           needs(topic, anyConsumerGroup),
		protocol.QueryCorrectionOffset:       needs(topic, field(acl.Group, "compareGroup"), list(acl.Group, "filterGroups", ",")),

		protocol.GetAllTopicConfig:             anyUser,
		protocol.GetAllSubscriptionGroupConfig: anyUser,
		protocol.GetAllConsumerOffset:          anyUser,
		protocol.GetAllDelayOffset:             anyUser,
		protocol.GetAllMessageRequestMode:      anyUser,
		protocol.GetTimerCheckPoint:            anyUser,
		protocol.GetTimerMetrics:               anyUser,
		protocol.GetBrokerConfig:               anyUser,
		protocol.GetBrokerRuntimeInfo:          anyUser,
		protocol.GetSystemTopicListFromBroker:  anyUser,
		protocol.GetBrokerHAStatus:             anyUser,
		mirror.GetDeletions:                    anyUser,
		protocol.GetBrokerEpochCache:           anyUser,

		protocol.GetBrokerClusterACLConfig: secrets,
		protocol.AuthGetUser:               secrets,
		protocol.AuthListUser:              secrets,
	}
}

func theCluster(s *session, _ *protocol.Frame, n *acl.Needs) error {
	n.Add(acl.Cluster, []byte(s.cfg.BrokerClusterName))
	return nil
}

// field finds a name in the header. One that is missing is judged as an empty one.
func field(kind acl.Kind, key string) finder {
	return func(_ *session, req *protocol.Frame, n *acl.Needs) error {
		name, _ := req.Fields.Lookup(key)
		n.Add(kind, name)
		return nil
	}
}

// list finds the names, if any, in a field. Without a separator it has one at most.
func list(kind acl.Kind, key, separator string) finder {
	return func(_ *session, req *protocol.Frame, n *acl.Needs) error {
		names, _ := req.Fields.Lookup(key)
		for name := range bytes.FieldsFuncSeq(names, func(r rune) bool { return string(r) == separator }) {
			n.Add(kind, name)
		}
		return nil
	}
}

func sentTopic(_ *session, req *protocol.Frame, n *acl.Needs) error {
	var h header.Send
	err := h.Scan(req.Code, req.Fields)
	n.Add(acl.Topic, h.Topic)
	return err
}

// replyTopic lets anyone answer a request on the cluster's own topic for replies, as
// Java does on any topic.
func replyTopic(s *session, req *protocol.Frame, n *acl.Needs) error {
	var h header.Send
	err := h.Scan(req.Code, req.Fields)
	if string(h.Topic) != s.cfg.BrokerClusterName+"_REPLY_TOPIC" {
		n.Add(acl.Topic, h.Topic)
	}
	return err
}

// poppedTopic takes one of POP's retry topics for the topic that it serves. Its name
// could also be another group's retry topic, so only a request that reads nothing may.
func poppedTopic(_ *session, req *protocol.Frame, n *acl.Needs) error {
	topic, _ := req.Fields.Lookup("topic")
	rest, own := bytes.CutPrefix(topic, []byte(message.RetryPrefix+req.Fields.Get("consumerGroup")))
	if own && len(rest) > 1 && (rest[0] == '_' || rest[0] == '+') {
		topic = rest[1:]
	}
	n.Add(acl.Topic, topic)
	return nil
}

// sentBack keeps a group from copying another topic's message into its retry topic.
func sentBack(s *session, req *protocol.Frame, n *acl.Needs) error {
	var h header.SendBack
	if err := header.Decode(req.Fields, &h); err != nil {
		return err
	}
	record, err := s.reader.At(h.LogOffset)
	n.Add(acl.Topic, []byte(record.Topic))
	return err
}

// messageAt finds the topic of the message whose offset in the log is in a field.
func messageAt(key string, actions acl.Action) finder {
	return func(s *session, req *protocol.Frame, n *acl.Needs) error {
		text, _ := req.Fields.Lookup(key)
		offset, ok := protocol.ParseInt(text)
		if !ok {
			return protocol.Errorf(protocol.SystemError, "header field %s is missing, or is not a whole number", key)
		}
		n.Actions = actions
		return s.addTopicAt(offset, n)
	}
}

func messageWithID(s *session, req *protocol.Frame, n *acl.Needs) error {
	id, err := message.ParseOffsetID(req.Fields.Get("msgId"))
	if err != nil {
		return protocol.Annotate(err, "header field msgId")
	}
	return s.addTopicAt(id.LogOffset, n)
}

// addTopicAt adds the topic that a message is in, or is waiting to be delivered to.
// Only in the broker's own topics is that property the broker's word.
func (s *session) addTopicAt(logOffset int64, n *acl.Needs) error {
	record, err := s.reader.At(logOffset)
	topic := record.Topic
	if topics.RefusesSends(topic) || topic == message.TimerTopic {
		topic = cmp.Or(string(record.Properties.Get(message.PropRealTopic)), topic)
	}
	n.Add(acl.Topic, []byte(topic))
	return err
}

type adder func(kind acl.Kind, name string)

// inBody finds names in a JSON body, of the type that the handler reads.
func inBody[B any](find func(*B, adder)) finder {
	return func(_ *session, req *protocol.Frame, n *acl.Needs) error {
		b := new(B)
		if err := decodeBody(req, b); err != nil {
			return err
		}
		find(b, func(kind acl.Kind, name string) { n.Add(kind, []byte(name)) })
		return nil
	}
}

func subscribed(beat *body.Heartbeat, add adder) {
	for _, consumer := range beat.Consumers {
		add(acl.Group, consumer.Group)
		for _, sub := range consumer.Subscriptions {
			add(acl.Topic, sub.Topic)
		}
	}
}

func locked(req *body.LockRequest, add adder) {
	add(acl.Group, req.Group)
	for _, queue := range req.Queues {
		add(acl.Topic, queue.Topic)
	}
}

func acked(batch *body.BatchAcks, add adder) {
	for _, ack := range batch.Acks {
		add(acl.Group, ack.Group)
		add(acl.Topic, ack.Topic)
	}
}

func listedTopics(list *body.CreateTopicList, add adder) {
	for _, topic := range list.Topics {
		add(acl.Topic, topic.Name)
	}
}

func listedGroups(list *body.GroupList, add adder) {
	for _, group := range list.Groups {
		add(acl.Group, group.Name)
	}
}

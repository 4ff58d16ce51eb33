package core

import (
	"github.com/goddard-mq/goddard/broker/internal/filter"
	"github.com/goddard-mq/goddard/broker/internal/settings"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store"
)

// Forbidden says what is closed to a pull.
type Forbidden uint8

// What can be closed. The zero value is for a pull that was refused for another reason.
const (
	BrokerForbidden Forbidden = iota + 1
	GroupForbidden
	TopicForbidden
	BroadcastForbidden
	SubscriptionForbidden
)

// PullRefusal is the error of a pull that did not pass the checks of its topic, group and subscription.
type PullRefusal struct {
	Forbidden Forbidden
	error
}

func (r *PullRefusal) Unwrap() error { return r.error }

func forbid(what Forbidden, format string, args ...any) error {
	return &PullRefusal{what, protocol.Errorf(protocol.NoPermission, format, args...)}
}

func refusePull(err error) error { return &PullRefusal{error: err} }

// checkedPull is what a pull that passed its checks reads and answers with.
type checkedPull struct {
	filter                     *filter.Filter
	broker, brokerWhenSlow     int64
	topicSysFlag, groupSysFlag int32
}

func (c *checkedPull) result(status PullStatus, read ReadStatus, found store.ReadResult) PullResult {
	return PullResult{
		Status: status, Read: read, Next: found.Next, Min: found.Min, Max: found.Max,
		SuggestedBroker: c.broker, TopicSysFlag: c.topicSysFlag, GroupSysFlag: c.groupSysFlag,
	}
}

// checkPull makes Java's checks, in Java's order.
func (co *Consumer) checkPull(p *Pull) (checked checkedPull, err error) {
	cfg := co.settings.Get()
	if !cfg.Permits(body.PermRead) {
		return checked, forbid(BrokerForbidden, "brokerPermission closes this broker to pulls")
	}
	group, err := co.groups.Find(p.Group)
	if err != nil {
		return checked, refusePull(err)
	}
	topic, exists := co.topics.Get(p.Topic)
	switch {
	case !group.ConsumeEnable:
		return checked, forbid(GroupForbidden, "group %s has consumeEnable=false", p.Group)
	case !exists:
		return checked, refusePull(topics.NotFound(p.Topic))
	case !topic.Perm.Has(body.PermRead):
		return checked, forbid(TopicForbidden, "topic %s has no read permission", p.Topic)
	case p.Queue < 0 || p.Queue >= topic.ReadQueues:
		return checked, refusePull(noSuchQueue(protocol.InvalidParameter, topic, p.Queue))
	case p.OfLiteTopic:
		return checked, refusePull(Unsupported("lite topics"))
	}
	checked.topicSysFlag, checked.groupSysFlag = topic.SysFlag, group.SysFlag
	if cfg.SlaveReadEnable {
		checked.broker, checked.brokerWhenSlow = group.BrokerID, group.WhichBrokerWhenConsumeSlowly
	}
	var expressionType string
	checked.filter, expressionType, err = co.filterOf(cfg, p, &group)
	if err != nil {
		return checked, err
	}
	if !co.groups.MayRead(p.Group, p.Topic) {
		return checked, forbid(SubscriptionForbidden, "group %s is forbidden to read topic %s", p.Group, p.Topic)
	}
	if err := checkFilterType(cfg, expressionType); err != nil {
		return checked, refusePull(err)
	}
	if cfg.RejectPullConsumerEnable && !co.clients.IsMember(p.client.Peer, p.Group) {
		return checked, refusePull(protocol.Errorf(protocol.SubscriptionNotExist, "rejectPullConsumerEnable admits only the push consumers of group %s", p.Group))
	}
	return checked, nil
}

// filterOf returns the pull's own filter, or its group's.
func (co *Consumer) filterOf(cfg *settings.Snapshot, p *Pull, group *body.GroupConfig) (_ *filter.Filter, expressionType string, _ error) {
	if p.Subscribes {
		wanted, err := filter.Compile(p.Filter.Type, p.Filter.Text)
		if err != nil && checkFilterType(cfg, p.Filter.Type) == nil { // or it is refused for its type
			return nil, "", refusePull(badFilter(protocol.SubscriptionParseFailed, p.Filter.Text, err))
		}
		return wanted, p.Filter.Type, nil
	}
	sub, model := co.clients.SubscriptionFor(p.client.Peer, p.Group, p.Topic)
	switch {
	case model == body.Broadcasting && !group.ConsumeBroadcastEnable:
		return nil, "", forbid(BroadcastForbidden, "group %s has consumeBroadcastEnable=false", p.Group)
	case sub == nil:
		return nil, "", refusePull(protocol.Errorf(protocol.SubscriptionNotExist, "no heartbeat has subscribed group %s to topic %s", p.Group, p.Topic))
	case sub.Version < p.SubVersion:
		return nil, "", refusePull(protocol.Errorf(protocol.SubscriptionNotLatest, "no heartbeat has brought subscription version %d yet", p.SubVersion))
	case sub.Err != nil:
		return nil, "", refusePull(badFilter(protocol.FilterDataNotExist, sub.Expression, sub.Err))
	}
	return sub.Filter, sub.ExpressionType, nil
}

package core

// Assignment of queues by the broker, and the request modes that it hands out.
//
// Unlike Java, which keeps a topic's route for 30 s, each query asks a name server.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/internal/downgrade"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// SetMode says whether a group pulls or pops a topic.
func (po *Popper) SetMode(c *Caller, setting body.ModeSetting) error {
	if err := po.admitToChange(c, acl.Sub|acl.Update, acl.RightsOrAdmin, onTopic(setting.Topic), onGroup(setting.Group)); err != nil {
		return err
	}
	if strings.HasPrefix(setting.Topic, message.RetryPrefix) {
		return protocol.Errorf(protocol.NoPermission, "a retry topic is always pulled")
	}
	if _, exists := po.topics.Get(setting.Topic); !exists {
		return topics.NotFound(setting.Topic)
	}
	if _, err := po.groups.Find(setting.Group); err != nil {
		return err
	}
	setting.Mode = cmp.Or(setting.Mode, body.ModePull)
	if setting.Mode == body.ModePop {
		po.downgrade.Note(downgrade.Pop)
	}
	return awaitCopies(po.replication, po.modes.Set(setting))
}

// Modes returns every mode that has been set, which nobody may change.
func (po *Popper) Modes(c *Caller) (*body.ModeTable, error) {
	if err := po.admitAnyUser(c); err != nil {
		return nil, err
	}
	return po.modes.All(), nil
}

// Assign returns one member's queues. It returns nil if it cannot tell, and the client
// then keeps those that it has.
func (po *Popper) Assign(c *Caller, query *body.AssignmentQuery) ([]body.Assignment, error) {
	if err := po.admit(c, acl.Sub, acl.Rights, onTopic(query.Topic), onGroup(query.Group)); err != nil {
		return nil, err
	}
	cfg := po.settings.Get()
	setting, isSet := po.modes.Get(query.Topic, query.Group)
	if !isSet && !strings.HasPrefix(query.Topic, message.RetryPrefix) {
		setting = body.ModeSetting{Mode: body.RequestMode(cfg.DefaultMessageRequestMode), Share: int32(cfg.DefaultPopShareQueueNum)}
	}
	queues, err := po.readableQueues(query.Topic)
	switch {
	case err != nil:
		return nil, err
	case query.MessageModel == body.LiteSelective:
		return nil, Unsupported("lite topics")
	case queues != nil && query.MessageModel == body.Clustering && cfg.ServerLoadBalancerEnable:
		members := po.clients.ConsumerIDs(query.Group)
		if len(members) == 0 {
			return nil, nil
		}
		queues = pop.Assign(queues, members, query.ClientID, query.Strategy, setting)
	}
	if queues == nil {
		return nil, nil
	}
	assignments := make([]body.Assignment, len(queues))
	for i, queue := range queues {
		assignments[i] = body.Assignment{Queue: queue, Mode: cmp.Or(setting.Mode, body.ModePull)}
	}
	return assignments, nil
}

// readableQueues returns a topic's queues on every broker, in order, or nil if no
// name server knows them.
func (po *Popper) readableQueues(topic string) ([]body.MessageQueue, error) {
	route := po.nameServers.Route(topic)
	if route == nil {
		return nil, nil
	}
	if len(route.Mappings) > 0 {
		return nil, Unsupported("static topics")
	}
	slices.SortFunc(route.Queues, func(a, b body.QueueData) int { return strings.Compare(a.BrokerName, b.BrokerName) })
	queues := []body.MessageQueue{}
	for _, on := range route.Queues {
		if !on.Perm.Has(body.PermRead) {
			continue
		}
		if len(queues)+int(on.ReadQueues) > maxListedQueues {
			return nil, protocol.Errorf(protocol.SystemError, "topic %.255q has more than %d queues", topic, maxListedQueues)
		}
		for id := range on.ReadQueues {
			queues = append(queues, body.MessageQueue{Topic: topic, BrokerName: on.BrokerName, QueueID: id})
		}
	}
	return queues, nil
}

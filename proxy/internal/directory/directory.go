// Package directory finds the broker that a call is for, and the settings of its topic
// and its group. It hides which broker is in this process.
package directory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/proxy/backend"
	"github.com/goddard-mq/goddard/proxy/internal/cache"
	"github.com/goddard-mq/goddard/proxy/internal/remote"
	"github.com/goddard-mq/goddard/proxy/internal/routes"
)

// shunning is how long a broker that has failed gets only the sends that no other can take.
const shunning = 5 * time.Second

// Directory is the cluster as a proxy sees it.
type Directory struct {
	routes      *routes.Table
	local       backend.Local // nil in cluster mode
	remote      *remote.Brokers
	clusterName string

	topics *cache.Table[body.TopicConfig]
	groups *cache.Table[body.GroupConfig]
	failed sync.Map // when each broker last failed, by name
}

// New returns a Directory, which asks nothing after life has ended.
func New(life context.Context, table *routes.Table, local backend.Local, others *remote.Brokers, clusterName string) *Directory {
	return &Directory{
		routes: table, local: local, remote: others, clusterName: clusterName,
		topics: cache.New[body.TopicConfig](life), groups: cache.New[body.GroupConfig](life),
	}
}

// Route returns a topic's route, or the one that it will have once a send has created it.
func (d *Directory) Route(ctx context.Context, topic string) (*routes.Route, error) {
	return d.routes.RouteOrTemplate(ctx, topic)
}

func (d *Directory) isLocal(brokerName string) bool {
	return d.local != nil && d.local.Leads(brokerName)
}

// Broker returns the master of a broker group. A topic's route, unless the topic is "",
// is asked first, since only routes name a slave that acts as master.
func (d *Directory) Broker(ctx context.Context, topic, name string) (backend.Broker, error) {
	if d.isLocal(name) {
		return d.local, nil
	}
	if topic != "" {
		if route, err := d.routes.Route(ctx, topic); err == nil && route.Master(name) != "" {
			return d.remote.At(name, route.Master(name)), nil
		}
	}
	addr, err := d.routes.Master(ctx, name)
	if err != nil {
		return nil, err
	}
	return d.remote.At(name, addr), nil
}

// IsOutage reports whether a broker's error may pass, or may not be met on another broker.
func IsOutage(err error) bool {
	refusal, refused := errors.AsType[*protocol.Error](err)
	return err != nil && (!refused || refusal.Code == protocol.ServiceNotAvailable || refusal.Code == protocol.GoAway)
}

// IsStaleRoute reports whether a broker's error says that it lacks a topic or a queue.
func IsStaleRoute(err error) bool {
	refusal, refused := errors.AsType[*protocol.Error](err)
	return refused && (refusal.Code == protocol.TopicNotExist || refusal.Code == protocol.InvalidParameter)
}

// Failed takes the error of a call to a broker about a topic.
func (d *Directory) Failed(topic, brokerName string, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	if IsOutage(err) {
		d.failed.Store(brokerName, time.Now())
	}
	if IsOutage(err) || IsStaleRoute(err) {
		d.routes.Doubt(topic)
	}
}

func (d *Directory) isShunned(brokerName string) bool {
	at, failed := d.failed.Load(brokerName)
	return failed && time.Since(at.(time.Time)) < shunning
}

// Sound returns those of some brokers that have not just failed, or all if all have.
func (d *Directory) Sound(names []string) []string {
	if len(names) < 2 {
		return names
	}
	if sound := slices.DeleteFunc(slices.Clone(names), d.isShunned); len(sound) > 0 {
		return sound
	}
	return names
}

// preferred lists a route's brokers that have a master: the local one, and last those that have failed.
func (d *Directory) preferred(route *routes.Route) []string {
	var names, shunned []string
	for _, q := range route.Queues {
		switch {
		case d.isLocal(q.BrokerName):
			return []string{q.BrokerName}
		case route.Master(q.BrokerName) == "":
		case d.isShunned(q.BrokerName):
			shunned = append(shunned, q.BrokerName)
		default:
			names = append(names, q.BrokerName)
		}
	}
	return append(names, shunned...)
}

// askAny returns the answer of the first of some brokers that is not out of service.
func askAny[V any](ctx context.Context, d *Directory, topic string, names []string, ask func(backend.Broker, string) (V, error)) (value V, err error) {
	if len(names) == 0 {
		return value, protocol.Errorf(protocol.ServiceNotAvailable, "the name servers know no master to ask")
	}
	for _, name := range names {
		var broker backend.Broker
		broker, err = d.Broker(ctx, topic, name)
		if err == nil {
			value, err = ask(broker, name)
		}
		if !IsOutage(err) {
			break
		}
		d.Failed(topic, name, err)
	}
	return value, err
}

// MessageType returns a topic's attribute message.type, or "" if it has none.
func (d *Directory) MessageType(ctx context.Context, topic string, route *routes.Route) (string, error) {
	if route.Missing {
		return "", nil
	}
	settings, err := askAny(ctx, d, topic, d.preferred(route), func(broker backend.Broker, name string) (body.TopicConfig, error) {
		if d.isLocal(name) {
			return broker.Topic(ctx, topic)
		}
		return d.topics.Get(ctx, name+" "+topic, func(ctx context.Context, _ string) (body.TopicConfig, error) { return broker.Topic(ctx, topic) })
	})
	if err != nil && protocol.ErrorResponse(err).Code == protocol.RequestCodeNotSupported { // 4.x has no attributes
		return "", nil
	}
	return settings.Attributes["message.type"], err
}

// GroupOn returns a group's settings on one broker.
func (d *Directory) GroupOn(ctx context.Context, broker backend.Broker, brokerName, group string) (body.GroupConfig, error) {
	if d.isLocal(brokerName) {
		return broker.Group(ctx, group)
	}
	return d.groups.Get(ctx, groupKey(broker, group), func(ctx context.Context, _ string) (body.GroupConfig, error) { return broker.Group(ctx, group) })
}

// groupKey has the broker's address, not its name. A member that has lost its store makes up
// the groups that it is asked for, and the next master must not be popped by those settings.
func groupKey(broker backend.Broker, group string) string { return fmt.Sprint(broker, " ", group) }

// DoubtGroup is for a broker that has served no pop, and so may not have had its groups either.
func (d *Directory) DoubtGroup(broker backend.Broker, brokerName, group string) {
	if !d.isLocal(brokerName) {
		d.groups.Doubt(groupKey(broker, group))
	}
}

// Group returns a group's settings on a broker that has one of some topics, or else on any.
func (d *Directory) Group(ctx context.Context, group string, topics ...string) (body.GroupConfig, error) {
	ask := func(broker backend.Broker, name string) (body.GroupConfig, error) {
		return d.GroupOn(ctx, broker, name, group)
	}
	for _, topic := range topics {
		if route, err := d.Route(ctx, topic); err == nil {
			return askAny(ctx, d, topic, d.preferred(route), ask)
		}
	}
	names, err := d.Members(ctx)
	if err != nil {
		return body.GroupConfig{}, err
	}
	return askAny(ctx, d, "", names, ask)
}

// Members lists the broker groups of the proxy's cluster, or if that has none of every cluster.
func (d *Directory) Members(ctx context.Context) ([]string, error) {
	info, err := d.routes.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	if names := info.Clusters[d.clusterName]; len(names) > 0 {
		return slices.Sorted(slices.Values(names)), nil
	}
	return slices.Sorted(maps.Keys(info.Brokers)), nil
}

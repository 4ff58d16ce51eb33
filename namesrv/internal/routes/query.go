package routes

import (
	"maps"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol/body"
)

// memberTopicPrefix starts the topic whose route a 5.x broker reads to find the true
// ids of its peers.
const memberTopicPrefix = "rmq_sys_SYNC_BROKER_MEMBER_"

// View is how a route is to be shown.
type View struct {
	// ActingMaster shows the lowest slave of a group that allows it as the master,
	// while the group has none and cannot be written.
	ActingMaster bool
	// Zone, unless empty, hides the groups of other zones that have a master.
	Zone string
	// Listener, unless empty, shows the addresses that brokers have under this name.
	Listener string
}

// Route returns a topic's route, with groups in the order of their names.
func (t *Table) Route(name string, view View) (route body.Route, ok bool) {
	tp := t.topics[name]
	if tp == nil {
		return route, false
	}
	route.Mappings = maps.Clone(tp.mappings)
	for _, q := range tp.queues {
		g := t.groups[q.BrokerName]
		data := g.data(view.Listener)
		if lowest := g.members[0]; view.ActingMaster && g.actingMaster && !q.Perm.Has(body.PermWrite) && !strings.HasPrefix(name, memberTopicPrefix) {
			delete(data.Addrs, lowest.id)
			data.Addrs[body.MasterID] = lowest.addrOn(view.Listener)
		}
		if _, led := data.Addrs[body.MasterID]; led && view.Zone != "" && !strings.EqualFold(view.Zone, g.zone) {
			continue
		}
		route.Queues, route.Brokers = append(route.Queues, q), append(route.Brokers, data)
		for _, b := range g.members {
			if len(b.filterServers) > 0 {
				if route.FilterServers == nil {
					route.FilterServers = map[string][]string{}
				}
				route.FilterServers[b.addrOn(view.Listener)] = b.filterServers
			}
		}
	}
	return route, true
}

// HasTopic reports whether a topic has a route.
func (t *Table) HasTopic(name string) bool { return t.topics[name] != nil }

// Brokers counts the brokers of all groups.
func (t *Table) Brokers() int { return t.brokers }

// Members returns a group's addresses by id.
func (t *Table) Members(brokerName string) map[int64]string {
	if g := t.groups[brokerName]; g != nil {
		return g.addrs("")
	}
	return nil
}

// ClusterInfo returns every group, for the clients of a listener.
func (t *Table) ClusterInfo(listener string) body.ClusterInfo {
	info := body.ClusterInfo{Brokers: map[string]body.BrokerData{}, Clusters: map[string][]string{}}
	for _, name := range slices.Sorted(maps.Keys(t.groups)) {
		g := t.groups[name]
		info.Brokers[name] = g.data(listener)
		for _, b := range g.members {
			if names := info.Clusters[b.cluster]; len(names) == 0 || names[len(names)-1] != name {
				info.Clusters[b.cluster] = append(names, name)
			}
		}
	}
	return info
}

// Topics lists, in order, the topics whose system flags are want under mask. The
// flags are those of the topic's first group.
func (t *Table) Topics(mask, want int32) body.TopicList {
	return t.list(func(tp *topic) bool { return tp.queues[0].SysFlag&mask == want })
}

// ClusterTopics lists, in order, the topics that have queues in a cluster.
func (t *Table) ClusterTopics(cluster string) body.TopicList {
	return t.list(func(tp *topic) bool {
		return slices.ContainsFunc(tp.queues, func(q body.QueueData) bool { return t.groups[q.BrokerName].inCluster(cluster) })
	})
}

func (t *Table) list(match func(*topic) bool) (list body.TopicList) {
	for name, tp := range t.topics {
		if match(tp) {
			list.Topics = append(list.Topics, name)
		}
	}
	slices.Sort(list.Topics)
	return list
}

// SystemTopics lists the names of clusters and groups, which brokers make topics of,
// and a broker that can be asked for the other system topics.
func (t *Table) SystemTopics(listener string) (list body.TopicList) {
	for _, name := range slices.Sorted(maps.Keys(t.groups)) {
		list.Topics = append(list.Topics, name)
		for _, b := range t.groups[name].members {
			list.Topics = append(list.Topics, b.cluster)
			if list.BrokerAddr == "" {
				list.BrokerAddr = b.addrOn(listener)
			}
		}
	}
	slices.Sort(list.Topics)
	list.Topics = slices.Compact(list.Topics)
	return list
}

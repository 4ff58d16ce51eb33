package election

import (
	"slices"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// The decisions in this package take nil for a group that does not exist. One that
// changes nothing returns the group that it was given, with or without an error.

// NextID is the id that a new broker of g should claim.
func NextID(g *Group) int64 {
	if g == nil {
		return body.FirstReplicaID
	}
	// Java would offer an id that was claimed out of turn, and refuse it, for ever.
	id := g.NextID
	for g.Has(id) {
		id++
	}
	return id
}

// Claim gives a broker the id that it asks for.
func Claim(g *Group, h *header.ApplyBrokerID) (*Group, error) {
	addr, _, _ := strings.Cut(h.CheckCode, ";")
	member := Member{ID: h.BrokerID, Addr: addr, CheckCode: h.CheckCode}
	if g == nil {
		if h.BrokerID != body.FirstReplicaID {
			return nil, protocol.Errorf(protocol.ControllerBrokerIDInvalid, "group %.200q is new, so its first broker must take id 1, not %d", h.BrokerName, h.BrokerID)
		}
		return &Group{Cluster: h.ClusterName, Name: h.BrokerName, NextID: h.BrokerID + 1, Members: []Member{member}}, nil
	}
	if err := g.checkCluster(h.ClusterName); err != nil {
		return g, err
	}
	i, taken := g.find(h.BrokerID)
	switch {
	case h.BrokerID < body.FirstReplicaID:
		return g, protocol.Errorf(protocol.ControllerBrokerIDInvalid, "broker id %d is below 1", h.BrokerID)
	case taken && g.Members[i].CheckCode != h.CheckCode:
		return g, protocol.Errorf(protocol.ControllerBrokerIDInvalid, "id %d of group %q belongs to the broker at %q", h.BrokerID, g.Name, g.Members[i].Addr)
	case taken:
		return g, nil
	}
	next := g.clone()
	next.Members = slices.Insert(next.Members, i, member)
	next.NextID = NextID(g) + 1
	return next, nil
}

// checkCluster keeps two clusters from sharing a group by using one name. Java gives
// the second one's brokers ids, and makes them slaves of the first one's master.
func (g *Group) checkCluster(cluster string) error {
	if cluster != g.Cluster {
		return protocol.Errorf(protocol.ControllerInvalidRequest, "group %q is in cluster %q, not %.200q: under one controller each group needs its own brokerName", g.Name, g.Cluster, cluster)
	}
	return nil
}

// Register notes the present address of a broker that has an id.
func Register(g *Group, h *header.RegisterReplica) (*Group, error) {
	if g != nil && g.Learned && g.Cluster == h.ClusterName {
		g = g.adopt(h.BrokerID, h.BrokerAddr)
	}
	if !g.Has(h.BrokerID) {
		return g, unregistered(h.BrokerName, h.BrokerID)
	}
	if err := g.checkCluster(h.ClusterName); err != nil || g.Addr(h.BrokerID) == h.BrokerAddr {
		return g, err
	}
	next := g.clone()
	i, _ := next.find(h.BrokerID)
	next.Members[i].Addr = h.BrokerAddr
	return next, nil
}

func unregistered(name string, id int64) error {
	return protocol.Errorf(protocol.ControllerBrokerNeedToBeRegistered, "this controller gave no broker id %d in group %.200q: "+
		"import the state of the quorum that did, or delete the broker's file brokerIdentity and restart it", id, name)
}

// Clean removes some brokers of g, or all of it.
func Clean(g *Group, h *header.CleanBrokerData, live View) (*Group, error) {
	refuse := func(format string, args ...any) (*Group, error) {
		return g, protocol.Errorf(protocol.ControllerInvalidCleanBrokerMetadata, format, args...)
	}
	if g == nil {
		return refuse("there is no group %.200q", h.BrokerName)
	}
	if strings.TrimSpace(h.BrokerIDs) == "" {
		if g.Master != 0 && !h.CleanLiving {
			return refuse("group %q still has a master", g.Name)
		}
		return nil, nil
	}
	// With CleanLiving, Java overlooks the ids and removes the whole group.
	var ids []int64
	for word := range strings.SplitSeq(strings.TrimRight(h.BrokerIDs, ";"), ";") {
		id, err := strconv.ParseInt(word, 10, 64)
		switch {
		case err != nil:
			return refuse("%.64q is not a list of broker ids such as 1;2", h.BrokerIDs)
		case !g.Has(id) || slices.Contains(ids, id):
			continue
		case !h.CleanLiving && live.present(g, id):
			return refuse("broker %d of group %q is still alive", id, g.Name)
		}
		ids = append(ids, id)
	}
	switch len(ids) {
	case 0:
		return g, nil
	case len(g.Members):
		return nil, nil
	}
	next := Marked(g, live).clone()
	next.Former = slices.DeleteFunc(next.Former, func(id int64) bool { return slices.Contains(ids, id) })
	next.Members = slices.DeleteFunc(next.Members, func(m Member) bool { return slices.Contains(ids, m.ID) })
	next.InSync = slices.DeleteFunc(next.InSync, func(id int64) bool { return slices.Contains(ids, id) })
	if len(next.InSync) != len(g.InSync) {
		next.SetEpoch++ // or the master would never learn of it
	}
	if slices.Contains(ids, g.Master) {
		next.Master, next.Epoch, next.Former = 0, g.Epoch+1, nil
	}
	return next, nil
}

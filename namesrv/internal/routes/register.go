package routes

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// defaultTimeout is the silence after which a broker is dropped, unless it asks
// for another.
const defaultTimeout = 120 * time.Second

// Registration is a broker's report of itself.
type Registration struct {
	header.RegisterBroker
	*body.Registration // which the table keeps parts of
	// Conn stands for the connection that it came on, and must be comparable.
	Conn any
	// Prune drops the group's topics that the registration does not list.
	Prune bool
}

// Outcome is what came of a registration.
type Outcome struct {
	Reply header.RegisterBrokerReply
	// Joined is set if the group did not have this address under this id.
	Joined bool
	// Displaced is the address that held the id until now.
	Displaced string
	// OutrankedBy is the address that keeps the id, since its state version is
	// higher. The registration was ignored, which Java does not tell the broker.
	OutrankedBy string
	// OtherCluster is the cluster of a group that has this name, if it is another.
	OtherCluster string
	Notice       *Notice
	Listeners    header.Listeners // the broker's
}

// Notice is a NOTIFY_MIN_BROKER_ID_CHANGE that is due.
type Notice struct {
	header.MinBrokerIDChange
	To []string
}

// Register adds a broker or renews it.
func (t *Table) Register(r Registration, now time.Time) (Outcome, error) {
	listeners, err := header.ParseListeners(r.Listeners)
	if err := cmp.Or(r.check(), err); err != nil {
		return Outcome{}, err
	}
	g := t.groups[r.BrokerName]
	self := g.member(func(b *broker) bool { return b.addr == r.BrokerAddr })
	rival := g.member(func(b *broker) bool { return b.id == r.BrokerID && b != self })
	if rival != nil && rival.cluster == r.ClusterName && rival.version.StateVersion > r.Table.DataVersion.StateVersion {
		if self != nil { // it has given up the id that we had for it
			t.remove(self)
		}
		return Outcome{OutrankedBy: rival.addr}, nil
	}

	// Topics come from the master or, since 5.x, from the lowest slave.
	lowest := g.member(func(b *broker) bool { return b.id < r.BrokerID && b != self }) == nil
	supplies := r.BrokerID == body.MasterID || (lowest && r.EnableActingMaster.Set)
	if self == nil && rival == nil && t.brokers >= t.limits.Brokers {
		return Outcome{}, fmt.Errorf("the name server holds its limit of %d brokers", t.limits.Brokers)
	}
	if supplies {
		if err := t.checkRoom(r); err != nil {
			return Outcome{}, err
		}
	}

	out := Outcome{Listeners: listeners}
	takesLead := g != nil && r.BrokerID < g.members[0].id
	if rival != nil {
		out.Displaced = rival.addr
		t.unlink(rival)
	}
	if self != nil && (self.id != r.BrokerID || self.cluster != r.ClusterName) {
		t.unlink(self)
		self = nil
	}
	if out.Joined = self == nil; out.Joined {
		self = t.link(r.BrokerIdentity)
		g = self.group
	}

	// A broker reports a new topic by registering it alone, under the version of its
	// whole table. Java refuses that from a stranger; we take the topic, and go on
	// asking for the rest.
	partial := r.isPartial()
	changed := out.Joined || self.version != r.Table.DataVersion || (self.partial && !partial)
	self.partial = partial && (out.Joined || self.partial)
	t.renew(self, r, now)
	if !slices.Equal(self.listeners, listeners) {
		self.listeners = listeners
		t.revision++
	}
	if supplies {
		t.takeTopics(r, g, changed)
	}

	if g.cluster != r.ClusterName {
		out.OtherCluster = g.cluster
	}
	if master := g.members[0]; g.hasMaster() && master != self && master.cluster == self.cluster {
		out.Reply = header.RegisterBrokerReply{MasterAddr: master.addr, HAServerAddr: master.haAddr}
	}
	if takesLead {
		out.Notice = g.notice(g.members[min(1, len(g.members)-1):])
		out.Notice.HABrokerAddr = self.haAddr
	}
	return out, nil
}

// isPartial reports whether the broker may have topics that it does not list. Java's brokers
// do not say so, and list one topic.
func (r *Registration) isPartial() bool { return r.Partial.Or(false) || len(r.Table.Topics) == 1 }

func (r *Registration) check() error {
	err := cmp.Or(
		checkKey("clusterName", r.ClusterName), checkKey("brokerName", r.BrokerName), checkKey("brokerAddr", r.BrokerAddr),
		checkText("haServerAddr", r.HAServerAddr), checkText("the zone name", r.Zone))
	switch {
	case err != nil:
		return err
	case strings.ContainsAny(r.BrokerAddr, `,"\`): // the Go client cuts routes apart at these
		return fmt.Errorf("brokerAddr %.80q is not a host and a port", r.BrokerAddr)
	case r.BrokerID < 0:
		return fmt.Errorf("brokerId %d is negative", r.BrokerID)
	case r.HeartbeatTimeoutMillis.Or(1) <= 0:
		return errors.New("heartbeatTimeoutMillis is not positive")
	case len(r.FilterServers) > maxFilterServers:
		return fmt.Errorf("filterServerList has more than %d entries", maxFilterServers)
	}
	for _, server := range r.FilterServers {
		err = cmp.Or(err, checkText("a filter server", server))
	}
	for key, config := range r.Table.Topics {
		err = cmp.Or(err, checkName("topicName", cmp.Or(config.Name, key)))
	}
	for _, m := range r.Table.Mappings {
		err = cmp.Or(err, checkKey("a mapping's bname", m.BrokerName), checkText("a mapping's topic", m.Topic), checkText("a mapping's scope", m.Scope))
	}
	return err
}

// link adds a broker to its group, which has neither its id nor its address.
func (t *Table) link(who header.BrokerIdentity) *broker {
	g := t.groups[who.BrokerName]
	if g == nil {
		g = &group{name: who.BrokerName}
		t.groups[g.name] = g
	}
	b := &broker{address: address{who.ClusterName, who.BrokerAddr}, group: g, id: who.BrokerID}
	i, _ := slices.BinarySearchFunc(g.members, b.id, func(m *broker, id int64) int { return cmp.Compare(m.id, id) })
	g.members = slices.Insert(g.members, i, b)
	g.settleCluster()
	t.at[b.address] = append(t.at[b.address], b)
	t.brokers++
	t.revision++
	return b
}

// unlink undoes link, but may leave the group empty for the caller to fill or drop.
func (t *Table) unlink(b *broker) {
	is := func(other *broker) bool { return other == b }
	b.group.members = slices.DeleteFunc(b.group.members, is)
	if t.at[b.address] = slices.DeleteFunc(t.at[b.address], is); len(t.at[b.address]) == 0 {
		delete(t.at, b.address)
	}
	t.brokers--
	t.revision++
}

func (t *Table) renew(b *broker, r Registration, now time.Time) {
	g := b.group
	if g.zone != r.Zone || g.actingMaster != r.EnableActingMaster.Or(false) || !slices.Equal(b.filterServers, r.FilterServers) {
		g.zone, g.actingMaster, b.filterServers = r.Zone, r.EnableActingMaster.Or(false), r.FilterServers
		t.revision++
	}
	millis := r.HeartbeatTimeoutMillis.Or(defaultTimeout.Milliseconds())
	b.timeout = time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	b.conn, b.heard, b.haAddr, b.version = r.Conn, now, r.HAServerAddr, r.Table.DataVersion
}

// notice names the group's lowest id to some of its members.
func (g *group) notice(to []*broker) *Notice {
	n := &Notice{MinBrokerIDChange: header.MinBrokerIDChange{MinBrokerID: g.members[0].id, MinBrokerAddr: g.members[0].addr}}
	for _, b := range to {
		n.To = append(n.To, b.addr)
	}
	return n
}

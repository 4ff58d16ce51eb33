package routes

import (
	"time"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

// Departure is a broker that has left the table.
type Departure struct {
	header.BrokerIdentity
	Conn   any
	Notice *Notice
}

// Touch renews the life of the broker at an address, and returns the version of its
// topics. known is false for a stranger, and complete is false unless the table has
// seen all that the version stands for.
func (t *Table) Touch(cluster, addr string, now time.Time) (version body.DataVersion, known, complete bool) {
	for _, b := range t.at[address{cluster, addr}] {
		b.heard = now
		version, known, complete = b.version, true, !b.partial
	}
	return version, known, complete
}

// Unregister drops a group's member at an address.
func (t *Table) Unregister(brokerName, addr string) []Departure {
	g := t.groups[brokerName]
	if b := g.member(func(b *broker) bool { return b.addr == addr }); b != nil {
		return []Departure{t.remove(b)}
	}
	if g != nil {
		t.closeIfMasterless(g) // as Java does, although no member has left
	}
	return nil
}

func (t *Table) closeIfMasterless(g *group) {
	if g.actingMaster && !g.hasMaster() {
		t.WipeWritePerm(g.name)
	}
}

// Disconnect drops every broker whose latest registration came on conn.
func (t *Table) Disconnect(conn any) []Departure {
	return t.removeAll(func(b *broker) bool { return b.conn == conn })
}

// Expire drops every broker that has been silent for longer than its timeout.
func (t *Table) Expire(now time.Time) []Departure {
	return t.removeAll(func(b *broker) bool { return now.Sub(b.heard) > b.timeout })
}

// Uses reports whether any broker's latest registration came on conn.
func (t *Table) Uses(conn any) bool {
	for _, g := range t.groups {
		if g.member(func(b *broker) bool { return b.conn == conn }) != nil {
			return true
		}
	}
	return false
}

func (t *Table) removeAll(match func(*broker) bool) (gone []Departure) {
	for _, g := range t.groups {
		// Highest id first, so that no notice names a broker that is leaving too.
		for i := len(g.members) - 1; i >= 0; i-- {
			if b := g.members[i]; match(b) {
				gone = append(gone, t.remove(b))
			}
		}
	}
	return gone
}

func (t *Table) remove(b *broker) Departure {
	g := b.group
	d := Departure{BrokerIdentity: header.BrokerIdentity{ClusterName: b.cluster, BrokerName: g.name, BrokerAddr: b.addr, BrokerID: b.id}, Conn: b.conn}
	led := g.members[0] == b
	t.unlink(b)
	if len(g.members) == 0 {
		delete(t.groups, g.name)
		for name := range t.topics {
			t.dropQueues(name, g.name)
		}
		return d
	}
	g.settleCluster()
	t.closeIfMasterless(g)
	if g.actingMaster && led {
		d.Notice = g.notice(g.members)
		d.Notice.OfflineBrokerAddr = b.addr
	}
	return d
}

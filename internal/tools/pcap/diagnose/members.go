package diagnose

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"net/netip"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// memberTimeout is how long a broker may list a client's dead connection beside its new one.
const memberTimeout = 150 * time.Second

// members follows heartbeats, and finds groups whose members disagree or share an id.
type members struct {
	losses  *losses
	groups  map[string]*group
	count   int                    // of the members of all groups, up to maxEntries
	clients map[clientAt]*sighting // the last heartbeat under each id, on a connection that is open
	// dropped has the time at which each id last lost a connection without unregistering.
	dropped    *table[string, time.Time]
	seed       maphash.Seed
	mixed      *findings[string, cause.Cause] // by group
	duplicates *findings[string, cause.Cause] // by id
}

// A group has its push consumers. A pull consumer names only what it has pulled so far.
type group struct {
	members map[*peer]member
	sums    map[uint64]int // how many members have each
}

type member struct {
	client, wants string
	sum           uint64 // of wants before it was clipped
	frame         int64
}

type clientAt struct {
	id     string
	server netip.AddrPort
}

type sighting struct {
	conn  *capture.Conn
	frame int64
}

// membership is what a connection's heartbeats have said.
type membership struct {
	sighting *sighting
	styles   map[string]style // by group
}

// A style is how a consumer keeps its offsets.
type style uint8

const (
	unknownStyle style = iota
	// sharedPush is a push consumer that shares its group's queues, and commits what its listener has finished.
	sharedPush
	// ownOffsets is a pull consumer or a broadcasting one, whose commits say nothing about a listener.
	ownOffsets
)

// onlyOwnOffsets clears a client of what it did before its first heartbeat told its style.
func (p *peer) onlyOwnOffsets() bool { return p.everStyles[ownOffsets] && !p.everStyles[sharedPush] }

func newMembers(l *losses) *members {
	return &members{
		losses: l, groups: map[string]*group{}, clients: map[clientAt]*sighting{}, dropped: &table[string, time.Time]{}, seed: maphash.MakeSeed(),
		mixed: newFindings[string, cause.Cause](l), duplicates: newFindings[string, cause.Cause](l),
	}
}

// memberList returns the sorted ids in a broker's list of a group's members.
func memberList(e *capture.Event) []string {
	var list body.ConsumerList
	if e.Frame.Code == protocol.Success {
		traffic.Unmarshal(e.Frame, &list)
	}
	slices.Sort(list.ClientIDs)
	return list.ClientIDs
}

func (m *members) listed(e *capture.Event, ids []string) {
	for i := 1; i < len(ids); i++ {
		if ids[i] != ids[i-1] {
			continue
		}
		if dropped := m.dropped.peek(traffic.Clip(ids[i])); dropped == nil || e.Time.Sub(*dropped) > memberTimeout {
			m.duplicate(traffic.Clip(ids[i]), []int64{e.Number}, "The broker lists it twice in group "+display.Word(text(e.Request.Frame, "consumerGroup")))
		}
	}
}

func (m *members) duplicate(id string, frames []int64, evidence string) {
	c, isNew := m.duplicates.about(id)
	if isNew {
		*c = with(cause.SharedID(display.Word(id)), 0, frames, "%s.", evidence)
	}
	c.Count++
}

func (m *members) heartbeat(e *capture.Event, p *peer, beat *body.Heartbeat) {
	named := clientAt{traffic.Clip(beat.ClientID), e.Conn.Server}
	// A client that reconnects leaves its old connection silent. Two clients take turns.
	if other := m.clients[named]; other != nil && other.conn != e.Conn && p.id == named.id && p.sighting != nil && p.sighting.frame < other.frame {
		m.duplicate(named.id, []int64{other.frame, e.Number},
			fmt.Sprintf("%s and %s both send heartbeats to %s under it", other.conn.Client, e.Conn.Client, named.server))
	}
	m.unsight(p)
	p.id, p.sighting = named.id, &sighting{e.Conn, e.Number}
	m.clients[named] = p.sighting
	for i := range beat.Consumers {
		c := &beat.Consumers[i]
		name := traffic.Clip(c.Group)
		if m.enrol(p, name, c) && !beat.WithoutSub && c.ConsumeType != body.ConsumeActively {
			wants := traffic.Subscriptions(c)
			m.join(p, name, member{named.id, traffic.Clip(wants), maphash.String(m.seed, wants), e.Number})
		}
	}
}

func (m *members) unsight(p *peer) {
	if named := (clientAt{p.id, p.conn.Server}); m.clients[named] == p.sighting {
		delete(m.clients, named)
	}
}

// enrol notes a consumer's style, and reports whether there was room for it.
func (m *members) enrol(p *peer, group string, c *body.ConsumerData) bool {
	if p.styles[group] == unknownStyle {
		if m.count == maxEntries {
			m.losses.forgot("consumers")
			return false
		}
		m.count++
	}
	if p.styles == nil {
		p.styles = map[string]style{}
	}
	p.styles[group] = sharedPush
	if c.ConsumeType == body.ConsumeActively || c.MessageModel == body.Broadcasting {
		p.styles[group] = ownOffsets
	}
	p.everStyles[p.styles[group]] = true
	return true
}

func (m *members) join(p *peer, name string, joined member) {
	m.part(p, name)
	g := m.groups[name]
	if g == nil {
		g = &group{members: map[*peer]member{}, sums: map[uint64]int{}}
		m.groups[name] = g
	}
	g.members[p] = joined
	g.sums[joined.sum]++
	if len(g.sums) == 1 {
		return
	}
	if known := m.mixed.values[name]; known != nil {
		known.Count++
		return
	}
	var rival member
	for _, other := range g.members {
		if other.sum != joined.sum && other.client != joined.client && other.frame > rival.frame {
			rival = other
		}
	}
	if rival.frame > 0 {
		c, _ := m.mixed.about(name)
		*c = with(cause.MixedSubscriptions(display.Word(name)), 1, []int64{rival.frame, joined.frame}, "%s asks for %s, and %s for %s.",
			display.Word(rival.client), display.Word(cmp.Or(rival.wants, "nothing")), display.Word(joined.client), display.Word(cmp.Or(joined.wants, "nothing")))
	}
}

// part takes a connection's subscription out of a group.
func (m *members) part(p *peer, name string) {
	g := m.groups[name]
	if g == nil {
		return
	}
	if old, ok := g.members[p]; ok {
		delete(g.members, p)
		g.sums[old.sum]--
		if g.sums[old.sum] == 0 {
			delete(g.sums, old.sum)
		}
	}
	if len(g.members) == 0 {
		delete(m.groups, name)
	}
}

func (m *members) leave(p *peer, name string) {
	if p.styles[name] != unknownStyle {
		m.part(p, name)
		delete(p.styles, name)
		m.count--
	}
}

func (m *members) unregistered(e *capture.Event, p *peer) {
	if p.id == "" {
		p.id = text(e.Frame, "clientID")
	}
	m.leave(p, text(e.Frame, "consumerGroup"))
}

func (m *members) closed(e *capture.Event, p *peer) {
	if len(p.styles) > 0 {
		*m.dropped.use(p.id) = e.Time
	}
	for name := range p.styles {
		m.leave(p, name)
	}
	m.unsight(p)
	p.membership = membership{} // a finding may keep the peer
}

func (m *members) causes() (causes []cause.Cause) {
	for _, found := range []*findings[string, cause.Cause]{m.mixed, m.duplicates} {
		for _, c := range found.all() {
			causes = append(causes, *c)
		}
	}
	return causes
}

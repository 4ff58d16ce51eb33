package inspect

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Limits on what the search for causes remembers.
const (
	maxCauses  = 50 // of each kind
	maxMembers = 1 << 14
)

// Cause is a likely cause of trouble. Its text is safe to print.
type Cause struct {
	Title  string  `json:"title"`
	Text   string  `json:"text"`
	Frames []int64 `json:"frames"` // the numbers of the frames that first showed it
	Count  int     `json:"count"`
}

type causeKind uint8

// In the order in which they are listed.
const (
	differentSubscriptions causeKind = iota
	duplicateClient
	noRoute
	unanswered
	causeKinds
)

// A causeFinder looks for the mistakes that are most often behind a complaint.
type causeFinder struct {
	causes  [causeKinds]map[string]*Cause // by subject
	routed  map[string]bool               // topics that proved to exist
	groups  map[string]map[int]member     // by name and connection
	members int
	clients map[clientAt]*sighting // the last heartbeat under each id
	peers   map[int]*peer          // by connection
	seed    maphash.Seed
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

type peer struct {
	client clientAt
	own    *sighting
	groups []string
	lossy  bool
	heard  bool // a reply has been seen
}

func newCauseFinder() *causeFinder {
	d := &causeFinder{
		routed: map[string]bool{}, groups: map[string]map[int]member{}, clients: map[clientAt]*sighting{}, peers: map[int]*peer{},
		seed: maphash.MakeSeed(),
	}
	for kind := range d.causes {
		d.causes[kind] = map[string]*Cause{}
	}
	return d
}

// quote makes a name from the capture safe to print.
func quote(name string) string { return string(appendWord(nil, Mask([]byte(name)))) }

func (d *causeFinder) note(kind causeKind, subject string, frames []int64, title, format string, args ...any) {
	if c := d.causes[kind][subject]; c != nil {
		c.Count++
	} else if len(d.causes[kind]) < maxCauses {
		d.causes[kind][subject] = &Cause{Title: title, Text: fmt.Sprintf(format, args...), Frames: frames, Count: 1}
	}
}

func (d *causeFinder) list() (causes []Cause) {
	for _, ofKind := range d.causes {
		for _, c := range slices.SortedFunc(maps.Values(ofKind), func(a, b *Cause) int { return slices.Compare(a.Frames, b.Frames) }) {
			causes = append(causes, *c)
		}
	}
	return causes
}

// peer returns what is known of a connection. The reader limits how many are open.
func (d *causeFinder) peer(c *capture.Conn) *peer {
	if d.peers[c.ID] == nil {
		d.peers[c.ID] = &peer{}
	}
	return d.peers[c.ID]
}

func (d *causeFinder) add(e *capture.Event) {
	switch {
	case e.Kind == capture.Closed:
		d.closed(e.Conn)
	case e.Kind == capture.Gap || e.Kind == capture.Skipped:
		d.peer(e.Conn).lossy = true
	case Overdue(e):
		d.overdue(e)
	case e.Frame == nil:
	case e.Request != nil:
		d.peer(e.Conn).heard = true
		d.reply(e)
	case isRequest(e, protocol.UnregisterClient):
		d.leave(e.Conn.ID, clip(field(e.Frame, "consumerGroup")))
	case isRequest(e, protocol.Heartbeat):
		if beat := heartbeat(e); beat != nil {
			d.heartbeat(e, beat)
		}
	}
}

func (d *causeFinder) overdue(e *capture.Event) {
	name, text := e.Request.Frame.Name(), "Look at that side's log and load."
	if p := d.peer(e.Conn); p.lossy {
		text = "Bytes of this connection could not be decoded, so the reply may have been among them."
	} else if !p.heard {
		text = "No request on this connection has a reply. Check that the capture has both directions, and then that side's log."
	}
	d.note(unanswered, name+e.Dst().String(), []int64{e.Request.Number}, fmt.Sprintf("%s did not answer %s", e.Dst(), name),
		"After %s, %s. %s", duration(e.Latency()), e.Why, text)
}

func (d *causeFinder) reply(e *capture.Event) {
	request, code := e.Request.Frame, e.Frame.Code
	lookup := request.Code == protocol.GetRouteInfoByTopic
	switch {
	case lookup && code == protocol.TopicNotExist:
		d.noRoute(e, clip(field(request, "topic")))
	case code == protocol.Success && (lookup || isSend(request) && len(d.causes[noRoute]) > 0):
		// A topic that its first send creates has no route until then, and that is no trouble.
		if topic := field(request, "topic"); d.causes[noRoute][string(topic)] != nil {
			delete(d.causes[noRoute], string(topic))
			if !lookup && len(d.routed) < maxMembers {
				d.routed[string(topic)] = true
			}
		}
	case request.Code == protocol.GetConsumerListByGroup:
		var list body.ConsumerList
		unmarshal(e.Frame, &list)
		slices.Sort(list.ClientIDs)
		for i := 1; i < len(list.ClientIDs); i++ {
			if id := list.ClientIDs[i]; id == list.ClientIDs[i-1] {
				d.duplicate(clip(id), []int64{e.Number}, "The broker lists it twice in group "+quote(clip(field(request, "consumerGroup"))))
			}
		}
	}
}

func (d *causeFinder) noRoute(e *capture.Event, topic string) {
	// Clients and brokers ask for these whether or not they exist.
	if topic == "TBW102" || strings.HasPrefix(topic, message.RetryPrefix) || strings.HasPrefix(topic, "rmq_sys_") || d.routed[topic] {
		return
	}
	d.note(noRoute, topic, []int64{e.Request.Number}, "No route for topic "+quote(topic),
		"%s does not know it, and no later route or send shows that it exists. Check its spelling and namespace, "+
			"create it, or check that its broker registers with this name server.", e.Conn.Server)
}

func (d *causeFinder) duplicate(id string, frames []int64, evidence string) {
	d.note(duplicateClient, id, frames, "Two clients have the id "+quote(id),
		"%s. Consumers with one id take the same queues and leave others to nobody. Give each process its own instanceName.", evidence)
}

func (d *causeFinder) heartbeat(e *capture.Event, beat *body.Heartbeat) {
	p, at := d.peer(e.Conn), clientAt{clip(beat.ClientID), e.Conn.Server}
	// A client that reconnects leaves its old connection silent. Two clients take turns.
	if other := d.clients[at]; other != nil && other.conn != e.Conn && p.client == at && p.own.frame < other.frame {
		d.duplicate(at.id, []int64{other.frame, e.Number},
			fmt.Sprintf("%s and %s both send heartbeats to %s under it", other.conn.Client, e.Conn.Client, at.server))
	}
	if d.clients[p.client] == p.own {
		delete(d.clients, p.client)
	}
	p.client, p.own = at, &sighting{e.Conn, e.Number}
	d.clients[at] = p.own
	if beat.WithoutSub {
		return
	}
	for i := range beat.Consumers {
		if c := &beat.Consumers[i]; c.ConsumeType != body.ConsumeActively { // a pull consumer names only what it has pulled so far
			wants := subscriptions(c)
			d.join(e, clip(c.Group), member{at.id, clip(wants), maphash.String(d.seed, wants), e.Number})
		}
	}
}

func (d *causeFinder) join(e *capture.Event, group string, m member) {
	if _, known := d.groups[group][e.Conn.ID]; !known {
		if d.members == maxMembers {
			return
		}
		if d.members++; d.groups[group] == nil {
			d.groups[group] = map[int]member{}
		}
		p := d.peer(e.Conn)
		p.groups = append(p.groups, group)
	}
	d.groups[group][e.Conn.ID] = m
	var rival member
	for _, other := range d.groups[group] {
		if other.sum != m.sum && other.client != m.client && other.frame > rival.frame {
			rival = other
		}
	}
	if rival.frame > 0 {
		d.note(differentSubscriptions, group, []int64{rival.frame, m.frame}, "Members of group "+quote(group)+" have different subscriptions",
			"%s asks for %s, and %s for %s. Each reads only some of the queues, so messages are passed over "+
				"without an error. Subscribe alike, or use two groups.",
			quote(rival.client), quote(cmp.Or(rival.wants, "nothing")), quote(m.client), quote(cmp.Or(m.wants, "nothing")))
	}
}

func (d *causeFinder) leave(conn int, group string) {
	if _, ok := d.groups[group][conn]; !ok {
		return
	}
	p := d.peers[conn]
	p.groups = slices.DeleteFunc(p.groups, func(name string) bool { return name == group })
	delete(d.groups[group], conn)
	if d.members--; len(d.groups[group]) == 0 {
		delete(d.groups, group)
	}
}

func (d *causeFinder) closed(c *capture.Conn) {
	p := d.peer(c)
	for _, group := range slices.Clone(p.groups) {
		d.leave(c.ID, group)
	}
	if d.clients[p.client] == p.own {
		delete(d.clients, p.client)
	}
	delete(d.peers, c.ID)
}

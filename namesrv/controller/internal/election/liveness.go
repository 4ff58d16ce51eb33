package election

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	defaultTimeout = 10 * time.Second
	maxTimeout     = 24 * time.Hour
	// redial is how long a broker may need to come back over a new connection. Java's
	// looks for controllers every 3 s, and then sends a heartbeat within 1 s.
	redial = 5 * time.Second
	// memory is how long a dead broker stays in the table.
	memory = time.Minute
	// maxStrangers is the size of the table at which it takes only members of groups.
	maxStrangers = 65_536
)

// A Report is what a broker says of itself in a heartbeat.
type Report struct {
	Epoch     int32
	MaxOffset int64
	Priority  int32
}

type key struct {
	cluster string
	id      int64
}

type lastHeartbeat struct {
	Report
	condition
	addr          string
	earlierOffset int64     // MaxOffset, a heartbeat before on this connection
	confirmed     Mark      // the most that the broker has seen confirmed, also before a restart
	owed          Mark      // what was confirmed when it connected, until it has shown that much
	vouched       bool      // a master has found it in sync since it connected
	foreign       bool      // it has brought a log to a group that has none, under the id of a broker elsewhere
	ended         bool      // it is a master that has given up its epoch
	connected     time.Time // of the first heartbeat on conn

	conn    any // of the latest heartbeat
	timeout time.Duration
	heard   time.Time // zero for a master that was elected before its first heartbeat
	elected time.Time // zero unless it is such a master
	closed  time.Time // zero while conn is open
}

// Liveness is one controller's record of heartbeats, which is not replicated: brokers send
// them to every controller. The zero value is empty.
type Liveness struct {
	heartbeats map[string]map[key]*lastHeartbeat // by the group's name
	size       int
	// since is when this controller's silence from a broker began to mean something.
	since time.Time
}

// Beat records a heartbeat. conn stands for its connection, and must be comparable. g
// is the group that it names, which a follower may not know yet.
func (l *Liveness) Beat(h *header.BrokerHeartbeat, g *Group, conn any, now time.Time) error {
	if err := cmp.Or(CheckName("clusterName", h.ClusterName), CheckName("brokerName", h.BrokerName), checkText("brokerAddr", h.BrokerAddr)); err != nil {
		return err
	}
	millis := h.TimeoutMillis.Or(defaultTimeout.Milliseconds())
	if millis <= 0 {
		return errors.New("heartbeatTimeoutMills is not positive")
	}
	id, view := h.BrokerID.Value, l.At(now)
	member, last := g.Has(id) && g.Cluster == h.ClusterName, l.get(h.ClusterName, h.BrokerName, id)
	if !member && last == nil && l.size >= maxStrangers {
		return fmt.Errorf("the controller holds its limit of %d brokers' heartbeats", maxStrangers)
	}
	// Java keeps the first connection and the longest log that it has heard of, although
	// a broker may have dialled again or cut its log back.
	p := &lastHeartbeat{
		Report:    Report{h.Epoch.Or(-1), h.MaxOffset.Or(-1), h.ElectionPriority.Or(math.MaxInt32)},
		condition: conditionOf(&h.BrokerCondition), addr: h.BrokerAddr, earlierOffset: math.MaxInt64,
		conn: conn, connected: now, heard: now, timeout: time.Duration(min(millis, maxTimeout.Milliseconds())) * time.Millisecond,
	}
	p.confirmed = Mark{p.Epoch, min(h.ConfirmOffset.Value, p.MaxOffset)}
	switch {
	case !view.arriving(last):
	case last.conn == conn:
		p.connected, p.earlierOffset = last.connected, last.MaxOffset
		p.vouched, p.restarted = last.vouched, p.restarted && !last.vouched
		p.foreign = last.foreign
	case last.addr != p.addr && (Mark{p.Epoch, p.MaxOffset}).compare(Mark{last.Epoch, last.MaxOffset}) <= 0:
		return protocol.Errorf(protocol.ControllerBrokerIDInvalid, "the broker at %q has id %d too, and a log that is no shorter: "+
			"stop one of the two, or delete this one's file brokerIdentity and restart it", last.addr, id)
	}
	if member {
		// A group that has been removed and made anew owes nothing to the old one's log.
		if last != nil && last.confirmed.Epoch <= g.Epoch && last.confirmed.compare(p.confirmed) > 0 {
			p.confirmed = last.confirmed
		}
		p.owed = view.owed(g, id, p, last)
		if last != nil && last.addr != "" && last.addr != p.addr && last.MaxOffset == 0 && p.MaxOffset > 0 {
			p.foreign = view.Mark(g).Offset == 0
		}
	}
	l.put(h.ClusterName, h.BrokerName, id, p)
	return nil
}

func (l *Liveness) get(cluster, name string, id int64) *lastHeartbeat {
	return l.heartbeats[name][key{cluster, id}]
}

func (l *Liveness) put(cluster, name string, id int64, p *lastHeartbeat) {
	if l.heartbeats == nil {
		l.heartbeats = map[string]map[key]*lastHeartbeat{}
	}
	if l.heartbeats[name] == nil {
		l.heartbeats[name] = map[key]*lastHeartbeat{}
	}
	if l.get(cluster, name, id) == nil {
		l.size++
	}
	l.heartbeats[name][key{cluster, id}] = p
}

// Expect gives g's new master time for its first heartbeat.
func (l *Liveness) Expect(g *Group, now time.Time) {
	if !l.At(now).Alive(g, g.Master) {
		l.put(g.Cluster, g.Name, g.Master, &lastHeartbeat{elected: now, timeout: defaultTimeout})
	}
}

// End records that the master of an epoch will not lead in it again. The connection of
// its last run may still seem to be open. g may be nil.
func (l *Liveness) End(g *Group, epoch int32, now time.Time) {
	if g == nil || g.Master == 0 || g.Epoch != epoch {
		return
	}
	p := l.get(g.Cluster, g.Name, g.Master)
	if p == nil {
		p = new(lastHeartbeat)
		l.put(g.Cluster, g.Name, g.Master, p)
	}
	p.ended, p.conn, p.heard, p.closed = true, nil, now, now
}

// Close records the end of a connection.
func (l *Liveness) Close(conn any, now time.Time) {
	for _, group := range l.heartbeats {
		for _, p := range group {
			if p.conn == conn {
				p.conn, p.closed = nil, now
			}
		}
	}
}

// RestartTimeouts counts no silence before now against a broker, since this controller has
// only just become leader, or has not been running.
func (l *Liveness) RestartTimeouts(now time.Time) { l.since = now }

// Forget drops the brokers that are long dead.
func (l *Liveness) Forget(now time.Time) {
	for name, group := range l.heartbeats {
		for k, p := range group {
			if now.Sub(later(p.heard, p.elected)) > p.timeout+memory || (!p.closed.IsZero() && now.Sub(p.closed) > memory) {
				delete(group, k)
				l.size--
			}
		}
		if len(group) == 0 {
			delete(l.heartbeats, name)
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// A View is what the heartbeats mean at one moment. It is valid until they change.
type View struct {
	live *Liveness
	now  time.Time
}

// At returns the view at a time.
func (l *Liveness) At(now time.Time) View { return View{l, now} }

func (v View) lastHeartbeat(g *Group, id int64) *lastHeartbeat {
	return v.live.get(g.Cluster, g.Name, id)
}

// Alive reports whether a broker's heartbeats are arriving.
func (v View) Alive(g *Group, id int64) bool { return v.arriving(v.lastHeartbeat(g, id)) }

func (v View) arriving(p *lastHeartbeat) bool {
	return p != nil && p.conn != nil && v.now.Sub(p.heard) <= p.timeout
}

// reigns reports whether g has a master that may go on in its epoch.
func (v View) reigns(g *Group) bool {
	return g.Master != 0 && v.present(g, g.Master) && !v.short(g, g.Master) && !v.declined(g)
}

// present is Alive, but gives the master the benefit of the doubt. Any other broker
// must prove that it is alive, and a master must be proved dead.
func (v View) present(g *Group, id int64) bool {
	if alive := v.Alive(g, id); alive || id != g.Master {
		return alive
	}
	switch p, since := v.lastHeartbeat(g, id), v.live.since; {
	case p == nil:
		return v.now.Sub(since) <= defaultTimeout
	case p.ended:
		return false
	case p.closed.IsZero():
		return v.now.Sub(later(since, p.elected)) <= p.timeout
	default: // before that time, it may have hung up on a controller that was cut off
		return !p.closed.After(since) && v.now.Sub(since) <= redial
	}
}

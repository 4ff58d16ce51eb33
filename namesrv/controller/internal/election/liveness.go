package election

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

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
	cluster, name string
	id            int64
}

type lastHeartbeat struct {
	Report
	conn    any // of the latest heartbeat
	timeout time.Duration
	heard   time.Time // zero for a master that was elected before its first heartbeat
	elected time.Time // zero unless it is such a master
	closed  time.Time // zero while conn is open
}

// Liveness is one controller's record of heartbeats, which is not replicated: brokers send
// them to every controller. The zero value is empty.
type Liveness struct {
	heartbeats map[key]*lastHeartbeat
	// since is when this controller's silence from a broker began to mean something.
	since time.Time
}

// Beat records a heartbeat. conn stands for its connection, and must be comparable. g
// is the group that it names, which a follower may not know yet.
func (l *Liveness) Beat(h *header.BrokerHeartbeat, g *Group, conn any, now time.Time) error {
	if err := cmp.Or(CheckName("clusterName", h.ClusterName), CheckName("brokerName", h.BrokerName)); err != nil {
		return err
	}
	millis := h.TimeoutMillis.Or(defaultTimeout.Milliseconds())
	if millis <= 0 {
		return errors.New("heartbeatTimeoutMills is not positive")
	}
	k := key{h.ClusterName, h.BrokerName, h.BrokerID.Value}
	if member := g.Has(k.id) && g.Cluster == k.cluster; !member && l.heartbeats[k] == nil && len(l.heartbeats) >= maxStrangers {
		return fmt.Errorf("the controller holds its limit of %d brokers' heartbeats", maxStrangers)
	}
	// Java keeps the first connection and the longest log that it has heard of, although
	// a broker may have dialled again or cut its log back.
	l.put(k, &lastHeartbeat{
		Report: Report{h.Epoch.Or(-1), h.MaxOffset.Or(-1), h.ElectionPriority.Or(math.MaxInt32)},
		conn:   conn, heard: now, timeout: time.Duration(min(millis, maxTimeout.Milliseconds())) * time.Millisecond,
	})
	return nil
}

func (l *Liveness) put(k key, p *lastHeartbeat) {
	if l.heartbeats == nil {
		l.heartbeats = map[key]*lastHeartbeat{}
	}
	l.heartbeats[k] = p
}

// Expect gives g's new master time for its first heartbeat.
func (l *Liveness) Expect(g *Group, now time.Time) {
	if !l.At(now).Alive(g, g.Master) {
		l.put(key{g.Cluster, g.Name, g.Master}, &lastHeartbeat{elected: now, timeout: defaultTimeout})
	}
}

// Close records the end of a connection.
func (l *Liveness) Close(conn any, now time.Time) {
	for _, p := range l.heartbeats {
		if p.conn == conn {
			p.conn, p.closed = nil, now
		}
	}
}

// RestartTimeouts counts no silence before now against a broker, since this controller has
// only just become leader, or has not been running.
func (l *Liveness) RestartTimeouts(now time.Time) { l.since = now }

// Forget drops the brokers that are long dead.
func (l *Liveness) Forget(now time.Time) {
	for k, p := range l.heartbeats {
		if now.Sub(later(p.heard, p.elected)) > p.timeout+memory || (!p.closed.IsZero() && now.Sub(p.closed) > memory) {
			delete(l.heartbeats, k)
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
	return v.live.heartbeats[key{g.Cluster, g.Name, id}]
}

func (v View) knows(g *Group, id int64) bool { return v.lastHeartbeat(g, id) != nil }

func (v View) report(g *Group, id int64) Report { return v.lastHeartbeat(g, id).Report }

// Alive reports whether a broker's heartbeats are arriving.
func (v View) Alive(g *Group, id int64) bool {
	p := v.lastHeartbeat(g, id)
	return p != nil && p.conn != nil && v.now.Sub(p.heard) <= p.timeout
}

// counts is Alive, but gives the master the benefit of the doubt. Any other broker
// must prove that it is alive, and a master must be proved dead.
func (v View) counts(g *Group, id int64) bool {
	if alive := v.Alive(g, id); alive || id != g.Master {
		return alive
	}
	switch p, since := v.lastHeartbeat(g, id), v.live.since; {
	case p == nil:
		return v.now.Sub(since) <= defaultTimeout
	case p.closed.IsZero():
		return v.now.Sub(later(since, p.elected)) <= p.timeout
	default: // before that time, it may have hung up on a controller that was cut off
		return !p.closed.After(since) && v.now.Sub(since) <= redial
	}
}

package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
)

const (
	// dyingTime is how long the connections of a dying server may still carry its last bytes.
	dyingTime = time.Second
	// startTime is how long clients may dial a server that starts together with them.
	startTime = 3 * time.Second
	// restartTime is how long a server may be missed after a clean stop before that is trouble.
	restartTime = 2 * time.Minute
	// maxLostKinds limits the names of requests that one silence tells apart.
	maxLostKinds = 16
)

// outages finds servers that went away, addresses where nobody is, and requests without a reply.
//
// These three look alike at first. So each sign of trouble goes into the server's
// silence, which lasts until the server is heard again or the capture ends, and is
// judged only then:
//
//   - The server was never heard, and dials failed: the address is unreachable.
//   - It went on answering on an older connection: it was not down. Failed dials
//     then mean that some clients cannot reach it.
//   - Dials failed, or it ended every connection with requests waiting: an outage,
//     which is only a note if the server said that it was stopping.
//   - Otherwise each lost request is just unanswered.
type outages struct {
	servers *servers
	losses  *losses
	past    []*silence                         // those that were outages
	stops   []*silence                         // and those that were clean, and short
	lost    *findings[netip.AddrPort, ignored] // by receiver
}

// reach is what a server's connections have shown.
type reach struct {
	lastHeard     mark
	open          int // connections
	spokeRemoting bool
	silence       *silence
	lastOutage    *silence
	turnedAway    dials // while it served others
}

// A silence is the trouble with one server since it was last heard.
type silence struct {
	server   *server
	began    time.Time
	before   mark // the server's last frame
	back     mark // its next one
	stop     mark // a sign that it stopped cleanly
	closed   int  // connections that it ended
	emptied  bool // and they were its last
	dials    dials
	requests []lostRequests
}

type dials struct {
	refused, timedOut int
	first, last       time.Time
	hosts             sample[netip.Addr]
}

// ignored is all that one peer left unanswered outside its outages.
type ignored struct {
	first lostRequests
	count int
	names sample[string]
}

// lostRequests are the unanswered requests of one name.
type lostRequests struct {
	name           string
	receiver       netip.AddrPort
	count, dropped int
	frame          int64
	peer           *peer
	byClient       bool
	why            string // about the first
}

func newOutages(s *servers, l *losses) *outages {
	return &outages{servers: s, losses: l, lost: newFindings[netip.AddrPort, ignored](l)}
}

func (d *dials) count() int { return d.refused + d.timedOut }

func (d *dials) add(other dials) {
	if d.count() == 0 || other.first.Before(d.first) {
		d.first = other.first
	}
	d.refused, d.timedOut, d.last = d.refused+other.refused, d.timedOut+other.timedOut, later(d.last, other.last)
	for _, host := range other.hosts.values {
		d.hosts.add(host)
	}
}

func (o *outages) troubled(address netip.AddrPort, t time.Time) *silence {
	v := o.servers.at(address)
	if s := v.silence; s != nil && s.dials.count() == 0 && len(s.requests) == 0 && v.open > 0 && t.Sub(s.began) > dyingTime {
		v.silence = nil // it had only closed an idle connection
	}
	if v.silence == nil {
		v.silence = &silence{server: v, began: t}
	}
	return v.silence
}

func (o *outages) dialFailed(e *capture.Event) {
	d := dials{timedOut: 1, first: e.Conn.Start, last: e.Time, hosts: sample[netip.Addr]{values: []netip.Addr{e.Conn.Client.Addr()}}}
	if e.Why == capture.Refused {
		d.refused, d.timedOut = 1, 0
	}
	o.troubled(e.Conn.Server, e.Conn.Start).dials.add(d)
}

func (o *outages) opened(e *capture.Event) {
	v := o.servers.at(e.Conn.Server)
	v.open++
	if e.Conn.Protocol == capture.Remoting {
		v.spokeRemoting = true
	} else { // it may be that no frame is heard on it
		o.heard(e)
	}
}

func (o *outages) closed(e *capture.Event) {
	v := o.servers.at(e.Conn.Server)
	if !e.FromClient && (e.Why == capture.Finished || e.Why == capture.Reset) {
		s := o.troubled(e.Conn.Server, e.Time)
		s.closed++
		s.emptied = s.emptied || v.open <= 1
	}
	v.open = max(v.open-1, 0)
}

func (o *outages) unanswered(e *capture.Event, p *peer) {
	if !traffic.Overdue(e) || p.stalledUntil.After(e.Request.Time) || !e.Dropped && !p.lastGap.Before(e.Request.Time) {
		return
	}
	r := lostRequests{
		name: traffic.RequestName(e.Request), receiver: e.Dst(), count: 1, frame: e.Request.Number, peer: p, byClient: !e.FromClient,
		why: fmt.Sprintf("%s when %s", display.Duration(e.Latency()), traffic.WhyUnanswered(e)),
	}
	if e.Dropped {
		r.dropped = 1
	}
	switch v := o.servers.at(e.Conn.Server); {
	case r.byClient && e.Dropped && e.Latency() < startTime: // a client may leave at any time
	case r.byClient:
		o.keep(r)
	case v.lastOutage != nil && e.Conn.Start.Before(v.lastOutage.began):
		v.lastOutage.lose(r) // its connection died unseen, with the server's host
	case e.Dropped || v.silence != nil || v.lastHeard.time.Before(e.Request.Time.Add(max(traffic.HoldOf(e.Request), dyingTime))):
		o.troubled(e.Conn.Server, e.Time).lose(r)
	default:
		o.keep(r)
	}
}

func (s *silence) lose(r lostRequests) {
	i := slices.IndexFunc(s.requests, func(known lostRequests) bool { return known.name == r.name })
	if i < 0 && len(s.requests) < maxLostKinds {
		s.requests = append(s.requests, r)
		return
	}
	if i < 0 {
		i = maxLostKinds - 1
		s.requests[i].name = "other requests"
	}
	s.requests[i].count += r.count
	s.requests[i].dropped += r.dropped
}

func (o *outages) keep(r lostRequests) {
	known, isNew := o.lost.about(r.receiver)
	if isNew {
		known.first = r
	}
	known.count += r.count
	known.names.add(r.name)
}

// heard takes a sign of life from a server.
func (o *outages) heard(e *capture.Event) {
	v := o.servers.at(e.Conn.Server)
	if s := v.silence; s != nil {
		isOld := e.Conn.Start.Before(s.began)
		if isOld && e.Time.Sub(s.began) < dyingTime {
			v.lastHeard = at(e)
			return
		}
		s.back = at(e)
		o.judge(s, !isOld && s.isOutage(e.Time))
	}
	v.lastHeard = at(e)
}

// isOutage reports whether the server is gone, if it has been silent until now.
func (s *silence) isOutage(now time.Time) bool {
	dropped := slices.ContainsFunc(s.requests, func(r lostRequests) bool { return r.dropped > 0 })
	if s.dials.count() > 0 {
		return s.server.lastHeard.isSet() || s.closed > 0 || s.dials.last.Sub(s.dials.first) > startTime
	}
	// One connection may be closed for its own sake, as for a frame that is too large.
	return dropped && s.emptied && (s.closed > 1 || now.Sub(s.began) > dyingTime)
}

func (o *outages) judge(s *silence, isOutage bool) {
	v := s.server
	v.silence, s.before, s.stop = nil, v.lastHeard, o.servers.stopSign(v, s.began)
	if v.stopIsOver(s.stop) {
		s.stop = mark{}
	}
	switch {
	case isOutage && v.isMember() && !s.before.isSet() && s.closed == 0: // the members of a group start one after another
	case isOutage:
		v.lastOutage = s
		if s.closed == 0 && s.before.isSet() && len(s.requests) > 0 {
			s.began = s.before.time // nothing marked the moment, as when a host loses power
		}
		o.remember(s)
	case s.stop.isSet():
	default:
		if v.lastHeard.isSet() && s.dials.count() > 0 {
			v.turnedAway.add(s.dials)
		}
		for _, r := range s.requests {
			o.keep(r)
		}
	}
}

func (o *outages) remember(s *silence) {
	list := &o.past
	if s.stop.isSet() && s.dials.last.Sub(s.began) <= restartTime {
		list = &o.stops
	}
	if len(*list) < maxCauses {
		*list = append(*list, s)
	} else if list == &o.past {
		o.losses.causes = true
	}
}

func (o *outages) finish(end time.Time) (causes []cause.Cause, notes []string) {
	for _, v := range o.servers.byAddress.all() {
		switch s := v.silence; {
		case s == nil:
		case s.dials.count() > 0 && !v.lastHeard.isSet() && s.closed == 0 && !o.servers.stopSign(v, s.began).isSet():
			causes = o.unreachable(causes, v, s.dials, "")
		default:
			o.judge(s, s.isOutage(end))
		}
		if v.turnedAway.count() > 1 {
			causes = o.unreachable(causes, v, v.turnedAway, " It answered on other connections meanwhile.")
		}
	}
	for _, s := range o.mergeVIPPorts(o.past) {
		if o.isRocketMQ(s.server) {
			causes = append(causes, o.down(s, end))
		}
	}
	for _, s := range o.mergeVIPPorts(o.stops) {
		notes = append(notes, o.stopNote(s))
	}
	for _, r := range o.lost.all() {
		causes = append(causes, r.cause())
	}
	return causes, notes
}

// wasDownDuring reports whether failed dials all came while a server's own were failing too.
func (v *server) wasDownDuring(d dials) bool {
	covers := func(s *silence) bool {
		return s != nil && (s.closed > 0 || s.before.isSet() || s == v.silence && v.lastHeard.isSet()) && s.dials.count() > 0 &&
			!d.first.Before(s.began.Add(-dyingTime)) && (!s.back.isSet() || d.last.Before(s.back.time))
	}
	return covers(v.silence) || covers(v.lastOutage)
}

// mergeVIPPorts counts what happened at a broker's VIP port with the same outage of its main port.
func (o *outages) mergeVIPPorts(list []*silence) (merged []*silence) {
	for _, s := range list {
		main := o.servers.main(s.server)
		i := slices.IndexFunc(list, func(m *silence) bool {
			return main != s.server && m.server == main &&
				(!m.back.isSet() || s.began.Before(m.back.time)) && (!s.back.isSet() || m.began.Before(s.back.time))
		})
		if i < 0 {
			merged = append(merged, s)
			continue
		}
		m := list[i]
		m.closed += s.closed
		if s.dials.count() > 0 {
			m.dials.add(s.dials)
		}
		for _, r := range s.requests {
			m.lose(r)
		}
	}
	return merged
}

// isRocketMQ tells a server's address from the others that a wide capture may have.
func (o *outages) isRocketMQ(v *server) bool {
	a, _ := o.servers.advertisement(v)
	usual := []uint16{nameServerPort, brokerPort, brokerPort - record.VIPBelow, record.DLedgerPort}
	return a.broker != "" || v.spokeRemoting || v.isProxy || slices.Contains(usual, v.address.Port())
}

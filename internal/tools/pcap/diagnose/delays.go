package diagnose

import (
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/ha"
)

// A peer is slow if it takes tooSlow once, which is when clients give up on a send, or
// takes slow on minSpells separate occasions. A cold JVM takes a second now and then.
const (
	slow, tooSlow = time.Second, 3 * time.Second
	minSpells     = 3
)

// delays finds servers that answer late, slaves that confirm late, and peers that stop reading.
type delays struct {
	servers *servers
	replies *table[netip.AddrPort, lateness]
	slaves  *findings[[2]netip.Addr, lateness]
	stalls  *findings[netip.AddrPort, stall]
}

type lateness struct {
	count, spells int
	until         time.Time // the end of the last late wait
	worst         time.Duration
	frames        []int64 // of the worst
	name          string
	peer          *peer
}

type stall struct {
	count    int
	longest  time.Duration
	ended    time.Time
	peer     *peer
	byClient bool
	frame    int64 // the last that reached it before
}

// A transfer is the oldest part of the log that a slave has not confirmed.
type transfer struct {
	sent mark
	end  int64
}

func newDelays(s *servers, l *losses) *delays {
	return &delays{
		servers: s, replies: newTable[netip.AddrPort, lateness](l, "slow servers"),
		slaves: newFindings[[2]netip.Addr, lateness](l), stalls: newFindings[netip.AddrPort, stall](l),
	}
}

func (l *lateness) add(from, to mark, name string, p *peer) {
	l.count++
	if from.time.After(l.until) {
		l.spells++
	}
	l.until = to.time
	if took := to.time.Sub(from.time); took > l.worst {
		l.worst, l.frames, l.name, l.peer = took, []int64{from.frame, to.frame}, name, p
	}
}

func (l *lateness) isCause() bool { return l.worst >= tooSlow || l.spells >= minSpells }

// isQuick reports whether a request is one that a healthy server answers at once.
func isQuick(e *capture.Event) bool {
	if e.Call != nil {
		return traffic.HoldOf(e) == 0
	}
	request := e.Frame
	switch request.Code {
	case protocol.Heartbeat, protocol.GetRouteInfoByTopic, protocol.QueryConsumerOffset, protocol.UpdateConsumerOffset, protocol.AckMessage,
		protocol.GetConsumerListByGroup, protocol.GetMaxOffset:
		return true
	}
	return movesMessages(request) && traffic.Hold(request) == 0
}

func (d *delays) replied(e *capture.Event, p *peer) {
	// A reply that says why it waited is a refusal, and a stall is a cause of its own.
	if e.Latency() < slow || e.FromClient || traffic.Failed(e) || p.stalledUntil.After(e.Request.Time) || !isQuick(e.Request) {
		return
	}
	d.replies.use(e.Conn.Server).add(at(e.Request), at(e), traffic.RequestName(e.Request), p)
}

func (d *delays) replicated(e *capture.Event, p *peer) {
	switch t := &p.transfer; {
	case e.HA.Kind == ha.Transfer && len(e.HA.Data) > 0 && !t.sent.isSet():
		*t = transfer{at(e), e.HA.Offset + int64(len(e.HA.Data))}
	case e.HA.Kind == ha.Report && t.sent.isSet():
		confirmed, waited := e.HA.Offset >= t.end, e.Time.Sub(t.sent.time)
		if waited >= slow && (confirmed || waited >= tooSlow) && !p.lossy {
			found, _ := d.slaves.about([2]netip.Addr{e.Conn.Client.Addr(), e.Conn.Server.Addr()})
			found.add(t.sent, at(e), "", p)
		}
		if confirmed {
			*t = transfer{}
		}
	}
}

func (d *delays) stalled(e *capture.Event, p *peer) {
	if e.Lasted < tooSlow || e.Conn.Protocol == capture.TLS || e.Conn.Protocol == capture.GRPC && !d.servers.at(e.Conn.Server).isProxy {
		return
	}
	p.stalledUntil = e.Time
	s, _ := d.stalls.about(e.Src())
	s.count++
	if e.Lasted > s.longest {
		s.longest, s.ended, s.peer, s.byClient, s.frame = e.Lasted, e.Time, p, e.FromClient, p.lastFrameTo(e.FromClient)
	}
}

func (d *delays) causes() (causes []cause.Cause) {
	for address, l := range d.replies.all() {
		if l.isCause() {
			causes = append(causes, with(cause.Slow(d.servers.name(d.servers.at(address))), l.count, l.frames,
				"It took a second or more over %s, on %s. The slowest was %s from %s, which took %s. Long polls are not counted.",
				display.Plural(l.count, "request"), display.Plural(l.spells, "occasion"), l.name, l.peer.name(), display.Duration(l.worst)))
		}
	}
	for _, l := range d.slaves.all() {
		if l.isCause() {
			causes = append(causes, with(cause.Lagging(l.peer.conn.Client.Addr().String(), l.peer.conn.Server.String()), l.spells, l.frames,
				"It left a part of the log unconfirmed for as long as %s.", display.Duration(l.worst)))
		}
	}
	for address, s := range d.stalls.all() {
		who := s.peer.name()
		if !s.byClient {
			who = d.servers.name(d.servers.at(address))
		}
		causes = append(causes, with(cause.Stalled(who), s.count, []int64{s.frame},
			"On connection c%d, %s kept its TCP window closed for %s from %s, so nothing could be sent to it.",
			s.peer.conn.ID, address, display.Duration(s.longest), clock(s.ended.Add(-s.longest))))
	}
	return causes
}

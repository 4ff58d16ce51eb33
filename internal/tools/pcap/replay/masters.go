package replay

import (
	"slices"
	"sort"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// A replay has one broker for each group of replicas. When the captured group changes its
// master, that broker stands for each master in turn: it gets the traffic of an address
// only while that address is the master, and the rest is the traffic of a slave.

// A tenure begins when a replica is first seen to be its group's master.
type tenure struct {
	addr  string
	event int64
	at    time.Time
}

// hasChangedRoles reports whether the capture lists one address as both master and slave.
func (s *script) hasChangedRoles(master *server) bool {
	slaves := s.findBroker(master.name, true)
	return slaves != nil && slices.ContainsFunc(master.addrs, func(addr string) bool { return slices.Contains(slaves.addrs, addr) })
}

// findTenures goes by who stored a send, and by each change in what a name server says.
// What a name server only repeats may be stale.
func (s *script) findTenures(master *server) (tenures []tenure) {
	said := map[*server]string{}
	for _, x := range s.exchanges {
		addr := ""
		if x.conn.server == master && isSend(x.code()) && x.succeeded() {
			addr = x.conn.mainAddr()
		}
		for _, group := range x.listedBrokers() {
			listed, before := goAddress(group.Addrs[body.MasterID]), said[x.conn.server]
			if group.BrokerName != master.name || listed == "" {
				continue
			}
			if len(tenures) == 0 || (before != "" && before != listed) {
				addr = listed
			}
			said[x.conn.server] = listed
		}
		if addr != "" && (len(tenures) == 0 || tenures[len(tenures)-1].addr != addr) {
			tenures = append(tenures, tenure{addr, x.first, x.began})
		}
	}
	return tenures
}

// followMasters gives to a group's slaves what its replicas did while they were not its master.
func (s *script) followMasters() {
	for _, master := range s.servers {
		if s.registers || !master.isMaster() || !s.hasChangedRoles(master) {
			continue
		}
		if tenures := s.findTenures(master); len(tenures) > 0 {
			s.followMaster(master, tenures)
		}
	}
}

func (s *script) followMaster(master *server, tenures []tenure) {
	tenureAt := func(event int64) int {
		return max(0, sort.Search(len(tenures), func(i int) bool { return tenures[i].event > event })-1)
	}
	slaves := s.findBroker(master.name, true)
	asSlave := map[*conn]*conn{}
	// beats holds the last heartbeat on each open connection.
	var beats []*exchange
	var all []*exchange
	current := 0
	for _, x := range s.exchanges {
		for ; current < tenureAt(x.first); current++ {
			all = append(all, handOver(beats, tenures[current], tenures[current+1])...)
			master.outages = append(master.outages, outage{event: tenures[current+1].event, at: tenures[current+1].at, failover: true})
		}
		all = append(all, x)
		c := x.conn
		if c.server != master {
			continue
		}
		if x.isHangUp() || x.beat != nil {
			beats = slices.DeleteFunc(beats, func(beat *exchange) bool { return beat.conn == c })
		}
		if x.beat != nil && !x.failed() {
			beat := *x
			beats = append(beats, &beat)
		}
		outlasted := x.mayWait() && tenureAt(x.last) != current
		if x.isHangUp() || (c.mainAddr() == tenures[current].addr && !outlasted) {
			continue
		}
		if asSlave[c] == nil {
			asSlave[c] = &conn{Conn: c.Conn, server: slaves, beats: map[string]string{}, aliases: map[string]bool{}}
		}
		x.conn = asSlave[c]
	}
	s.exchanges = all
}

// handOver returns the steps that give the replay's broker the new master's clients in
// place of the old one's. They are not in the capture, and have no verdicts.
func handOver(beats []*exchange, from, to tenure) (steps []*exchange) {
	step := func(c *conn) *exchange {
		return &exchange{conn: c, first: to.event, last: to.event, began: to.at, ended: to.at, staged: true}
	}
	for _, beat := range beats {
		if beat.conn.mainAddr() == from.addr {
			steps = append(steps, step(beat.conn))
		}
	}
	for _, beat := range beats {
		if beat.conn.mainAddr() == to.addr {
			again := step(beat.conn)
			again.request, again.beat = beat.request, beat.beat
			steps = append(steps, again)
		}
	}
	return steps
}

// wasAnsweredAsSlave reports whether a pull that found nothing was told to ask again at once,
// which is how a slave sends a consumer back to the master.
func (x *exchange) wasAnsweredAsSlave() bool {
	remark := string(x.reply.Frame.Remark)
	return x.answered(protocol.PullRetryImmediately) && (remark == "NO_MESSAGE_IN_QUEUE" || remark == "OFFSET_OVERFLOW_ONE")
}

// sharedWithSlaves covers the locks and offsets that a slave took for its group.
func (p *player) sharedWithSlaves(d mismatch) string {
	slaves := p.findBroker(d.conn.server.name, true)
	if slaves == nil || !d.conn.server.isBroker {
		return ""
	}
	for _, read := range d.reads {
		if (read.table != locks && read.table != offsets) || !d.isAbout(read.table) {
			continue
		}
		for _, c := range p.changes[subject{read.table, slaves, read.name}] {
			if c.by.first < d.last && d.concerns(read, c.onMaster(d.queue)) {
				return "a slave took " + c.by.String() + ", and the replay has no slaves"
			}
		}
	}
	return ""
}

// onMaster returns a slave's change as one to the master's queue, if that has the same id.
func (c change) onMaster(q *queue) change {
	if by := *c.by; q != nil && by.queue != nil && by.topic == q.topic && by.queue.id == q.id {
		by.queue = q
		c.by = &by
	}
	return c
}

// isAbout reports whether a reply gives what a table of locks or of offsets holds.
func (d mismatch) isAbout(t table) bool {
	switch d.code() {
	case protocol.LockBatchMQ:
		return t == locks && d.inBody()
	case protocol.QueryConsumerOffset:
		return t == offsets && (d.Path == "fields/offset" || d.Path == "code" && (d.captureLacks() || d.replayLacks()))
	case protocol.GetConsumeStats, protocol.GetAllConsumerOffset, protocol.GetBrokerConsumeStats:
		return t == offsets && progressPath.MatchString(d.Path)
	}
	return false
}

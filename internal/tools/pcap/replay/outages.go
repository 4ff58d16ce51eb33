package replay

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

// An outage is a moment at which a captured server stopped, died or gave way to another
// master. The replay's servers run throughout, so they keep what the captured one then
// lost: its place in the routes, its locks, and whatever it had not saved.
//
// The capture may hold only clients' traffic. Any of these shows an outage: a reply which
// says that the server is stopping, the server's end of every connection that it had, a
// failed dial, a broker's unregistration, a reply from another release, and a change of master.
type outage struct {
	event int64
	at    time.Time
	// resumed is when the server next answered on a new connection, or the capture's end.
	resumed  time.Time
	failover bool
}

// A failedDial is a connection that could not be made, after an event.
type failedDial struct {
	addr  netip.AddrPort
	event int64
	at    time.Time
}

// maxFailedDials limits those that a replay keeps. Later ones are not taken as signs of an outage.
const maxFailedDials = 1 << 16

// A release is the version that a server gave from some time on.
type release struct {
	version protocol.Version
	since   time.Time
}

// idleTime is a little less than the silence after which a running server closes a connection.
const idleTime = 110 * time.Second

// A lifetime is what a server did on one connection.
type lifetime struct {
	opened int64
	// served is the event of the last request that it answered, and firstReply the time of its first answer.
	served             int64
	firstReply, active time.Time
}

func (s *script) findOutages() {
	lives, byServer := map[*conn]*lifetime{}, map[*server][]*lifetime{}
	var drops []*exchange
	for _, x := range s.exchanges {
		b, life := x.conn.server, lives[x.conn]
		if life == nil {
			life = &lifetime{opened: x.first, active: x.began}
			lives[x.conn], byServer[b] = life, append(byServer[b], life)
		}
		if x.dropped && x.began.Sub(life.active) < idleTime {
			drops = append(drops, x)
		}
		if x.ended.After(life.active) {
			life.active = x.ended
		}
		if x.code() != 0 && x.reply != nil {
			life.served, life.firstReply = x.first, cmp.Or(life.firstReply, x.ended)
			s.noteOutageIn(x)
		}
	}
	// served holds, for each server, the last request that any of its first connections had answered.
	served := map[*server][]int64{}
	for b, list := range byServer {
		last := int64(0)
		for _, life := range list {
			last = max(last, life.served)
			served[b] = append(served[b], last)
		}
	}
	openedBefore := func(b *server, event int64) int {
		return sort.Search(len(byServer[b]), func(i int) bool { return byServer[b][i].opened > event })
	}
	// A server that goes on answering on an older connection was running all along.
	suspect := func(b *server, event int64, at time.Time) {
		if n := openedBefore(b, event); n == 0 || served[b][n-1] <= event {
			b.outages = append(b.outages, outage{event: event, at: at})
		}
	}
	for _, x := range drops {
		suspect(x.conn.server, x.first, x.began)
	}
	for _, dial := range s.failedDials {
		for _, b := range s.servers {
			if slices.Contains(b.addrs, dial.addr.String()) {
				suspect(b, dial.event, dial.at)
			}
		}
	}
	for _, b := range s.servers {
		slices.SortStableFunc(b.outages, func(a, b outage) int { return cmp.Compare(a.event, b.event) })
		for i := range b.outages {
			o := &b.outages[i]
			later := byServer[b][openedBefore(b, o.event):]
			o.resumed = s.ended
			if next := slices.IndexFunc(later, func(life *lifetime) bool { return life.served > 0 }); next >= 0 {
				o.resumed = later[next].firstReply
			}
		}
	}
}

// noteOutageIn finds an outage that a request or its reply tells of.
func (s *script) noteOutageIn(x *exchange) {
	b := x.conn.server
	if x.excuse != nil && x.excuse.cause == Outage {
		b.outages = append(b.outages, outage{event: x.last, at: x.ended})
	}
	if leaving := s.brokerAt(x.field("brokerAddr")); x.code() == protocol.UnregisterBroker && leaving != nil && !s.registers {
		leaving.outages = append(leaving.outages, outage{event: x.first, at: x.began})
	}
	// A reply that is passed on from a consumer has that consumer's version.
	if code := x.code(); code == protocol.GetConsumerRunningInfo || code == protocol.ConsumeMessageDirectly {
		return
	}
	if n := len(b.releases); n == 0 || b.releases[n-1].version != x.reply.Frame.Version {
		b.releases = append(b.releases, release{x.reply.Frame.Version, x.began})
		if n > 0 {
			b.outages = append(b.outages, outage{event: x.first - 1, at: x.began})
		}
	}
}

// lastOutage returns the server's latest one before an event, or nil.
func (s *server) lastOutage(before int64) *outage {
	if i := sort.Search(len(s.outages), func(i int) bool { return s.outages[i].event > before }); i > 0 {
		return &s.outages[i-1]
	}
	return nil
}

// wasDownBetween reports whether the server had an outage between two events.
func (s *server) wasDownBetween(from, to int64) bool {
	o := s.lastOutage(to)
	return o != nil && o.event >= from
}

// isDownNear reports whether the server had an outage within lag of a time.
func (s *server) isDownNear(at time.Time) bool {
	i := sort.Search(len(s.outages), func(i int) bool { return !s.outages[i].at.Before(at.Add(-lag)) })
	return i < len(s.outages) && s.outages[i].at.Before(at.Add(lag))
}

// releaseAt returns the version that the server had at a time.
func (s *server) releaseAt(at time.Time) protocol.Version {
	i := sort.Search(len(s.releases), func(i int) bool { return s.releases[i].since.After(at) })
	return s.releases[max(0, i-1)].version
}

var progressPath = regexp.MustCompile(`^body/(.*/)?(pullO|o)ffsetTable/[^/]+(/(\d+|consumerOffset|pullOffset|lastTimestamp))?$|^body/total(Inflight)?Diff$`)

// afterOutage covers what a broker may have lost in an outage, until it is told again.
func (p *player) afterOutage(d mismatch) string {
	b := d.conn.server
	o := b.lastOutage(d.first)
	if o == nil || !b.isBroker {
		return ""
	}
	for _, read := range d.reads {
		if read.table == offsets && d.isAbout(offsets) && p.mayHaveLostCommit(d, o) {
			return "the captured broker had restarted since the last commit, which it may not have saved"
		}
	}
	return ""
}

// mayHaveLostCommit reports whether an offset was last committed before an outage. A restart
// can only take it back. A new master may also have had commits of its own.
func (p *player) mayHaveLostCommit(d mismatch, o *outage) bool {
	if last := p.committed[d.commit()]; last != nil && last.first > o.event {
		return false
	}
	want, wantOK := protocol.ParseInt([]byte(d.Want))
	got, gotOK := protocol.ParseInt([]byte(d.Got))
	return o.failover || d.captureLacks() || strings.HasPrefix(d.Path, "body/total") || (d.Path != "code" && wantOK && gotOK && want < got)
}

// A lock is a group's on one queue.
type lock struct {
	server *server
	group  string
	queue  body.MessageQueue
}

// A grant is who was last given a lock in the capture, and at which event.
type grant struct {
	client string
	event  int64
}

// forgetLocks frees those that the captured broker forgot in an outage, and now grants to another client.
func (p *player) forgetLocks(x *exchange) error {
	if x.code() != protocol.LockBatchMQ || !x.succeeded() {
		return nil
	}
	var request body.LockRequest
	var reply body.LockReply
	_, _ = fastjson.Unmarshal(x.request.Frame.Body, &request), fastjson.Unmarshal(x.reply.Frame.Body, &reply)
	for _, queue := range reply.Granted {
		key := lock{x.conn.server, x.group, queue}
		before, held := p.grants[key]
		p.grants[key] = grant{request.ClientID, x.first}
		if !held || before.client == request.ClientID || !x.conn.server.wasDownBetween(before.event, x.first) {
			continue
		}
		if err := p.connect(x.conn); err != nil {
			return err
		}
		unlock := body.LockRequest{Group: x.group, ClientID: before.client, Queues: []body.MessageQueue{queue}}
		if _, err := (admin{p, x.conn.link}).call(protocol.UnlockBatchMQ, nil, fastjson.Marshal(&unlock)); err != nil {
			return fmt.Errorf("free a lock on the stand-in for %s: %w", x.conn.server, err)
		}
	}
	return nil
}

// byStoringRelease explains the differences in a frame's records that another release had
// stored before the broker was replaced, as that release's. compareAs compares the frame again.
func (s *server) byStoringRelease(want *protocol.Frame, views []message.View, differences []compare.Difference, compareAs func(*protocol.Frame) []compare.Difference) {
	if len(s.releases) < 2 {
		return
	}
	as := map[protocol.Version][]compare.Difference{}
	for i, view := range views {
		prefix := fmt.Sprintf("body/%d/", i)
		// A message that has waited was first stored when it was sent.
		for _, at := range []time.Time{time.UnixMilli(view.StoreTime()).Add(-s.ahead), s.sentAt(view)} {
			then := *want
			then.Version = s.releaseAt(at)
			if then.Version == want.Version || at.IsZero() {
				continue
			}
			if _, tried := as[then.Version]; !tried {
				as[then.Version] = compareAs(&then) // The comparer takes the release from the frame.
			}
			for j, d := range as[then.Version] {
				if j < len(differences) && differences[j].Path == d.Path && strings.HasPrefix(d.Path, prefix) && !isExplained(differences[j]) {
					differences[j] = d
				}
			}
		}
	}
}

// sentAt returns when a record's message was first sent, if that is in the capture.
func (s *server) sentAt(v message.View) time.Time {
	return cmp.Or(s.sent[string(v.Properties().Get(message.PropUniqKey))], s.sent[checksum(v.Body())])
}

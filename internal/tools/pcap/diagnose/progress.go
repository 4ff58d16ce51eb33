package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

const (
	// maxHeld limits the deliveries that are remembered in all queues, and maxHeldInQueue those of one.
	// A hang is always on a queue's oldest, so the later ones matter only to a consumer that is far behind.
	maxHeld, maxHeldInQueue = 1 << 16, 1 << 11
	// resetTime is how long clients may take to follow a reset, during which offsets jump for a reason.
	resetTime = time.Minute
	// unknown stands for an offset that the capture has not shown.
	unknown = -1
)

// progress follows each group through each queue: how far it was served, and what it
// commits. The rules on those figures are in hangs.go and skips.go.
type progress struct {
	servers *servers
	losses  *losses
	queues  *table[queueKey, position]
	resets  *table[string, time.Time] // by group
	held    int
	hangs   *findings[queueKey, hang]
	jumps   *findings[jumpKey, jump]
}

type queueKey struct {
	store        storeID
	group, topic string
	queue        int64
}

// A position is a group's place in one queue.
type position struct {
	known  bool  // the offsets below have been set to unknown
	served int64 // the offset up to which the group has been given the queue
	// servedBy is the reply that said so, and pulled the last pull or its reply.
	servedBy, pulled mark
	reader           *peer // who got that reply; nil if the offset came from a query
	stored           int64 // the broker's last word on the group's offset
	commit           commit
	// behind is the frame since which the group has been served beyond its present commit.
	behind mark
	held   []delivery // those at or after the commit, in order
}

// A commit is one offset, for as long as one client goes on stating it.
type commit struct {
	offset      int64
	implied     bool // by a pull that has nothing to commit yet
	isFirst     bool // in the capture
	first, last mark
	count       int
	peer        *peer
}

type delivery struct {
	offset, logOffset int64
	from              int64 // where its pull began
	reply             mark
	label             label
}

func newProgress(s *servers, l *losses) *progress {
	g := &progress{
		servers: s, losses: l, queues: &table[queueKey, position]{}, resets: newTable[string, time.Time](l, "resets of offsets"),
		hangs: newFindings[queueKey, hang](l), jumps: newFindings[jumpKey, jump](l),
	}
	g.queues.forget = func(old *position) {
		g.held -= len(old.held)
		l.forgot("queues of groups")
	}
	return g
}

// of returns the queue that a request is about.
func (g *progress) of(request *capture.Event) (queueKey, *position) {
	f := request.Frame
	key := queueKey{g.servers.storeOf(request.Conn.Server), text(f, "consumerGroup"), text(f, "topic"), traffic.Number(f, "queueId")}
	q := g.queues.use(key)
	if !q.known {
		q.known, q.served, q.stored, q.commit.offset = true, unknown, unknown, unknown
	}
	return key, q
}

func (g *progress) reset(e *capture.Event) {
	*g.resets.use(cmp.Or(text(e.Frame, "group"), text(e.Frame, "destGroup"), text(e.Frame, "groupName"))) = e.Time
}

// wasReset reports whether a group's offsets were reset since a little before t.
func (g *progress) wasReset(group string, t time.Time) bool {
	reset := g.resets.peek(group)
	return reset != nil && t.Sub(*reset) < resetTime
}

func (g *progress) pull(e *capture.Event, p *peer) {
	key, q := g.of(e)
	flags := traffic.Number(e.Frame, "sysFlag")
	if flags&(header.PullCommits|header.PullSubscribes) == header.PullSubscribes { // a pull consumer, which may never send a heartbeat
		p.everStyles[ownOffsets] = true
	}
	from, offset := traffic.Number(e.Frame, "queueOffset"), traffic.Number(e.Frame, "commitOffset")
	q.pulled, p.lastPull = at(e), e.Time
	if q.served != unknown && from > q.served {
		if p.styles[key.group] == sharedPush {
			g.skipped(e, p, key, q, from)
		}
		q.served, q.servedBy = from, at(e)
	}
	switch {
	case flags&header.PullCommits != 0:
		g.committed(e, p, key, q, offset, false)
	case p.styles[key.group] == sharedPush && offset <= 0 && q.commit.offset <= 0:
		g.committed(e, p, key, q, 0, true)
	}
}

func (g *progress) update(e *capture.Event, p *peer) {
	key, q := g.of(e)
	g.committed(e, p, key, q, traffic.Number(e.Frame, "commitOffset"), false)
}

func (g *progress) committed(e *capture.Event, p *peer, key queueKey, q *position, offset int64, implied bool) {
	if offset < 0 {
		return
	}
	if q.served != unknown && offset > q.served {
		g.skipped(e, p, key, q, offset)
		q.served, q.servedBy = offset, at(e)
	}
	if c := &q.commit; c.offset != offset || c.peer != p {
		g.movedOn(key, q, e, offset)
		*c = commit{offset: offset, implied: implied, isFirst: c.offset == unknown || c.implied, first: at(e), peer: p}
		q.behind = mark{}
		if q.served > offset {
			q.behind = at(e)
		}
		done, _ := slices.BinarySearchFunc(q.held, offset, byOffset)
		g.release(q, 0, done)
	}
	q.commit.implied = q.commit.implied && implied
	q.commit.last = at(e)
	q.commit.count++
	g.checkHang(key, q)
}

func byOffset(d delivery, offset int64) int { return cmp.Compare(d.offset, offset) }

// release forgets a range of a queue's deliveries, and gives back an array that is mostly empty.
func (g *progress) release(q *position, from, to int) {
	const spare = 8
	g.held -= to - from
	q.held = slices.Delete(q.held, from, to)
	if cap(q.held) > 4*len(q.held)+spare {
		q.held = append([]delivery(nil), q.held...)
	}
}

func (g *progress) pulled(e *capture.Event, p *peer) {
	next, ok := protocol.ParseInt(traffic.Field(e.Frame, "nextBeginOffset"))
	key, q := g.of(e.Request)
	q.pulled = at(e)
	if !ok || traffic.Failed(e) && e.Frame.Code != protocol.PullOffsetMoved {
		// A consumer commits past what its own filter dropped only after a pull that works.
		q.behind = mark{}
		g.release(q, 0, len(q.held))
		return
	}
	if e.Frame.Code == protocol.PullOffsetMoved {
		g.moved(e, p, key, q, next)
		q.served, q.servedBy, q.commit = next, at(e), commit{offset: unknown}
		g.release(q, 0, len(q.held))
		return
	}
	if next >= q.served {
		q.served, q.servedBy, q.reader = next, at(e), p
	}
	if next > q.commit.offset && !q.behind.isSet() {
		q.behind = at(e)
	}
	if traffic.Number(e.Frame, "suggestWhichBrokerId") != 0 {
		q.served = unknown // the next pulls go to a slave, whose traffic the capture may lack
	}
	if p.styles[key.group] != ownOffsets {
		g.hold(e, q)
	}
}

func (g *progress) hold(e *capture.Event, q *position) {
	from := traffic.Number(e.Request.Frame, "queueOffset")
	for m := range traffic.Messages(e) {
		if m.Record == nil {
			break
		}
		offset := m.Record.QueueOffset()
		if n := len(q.held); n > 0 && offset <= q.held[n-1].offset { // the queue is being read again
			earlier, _ := slices.BinarySearchFunc(q.held, offset, byOffset)
			g.release(q, earlier, n)
		}
		if len(q.held) < maxHeldInQueue {
			q.held = append(q.held, delivery{offset, m.Record.LogOffset(), from, at(e), labelOf(m.Properties)})
			g.held++
		}
	}
	if g.held > maxHeld {
		g.shed()
	}
}

// shed makes room by keeping only the oldest delivery of each queue.
func (g *progress) shed() {
	for _, q := range g.queues.all() {
		g.release(q, min(len(q.held), 1), len(q.held))
	}
}

func (g *progress) queried(e *capture.Event, p *peer) {
	offset, ok := protocol.ParseInt(traffic.Field(e.Frame, "offset"))
	if !ok || e.Frame.Code != protocol.Success {
		return
	}
	key, q := g.of(e.Request)
	g.checkRewound(e, p, key, q, offset)
	q.stored = offset
	// A member on another host may have read on meanwhile.
	if offset > q.served {
		q.served, q.servedBy, q.reader = offset, at(e), nil
	}
}

// keysAt returns the keys of a message that a group was given and has not committed.
func (g *progress) keysAt(group string, logOffset int64) string {
	for key, q := range g.queues.all() {
		if key.group != group {
			continue
		}
		if i := slices.IndexFunc(q.held, func(d delivery) bool { return d.logOffset == logOffset }); i >= 0 {
			return q.held[i].label.keys
		}
	}
	return ""
}

func (g *progress) causes() (causes []cause.Cause) {
	causes = g.hangCauses()
	for key, j := range g.jumps.all() {
		if key.direction != pastUnread || !j.peer.onlyOwnOffsets() {
			causes = append(causes, j.cause(key))
		}
	}
	return causes
}

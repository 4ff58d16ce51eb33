package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/header"
)

// A player plays a script's steps, one at a time.
type player struct {
	*script
	ctx      context.Context
	opts     Options
	clusters []*standalone.Cluster
	result   Result

	started time.Time
	// now is the captured time of the current step, in Unix nanoseconds.
	now atomic.Int64
	// touched is when the replay last made a change that a server may still be working on.
	touched map[subject]time.Time
	// settling is how long to wait for that work, and patience for a server to
	// notice a connection's end or to make a request. Each wait in vain shortens
	// the next, so that a capture full of differences does not crawl.
	settling, patience time.Duration
	// diverged holds the first change to a subject that only one side made.
	diverged map[subject]*exchange
	// told holds the facts that the replay's servers have been given so far.
	told map[fact]bool
	// unclaimed holds servers' requests that no captured one has matched yet.
	unclaimed map[*conn][]heard
	// relayed holds the topics that the replay's brokers have been given something to move to.
	relayed       map[subject]bool
	halves        map[halfKey]*half
	memberChanges map[subject][]memberChange
	// checked holds the copies of half messages whose checks have been compared.
	checked map[logPlace]bool
	// unresumed is the last request to check a transaction again that was not sent.
	unresumed *exchange
	unsigned  bool
	// committed holds each group's last commit to a queue.
	committed map[fact]*exchange
	grants    map[lock]grant
	timers    map[subject][]timer
	// doubted holds the changes that the captured servers may not have made.
	doubted map[subject][]change
	// lastHeard holds each broker's last word to a name server.
	lastHeard map[fact]*exchange
	// reconfigured is the last change to a name server's settings, made at reconfiguredAt.
	reconfigured   *exchange
	reconfiguredAt time.Time
}

const leastPatience = 20 * time.Millisecond

func newPlayer(ctx context.Context, s *script, opts Options) *player {
	return &player{
		script: s, ctx: ctx, opts: opts, settling: cmp.Or(opts.Settle, opts.Timeout/4), patience: opts.Timeout / 4,
		touched: map[subject]time.Time{}, diverged: map[subject]*exchange{}, told: map[fact]bool{}, unclaimed: map[*conn][]heard{},
		relayed: map[subject]bool{}, halves: map[halfKey]*half{}, committed: map[fact]*exchange{}, grants: map[lock]grant{},
		doubted: map[subject][]change{}, lastHeard: map[fact]*exchange{}, timers: map[subject][]timer{}, checked: map[logPlace]bool{},
		memberChanges: map[subject][]memberChange{},
	}
}

func (p *player) close() error {
	for _, c := range p.conns {
		if c.link != nil {
			c.link.hangUp(0)
		}
	}
	var errs []error
	for _, cluster := range p.clusters {
		errs = append(errs, cluster.Close())
	}
	return errors.Join(errs...)
}

func (p *player) play() error {
	p.started = time.Now()
	for i := range p.steps {
		step := &p.steps[i]
		if p.opts.Pace {
			p.sleep(time.Until(p.started.Add(step.at().Sub(p.began))))
		}
		p.now.Store(step.at().UnixNano())
		if err := errors.Join(p.take(step), p.ctx.Err()); err != nil {
			return err
		}
		if p.opts.Progress != nil {
			p.opts.Progress(i+1, len(p.steps))
		}
	}
	for _, c := range p.conns {
		if c.link != nil {
			p.fence(c)
			p.reportUnclaimed(c, p.ended.Add(time.Nanosecond))
		}
	}
	return p.ctx.Err()
}

func (p *player) sleep(d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-p.ctx.Done():
	}
}

func (p *player) take(step *step) error {
	x := step.x
	if x.isHangUp() {
		p.hangUp(x)
		return nil
	}
	if reason := p.whySkip(x); reason != "" {
		if step.finish {
			p.report(x, Outcome{Verdict: Skipped, Reason: reason})
		}
		return nil
	}
	if x.fromServer() {
		p.expect(x)
		return nil
	}
	if x.excuse != nil && (x.skip != "" || !x.excuse.sent && x.excuse.reply == nil) {
		if step.finish {
			p.report(x, Outcome{})
		}
		return nil
	}
	if step.begin {
		if err := p.begin(x); err != nil {
			return err
		}
	}
	if step.finish && x.flight != nil {
		return p.finish(step)
	}
	return nil
}

func (p *player) whySkip(x *exchange) string {
	switch s := x.conn.server; {
	case s.isSlave, isBetweenGoddards(x.code()):
		return "traffic of slaves"
	case s.isController:
		return "traffic of controllers"
	case x.skip != "" && x.excuse == nil:
		return x.skip
	case isRegistration(x.code()) && !p.registers:
		return "the captured brokers' own registrations"
	case s.addr == "":
		return fmt.Sprintf("traffic of %s, for which no address was given", s)
	case x.leadsElsewhere():
		return "requests that could make a server dial an address from the capture"
	case x.request.Kind == capture.Partial:
		return "requests of which the capture has only a part"
	}
	return ""
}

// report gives an exchange its outcome, unless its excuse has decided that.
func (p *player) report(x *exchange, o Outcome) {
	if x.staged {
		return
	}
	o.Request, o.Reply, o.Server, o.order = x.request, x.reply, x.conn.server.String(), x.first
	if e := x.excuse; e != nil && o.Verdict != Skipped {
		o.Verdict, o.Cause, o.Reason, o.Reply = NotComparable, e.cause, e.reason, cmp.Or(x.reply, e.reply)
	}
	if o.Verdict == Same {
		o.Got = nil
	}
	p.result.Outcomes = append(p.result.Outcomes, o)
}

func (p *player) begin(x *exchange) error {
	if reason := p.unknownMessage(x); reason != "" {
		// Its offset would name another message here.
		p.report(x, Outcome{Verdict: NotComparable, Cause: EarlierState, Reason: reason})
		p.diverge(x)
		return nil
	}
	if err := errors.Join(p.createAppeared(x), p.forgetLocks(x), p.awaitRelayed(x)); err != nil {
		return err
	}
	p.awaitSettings(x)
	p.startTimers(x)
	p.tick(x)
	if clock := x.conn.server.rewriter.clocks[x.topic]; clock != nil && x.stored != nil {
		p.sleep(clock.spacing(x))
	}
	if err := p.send(x, p.holds(x), true); err != nil {
		return err
	}
	if (x.mayWait() && (x.reply == nil || x.last > x.first+1)) || x.flight.request.IsOneWay() {
		p.fence(x.conn)
	}
	return nil
}

// awaitSettings gives a broker the time that the captured one had to notice a name server's
// new settings, before it registers a change.
func (p *player) awaitSettings(x *exchange) {
	if x.code() == protocol.UpdateNamesrvConfig && x.succeeded() {
		p.reconfigured, p.reconfiguredAt = x, time.Now()
	}
	if p.reconfigured != nil && x.conn.server.isBroker && slices.ContainsFunc(x.writes, func(c change) bool { return c.table == routes }) {
		p.sleep(time.Until(p.reconfiguredAt.Add(min(x.began.Sub(p.reconfigured.began), lag))))
	}
}

// tick lets the broker's clock move on before a request that needs it to, since a replay can
// make many requests in one millisecond. A broker knows an ordered pop by its time, and a
// message that is younger than a millisecond has no age.
func (p *player) tick(x *exchange) {
	isOrderedPop := x.code() == protocol.PopMessage && x.field("order") == "true"
	if (isOrderedPop || x.code() == protocol.QueryConsumeTimeSpan) && x.answered(protocol.Success) {
		p.sleep(time.Millisecond)
	}
}

// holds says whether the replay's server may hold a long poll. Unless the pace
// is kept, one that will only run out is answered at once.
func (p *player) holds(x *exchange) bool {
	if x.excuse != nil || x.queue != nil && (x.queue.stalled || p.unseenMessages(x) != "") {
		return false
	}
	if !isPull(x.code()) && x.answered(protocol.Success) && !p.opts.Pace {
		// A notification that ran out is a success too.
		return p.hasAllOf(x) && x.reply.Frame.Fields.Get("hasMsg") != "false"
	}
	return x.reply == nil || x.answered(protocol.Success) || p.opts.Pace
}

func (p *player) send(x *exchange, hold, commit bool) error {
	if err := p.connect(x.conn); err != nil {
		return err
	}
	request := x.conn.server.rewriter.request(x)
	if flag, ok := number(request, "sysFlag"); ok && isPull(request.Code) {
		if !hold {
			flag &^= header.PullMayWait
		}
		if !commit {
			flag &^= header.PullCommits
		}
		request.Fields = request.Fields.With("sysFlag", strconv.FormatInt(flag, 10))
	} else if x.mayWait() && !hold {
		request.Fields = request.Fields.With("pollTime", "0")
	}
	if request.Code == protocol.EndTransaction {
		p.nameHalf(x, request)
	}
	// Only a reply tells that a request has taken effect, and these always have one to give.
	if len(x.writes) > 0 && request.Code != protocol.EndTransaction {
		request.Flag &^= protocol.FlagOneWay
	}
	if acl.IsSigned(request) {
		p.sign(request)
	}
	if x.flight = x.conn.link.send(request); x.queue != nil {
		x.flight.played = x.queue.played
	}
	return nil
}

func (p *player) sign(request *protocol.Frame) {
	if p.opts.Credentials != nil {
		p.opts.Credentials.Sign(request)
		return
	}
	if acl.Strip(request); !p.unsigned {
		p.unsigned = true
		p.note("signed requests are sent unsigned, since no credentials were given")
	}
}

// await returns the replay's half of an exchange.
func (p *player) await(x *exchange) compare.Half {
	limit, f := p.opts.Timeout, x.flight
	switch {
	case x.reply == nil && (x.mayWait() || f.request.IsOneWay() || x.leavesOpen()):
		limit = 0
	case x.reply == nil && !x.request.Frame.IsOneWay() && len(x.writes) == 0:
		limit = p.patience
	case x.mayWait():
		limit += min(holdTime(f.request), time.Minute)
	}
	reply := f.wait(limit)
	if reply.frame != nil && x.takesFromQueues() {
		reply.frame = byQueue(x.code(), reply.frame)
	}
	return compare.Half{Request: f.request, Reply: reply.frame, Closed: reply.frame == nil && f.link.isClosed(), Began: f.began, Ended: reply.at}
}

// holdTime is how long a request lets the broker hold it.
func holdTime(request *protocol.Frame) time.Duration {
	millis, _ := number(request, "pollTime")
	if flag, _ := number(request, "sysFlag"); isPull(request.Code) && flag&header.PullMayWait != 0 {
		millis, _ = number(request, "suspendTimeoutMillis")
	}
	return time.Duration(min(max(millis, 0), time.Hour.Milliseconds())) * time.Millisecond
}

// noteChanges follows what the replay's servers have been through.
func (p *player) noteChanges(x *exchange) {
	for _, c := range x.writes {
		if c.table == members {
			p.memberChanges[c.subject] = append(p.memberChanges[c.subject], memberChange{x.began, time.Now()})
		}
		if c.relays() {
			p.relayed[c.subject] = true
		}
		// Goddard's queues have a message before its send is answered, unless the send asks not to wait.
		if c.isBackground() && (c.table != messages || c.relays() || p.opts.isExternal() || x.skipsWaiting()) {
			for _, row := range c.rows() {
				p.touched[row] = time.Now()
			}
		}
	}
	p.noteFacts(x)
	p.noteDoubt(x)
}

// diverge notes that only one side made a request's changes.
func (p *player) diverge(x *exchange) {
	changes := x.writes
	if x.failed() {
		// What it would have changed.
		attempt := *x
		attempt.writes, attempt.conn = nil, &conn{Conn: x.conn.Conn, server: x.conn.server, beats: map[string]string{}}
		attempt.findWrites()
		changes = attempt.writes
	}
	for _, c := range changes {
		for _, row := range c.rows() {
			if p.diverged[row] == nil {
				p.diverged[row] = x
			}
		}
	}
}

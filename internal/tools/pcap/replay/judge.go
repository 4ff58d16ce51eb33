package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/header"
)

// finish takes the reply to a request, and judges it.
func (p *player) finish(step *step) error {
	x, s := step.x, step.x.conn.server
	defer func() { x.flight = nil }()
	got, err := p.popAgain(x, p.await(x))
	if err != nil {
		return err
	}
	p.noteHalf(x, got.Reply)
	done := got.Reply != nil && !compare.IsError(got.Reply)
	if x.stored != nil && done {
		x.queue.advance(x.stored)
	}
	s.rewriter.learn(x, got)
	defer s.rewriter.noteTimerTopic(x, got.Reply)
	if got.Reply != nil && done == x.failed() && !isPull(x.code()) {
		defer p.diverge(x)
	}
	defer p.noteChanges(x)

	switch unseen := p.unseenMessages(x); {
	case x.reply == nil:
		if x.stored != nil {
			// This shows the comparer when the message was stored, and its key.
			got.Reply, got.Closed = nil, false
			s.comparer.Replies(p.captured(step, got), got)
		}
		p.report(x, Outcome{Verdict: Sent})
		return nil
	case x.excuse != nil:
		p.report(x, Outcome{Got: got.Reply})
		return nil
	case x.reply.Kind == capture.Partial:
		p.report(x, Outcome{Verdict: NotComparable, Cause: EarlierState, Reason: "the capture has only a part of the reply", Got: got.Reply})
		return nil
	case unseen != "":
		p.report(x, Outcome{Verdict: NotComparable, Cause: EarlierState, Reason: unseen, Got: got.Reply})
		return nil
	}
	outcome, got, err := p.settle(step, got)
	if err != nil {
		return err
	}
	// A reply that is set aside would teach the comparer false pairs.
	if outcome.Verdict == Same || outcome.Verdict == Explained || x.stored != nil {
		want := p.captured(step, got)
		if x.code() == protocol.QueryMessage && want.Reply != nil {
			// The last message in the index may be another on each side.
			want.Reply.Fields = slices.DeleteFunc(want.Reply.Fields, func(f protocol.Field) bool { return string(f.Key) == "indexLastUpdatePhyoffset" })
		}
		s.comparer.Replies(want, got)
		if clock := s.rewriter.clocks[x.topic]; clock != nil && got.Reply != nil {
			clock.learnRecords(x, got.Reply)
		}
	}
	if outcome.Verdict != Same && x.queue != nil && x.answered(protocol.Success) && isEmptyPoll(got.Reply) {
		x.queue.stalled = true
	}
	if outcome.Verdict == Different && p.lacksRelayed(x, got.Reply) {
		x.queue.stalled = true
	}
	if outcome.Reason == overtakenReason {
		x.queue.overtaken = true
	}
	// The two groups now have other messages in flight.
	if x.code() == protocol.PopMessage && outcome.Verdict == NotComparable {
		p.diverge(x)
	}
	p.report(x, outcome)
	return nil
}

// captured returns the capture's half of an exchange, in the replay's terms.
func (p *player) captured(step *step, got compare.Half) compare.Half {
	x, s := step.x, step.x.conn.server
	half := compare.Half{Request: x.request.Frame, Began: step.since.Add(s.ahead), Ended: x.ended.Add(s.ahead)}
	if x.reply != nil {
		half.Reply = s.rewriter.reply(x, got.Reply)
		if x.wasSlowToConfirm() && got.Reply != nil && got.Reply.Code == protocol.Success {
			half.Reply.Code = protocol.Success // which lets the other values be compared
		}
	} else if x.stored != nil {
		half.Ended = half.Ended.Add(lag)
	}
	return half
}

func (p *player) judge(step *step, got compare.Half) Outcome {
	x, want := step.x, p.captured(step, got)
	differences := x.conn.server.comparer.Try(want, got)
	x.conn.server.byStoringRelease(want.Reply, records(x.code(), want.Reply), differences, func(as *protocol.Frame) []compare.Difference {
		then := want
		then.Reply = as
		return x.conn.server.comparer.Try(then, got)
	})
	if code := x.reply.Frame.Code; code != want.Reply.Code {
		differences = append(differences, compare.Difference{Path: "code", Want: formatInt(int64(code)), Got: formatInt(int64(got.Reply.Code))})
	}
	return verdict(got.Reply, differences, func(d compare.Difference) (Cause, string) { return p.findCause(x, got.Reply, d) })
}

// isExplained leaves out a feature that Goddard refuses: whoever captured it uses it.
func isExplained(d compare.Difference) bool {
	return d.Class != compare.Unexplained && d.Class != compare.Refused
}

func verdict(got *protocol.Frame, differences []compare.Difference, findCause func(compare.Difference) (Cause, string)) Outcome {
	o := Outcome{Verdict: Same, Got: got, Differences: differences}
	if len(differences) > 0 {
		o.Verdict = Explained
	}
	var setAside []int
	for i, d := range differences {
		if isExplained(d) {
			continue
		}
		cause, reason := findCause(d)
		if cause == "" {
			o.Verdict = Different
			continue
		}
		if setAside = append(setAside, i); o.Verdict == Explained {
			o.Verdict, o.Cause, o.Reason = NotComparable, cause, reason
		}
	}
	if o.Verdict == Different {
		o.Cause, o.Reason = "", ""
		for _, i := range slices.Backward(setAside) {
			o.Differences = slices.Delete(o.Differences, i, i+1)
		}
	}
	return o
}

func isEmptyPoll(reply *protocol.Frame) bool {
	return reply != nil && (reply.Code == protocol.PullNotFound || reply.Code == protocol.PollingTimeout)
}

// settle judges a reply. If that differs and the server may only be behind, it
// asks again, provided that asking changes nothing.
func (p *player) settle(step *step, got compare.Half) (Outcome, compare.Half, error) {
	x := step.x
	if early := x.answeredEarly(got); early != nil && !step.begin {
		return Outcome{Verdict: Different, Got: got.Reply, Differences: []compare.Difference{*early}}, got, nil
	}
	outcome := p.judge(step, got)
	if got.Reply == nil || !x.isRepeatable() {
		return outcome, got, nil
	}
	askAgain := func() error {
		if err := p.send(x, false, false); err != nil {
			return err
		}
		again := p.await(x)
		if next := p.judge(step, again); next.Verdict != Different || outcome.Verdict == Different {
			outcome, got = next, again
		}
		return nil
	}
	// The captured poll was woken later than this one, or this one was not held.
	stale := !step.begin && x.queue != nil && (!x.answered(protocol.Success) || got.Reply.Code != protocol.Success || x.queue.played > x.flight.played+1)
	for reached := int64(-1); outcome.Verdict == Different && !stale; {
		// A broker may end a pull at an old message that is not in memory.
		next, _ := number(got.Reply, "nextBeginOffset")
		if next <= reached || !x.wasCutShort(got.Reply) {
			break
		}
		reached = next
		p.readOnward(x, got.Request, next)
		if err := askAgain(); err != nil || got.Reply == nil {
			return outcome, got, err
		}
	}
	deadline, waited := p.settledBy(x, got), false
	for pause := time.Millisecond; outcome.Verdict == Different || (stale && outcome.Verdict == NotComparable); stale = false {
		if !stale {
			if !time.Now().Before(deadline) || p.ctx.Err() != nil {
				break
			}
			p.sleep(pause)
			pause, waited = min(2*pause, 200*time.Millisecond), true
		}
		if err := askAgain(); err != nil {
			return outcome, got, err
		}
	}
	if waited && outcome.Verdict == Different {
		shorten(&p.settling)
	}
	return outcome, got, nil
}

func (x *exchange) wasCutShort(got *protocol.Frame) bool {
	return isPull(x.code()) && got.Code == protocol.Success && len(records(x.code(), got)) < len(records(x.code(), x.reply.Frame))
}

// readOnward has the broker bring the messages from an offset into memory.
func (p *player) readOnward(x *exchange, pull *protocol.Frame, offset int64) {
	onward := edit(pull)
	onward.number("queueOffset", func(int64) int64 { return offset })
	onward.number("sysFlag", func(flag int64) int64 { return flag &^ (header.PullMayWait | header.PullCommits) })
	if acl.IsSigned(onward.Frame) {
		p.sign(onward.Frame)
	}
	x.flight.link.send(onward.Frame).wait(p.opts.Timeout)
}

// isRepeatable reports whether a request may be made twice.
func (x *exchange) isRepeatable() bool {
	return isPull(x.code()) || (len(x.reads) > 0 && len(x.writes) == 0 && !x.failedChange())
}

// failedChange reports whether a request that failed would change something if it did not.
func (x *exchange) failedChange() bool {
	code := x.code()
	return x.failed() && (code == protocol.AckMessage || code == protocol.ChangeMessageInvisibleTime || isSend(code) || code == protocol.UpdateConsumerOffset || code == protocol.LockBatchMQ || code == protocol.RegisterBroker ||
		code == protocol.PopMessage || code == protocol.InvokeBrokerToResetOffset)
}

// settledBy returns when the replay's server must have what a request reads.
func (p *player) settledBy(x *exchange, got compare.Half) (deadline time.Time) {
	for _, about := range x.reads {
		for _, row := range about.rows() {
			if at := p.touched[row].Add(p.settling); at.After(deadline) {
				deadline = at
			}
		}
	}
	// A message that the broker stores by itself, after a delay, may take as long as it did.
	if q := x.queue; q != nil && isPull(x.code()) && !q.stalled && x.answered(protocol.Success) && p.findsNothingYet(x, got.Reply) && !p.hasDiverged(x) {
		if offset, _ := number(x.request.Frame, "queueOffset"); !q.covers(offset, offset+1) {
			return time.Now().Add(p.relayTime(x))
		}
	}
	if p.relaysTo(x) && p.lacksRelayed(x, got.Reply) {
		return time.Now().Add(p.relayTime(x))
	}
	return deadline
}

// findsNothingYet reports whether a pull found its queue empty, or lacks a topic that the
// broker creates when it first relays a message there.
func (p *player) findsNothingYet(x *exchange, got *protocol.Frame) bool {
	return isEmptyPoll(got) || (got.Code == protocol.TopicNotExist && p.relaysTo(x))
}

// answeredEarly finds a server that does not hold a long poll.
func (x *exchange) answeredEarly(got compare.Half) *compare.Difference {
	want, took := min(x.ended.Sub(x.began), holdTime(got.Request)), got.Ended.Sub(got.Began)
	if !isEmptyPoll(got.Reply) || took >= want/2 || want < 100*time.Millisecond {
		return nil
	}
	return &compare.Difference{
		Path: "held", Want: fmt.Sprint(want.Round(time.Millisecond)), Got: fmt.Sprint(took.Round(time.Millisecond)),
		Note: "a long poll was answered before its time, with nothing",
	}
}

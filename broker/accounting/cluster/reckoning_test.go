package cluster

// The reckoning holds all that the clients were told against the log that has survived.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol/message"
)

// drainLimit is how long the consumers may take to finish, once the cluster is whole.
const drainLimit = 150 * time.Second

func (a *actor) reckon() {
	a.logf("THE RECKONING BEGINS")
	a.calm = true
	a.reopenAll()
	close(a.reckoning)
	a.sleep(callTimeout + time.Second) // until every send has its fate
	a.audit()
}

// awaitDeliveries waits until every message in the log has reached its queue and its groups.
func (a *actor) awaitDeliveries() {
	a.followLog()
	a.checkSurvivors()
	limit := drainLimit
	if slices.ContainsFunc(a.groups, func(g *group) bool { return g.sdk == pushConsumer }) {
		limit += renewedFor
	}
	a.within(limit, "a message is not accounted for", func() string {
		a.sleep(time.Second)
		a.followLog()
		return a.findDebt()
	})
}

// audit makes every check. It may be repeated after more sends.
func (a *actor) audit() {
	a.awaitDeliveries()
	a.within(10*time.Second, "the queues do not agree", a.compareQueues)
	a.within(10*time.Second, "the tables do not agree", a.compareTables)
	a.checkTables()
	a.checkSurvivors()
	a.checkArrivals()
	a.checkPulls()
	a.checkSkips()
}

func (e entry) stored() time.Time { return time.UnixMilli(e.storeTime) }

// checkSurvivors wants the log to hold what was acknowledged and what was shown.
func (a *actor) checkSurvivors() {
	a.checkPublished()
	byPosition := map[int64]entry{}
	for _, e := range a.log {
		byPosition[e.position] = e
	}
	for _, m := range a.messages {
		if m.storedBy == "" || byPosition[m.logOffset].sent == m {
			continue
		}
		if m.fate == acknowledged && !a.mayBeLost(m.storedBy, m.span) {
			a.failf("an acknowledged message is lost: %s stored %v at log offset %d, at %s s", m.storedBy, m, m.logOffset, a.stamp(m.began))
		}
	}
	for position, seen := range a.shown {
		e := byPosition[position]
		if seen.at.topic == "" {
			e.at.topic = ""
		}
		if e != seen.entry && position < a.logEnd {
			a.failf("a message that was shown is lost: %s showed %v at %s s, and the log has %v", seen.by, seen.entry, a.stamp(seen.when), e)
		}
	}
	for _, m := range a.messages {
		if m.storedBy != "" && byPosition[m.logOffset].sent != m {
			a.checkCutIsReported(m)
		}
	}
}

// checkCutIsReported is for a message that a broker had in its log, and has no more.
func (a *actor) checkCutIsReported(m *sent) {
	broker := a.brokers[slices.IndexFunc(a.brokers, func(b *machine) bool { return b.name == m.storedBy })]
	if broker.forgot.After(m.began) {
		return
	}
	a.count("messages that were cut from a log")
	_, cuts, _ := a.logged()
	if !slices.ContainsFunc(cuts, func(line logLine) bool { return line.from == broker && !line.at.Before(m.began) }) {
		a.failf("a cut is not reported: %v had %v at log offset %d", broker, m, m.logOffset)
	}
}

// checkArrivals wants each record where it was meant to be, and no sooner.
func (a *actor) checkArrivals() {
	ends := map[queueName]int64{}
	for _, e := range a.log {
		if e.sent == nil || isWaitingRoom(e.at.topic) {
			continue
		}
		mayRestart := strings.HasSuffix(e.at.topic, scratchTopic) || strings.HasPrefix(e.at.topic, retryPrefix+"search")
		switch {
		case e.at.offset != ends[e.at.queueName] && (e.at.offset != 0 || !mayRestart):
			a.failf("the log has %v, where the queue ended at %d", e, ends[e.at.queueName])
		case e.fate == refused:
			a.failf("a refused message appears: %v", e)
		case e.half && e.outcome != message.Committed:
			a.failf("a message that was not committed appears: %v", e)
		case a.isRecalled(e.sent) && !a.mayMissRecall(e.sent):
			a.failf("a recalled message appears: %v", e)
		case e.stored().Before(e.began.Add(e.delay - a.skew - 2*time.Millisecond)): // the broker counts in milliseconds
			a.failf("%v is %v early", e, e.began.Add(e.delay).Sub(e.stored()))
		case e.at.topic != e.topic && !strings.HasPrefix(e.at.topic, "%"):
			a.failf("%v was meant for topic %s", e, e.topic)
		}
		ends[e.at.queueName] = e.at.offset + 1
	}
}

// mayMissRecall is for a limit that docs/features.md states: a message that rolls when it
// is already overdue can be parted from its recall by the next failover.
func (a *actor) mayMissRecall(m *sent) bool {
	elections, _, _ := a.logged()
	return slices.ContainsFunc(a.log, func(e entry) bool {
		rolledLate := e.sent == m && e.at.topic == message.TimerTopic && e.stored().After(m.began.Add(m.delay-a.skew-time.Second))
		return rolledLate && slices.ContainsFunc(elections, func(next election) bool { return next.at.After(e.stored().Add(-a.skew)) })
	})
}

// findDebt describes a message that has yet to reach its queue, or one of its groups.
// Whatever is in the log is owed, whether or not its producer heard that it was stored.
func (a *actor) findDebt() string {
	copies := map[*sent][]entry{}
	for _, e := range a.log {
		copies[e.sent] = append(copies[e.sent], e)
	}
	for _, m := range a.messages {
		if len(copies[m]) == 0 || a.mayBeDeleted(m) {
			continue
		}
		arrivals := slices.DeleteFunc(slices.Clone(copies[m]), func(e entry) bool { return e.at.topic != m.topic })
		withdrawn := m.fate == refused || m.outcome == message.RolledBack || m.recall != nil && time.Since(m.began) > m.delay+a.skew+2*time.Second
		if len(arrivals) == 0 && !withdrawn {
			return fmt.Sprintf("%v still waits", copies[m][0])
		}
		for _, g := range a.groups {
			if len(arrivals) > 0 && g.wants(m) {
				if debt := a.debtTo(g, arrivals, copies[m]); debt != "" {
					return debt
				}
			}
		}
	}
	return ""
}

// debtTo describes what a group is still owed of one message.
func (a *actor) debtTo(g *group, arrivals, copies []entry) string {
	m := arrivals[0].sent
	settled := g.consumed[m] || g.excused[m] ||
		slices.ContainsFunc(copies, func(e entry) bool { return e.at.topic == deadLetterPrefix+g.name }) ||
		slices.ContainsFunc(g.sendBacks[m], func(r answer) bool { return a.mayBeLost(r.from, r.span) })
	for _, e := range arrivals {
		maySkip, againAfter := g.dues(e)
		// If the reply to a pop is lost, the message comes as a retry.
		given := func(c entry) bool { return !g.handed[c.position].Before(againAfter) }
		if !given(e) && (g.style != popping || !slices.ContainsFunc(copies, given)) {
			return fmt.Sprintf("group %s was reset at %s s, and has not been given %v since", g.name, a.stamp(againAfter), e)
		}
		settled = settled || maySkip
	}
	if !settled {
		return fmt.Sprintf("group %s has not consumed %v", g.name, arrivals[0])
	}
	return ""
}

// checkPulls finds a consumer that passed over a message, even if a later reset or
// failover happened to bring the group back to it.
func (a *actor) checkPulls() {
	for _, e := range a.log {
		if e.sent == nil || e.at.topic != e.topic || e.topic == scratchTopic {
			continue
		}
		for _, g := range a.groups {
			i := slices.IndexFunc(g.pulls, func(p position) bool { return p.queueName == e.at.queueName && p.offset > e.at.offset })
			if i < 0 || !g.wants(e.sent) {
				continue
			}
			passed, handed := g.pulls[i].when, g.firstHanded[e.position]
			if maySkip, _ := g.dues(e); !maySkip && (handed.IsZero() || handed.After(passed)) {
				a.failf("group %s passed over %v at %s s", g.name, e, a.stamp(passed))
			}
		}
	}
}

// checkSkips wants the brokers to report only skips that the operator chose.
func (a *actor) checkSkips() {
	_, _, skips := a.logged()
	for _, line := range skips {
		// A group that is new to a topic chooses its start. If it has begun on another
		// broker, the next master takes the offset that it brings for that choice.
		chooses := slices.ContainsFunc(a.groups, func(g *group) bool {
			return g.name == line.attributes["group"] && !g.startsAtEnd(line.attributes["topic"])
		})
		// The operator has messages expire once they are consumed, whether or not that is committed.
		reason := line.attributes["reason"]
		if reason != "deleted" && reason != "reset" && (reason != "start" || !chooses) && (reason != "expired" || a.keptFrom == 0) {
			a.failf("nobody chose a skip that %v logged at %s s: %s", line.from, a.stamp(line.at), line.text)
		}
	}
}

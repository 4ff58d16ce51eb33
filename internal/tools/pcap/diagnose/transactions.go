package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// One "unknown" is what a check should get while the local transaction runs. A group is
// a cause if a transaction stays open through minChecks, or if minOpen stay open through
// one check each and the group settles none, since brokers check only once or twice a minute.
const (
	minChecks, minOpen = 2, 3
	// answerTime is how long a producer may take over a check.
	answerTime = 3 * time.Second
)

// transactions follows the transactions that a broker checks, and the outcomes of all.
type transactions struct {
	open      *table[string, checked] // by the message's unique key
	decisive  *table[string, bool]    // the groups that have answered a check with an outcome
	outcomes  *table[string, outcome]
	conflicts *findings[string, conflict] // by group
}

type checked struct {
	group           string
	label           label
	first, last     mark // checks
	answer          int64
	checks, unknown int
	earlier         int // checks before the capture
	peer            *peer
}

type outcome struct {
	state message.SysFlag
	frame int64
}

type conflict struct {
	count         int
	id            string
	first, second outcome
	peer          *peer
}

func newTransactions(l *losses) *transactions {
	return &transactions{
		open: newTable[string, checked](l, "open transactions"), decisive: newTable[string, bool](l, "producer groups"),
		outcomes:  &table[string, outcome]{}, // a contradiction follows soon
		conflicts: newFindings[string, conflict](l),
	}
}

func (t *transactions) checked(e *capture.Event, p *peer) {
	c := t.check(e, p, text(e.Frame, "msgId"))
	if c == nil || c.checks > 1 {
		return
	}
	for m := range traffic.Messages(e) {
		c.group, c.label.keys = traffic.Clip(m.Properties.Get("PGROUP")), labelOf(m.Properties).keys
		times, _ := protocol.ParseInt(m.Properties.Get("TRANSACTION_CHECK_TIMES"))
		c.earlier = int(min(max(times-1, 0), 1<<20))
	}
}

// check counts a check of a transaction, and returns nil if that has ended.
func (t *transactions) check(e *capture.Event, p *peer, id string) *checked {
	if id == "" || t.outcomes.peek(id) != nil {
		return nil
	}
	c := t.open.use(id)
	if c.checks == 0 {
		c.first, c.label.id = at(e), id
	}
	c.checks++
	c.last, c.peer = at(e), p
	return c
}

func (t *transactions) ended(e *capture.Event, p *peer) {
	state, answersCheck := message.SysFlag(traffic.Number(e.Frame, "commitOrRollback")), text(e.Frame, "fromTransactionCheck") == "true"
	t.end(e, p, text(e.Frame, "msgId"), text(e.Frame, "producerGroup"), state, answersCheck)
}

func (t *transactions) end(e *capture.Event, p *peer, id, group string, state message.SysFlag, answersCheck bool) {
	now := outcome{state, e.Number}
	c := t.open.peek(id)
	if now.state != message.Committed && now.state != message.RolledBack {
		if c != nil && answersCheck {
			c.unknown++
			c.answer = e.Number
		}
		return
	}
	if c != nil {
		*t.decisive.use(c.group) = true
		t.open.remove(id)
	}
	if id == "" {
		return
	}
	switch first := t.outcomes.use(id); {
	case first.frame == 0:
		*first = now
	case first.state != now.state:
		found, isNew := t.conflicts.about(group)
		if isNew {
			*found = conflict{id: id, first: *first, second: now, peer: p}
		}
		found.count++
	}
}

// undecided is one group's transactions that were checked in vain.
type undecided struct {
	open            []*checked
	unknown, silent int // checks
	stuck           bool
	clients         sample[*peer]
}

func (t *transactions) causes(end time.Time) (causes []cause.Cause) {
	groups := map[string]*undecided{}
	for _, c := range t.open.all() {
		silent := max(c.checks-c.unknown, 0)
		if c.answer < c.last.frame && end.Sub(c.last.time) < answerTime {
			silent = max(silent-1, 0)
		}
		if c.unknown+silent == 0 {
			continue
		}
		if groups[c.group] == nil {
			groups[c.group] = &undecided{}
		}
		u := groups[c.group]
		u.open, u.unknown, u.silent = append(u.open, c), u.unknown+c.unknown, u.silent+silent
		u.stuck = u.stuck || c.earlier+c.unknown+silent >= minChecks
		u.clients.add(c.peer)
	}
	for group, u := range groups {
		if u.stuck || len(u.open) >= minOpen && t.decisive.peek(group) == nil {
			causes = append(causes, u.cause(group))
		}
	}
	names := map[message.SysFlag]string{message.Committed: "committed", message.RolledBack: "rolled back"}
	for group, c := range t.conflicts.all() {
		causes = append(causes, with(cause.Contradicted(display.Word(group)), c.count, []int64{c.first.frame, c.second.frame},
			"The message %s was %s in #%d, and %s %s it in #%d.",
			display.Word(c.id), names[c.first.state], c.first.frame, c.peer.name(), names[c.second.state], c.second.frame))
	}
	return causes
}

func (u *undecided) cause(group string) cause.Cause {
	slices.SortFunc(u.open, func(a, b *checked) int { return int(a.first.frame - b.first.frame) })
	var answers, examples []string
	if u.unknown > 0 {
		answers = append(answers, fmt.Sprintf(`answered %s with "unknown"`, display.Plural(u.unknown, "check")))
	}
	if u.silent > 0 {
		answers = append(answers, "did not answer "+display.Plural(u.silent, "check"))
	}
	for _, c := range u.open[:min(len(u.open), maxNamed)] {
		examples = append(examples, c.label.String())
	}
	if rest := len(u.open) - maxNamed; rest > 0 {
		examples = append(examples, fmt.Sprintf("%d more", rest))
	}
	return with(cause.Undecided(display.Word(group)), u.unknown+u.silent, []int64{u.open[0].first.frame, u.open[0].answer},
		"%s %s. The capture ends with %s: %s.", u.clients.list((*peer).name), join(answers), display.Plural(len(u.open), "open transaction"), join(examples))
}

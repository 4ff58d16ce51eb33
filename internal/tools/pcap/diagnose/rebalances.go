package diagnose

import (
	"net/netip"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
)

const (
	// shortStay is less than any member stays in a rolling restart.
	shortStay = 30 * time.Second
	// minShortStays in a row, with no more than settled between two, are a rebalance without end.
	minShortStays = 4
	settled       = 2 * time.Minute
	// maxListed limits the members of all rosters together.
	maxListed = 1 << 16
)

// rebalances compares each list of a group's members with the one before. A deployment
// changes the list many times too, so it counts only members that leave soon after they came.
type rebalances struct {
	rosters *table[rosterKey, roster]
	listed  int
	found   *findings[string, churn] // by group
}

type rosterKey struct {
	group  string
	server netip.AddrPort // brokers learn of a change at different times
}

type roster struct {
	joined map[string]mark // the zero mark for a member of the first list
	churn  churn
}

// A churn is a run of short stays.
type churn struct {
	first, last mark
	stays       int
	examples    [2]string // the ids of the first and the last to leave
}

func newRebalances(l *losses) *rebalances {
	r := &rebalances{rosters: &table[rosterKey, roster]{}, found: newFindings[string, churn](l)}
	r.rosters.forget = func(old *roster) {
		r.listed -= len(old.joined)
		l.forgot("members of groups")
	}
	return r
}

func (r *rebalances) list(e *capture.Event, ids []string) {
	if len(ids) == 0 || len(ids) > maxListed {
		return
	}
	group := text(e.Request.Frame, "consumerGroup")
	known := r.rosters.use(rosterKey{group, e.Conn.Server})
	joined := make(map[string]mark, len(ids))
	for _, id := range ids {
		id = traffic.Clip(id)
		since, stays := known.joined[id]
		if !stays && known.joined != nil {
			since = at(e)
		}
		joined[id] = since
	}
	// Members that come together and go together are one change.
	var left string
	for id, since := range known.joined {
		if _, stays := joined[id]; !stays && since.isSet() && e.Time.Sub(since.time) < shortStay && (left == "" || id < left) {
			left = id
		}
	}
	if left != "" {
		r.left(e, group, known, left)
	}
	r.listed += len(joined) - len(known.joined)
	known.joined = joined
	for r.listed > maxListed {
		r.rosters.evict()
	}
}

func (r *rebalances) left(e *capture.Event, group string, known *roster, id string) {
	c := &known.churn
	if c.stays == 0 || e.Time.Sub(c.last.time) > settled {
		*c = churn{first: known.joined[id], examples: [2]string{id}}
	}
	c.stays++
	c.last, c.examples[1] = at(e), id
	if c.stays >= minShortStays {
		if worst, _ := r.found.about(group); c.stays > worst.stays {
			*worst = *c
		}
	}
}

func (r *rebalances) causes() (causes []cause.Cause) {
	for group, c := range r.found.all() {
		who := "It was " + display.Word(c.examples[0]) + " both first and last."
		if c.examples[0] != c.examples[1] {
			who = "The first was " + display.Word(c.examples[0]) + ", and the last " + display.Word(c.examples[1]) + "."
		}
		causes = append(causes, with(cause.Rebalancing(display.Word(group)), c.stays, []int64{c.first.frame, c.last.frame},
			"In %s, the broker's lists of members show %d times that a member joined and soon left. %s",
			display.Duration(c.last.time.Sub(c.first.time)), c.stays, who))
	}
	return causes
}

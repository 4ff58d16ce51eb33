package diagnose

import (
	"fmt"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

const (
	// transferTime is how long after a leader's offer its successor's victory counts as a handover.
	transferTime = 10 * time.Second
	// electionTime is how long members may vote without a result. Java's can wait 7 s between rounds.
	electionTime = 15 * time.Second
)

// elections follows who leads each DLedger group.
//
// Only a leader sends heartbeats and pushes, so the first of a higher term shows who has won it.
// The group has had no leader since a follower last accepted one from the leader before. That is a
// cause unless that leader had offered the lead to the winner. The first election in a capture
// that shows no earlier leader is how every group starts, and only a note.
type elections struct {
	losses *losses
	groups *table[string, leadership]
	causes []cause.Cause
	notes  []string
}

// leadership is what is known of one group.
type leadership struct {
	leader string // "" until one is seen
	term   int64
	led    mark // when it was last accepted
	// deposed says that the leader has stood for election since. Java's can win the same term again.
	deposed bool

	// Since the leader was last accepted:
	firstVote, lastVote mark
	candidates          sample[string]
	votedTerm           int64

	offer     mark // the last transfer in this term
	successor string
}

func newElections(l *losses) *elections {
	return &elections{losses: l, groups: newTable[string, leadership](l, "DLedger groups")}
}

func isFromLeader(request *capture.Event) bool {
	return request.Frame.Code == dledger.SendHeartbeat || request.Frame.Code == dledger.PushEntries
}

func (el *elections) request(e *capture.Event) {
	d := e.DLedger
	name, sender := traffic.Clip(d.Group), traffic.Clip(d.Leader)
	switch g := el.groups.use(name); {
	case e.Frame.Code == dledger.RequestVote:
		if !g.firstVote.isSet() {
			g.firstVote = at(e)
		}
		g.lastVote, g.votedTerm = at(e), max(g.votedTerm, d.Term)
		g.deposed = g.deposed || sender == g.leader && d.Term >= g.term
		if len(g.candidates.values) <= maxNamed {
			g.candidates.add(sender)
		}
	case e.Frame.Code == dledger.TransferLeadership:
		g.offer, g.successor = at(e), traffic.Clip(d.Successor)
	case !isFromLeader(e) || sender == "":
	case g.leader == "", d.Term > g.term, d.Term == g.term && g.deposed:
		el.won(display.Word(name), g, sender, e)
		*g = leadership{leader: sender, term: d.Term, led: at(e)}
	}
}

func (el *elections) reply(e *capture.Event) {
	asked := e.Request.DLedger
	if e.DLedger.Code != dledger.OK || !isFromLeader(e.Request) {
		return
	}
	if g := el.groups.peek(traffic.Clip(asked.Group)); g != nil && asked.Term == g.term && !g.deposed {
		g.led = at(e)
		g.firstVote, g.candidates, g.votedTerm = mark{}, sample[string]{}, 0
	}
}

// won takes the first request of a new leader.
func (el *elections) won(group string, g *leadership, winner string, e *capture.Event) {
	isHandover := winner == g.successor && e.Time.Sub(g.offer.time) <= transferTime
	winner, term := display.Word(winner), e.DLedger.Term
	switch {
	case isHandover:
		el.note("DLedger group %s handed the lead to %s, for term %d, in %s (see #%d, #%d)",
			group, winner, term, display.Duration(e.Time.Sub(g.offer.time)), g.offer.frame, e.Number)
	case g.leader == "" && g.firstVote.isSet():
		el.note("DLedger group %s elected %s in term %d, %s after the first vote in the capture (see #%d, #%d)",
			group, winner, term, display.Duration(e.Time.Sub(g.firstVote.time)), g.firstVote.frame, e.Number)
	case g.leader == "":
	case len(el.causes) == maxCauses:
		el.losses.causes = true
	default:
		c := cause.Elected(group, winner, term, display.Duration(e.Time.Sub(g.led.time)))
		el.causes = append(el.causes, with(c, 1, []int64{g.led.frame, g.firstVote.frame, e.Number},
			"%s%s %s first acted as the leader at %s (#%d).", g.lastLed(), g.voting(), winner, clock(e.Time), e.Number))
	}
}

func (el *elections) note(format string, args ...any) {
	if len(el.notes) < maxCauses {
		el.notes = append(el.notes, fmt.Sprintf(format, args...))
	}
}

func (g *leadership) lastLed() string {
	if g.leader == "" {
		return "The capture has no heartbeat from a leader."
	}
	return fmt.Sprintf("%s led in term %d, and was last followed at %s (#%d).", display.Word(g.leader), g.term, clock(g.led.time), g.led.frame)
}

func (g *leadership) voting() string {
	if !g.firstVote.isSet() {
		return ""
	}
	return fmt.Sprintf(" From %s (#%d), %s asked for votes, up to term %d.",
		clock(g.firstVote.time), g.firstVote.frame, g.candidates.list(display.Word), g.votedTerm)
}

// isOver reports whether a push is of a term that has ended.
func (el *elections) isOver(push *dledger.Push) bool {
	g := el.groups.peek(traffic.Clip(push.Group))
	return g != nil && push.Term < g.term
}

func (el *elections) finish() (causes []cause.Cause, notes []string) {
	causes = el.causes
	for name, g := range el.groups.all() {
		if !g.firstVote.isSet() || g.lastVote.time.Sub(g.firstVote.time) < electionTime {
			continue
		}
		since := g.firstVote
		if g.led.isSet() {
			since = g.led
		}
		c := cause.Leaderless(display.Word(name), display.Duration(g.lastVote.time.Sub(since.time)))
		causes = append(causes, with(c, 1, []int64{g.led.frame, g.firstVote.frame, g.lastVote.frame},
			"%s%s Nobody had won by %s (#%d).", g.lastLed(), g.voting(), clock(g.lastVote.time), g.lastVote.frame))
	}
	return causes, el.notes
}

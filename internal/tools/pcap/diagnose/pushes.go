package diagnose

import (
	"time"

	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

// A follower keeps refusing if it refuses minRefusedPushes in one term, over at least refusingTime,
// with no pause of refusalPause and without taking an entry. A healthy one refuses a few as it joins.
const (
	minRefusedPushes           = 3
	refusingTime, refusalPause = 5 * time.Second, 30 * time.Second
)

// pushes finds the followers in DLedger groups that keep refusing their leader's pushes.
type pushes struct {
	runs  *table[memberID, refusedRun]
	found *findings[memberID, refusedRun] // the longest run of each
}

type memberID struct{ group, id string }

// A refusedRun is the refusals of one follower since it last took an entry.
type refusedRun struct {
	leader      string
	term        int64
	first, last mark
	count       int
	answers     sample[dledger.Code]
	types       sample[dledger.PushType]
}

func newPushes(l *losses) *pushes {
	return &pushes{runs: newTable[memberID, refusedRun](l, "DLedger members"), found: newFindings[memberID, refusedRun](l)}
}

func (ps *pushes) reply(e *capture.Event) {
	push := traffic.Push(e.Request)
	if push == nil {
		return
	}
	follower := memberID{traffic.Clip(push.Group), traffic.Clip(push.To)}
	if !traffic.Failed(e) {
		if push.Type == dledger.Append {
			ps.runs.remove(follower)
		}
		return
	}
	run := ps.runs.use(follower)
	if run.count == 0 || run.term != push.Term || e.Time.Sub(run.last.time) >= refusalPause {
		*run = refusedRun{leader: traffic.Clip(push.Leader), term: push.Term, first: at(e)}
	}
	run.count, run.last = run.count+1, at(e)
	run.answers.add(e.DLedger.Code)
	run.types.add(push.Type)
	if run.count < minRefusedPushes || run.last.time.Sub(run.first.time) < refusingTime {
		return
	}
	if longest, _ := ps.found.about(follower); run.count > longest.count {
		*longest = *run
	}
}

func (ps *pushes) causes() (causes []cause.Cause) {
	for follower, run := range ps.found.all() {
		causes = append(causes, with(cause.RefusingFollower(display.Word(follower.id), display.Word(follower.group)), run.count,
			[]int64{run.first.frame, run.last.frame},
			"Between %s and %s it answered %s from %s, the leader of term %d, with %s, and took no entry.",
			clock(run.first.time), clock(run.last.time), run.types.list(func(t dledger.PushType) string { return string(t) }),
			display.Word(run.leader), run.term, run.answers.list(dledger.Code.String)))
	}
	return causes
}

package replay

import (
	"cmp"
	"slices"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
)

// A Verdict is what came of one request.
type Verdict string

// The verdicts.
const (
	Same Verdict = "same"
	// Explained has only differences that package compare knows.
	Explained Verdict = "explained"
	Different Verdict = "different"
	// NotComparable has a [Cause].
	NotComparable Verdict = "not comparable"
	// Sent is a request that has no reply in the capture.
	Sent    Verdict = "sent, with no reply to compare"
	Skipped Verdict = "skipped"
)

// A Cause is why a reply is not comparable.
type Cause string

// The causes.
const (
	// EarlierState is anything that a server knew and the capture does not show.
	EarlierState Cause = "earlier state"
	// Race is a reply that the captured server gave while its state was changing.
	Race Cause = "race"
	// Layout is a slave, a role or a setting that a replay does not reproduce.
	Layout Cause = "cluster layout"
	// Outage is a stop, a restart or a death of a captured server, or what it lost by one.
	Outage Cause = "outage"
	// Access is access control, which a replay runs without.
	Access Cause = "access control"
	// Load is a captured server that was too busy, or whose disk was slow or full.
	Load Cause = "load"
	// Pace is a reply that needed time to pass.
	Pace Cause = "pace"
	// Consequence follows from an earlier request that only one side carried out.
	Consequence Cause = "consequence"
)

// An Outcome is what came of one request, a client's or a server's.
type Outcome struct {
	Verdict Verdict
	// Cause is set if the verdict is NotComparable. Reason gives the particulars
	// of that or of a skip, and is safe in a terminal.
	Cause  Cause
	Reason string
	// Server names the captured server, and is safe in a terminal.
	Server string
	// Request and Reply are as captured. Reply is nil if there was none. Request
	// is nil for a request that only the replay's server made.
	Request, Reply *capture.Event
	// Got is the replay's reply, or its server's request. It is nil if there was
	// none, or if the verdict is Same.
	Got *protocol.Frame
	// Differences are the explained ones too. In them the captured offsets and
	// times have been moved to the replay's.
	Differences []compare.Difference

	order int64
}

// isFinding reports whether an outcome says something about the captured replies. A refusal
// does: a capture of nothing else needs no second try, as one that began too late would.
func (o Outcome) isFinding() bool {
	return o.Verdict == Same || o.Verdict == Explained || o.Verdict == Different || o.Cause == Outage || o.Cause == Access || o.Cause == Load
}

// Name is that of the request.
func (o *Outcome) Name() string {
	if o.Request == nil {
		return o.Got.Name()
	}
	return o.Request.Frame.Name()
}

// A Result is what came of a replay.
type Result struct {
	// Outcomes are in the capture's order.
	Outcomes []Outcome
	// Notes say which servers stood for which, and what was made beforehand. They
	// are safe in a terminal.
	Notes []string
}

// Count returns how many outcomes have a verdict.
func (r *Result) Count(v Verdict) (n int) {
	for i := range r.Outcomes {
		if r.Outcomes[i].Verdict == v {
			n++
		}
	}
	return n
}

func (r *Result) sort() {
	slices.SortStableFunc(r.Outcomes, func(a, b Outcome) int { return cmp.Compare(a.order, b.order) })
}

package page

import (
	"strings"

	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
)

// maxOutcomes limits the outcomes of each verdict that a page lists.
const maxOutcomes = 1000

// Replay is how the capture's replies compared with those of a replay.
type Replay struct {
	Counts   map[Verdict]int `json:"counts"`
	Outcomes []Outcome       `json:"outcomes"` // the replies that were not the same
}

// Verdict is how one reply compared.
type Verdict string

// The verdicts.
const (
	Same          Verdict = "same"
	Different     Verdict = "different"
	Explained     Verdict = "explained"
	NotComparable Verdict = "not comparable"
)

// Outcome is the comparison of the replies to one request.
type Outcome struct {
	Frame   int64        `json:"frame"` // the request's Event.Number
	Name    string       `json:"name"`  // the request's
	Verdict Verdict      `json:"verdict"`
	Reason  string       `json:"reason"`
	Fields  []Difference `json:"fields"`
	Reply   string       `json:"reply"` // what the replay was answered, as text
}

// Difference is one field that differs.
type Difference struct {
	Field    string `json:"field"`
	Captured string `json:"captured"`
	Replayed string `json:"replayed"`
}

// masked returns a copy that may be shown.
func (r *Replay) masked(p *inspect.Printer) *Replay {
	if r == nil {
		return nil
	}
	show := func(name, value string) string {
		value = string(p.Value([]byte(strings.TrimRight(name, `"]`)), []byte(value)))
		if len(value) > clip {
			value = value[:clip] + "…"
		}
		return logging.Printable(value)
	}
	shown, listed := &Replay{Counts: r.Counts}, map[Verdict]int{}
	for _, o := range r.Outcomes {
		if listed[o.Verdict]++; listed[o.Verdict] > maxOutcomes {
			continue
		}
		fields := make([]Difference, len(o.Fields))
		for i, d := range o.Fields {
			fields[i] = Difference{show("", d.Field), show(d.Field, d.Captured), show(d.Field, d.Replayed)}
		}
		o.Fields, o.Reason, o.Reply = fields, show("", o.Reason), show("", o.Reply)
		shown.Outcomes = append(shown.Outcomes, o)
	}
	return shown
}

package inspect

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/goddard-mq/goddard/internal/logging"
	"github.com/goddard-mq/goddard/internal/tools/cause"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/diagnose"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/display"
	"github.com/goddard-mq/goddard/internal/tools/pcap/internal/traffic"
	"github.com/goddard-mq/goddard/protocol"
)

// Limits on a summary's tables. What is beyond them is counted as "other".
const (
	maxCodes      = 512
	maxErrorCodes = 16 // for each request code
	maxServers    = 4  // named for each protocol that cannot be decoded
)

// A tally adds events up.
type tally struct {
	summary   Summary
	rows      map[string]*row
	undecoded map[Undecoded]int64 // bytes, by an entry without them
	closedTo  map[capture.Protocol][]netip.AddrPort
	finder    *diagnose.Finder
	guessed   int64 // parts of gRPC calls that lack some of their headers
}

type row struct {
	Row
	errors    map[failure]int64
	latencies *hdrhistogram.Histogram // in microseconds
}

// A failure is a kind of error. The code is the frame's, and only puts them in order.
type failure struct {
	code protocol.Code
	name string
}

// Summary is what a capture adds up to. Its text is safe to print.
type Summary struct {
	First       time.Time     `json:"first"`
	Last        time.Time     `json:"last"`
	Packets     int64         `json:"packets"`
	Connections int           `json:"connections"`
	FailedDials int           `json:"failedDials"` // connections that were refused or timed out
	Frames      int64         `json:"frames"`
	Selected    int64         `json:"selected"` // the frames that Rows count
	Orphans     int64         `json:"orphans"`  // replies whose requests were not captured
	Rows        []Row         `json:"rows"`
	Undecoded   []Undecoded   `json:"undecoded"`
	Notes       []string      `json:"notes"`
	Causes      []cause.Cause `json:"causes"`
}

// Row is the requests of one code, or the replication frames of one kind.
type Row struct {
	Name       string `json:"name"`
	Count      int64  `json:"count"`
	Replies    int64  `json:"replies"`
	Errors     int64  `json:"errors"`
	ErrorNames string `json:"errorNames"` // with the count of each
	// Unanswered requests were overdue. Open ones were not yet, when their connection or the capture ended.
	Unanswered int64 `json:"unanswered"`
	Open       int64 `json:"open"`
	// The percentiles are good to 1%.
	P50 time.Duration `json:"p50"`
	P90 time.Duration `json:"p90"`
	P99 time.Duration `json:"p99"`
	Max time.Duration `json:"max"`
}

// Undecoded is the bytes that were not decoded for one reason.
type Undecoded struct {
	Bytes   int64  `json:"bytes"`
	Missing bool   `json:"missing"` // they are not in the capture
	Why     string `json:"why"`
}

// newTally returns an empty tally.
func newTally() *tally {
	return &tally{
		rows: map[string]*row{}, undecoded: map[Undecoded]int64{}, closedTo: map[capture.Protocol][]netip.AddrPort{},
		finder: diagnose.New(),
	}
}

// see takes every event of the capture, whatever the filter says.
func (t *tally) see(e *capture.Event) {
	t.finder.Add(e)
	switch e.Kind {
	case capture.Opened:
		t.summary.Connections++
		if p := e.Conn.Protocol; p.Advice() != "" && len(t.closedTo[p]) <= maxServers && !slices.Contains(t.closedTo[p], e.Conn.Server) {
			t.closedTo[p] = append(t.closedTo[p], e.Conn.Server)
		}
	case capture.Gap, capture.Skipped:
		t.undecoded[Undecoded{Missing: e.Kind == capture.Gap, Why: string(e.Why)}] += e.Size
	case capture.Frame, capture.Partial, capture.Replication, capture.CallPart:
		t.summary.Frames++
	}
	if c := e.Call; c != nil && (c.Inferred || c.Headers.Unknown > 0) {
		t.guessed++
	}
}

// count takes the events that the filter selected.
func (t *tally) count(e *capture.Event) {
	if e.Number > 0 {
		t.summary.Selected++
	}
	switch {
	case traffic.Overdue(e):
		t.row(e.Request).Unanswered++
	case e.Kind == capture.Unanswered:
		t.row(e.Request).Open++
	case e.Request != nil:
		t.row(e.Request).reply(e)
	case e.IsReply():
		t.summary.Orphans++
		t.named("(request not captured)").reply(e)
	case e.Number > 0:
		r := t.row(e)
		r.Count++
		r.noteFailure(e) // the server may end a Telemetry stream with an error at any time
	}
}

func (t *tally) row(e *capture.Event) *row { return t.named(Name(e)) }

func (t *tally) named(name string) *row {
	r := t.rows[name]
	if r == nil && len(t.rows) >= maxCodes {
		name = "other"
		r = t.rows[name]
	}
	if r == nil {
		r = &row{Row: Row{Name: name}, errors: map[failure]int64{}}
		t.rows[name] = r
	}
	return r
}

func (r *row) noteFailure(e *capture.Event) {
	if !traffic.Failed(e) {
		return
	}
	r.Errors++
	kind := failure{name: Name(e)}
	if e.Frame != nil {
		kind.code = e.Frame.Code
	} else if !e.Call.Reply {
		kind.name = statusName(e.Call)
	}
	if len(r.errors) < maxErrorCodes || r.errors[kind] > 0 {
		r.errors[kind]++
	}
}

func (r *row) reply(e *capture.Event) {
	r.noteFailure(e)
	if r.Replies++; e.Request == nil {
		return
	}
	if r.latencies == nil {
		r.latencies = hdrhistogram.New(1, time.Hour.Microseconds(), 2)
	}
	r.Max = max(r.Max, e.Latency())
	_ = r.latencies.RecordValue(min(max(e.Latency(), 0), time.Hour).Microseconds()) // it is within range
}

// total returns the totals, given the reader's.
func (t *tally) total(stats capture.Stats) Summary {
	s := t.summary
	s.First, s.Last, s.Packets, s.FailedDials = stats.First, stats.Last, stats.Packets, stats.FailedDials
	s.Causes, s.Notes = t.finder.Finish(stats.Last)
	for _, r := range t.rows {
		s.Rows = append(s.Rows, r.total())
	}
	slices.SortFunc(s.Rows, func(a, b Row) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) })
	for u, n := range t.undecoded {
		s.Undecoded = append(s.Undecoded, Undecoded{n, u.Missing, u.Why})
	}
	if stats.Others > 0 {
		s.Undecoded = append(s.Undecoded, Undecoded{stats.OtherBytes, false, "no RocketMQ frame in " + display.Plural(stats.Others, "other connection")})
	}
	slices.SortFunc(s.Undecoded, func(a, b Undecoded) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Why, b.Why)) })
	for _, p := range slices.Sorted(maps.Keys(t.closedTo)) {
		var servers []string
		for _, server := range t.closedTo[p] {
			servers = append(servers, server.String())
		}
		if len(servers) > maxServers {
			servers[maxServers] = "and more"
		}
		s.Notes = append(s.Notes, fmt.Sprintf("for the connections to %s, %s", strings.Join(servers, ", "), p.Advice()))
	}
	if t.guessed > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("the capture lacks earlier gRPC headers that later ones refer to, so in %s the client, the deadline "+
			"or gRPC's own status may be missing, and the call may be named by its content; capture from the start of a connection to see them all",
			display.Plural(t.guessed, "frame")))
	}
	if stats.Repeated > 0 {
		s.Notes = append(s.Notes, display.Plural(stats.Repeated, "byte")+" came more than once, retransmitted or captured twice")
	}
	for _, note := range stats.Notes() {
		s.Notes = append(s.Notes, logging.Printable(note))
	}
	return s
}

func (r *row) total() Row {
	total := r.Row
	var names []string
	inOrder := func(a, b failure) int { return cmp.Or(cmp.Compare(a.code, b.code), cmp.Compare(a.name, b.name)) }
	for _, kind := range slices.SortedFunc(maps.Keys(r.errors), inOrder) {
		names = append(names, fmt.Sprintf("%d %s", r.errors[kind], kind.name))
	}
	total.ErrorNames = strings.Join(names, ", ")
	if r.latencies != nil {
		at := func(percent float64) time.Duration {
			return min(r.Max, time.Duration(r.latencies.ValueAtQuantile(percent))*time.Microsecond)
		}
		total.P50, total.P90, total.P99 = at(50), at(90), at(99)
	}
	return total
}

// Print writes the summary for a terminal.
func (s *Summary) Print(w io.Writer) {
	fmt.Fprintf(w, "\n%s on %s, in %s over %s from %s UTC\n", display.Plural(s.Frames, "frame"), display.Plural(s.Connections, "connection"),
		display.Plural(s.Packets, "packet"), display.Duration(s.Last.Sub(s.First)), s.First.UTC().Format(time.DateTime))
	if s.FailedDials > 0 {
		fmt.Fprintf(w, "%s to connect failed.\n", display.Plural(s.FailedDials, "attempt"))
	}
	if s.Selected != s.Frames {
		fmt.Fprintf(w, "The filters select %d of the frames.\n", s.Selected)
	}
	if len(s.Rows) > 0 {
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "\nrequest\tcount\treplies\tunanswered\topen\tp50\tp90\tp99\tmax\terrors")
		for _, r := range s.Rows {
			times := "-\t-\t-\t-"
			if r.Replies > 0 && r.Count > 0 {
				times = strings.Join([]string{display.Duration(r.P50), display.Duration(r.P90), display.Duration(r.P99), display.Duration(r.Max)}, "\t")
			}
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%s\t%s\n", r.Name, r.Count, r.Replies, r.Unanswered, r.Open, times, cmp.Or(r.ErrorNames, "0"))
		}
		_ = table.Flush() // there is nowhere to report that the summary could not be written
	}
	section := func(title string, n int) {
		if n > 0 {
			fmt.Fprintf(w, "\n%s\n", title)
		}
	}
	section("Not decoded:", len(s.Undecoded))
	for _, u := range s.Undecoded {
		state := "skipped"
		if u.Missing {
			state = "missing"
		}
		fmt.Fprintf(w, "  %s %s: %s\n", display.Plural(u.Bytes, "byte"), state, u.Why)
	}
	section("About the capture:", len(s.Notes))
	for _, note := range s.Notes {
		fmt.Fprintf(w, "  %s\n", note)
	}
	section("Likely causes:", len(s.Causes))
	for _, c := range s.Causes {
		var about []string
		if c.Count > 1 {
			about = append(about, display.Plural(c.Count, "time"))
		}
		if len(c.Frames) > 0 {
			about = append(about, "see #"+strings.ReplaceAll(strings.Trim(fmt.Sprint(c.Frames), "[]"), " ", ", #"))
		}
		title := c.Title
		if len(about) > 0 {
			title += " (" + strings.Join(about, "; ") + ")"
		}
		fmt.Fprintf(w, "  %s\n    %s\n    What to do: %s\n", title, c.Evidence, c.Advice)
	}
}

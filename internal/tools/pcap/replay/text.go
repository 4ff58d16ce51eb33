package replay

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/internal/tools/pcap/inspect"
	"github.com/goddard-mq/goddard/internal/tools/pcap/page"
)

// Unless all is asked for, a text lists this many differing replies, this many
// fields of each, and this many reasons for each other verdict.
const maxShown, maxFields, maxReasons = 50, 8, 12

// WriteText writes each difference and then a summary. With all set it writes
// every outcome that is not the same. What it writes is safe in a terminal.
func (r *Result) WriteText(w io.Writer, printer *inspect.Printer, all bool) error {
	out := bufio.NewWriter(w)
	for _, note := range r.Notes {
		fmt.Fprintln(out, masked(printer, "", note))
	}
	shown := 0
	for i := range r.Outcomes {
		switch o := &r.Outcomes[i]; {
		case o.Verdict == Different && shown < maxShown, all && len(o.Differences)+len(o.Cause) > 0:
			o.write(out, printer, all)
			shown++
		}
	}
	if more := r.Count(Different) - shown; more > 0 {
		fmt.Fprintf(out, "\n%d more differ; --verbose lists them.\n", more)
	}
	fmt.Fprintln(out)
	for _, v := range []Verdict{Same, Explained, Different, NotComparable, Sent, Skipped} {
		if n := r.Count(v); n > 0 || (v != Sent && v != Skipped) {
			fmt.Fprintf(out, "%7d %s\n", n, v)
			r.writeReasons(out, v, all)
		}
	}
	return out.Flush()
}

func (o *Outcome) write(out io.Writer, printer *inspect.Printer, all bool) {
	fmt.Fprintf(out, "\n%s: %s to %s", strings.ToUpper(string(o.Verdict)), o.Name(), o.Server)
	if o.Reason != "" {
		fmt.Fprintf(out, ": %s", o.Reason)
	}
	label := "request"
	if o.Request == nil || !o.Request.FromClient {
		label = "captured"
	}
	fmt.Fprintf(out, "\n  %-8s  %s\n", label, line(printer, o.Request))
	if label == "request" {
		fmt.Fprintf(out, "  captured  %s\n", line(printer, o.Reply))
	}
	fmt.Fprintf(out, "  replayed  %s\n", o.gotText(printer))
	shown := 0
	// A header's few fields say more than a body's many.
	for _, d := range slices.SortedStableFunc(slices.Values(o.Differences), func(a, b compare.Difference) int { return depth(a) - depth(b) }) {
		if isExplained(d) && !all {
			continue
		}
		if shown++; shown > maxFields && !all {
			fmt.Fprintln(out, "    and more")
			break
		}
		d.Want, d.Got = masked(printer, d.Path, d.Want), masked(printer, d.Path, d.Got)
		fmt.Fprintf(out, "    %s", d)
		if d.Class != compare.Unexplained {
			fmt.Fprintf(out, " [%s]", explanation(d))
		}
		fmt.Fprintln(out)
	}
}

func depth(d compare.Difference) int {
	if strings.HasPrefix(d.Path, "body") {
		return 1
	}
	return 0
}

func masked(printer *inspect.Printer, name, value string) string {
	return string(printer.Value([]byte(name), []byte(value)))
}

func line(printer *inspect.Printer, e *capture.Event) string {
	if e == nil {
		return "nothing"
	}
	return string(printer.AppendLine(nil, e, ""))
}

func (o *Outcome) gotText(printer *inspect.Printer) string {
	if o.Got == nil {
		return "nothing"
	}
	e := &capture.Event{Kind: capture.Frame, Frame: o.Got}
	if o.Got.IsResponse() {
		e.Request = o.Request
	}
	return string(printer.AppendBrief([]byte(o.Got.Name()), e))
}

func explanation(d compare.Difference) string {
	if d.Known == nil {
		return "the wording of a remark"
	}
	return fmt.Sprintf("%s: %s", d.Class, d.Known.Name)
}

// reasons returns what the summary counts an outcome under.
func (o *Outcome) reasons() (list []string) {
	switch o.Verdict {
	case Explained:
		for _, d := range o.Differences {
			list = append(list, explanation(d))
		}
		slices.Sort(list)
		return slices.Compact(list)
	case Different:
		return []string{o.Name()}
	case NotComparable:
		// Frame numbers would give each a line of its own.
		return []string{fmt.Sprintf("%s: %s: %s", o.Cause, o.Name(), frameNumber.ReplaceAllString(o.Reason, ""))}
	case Skipped:
		return []string{o.Reason}
	}
	return nil
}

var frameNumber = regexp.MustCompile(` #\d+| c\d+$`)

func (r *Result) writeReasons(out io.Writer, v Verdict, all bool) {
	counts := map[string]int{}
	for i := range r.Outcomes {
		if o := &r.Outcomes[i]; o.Verdict == v {
			for _, reason := range o.reasons() {
				counts[reason]++
			}
		}
	}
	commonest := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for i, reason := range commonest {
		if i == maxReasons && !all {
			fmt.Fprintf(out, "%15s and %d more reasons\n", "", len(commonest)-i)
			break
		}
		fmt.Fprintf(out, "%15d %s\n", counts[reason], reason)
	}
}

// Page returns the result as the HTML report shows it, which masks the fields.
func (r *Result) Page(printer *inspect.Printer) *page.Replay {
	shown := &page.Replay{Counts: map[page.Verdict]int{}}
	for i := range r.Outcomes {
		o := &r.Outcomes[i]
		if shown.Counts[page.Verdict(o.Verdict)]++; o.Verdict == Same || o.Verdict == Sent || o.Verdict == Skipped {
			continue
		}
		row := page.Outcome{Name: o.Name(), Verdict: page.Verdict(o.Verdict), Reason: o.Reason, Reply: o.gotText(printer)}
		if o.Request != nil {
			row.Frame = o.Request.Number
		}
		if o.Verdict == Explained {
			row.Reason = strings.Join(o.reasons(), "; ")
		}
		for _, d := range o.Differences {
			if !isExplained(d) || o.Verdict == Explained {
				row.Fields = append(row.Fields, page.Difference{Field: d.Path, Captured: d.Want, Replayed: d.Got})
			}
		}
		shown.Outcomes = append(shown.Outcomes, row)
	}
	return shown
}

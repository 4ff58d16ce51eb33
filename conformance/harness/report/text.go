package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// shownLines is how much of one failure the summary shows.
const shownLines = 25

// WriteJSON writes the whole run, and its counts.
func (r *Run) WriteJSON(w io.Writer) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	passed, failed := r.Count()
	return out.Encode(struct {
		Passed  int `json:"passed"`
		Failed  int `json:"failed"`
		Retried int `json:"retried"`
		*Run
	}{passed, failed, len(r.FirstRuns()), r})
}

// Line is the result in one line, for showing progress.
func (r Result) Line() string {
	status := "ok  "
	if !r.Passed() {
		status = "FAIL"
	}
	line := fmt.Sprintf("%s %5.1fs  %s", status, r.Seconds, r.Name())
	if !r.Passed() {
		// testify opens with where it failed, which is not why.
		reason := r.Failures[0]
		if _, why, ok := strings.Cut(reason, "\tError:"); ok {
			reason = why
		}
		line += fmt.Sprintf(": %.100s", printable(strings.Join(strings.Fields(reason), " ")))
	} else if len(r.Differences) > 0 {
		line += "  (differs on purpose)"
	}
	if r.FirstRun != nil {
		line += "  (second run, after a failure on Java's side)"
	}
	return line
}

// Explain says why the result failed, and how to see it again.
func (r Result) Explain() string {
	var b strings.Builder
	lines := strings.Split(strings.Join(r.Failures, "\n"), "\n")
	for _, line := range lines[:min(len(lines), shownLines)] {
		fmt.Fprintf(&b, "    %s\n", printable(line))
	}
	if len(lines) > shownLines {
		fmt.Fprintf(&b, "    (%d more lines are in the report)\n", len(lines)-shownLines)
	}
	if r.Evidence != "" {
		fmt.Fprintf(&b, "  logs and frames: %s\n", printable(r.Evidence))
	}
	if r.Repeat != "" {
		fmt.Fprintf(&b, "  repeat: %s\n", printable(r.Repeat))
	}
	return b.String()
}

// Summary gives each failure, retried or final, a count for each target, the notes, and
// last the line "N passed, N failed".
func (r *Run) Summary() string {
	var b strings.Builder
	firstRuns := r.FirstRuns()
	for _, first := range firstRuns {
		fmt.Fprintf(&b, "RETRIED %s, which first failed on Java's side\n%s\n", first.Name(), first.Explain())
	}
	for _, result := range r.Results {
		if !result.Passed() {
			fmt.Fprintf(&b, "FAIL %s\n%s\n", result.Name(), result.Explain())
		}
	}
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Target\tPassed\tFailed\tRetried")
	for _, part := range split(r.Results, Result.column) {
		target := &Run{Results: part}
		passed, failed := target.Count()
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", part[0].column(), passed, failed, len(target.FirstRuns()))
	}
	_ = table.Flush() // A Builder cannot fail.
	b.WriteString("\n")
	if r.Runtime != "" {
		fmt.Fprintf(&b, "Mixed clusters ran as %s.\n", r.Runtime)
	}
	for _, note := range r.Notes {
		for line := range strings.SplitSeq(note, "\n") {
			fmt.Fprintln(&b, printable(line))
		}
	}
	fmt.Fprintf(&b, "%d retried after a failure on Java's side\n", len(firstRuns))
	passed, failed := r.Count()
	fmt.Fprintf(&b, "%d passed, %d failed\n", passed, failed)
	return b.String()
}

func (r Result) column() string {
	if r.Target == "" {
		return "whole run"
	}
	return r.Target
}

// split groups results by key, in the order in which each key first comes.
func split(results []Result, key func(Result) string) [][]Result {
	var parts [][]Result
	index := map[string]int{}
	for _, r := range results {
		i, ok := index[key(r)]
		if !ok {
			i, index[key(r)] = len(parts), len(parts)
			parts = append(parts, nil)
		}
		parts[i] = append(parts[i], r)
	}
	return parts
}

// printable keeps a server's text from driving the terminal.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\t' || unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

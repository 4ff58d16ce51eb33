package compatibility

import (
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/internal/tools/compare"
)

const deliberateHeads = "Name,Java release,How the servers differ"

// withUnseen adds to a run of the default set the differences that the old page lists
// and scenarios mark, since the run may lack the client or version that shows one. The
// comparer's own are not added: the default set has every job that can show those.
func withUnseen(run *report.Run, oldPage []byte) *report.Run {
	known := compare.KnownDifferences()
	var unseen report.Result
	for _, cells := range tableIn(string(oldPage), deliberateHeads) {
		if len(cells) != 3 || slices.ContainsFunc(known, func(k compare.Known) bool { return k.Name == cells[0] }) {
			continue
		}
		java := strings.Split(cells[1], ", ")
		if cells[1] == versions(oracle.References()) {
			java = oracle.References()
		}
		for _, version := range java {
			unseen.Differences = append(unseen.Differences, report.Difference{Name: cells[0], Reason: cells[2], Java: version})
		}
	}
	// They come last, so a reason that the run saw wins.
	return &report.Run{Results: append(slices.Clone(run.Results), unseen)}
}

// tableIn reads back what [writer.table] wrote.
func tableIn(page, heads string) (lines [][]string) {
	var w writer
	w.table(heads, nil)
	_, rest, _ := strings.Cut(page, strings.TrimSuffix(w.String(), "\n"))
	table, _, _ := strings.Cut("\n"+rest, "\n\n")
	for line := range strings.Lines(strings.TrimSpace(table)) {
		cells := strings.Split(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(line), "| "), " |"), " | ")
		for i := range cells {
			cells[i] = strings.ReplaceAll(cells[i], `\|`, "|")
		}
		lines = append(lines, cells)
	}
	return lines
}

package compatibility

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
)

func TestTheDefaultSetChecksThePageAsFarAsItSees(t *testing.T) {
	marked := func(run *report.Run, defaultSet bool, marks ...report.Difference) *report.Run {
		run.DefaultSet, run.Results = defaultSet, append(run.Results, report.Result{Differences: marks})
		return run
	}
	on4 := report.Difference{Name: "a | b", Reason: "old", Java: oracle.Reference4}
	on5 := report.Difference{Name: "a | b", Reason: "old", Java: oracle.Reference5}
	path := filepath.Join(t.TempDir(), "page.md")
	require.NoError(t, checkPage(path, marked(complete(), false, on4, on5), true))

	assert.NoError(t, checkPage(path, marked(complete(), true), false))
	assert.NoError(t, checkPage(path, marked(complete(), true, on5), false))

	novel := report.Difference{Name: "novel", Reason: "new", Java: oracle.Reference5}
	known := compare.KnownDifferences()
	listed := known[slices.IndexFunc(known, func(k compare.Known) bool { return k.Class == compare.Deliberate })]
	lacksListed := complete()
	lacksListed.Results[0].Differences = slices.DeleteFunc(lacksListed.Results[0].Differences, func(d report.Difference) bool { return d.Name == listed.Name })
	for what, run := range map[string]*report.Run{
		"a mark that a full run lacks": complete(),
		"a new mark":                   marked(complete(), true, novel),
		"a new reason":                 marked(complete(), true, report.Difference{Name: on4.Name, Reason: "new", Java: on4.Java}),
		"a code that is not compared":  marked(without(func(c report.Code) bool { return c.Request == protocol.PullMessage }), true),
		"a difference that is listed":  marked(lacksListed, true),
	} {
		assert.ErrorContains(t, checkPage(path, run, false), "stale", what)
	}

	require.NoError(t, checkPage(path, marked(complete(), true, novel), true))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(page(marked(complete(), false, on4, on5, novel))), string(text), "an update keeps what it could not see")
}

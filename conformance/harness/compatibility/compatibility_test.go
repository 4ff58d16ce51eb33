package compatibility

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
)

// complete is a run that saw everything.
func complete() *report.Run {
	var result report.Result
	for role, served := range map[report.Role]codes{report.NameServer: standalone.NamesrvCodes(), report.Broker: standalone.BrokerCodes(), report.Controller: standalone.ControllerCodes()} {
		for _, code := range served {
			result.Codes = append(result.Codes, report.Code{Role: role, Request: code}, report.Code{Role: role, Request: code, Error: true})
		}
	}
	for _, k := range compare.KnownDifferences() {
		if k.Class != compare.Release {
			result.Differences = append(result.Differences, report.Difference{Name: k.Name, Reason: k.Reason, Java: oracle.Reference5})
		}
	}
	return &report.Run{Results: []report.Result{result}}
}

func without(drop func(report.Code) bool) *report.Run {
	run := complete()
	run.Results[0].Codes = slices.DeleteFunc(run.Results[0].Codes, drop)
	return run
}

func TestAServedCodeNeedsASuccessAndAnError(t *testing.T) {
	require.NoError(t, everyCodeIsCompared(complete()))
	assert.ErrorContains(t, everyCodeIsCompared(without(func(c report.Code) bool { return c.Request == protocol.PullMessage && c.Error })),
		"PULL_MESSAGE (11), but no error")
	assert.ErrorContains(t, everyCodeIsCompared(without(func(c report.Code) bool { return c.Request == protocol.PullMessage && !c.Error })),
		"PULL_MESSAGE (11), but no success")
	assert.NoError(t, everyCodeIsCompared(without(func(c report.Code) bool { return c.Request == protocol.GetBrokerConfig && c.Error })))
}

func TestAListedDifferenceMustShow(t *testing.T) {
	run := complete()
	require.NoError(t, everyDifferenceShows(run))
	gone := run.Results[0].Differences[0].Name
	run.Results[0].Differences = run.Results[0].Differences[1:]
	assert.ErrorContains(t, everyDifferenceShows(run), gone)
}

func TestThePageFollowsTheRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	require.ErrorContains(t, checkPage(path, complete(), false), "stale")
	require.NoError(t, checkPage(path, complete(), true))
	require.NoError(t, checkPage(path, complete(), false))

	fewer := without(func(c report.Code) bool { return c.Request == protocol.PullMessage })
	assert.ErrorContains(t, checkPage(path, fewer, false), "stale")
	assert.Contains(t, string(page(fewer)), "| 11 | `PULL_MESSAGE` | both | served, not compared |")
	assert.Contains(t, string(page(fewer)), "| 513 | `UPDATE_AND_CREATE_STATIC_TOPIC` | 5.5.0 | not supported |")
}

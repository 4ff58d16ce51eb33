package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func TestAGroupIsHeldAgainstTheFastestOfFourJavas(t *testing.T) {
	all := results{}
	servers := dledgerServers([]oracle.Server{
		oracle.Java{Release: oracle.Release{Version: "4"}}, oracle.Java{Release: oracle.Release{Version: "5"}}, oracle.Goddard{}, floor{},
	})
	require.Len(t, servers, 5)
	for i, rate := range []float64{10, 30, 20, 10, 90} {
		all.add(groupSends, servers[i].Name(), rate)
	}
	text, missed := all.table(dledgerRows)
	assert.Equal(t, []string{groupSends.name}, missed)
	assert.Contains(t, text, "| 90 | 10 | 30 | 20 | 10 | 3.0× |")
	assert.Contains(t, servers[1].Broker(oracle.Node{Settings: oracle.Settings{}}).Files["conf/broker.conf"], "enableBatchPush=true\n")
}

func TestAPauseCountsFromTheSignal(t *testing.T) {
	signal := time.Now()
	var acked []history.Event
	for _, at := range []time.Duration{-100, -20, 5, 6, 15, 16} {
		acked = append(acked, history.Event{At: signal.Add(at)})
	}
	assert.EqualValues(t, 9, longestPause(acked, signal))
	assert.EqualValues(t, 5, longestPause(acked[:4], signal))
}

func TestOnlyAPartsOwnFiguresAreReplaced(t *testing.T) {
	const before, after = "| other |\n<!-- begin dledger figures -->\n", "<!-- end dledger figures -->\nProse.\n"
	path := filepath.Join(t.TempDir(), "page.md")
	require.NoError(t, os.WriteFile(path, []byte(before+"| old |\n"+after), 0o644))
	require.NoError(t, replaceFigures(path, dledgerPart, "| new |\n"))
	require.ErrorContains(t, replaceFigures(path, "other", "| lost |\n"), "has no line <!-- begin other figures -->")
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, before+"\n| new |\n\n"+after, string(page))
}

func TestThePageTakesOnlyAWholeTable(t *testing.T) {
	p := &plan{page: "../../../docs/performance.md", java: strings.Join(oracle.References(), ","), match: regexp.MustCompile("dledger")}
	assert.NoError(t, p.checkPage())
	assert.False(t, p.selects(comparisons()), "the DLedger cases run alone")
	p.match = regexp.MustCompile("dledger-kill")
	assert.ErrorContains(t, p.checkPage(), "needs every dledger case")
}

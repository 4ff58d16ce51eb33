package suite

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/report"
)

func TestTheDefaultSet(t *testing.T) {
	const on4, on5 = "goddard-with-java-4.9.7", "goddard-with-java-5.5.0"
	for name, tt := range map[string]struct {
		scenario Scenario
		want     map[string]int // jobs on each target
	}{
		"each server": {Scenario{Clients: GoClient | JavaJSON}, map[string]int{"java-4.9.7": 1, "java-5.5.0": 1, "goddard": 3}},
		"no client":   {Scenario{}, map[string]int{"java-4.9.7": 1, "java-5.5.0": 1, "goddard": 1}},
		"crossed": {
			Scenario{On: Crossed, Clients: AllClients, Java: Versions{From: "5"}},
			map[string]int{"java-5.5.0-broker-on-goddard": 1, "goddard-broker-on-java-5.5.0": 1},
		},
		"side by side":   {Scenario{On: SideBySide}, map[string]int{"goddard-vs-java-4.9.7": 1, "goddard-vs-java-5.5.0": 1}},
		"own cluster":    {Scenario{On: OwnCluster}, map[string]int{on5: 1}},
		"only on 4.x":    {Scenario{On: OwnCluster, Java: Versions{Before: "5"}}, map[string]int{on4: 1}},
		"the oldest":     {Scenario{On: OwnCluster, Default: OldestJava}, map[string]int{on4: 1}},
		"every version":  {Scenario{On: OwnCluster, Default: EveryJava}, map[string]int{on4: 1, on5: 1}},
		"only with full": {Scenario{Default: FullOnly}, map[string]int{}},
	} {
		t.Run(name, func(t *testing.T) {
			tt.scenario.Name = "a/b"
			plan, err := references().plan([]Scenario{tt.scenario})
			require.NoError(t, err)
			got := map[string]int{}
			for _, j := range defaultSet(plan) {
				got[j.target.name]++
			}
			assert.Equal(t, tt.want, got)
		})
	}
}

func TestChecksAreToldOfTheDefaultSet(t *testing.T) {
	c := references()
	c.DefaultSet = true
	scenarios := []Scenario{{Name: "a/x", On: OwnCluster, Run: func(*T) {}}, {Name: "b/x", On: OwnCluster, Run: func(*T) {}}}
	told := false
	check := Check{Name: "check/all", Run: func(run *report.Run, _ bool) error {
		told = run.DefaultSet
		return nil
	}}
	run, err := Run(t.Context(), c, scenarios, check)
	require.NoError(t, err)
	assert.True(t, told)
	assert.Len(t, run.Results, 2+1)
	assert.Equal(t, []string{"This was the default set, 2 of 4 scenarios. -full runs them all."}, run.Notes)

	c.Match = regexp.MustCompile("^a/")
	run, err = Run(t.Context(), c, scenarios, check)
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(run.Notes, func(note string) bool { return strings.HasPrefix(note, "check/all was left out") }))
}

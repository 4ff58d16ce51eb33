package main

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// planned lists the jobs of a run on the references, which it does not fetch.
func planned(t *testing.T, defaultSet bool) []report.Result {
	var java []oracle.Java
	for _, version := range oracle.References() {
		java = append(java, oracle.Java{Release: oracle.Release{Version: version}})
	}
	config := suite.Config{Java: java, Goddard: oracle.Goddard{}, Drivers: driver.NewSet(java...), DefaultSet: defaultSet}
	config.Drivers.AddOlderClients(nil)
	var jobs []report.Result
	for _, s := range scenarios() {
		// The error for a scenario that has no job in the set says only that.
		names, _ := config.Names([]suite.Scenario{s})
		for _, name := range names {
			target, client, _ := strings.Cut(strings.TrimPrefix(name, s.Name+"/"), "/")
			jobs = append(jobs, report.Result{Scenario: s.Name, Target: target, Client: client})
		}
	}
	require.NotEmpty(t, jobs)
	return jobs
}

func TestTheDefaultSetHasSomeOfEverything(t *testing.T) {
	full, usual := planned(t, false), planned(t, true)
	// These have only Java's servers, and each is the same scenario as one with Goddard.
	withGoddard := map[string]string{
		"order/restart-of-java":         "order/restart-of-goddard",
		"failover/elect-master-on-java": "failover/elect-master",
		"replica/java-pair-acting-pops": "replica/java-slave-acting-pops",
	}
	for what, key := range map[string]func(report.Result) string{
		"each scenario in which Goddard takes part": func(j report.Result) string {
			if j.Group() == "dledger" { // whose rarer cases are in the full set alone
				return "dledger/rolling"
			}
			return cmp.Or(withGoddard[j.Scenario], j.Scenario)
		},
		"each kind of cluster with each version": func(j report.Result) string { return j.Target },
		"each client":                            func(j report.Result) string { return j.Client },
		"each group on each of its targets": func(j report.Result) string {
			hasBothVersions := slices.Contains([]string{"mixed", "handover", "replica", "dledger"}, j.Group())
			if strings.HasPrefix(j.Target, "goddard-with-") && !hasBothVersions {
				return j.Group() + " on a cluster of its own"
			}
			return j.Group() + " on " + j.Target
		},
		"all that runs on Goddard alone, and all that the checks need": func(j report.Result) string {
			if j.Target == "goddard" || j.Group() == "raw" || strings.HasPrefix(j.Target, "goddard-vs-") {
				return j.Name()
			}
			return ""
		},
	} {
		missing := map[string]bool{}
		for _, j := range full {
			missing[key(j)] = true
		}
		for _, j := range usual {
			delete(missing, key(j))
		}
		assert.Empty(t, slices.Sorted(maps.Keys(missing)), "the default set must have %s", what)
	}
	for _, version := range oracle.References() {
		assert.Contains(t, usual, report.Result{Scenario: "dledger/rolling", Target: "goddard-with-java-" + version})
	}
	assert.Less(t, len(usual), len(full)*3/4)
}

func TestNamesAreMatchedInTheFullSet(t *testing.T) {
	for line, want := range map[string]bool{"": false, "-update": false, "-full": true, "-run=send": true} {
		o, err := parse(strings.Fields(line), io.Discard)
		require.NoError(t, err)
		assert.Equal(t, want, o.full, line)
	}
}

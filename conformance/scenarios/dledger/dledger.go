// Package dledger holds the scenarios in which Java's brokers and Goddard's share a DLedger group.
package dledger

import (
	"cmp"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// Scenarios returns the group "dledger".
func Scenarios() []suite.Scenario {
	scenarios := []suite.Scenario{
		{Name: "dledger/rolling", Default: suite.EveryJava, Timeout: 15 * time.Minute, Run: rolling},
		{Name: "dledger/port", Default: suite.EveryJava, Run: port},
		{Name: "dledger/group-of-one", Default: suite.EveryJava, Run: groupOfOne},
	}
	for _, s := range []suite.Scenario{
		{Name: "dledger/leader-killed", Run: leaderKilled},
		{Name: "dledger/leader-stopped", Run: leaderStopped},
		{Name: "dledger/java-preferred", Run: func(t *suite.T) { preferred(t, t.Java(), t.Goddard()) }},
		{Name: "dledger/goddard-preferred", Run: func(t *suite.T) { preferred(t, t.Goddard(), t.Java()) }},
		{Name: "dledger/term-ahead", Run: termAhead},
		{Name: "dledger/batch-push", Run: batchPush},
		{Name: "dledger/largest-entry", Run: largestEntry},
		{Name: "dledger/java-tail-cut", Run: func(t *suite.T) { tailCut(t, t.Java(), t.Goddard()) }},
		{Name: "dledger/goddard-tail-cut", Run: func(t *suite.T) { tailCut(t, t.Goddard(), t.Java()) }},
		{Name: "dledger/java-refilled", Run: func(t *suite.T) { refilled(t, t.Java(), t.Goddard()) }},
		{Name: "dledger/goddard-refilled", Run: func(t *suite.T) { refilled(t, t.Goddard(), t.Java()) }},
		{Name: "dledger/ordinary-log", Run: ordinaryLog},
		{Name: "dledger/killed-stores", Run: killedStores},
		{Name: "dledger/mqadmin", Run: mqadmin},
	} {
		s.Default = suite.FullOnly
		scenarios = append(scenarios, s)
	}
	for i := range scenarios {
		scenarios[i].On, scenarios[i].Timeout = suite.OwnCluster, cmp.Or(scenarios[i].Timeout, 8*time.Minute)
	}
	return scenarios
}

func isJava(server oracle.Server) bool {
	_, is := server.(oracle.Java)
	return is
}

// onlyGoddard runs assertions about a server that must hold if it is Goddard's, and fail if it is Java's.
func onlyGoddard(t *suite.T, server oracle.Server, d suite.Difference, assertions func(*suite.T)) {
	if isJava(server) {
		t.Differs(d, assertions)
	} else {
		assertions(t)
	}
}

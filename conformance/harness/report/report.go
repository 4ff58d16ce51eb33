// Package report holds the results of a conformance run, and writes them as
// a summary, as JSON and as one HTML page.
package report

import (
	"slices"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/protocol"
)

// A Run is the outcome of one run of the suite.
type Run struct {
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// Servers are the names of the implementations that took part.
	Servers []string `json:"servers"`
	// Runtime says what ran the mixed clusters, if there were any.
	Runtime string `json:"runtime,omitempty"`
	// DefaultSet says that the run was of the default set, and not of every scenario.
	DefaultSet bool `json:"defaultSet,omitempty"`
	// Notes say what the run left out, and why.
	Notes   []string `json:"notes,omitempty"`
	Results []Result `json:"results"`
}

// A Result is the outcome of one scenario on one target with one client, or
// of a final check.
type Result struct {
	// Scenario is "group/name".
	Scenario string `json:"scenario"`
	// Target names the servers, as in "goddard" or "goddard-vs-java-5.5.0".
	Target string `json:"target,omitempty"`
	// Client is empty for a scenario that asks for none.
	Client  string  `json:"client,omitempty"`
	Seconds float64 `json:"seconds"`
	// Failures is empty if the scenario passed.
	Failures    []string     `json:"failures,omitempty"`
	Log         []string     `json:"log,omitempty"`
	Codes       []Code       `json:"codes,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
	Commands    []Command    `json:"commands,omitempty"`
	// Evidence is the folder of a failure's logs and frames.
	Evidence string `json:"evidence,omitempty"`
	// OwnCluster says that the scenario built a cluster of its own.
	OwnCluster bool `json:"ownCluster,omitempty"`
	// Capture is the file with the scenario's traffic, if Goddard's servers took part.
	Capture string `json:"capture,omitempty"`
	// Repeat is the command that runs a failure again.
	Repeat string `json:"repeat,omitempty"`
	// FailedOnJava says that every failure was on Java's side.
	FailedOnJava bool `json:"failedOnJava,omitempty"`
	// FirstRun is set if the scenario failed on Java's side, and this is its second run.
	FirstRun *Result `json:"firstRun,omitempty"`
}

// A capture's name ends in CaptureSuffix. The settings of its servers are beside it, under
// names with the other endings.
const (
	CaptureSuffix       = ".pcap.gz"
	BrokerConfigSuffix  = ".conf"
	NamesrvConfigSuffix = ".namesrv.conf"
)

// A Role is one of RocketMQ's servers.
type Role string

// The roles.
const (
	NameServer Role = "namesrv"
	Broker     Role = "broker"
	Controller Role = "controller"
)

// A Code records that a request went to a Java server and to Goddard, and
// that the two outcomes were compared.
type Code struct {
	Role    Role          `json:"role"`
	Request protocol.Code `json:"request"`
	// Java is the version that Goddard was compared with.
	Java string `json:"java"`
	// Error tells a compared error from a compared success.
	Error bool `json:"error,omitempty"`
}

// A Command records a sub-command of one release's mqadmin.
type Command struct {
	Name string `json:"name"`
	Java string `json:"java"`
	// Compared says that it printed the same on Java and on Goddard. Otherwise
	// the release only lists it.
	Compared bool `json:"compared,omitempty"`
}

// A Difference is a deliberate one between Goddard and Java, seen in a run.
type Difference struct {
	// Name says in a few words what differs, and identifies the difference.
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Java is the version that was seen to differ.
	Java string `json:"java"`
}

// Name identifies the result within a run. It is what -run matches.
func (r Result) Name() string {
	parts := []string{r.Scenario, r.Target, r.Client}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "/")
}

// Group is the first part of the scenario's name.
func (r Result) Group() string {
	group, _, _ := strings.Cut(r.Scenario, "/")
	return group
}

// Passed reports whether nothing failed.
func (r Result) Passed() bool { return len(r.Failures) == 0 }

// Count returns how many results passed and how many failed.
func (r *Run) Count() (passed, failed int) {
	for _, result := range r.Results {
		if result.Passed() {
			passed++
		}
	}
	return passed, len(r.Results) - passed
}

// FirstRuns returns the failures on Java's side after which a scenario ran once more.
func (r *Run) FirstRuns() []Result {
	var first []Result
	for _, result := range r.Results {
		if result.FirstRun != nil {
			first = append(first, *result.FirstRun)
		}
	}
	return first
}

// Package suite runs one set of scenarios on Apache RocketMQ and on Goddard.
//
// A [Scenario] is something that a user does. The suite runs it once for each target that
// its [Placement] gives and each client that it asks for:
//
//	{Name: "clients/sync-send", Clients: suite.AllClients, Run: func(t *suite.T) {
//		topic := t.Topic(4)
//		sent := t.Producer().Send(topic.Message("hello"))
//		t.Consumer(topic).Receives(sent)
//	}}
//
// Scenarios run side by side on shared clusters, so each takes its names from
// [T.Topic] and [T.Unique]. A [T] works with testify's assert and require.
// Whatever a scenario starts through it is stopped when the scenario ends.
//
// A [SideBySide] scenario gets two clusters from [T.Pair], and records what
// it compared with [T.Compared] and [T.SawDifference]. A [Check] then judges
// all the results together.
//
// An [OwnCluster] scenario fills an empty cluster with nodes, which a
// [Runtime] runs, and may then harm them:
//
//	t.AddNameServer(t.Goddard(), nil)
//	a := t.AddBroker(t.Java(), "broker-a", nil)
//	t.AddBroker(t.Goddard(), "broker-b", nil)
//	topic := t.Topic(4)
//	a.Kill(t)
//	a.Start(t, t.Goddard())
package suite

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// A Scenario is one test of a cluster, and what it needs. Only Name and Run are required.
type Scenario struct {
	// Name is "group/name", in lower-case letters, digits and hyphens.
	Name string
	On   Placement
	// Java limits the versions of Java's servers that the scenario runs on.
	Java Versions
	// Clients are those that it runs with, once each. With none it runs
	// once, and a producer or consumer that it starts is the Go client's.
	Clients Clients
	// JavaClients limits the versions of Java's clients.
	JavaClients Versions
	// NoNewerClient leaves out 5.x's client on a shared 4.x broker, for a
	// scenario in which it sends a request that 4.x does not know.
	NoNewerClient bool

	// Broker and NameServer are settings that the scenario needs. Each new
	// combination costs a cluster for each target, so prefer one in use.
	Broker, NameServer oracle.Settings
	// BrokerFiles are written under each broker's ROCKETMQ_HOME, by their paths.
	// Scenarios with other files need another Pool.
	BrokerFiles map[string]string
	// Credentials sign what the scenario sends, unless [T.Signing] gives others.
	Credentials acl.Credentials
	// Pool keeps clusters apart: scenarios share one only if their pools and
	// settings are equal.
	Pool string
	// Alone keeps other scenarios off the shared clusters while this runs.
	Alone bool

	// Default says how much of the scenario is in the default set.
	Default Part
	// TestsGoddardTool says that a program of Goddard's is under test even on Java's
	// servers, so that a failure there is not Java's, and is final.
	TestsGoddardTool bool

	// Timeout bounds Run, not counting the starts of servers. The default is
	// 4 minutes. Of OwnCluster scenarios, those with the longest start first.
	Timeout time.Duration
	Run     func(t *T)
}

// A Placement says which servers a scenario runs on.
type Placement int

const (
	// EachServer runs on a shared cluster of each Java version, and on one
	// of Goddard. A shared cluster is a name server and the broker "broker-a".
	EachServer Placement = iota
	// Crossed runs, for each Java version, on a shared cluster of Java's
	// broker and Goddard's name server, and on one of the reverse.
	Crossed
	// SideBySide runs once for each Java version, with a shared cluster of
	// that version and one of Goddard that have the same settings.
	SideBySide
	// OwnCluster runs once for each Java version, with an empty cluster.
	OwnCluster
)

// Clients is a set of official clients.
type Clients int

const (
	// GoClient is rocketmq-client-go.
	GoClient Clients = 1 << iota
	// JavaJSON is each version's Java client, and its mqadmin.
	JavaJSON
	// JavaBinary is the same with the ROCKETMQ header codec.
	JavaBinary
	// OldJavaClient is Java's client 4.5.2. It and PythonClient lack many features,
	// so they are no part of the sets below.
	OldJavaClient
	// PythonClient is the Python package rocketmq, and the C++ client inside it.
	PythonClient

	JavaClients = JavaJSON | JavaBinary
	AllClients  = GoClient | JavaClients
)

// Versions is a range of RocketMQ versions. The zero value holds them all.
type Versions struct {
	// From is the first version in the range, and Before the first past it.
	// Either may be empty, or short, as in "5" or "5.3".
	From, Before string
}

// Has reports whether version is in the range.
func (v Versions) Has(version string) bool {
	return compareVersions(version, v.From) >= 0 && (v.Before == "" || compareVersions(version, v.Before) < 0)
}

func compareVersions(a, b string) int {
	// A suffix such as -SNAPSHOT counts for nothing.
	a, _, _ = strings.Cut(a, "-")
	b, _, _ = strings.Cut(b, "-")
	for a != "" || b != "" {
		var x, y string
		x, a, _ = strings.Cut(a, ".")
		y, b, _ = strings.Cut(b, ".")
		m, _ := strconv.Atoi(x)
		n, _ := strconv.Atoi(y)
		if m != n {
			return cmp.Compare(m, n)
		}
	}
	return 0
}

// A Difference is a place where Goddard departs from Java on purpose.
type Difference struct {
	// Name says in a few words what differs, and identifies the difference.
	Name   string
	Reason string
	// Java holds the versions that Goddard departs from.
	Java Versions
}

// A Check judges a run's results as a whole, after the last scenario.
type Check struct {
	// Name is "group/name", as a scenario's is.
	Name string
	// Groups are the groups of scenarios whose results it needs. None means
	// all. It is left out, with a note, unless every scenario in them ran, on
	// Goddard and on exactly the reference versions. The default set counts as
	// every scenario, and [report.Run.DefaultSet] tells it from the full one.
	Groups []string
	// OnAnyRun says that it needs no scenario in particular, but only Goddard's servers.
	OnAnyRun bool
	// Run returns what is wrong. With update set, it rewrites generated
	// files and does not call them stale. The working directory is the
	// checkout's top folder.
	Run func(run *report.Run, update bool) error
}

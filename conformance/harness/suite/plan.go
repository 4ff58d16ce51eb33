package suite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/protocol"
)

// A job is one scenario on one target with one client.
type job struct {
	Scenario
	id     report.Result
	target target
	client driver.Kind
	// shared holds the job's cluster, and before it Java's of a pair.
	shared []*sharedCluster
	// firstRun is set if the job has failed on Java's side, and this is its second run.
	firstRun *report.Result
}

// A target is a column of the report.
type target struct {
	name     string
	java     oracle.Java // zero if Goddard is alone
	clusters []topology
}

// A topology says what a shared cluster is made of.
type topology struct {
	nameServer, broker oracle.Server
	// partner keeps the halves of a pair from all other clusters, so that
	// each has been through what the other has.
	partner string
}

// predates reports whether a broker is of an earlier major version than a client.
func (t target) predates(client driver.Kind) bool {
	major, _, _ := strings.Cut(client.Java, ".")
	return slices.ContainsFunc(t.clusters, func(l topology) bool {
		java, ok := l.broker.(oracle.Java)
		return ok && compareVersions(java.Version, major) < 0
	})
}

// Names become folders and parts of a shell command.
var nameForm = regexp.MustCompile(`^[a-z0-9-]+(/[a-z0-9-]+)+$`)

// plan lists every job that the servers and clients allow, whatever Match says.
func (c Config) plan(scenarios []Scenario) ([]*job, error) {
	var jobs []*job
	named := map[string]bool{}
	for _, s := range scenarios {
		switch {
		case !nameForm.MatchString(s.Name):
			return nil, fmt.Errorf("scenario %q: a name is group/name, in lower-case letters, digits and hyphens", s.Name)
		case named[s.Name]:
			return nil, fmt.Errorf("two scenarios are named %q", s.Name)
		}
		named[s.Name] = true
		for _, target := range c.targets(s) {
			id := report.Result{Scenario: s.Name, Target: target.name}
			if s.Clients == 0 {
				jobs = append(jobs, &job{Scenario: s, id: id, target: target})
			}
			for _, client := range c.clients(s.Clients, s.JavaClients) {
				if s.NoNewerClient && target.predates(client) {
					continue
				}
				id.Client = client.String()
				jobs = append(jobs, &job{Scenario: s, id: id, target: target, client: client})
			}
		}
	}
	return jobs, nil
}

func (c Config) targets(s Scenario) []target {
	var targets []target
	ours := c.Goddard
	for _, java := range c.Java {
		if !s.Java.Has(java.Version) {
			continue
		}
		add := func(name string, clusters ...topology) { targets = append(targets, target{name, java, clusters}) }
		switch name := java.Name(); {
		case s.On == EachServer:
			add(name, topology{nameServer: java, broker: java})
		case ours == nil:
		case s.On == Crossed:
			add(name+"-broker-on-goddard", topology{nameServer: ours, broker: java})
			add("goddard-broker-on-"+name, topology{nameServer: java, broker: ours})
		case s.On == SideBySide:
			add("goddard-vs-"+name, topology{nameServer: java, broker: java, partner: ours.Name()}, topology{nameServer: ours, broker: ours, partner: name})
		case s.On == OwnCluster:
			add("goddard-with-" + name)
		}
	}
	if s.On == EachServer && ours != nil {
		targets = append(targets, target{name: ours.Name(), clusters: []topology{{nameServer: ours, broker: ours}}})
	}
	return targets
}

func (c Config) clients(set Clients, versions Versions) []driver.Kind {
	var kinds []driver.Kind
	if set&GoClient != 0 {
		kinds = append(kinds, driver.Kind{})
	}
	for _, version := range c.Drivers.JavaVersions() {
		if set&JavaJSON != 0 && versions.Has(version) {
			kinds = append(kinds, driver.Kind{Java: version})
		}
		if set&JavaBinary != 0 && versions.Has(version) {
			kinds = append(kinds, driver.Kind{Java: version, Codec: protocol.Binary})
		}
	}
	if set&OldJavaClient != 0 && c.Drivers.HasOldJava() {
		kinds = append(kinds, driver.Kind{Java: oracle.OldJavaClientVersion})
	}
	if set&PythonClient != 0 && c.Drivers.HasPython() {
		kinds = append(kinds, driver.Kind{Python: true})
	}
	return kinds
}

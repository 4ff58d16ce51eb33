package suite

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
)

func references() Config {
	var java []oracle.Java
	for _, version := range oracle.References() {
		java = append(java, oracle.Java{Release: oracle.Release{Version: version}})
	}
	return Config{Java: java, Goddard: oracle.Goddard{}, Drivers: driver.NewSet(java...), Command: "suite"}
}

func TestPlan(t *testing.T) {
	for name, tt := range map[string]struct {
		scenario Scenario
		match    string
		want     []string
	}{
		"each server": {want: []string{"a/b/java-4.9.7", "a/b/java-5.5.0", "a/b/goddard"}},
		"only 5.x":    {scenario: Scenario{Java: Versions{From: "5"}}, want: []string{"a/b/java-5.5.0", "a/b/goddard"}},
		"crossed": {
			scenario: Scenario{On: Crossed, Java: Versions{Before: "5"}},
			want:     []string{"a/b/java-4.9.7-broker-on-goddard", "a/b/goddard-broker-on-java-4.9.7"},
		},
		"side by side": {scenario: Scenario{On: SideBySide}, want: []string{"a/b/goddard-vs-java-4.9.7", "a/b/goddard-vs-java-5.5.0"}},
		"own cluster":  {scenario: Scenario{On: OwnCluster}, match: "5.5", want: []string{"a/b/goddard-with-java-5.5.0"}},
		"clients": {
			scenario: Scenario{Clients: AllClients, JavaClients: Versions{From: "5.1"}}, match: "/goddard/",
			want: []string{"a/b/goddard/go", "a/b/goddard/java-5.5.0", "a/b/goddard/java-5.5.0-binary"},
		},
		"no newer client": {
			scenario: Scenario{Clients: JavaJSON, NoNewerClient: true}, match: "5.5.0$",
			want: []string{"a/b/java-5.5.0/java-5.5.0", "a/b/goddard/java-5.5.0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := references()
			c.Match, tt.scenario.Name = regexp.MustCompile(tt.match), "a/b"
			names, err := c.Names([]Scenario{tt.scenario})
			require.NoError(t, err)
			assert.Equal(t, tt.want, names)
		})
	}
}

func TestPlanRefuses(t *testing.T) {
	for want, scenarios := range map[string][]Scenario{
		"a name is group/name": {{Name: "a/../b"}},
		"two scenarios":        {{Name: "a/b"}, {Name: "a/b"}},
		"none of the 0":        nil,
	} {
		_, err := references().Names(scenarios)
		assert.ErrorContains(t, err, want)
	}
}

func TestVersions(t *testing.T) {
	v := Versions{From: "5.1", Before: "5.10"}
	for version, want := range map[string]bool{"4.9.7": false, "5.1.0": true, "5.9.9": true, "5.10.0": false, "5.3.3-SNAPSHOT": true} {
		assert.Equal(t, want, v.Has(version), version)
	}
}

package suite

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/protocol"
)

// failing is a runtime on which the first start of one kind of server fails.
type failing struct {
	fake
	program string
	failed  atomic.Bool
}

type failingHost struct {
	Host
	runtime *failing
}

func (f *failing) NewHost(ctx context.Context, role report.Role, dir string) (Host, error) {
	host, err := f.fake.NewHost(ctx, role, dir)
	return failingHost{host, f}, err
}

func (h failingHost) Start(ctx context.Context, c oracle.Command) error {
	f := h.runtime
	if f.program != "" && strings.Contains(fmt.Sprint(c.Program, c.Args), f.program) && !f.failed.Swap(true) {
		return errors.New("no boot line")
	}
	return h.Host.Start(ctx, c)
}

func TestOnlyAFailureOfJavaIsRetried(t *testing.T) {
	const javaBroker, ourBroker = "BrokerStartup", "mqbroker"
	fail := func(t *T) { t.Errorf("wrong") }
	onJavasCluster := func(t *T) *T {
		java, _ := t.Pair()
		return t.On(java)
	}
	for name, tt := range map[string]struct {
		scenario Scenario // its Run is called only in the first run
		target   string
		noStart  string
		retried  bool
	}{
		"on Java alone":             {scenario: Scenario{Run: fail}, target: "java-5.5.0", retried: true},
		"on Goddard alone":          {scenario: Scenario{Run: fail}, target: "goddard"},
		"Goddard's tool on Java":    {scenario: Scenario{TestsGoddardTool: true, Run: fail}, target: "java-5.5.0"},
		"under our name server":     {scenario: Scenario{On: Crossed, Run: fail}, target: "java-5.5.0-broker-on-goddard"},
		"under Java's name server":  {scenario: Scenario{On: Crossed, Run: fail}, target: "goddard-broker-on-java-5.5.0"},
		"Java's shared broker dies": {scenario: Scenario{On: SideBySide}, noStart: javaBroker, retried: true},
		"our shared broker dies":    {scenario: Scenario{On: SideBySide}, noStart: ourBroker},
		"a comparison":              {scenario: Scenario{On: SideBySide, Run: fail}},
		"Java's half": {retried: true, scenario: Scenario{On: SideBySide, Run: func(t *T) {
			require.Equal(onJavasCluster(t).As(t.Client()).Signing(t.credentials()), 1, 2)
		}}},
		"our half": {scenario: Scenario{On: SideBySide, Run: func(t *T) { fail(onJavasCluster(t).On(t.Cluster())) }}},
		"both halves": {scenario: Scenario{On: SideBySide, Run: func(t *T) {
			fail(t.JavaSide())
			t.Cleanup(func() { fail(t) })
		}}},
		"a cluster of Java's": {retried: true, scenario: Scenario{On: OwnCluster, Run: func(t *T) {
			t.AddNameServer(t.Java(), nil)
			fail(t)
		}}},
		"a mixed cluster": {scenario: Scenario{On: OwnCluster, Run: func(t *T) {
			t.AddNameServer(oracle.Goddard{}, nil)
			t.AddBroker(t.Java(), "a", nil)
			fail(t)
		}}},
		"a Goddard that the scenario runs itself": {scenario: Scenario{On: OwnCluster, Run: func(t *T) {
			t.Goddard()
			fail(t)
		}}},
		"a JVM on a new disk": {noStart: javaBroker, retried: true, scenario: Scenario{On: OwnCluster, Run: func(t *T) {
			t.AddNameServer(t.Goddard(), nil)
			t.AddBroker(t.Java(), "a", nil)
		}}},
		"a JVM on Goddard's disk": {noStart: javaBroker, scenario: Scenario{On: OwnCluster, Run: func(t *T) {
			t.AddBroker(t.Goddard(), "a", nil).Start(t, t.Java())
		}}},
		"a JVM under our controller": {noStart: javaBroker, scenario: Scenario{On: OwnCluster, Run: func(t *T) {
			t.AddBroker(t.Java(), "a", UnderControllers(t.AddControllers(t.Goddard(), 1, nil), nil))
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			c, servers := references(), &failing{program: tt.noStart}
			c.Java, c.Shared, c.Runtime = c.Java[1:], servers, servers
			if tt.target != "" {
				c.Match = regexp.MustCompile("^a/b/" + tt.target + "$")
			}
			s := tt.scenario
			s.Name, s.Run = "a/b", func(t *T) {
				if t.job.firstRun == nil {
					tt.scenario.Run(t)
				}
			}
			run, err := Run(t.Context(), c, []Scenario{s})
			require.NoError(t, err)
			require.Len(t, run.Results, 1)
			result := run.Results[0]
			assert.Equal(t, tt.retried, result.Passed(), result.Failures)
			assert.Equal(t, tt.retried, result.FirstRun != nil)
			assert.Equal(t, tt.noStart != "", servers.failed.Load())
			assert.Zero(t, servers.open.Load())
		})
	}
}

func TestATimeoutBesideGoddardIsFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result, _ := play(t, func(t *T) {
			t.Goddard()
			t.JavaSide().Within(10*Patience, "Java", func() error { return errors.New("it is late") })
		})
		assert.False(t, result.Passed())
		assert.Nil(t, result.FirstRun)
	})
}

func TestARetryIsTheLastAndHasNewClusters(t *testing.T) {
	c, servers := references(), &fake{}
	c.Java, c.Goddard, c.Shared, c.Out = c.Java[1:], nil, servers, t.TempDir()
	var progress []int
	c.Progress = func(done, total int, _ report.Result) { progress = append(progress, done, total) }
	runs := 0
	run, err := Run(t.Context(), c, []Scenario{{Name: "a/b", Run: func(t *T) {
		runs++
		t.Compared(report.Broker, protocol.Code(runs), false)
		t.Errorf("run %d", runs)
	}}})
	require.NoError(t, err)
	second := run.Results[0]
	assert.Equal(t, []string{"run 2"}, second.Failures)
	assert.Equal(t, []string{"run 1"}, second.FirstRun.Failures)
	assert.Len(t, second.Codes, 1, "what the first run compared does not count")
	assert.Equal(t, []int{1, 1}, progress)
	assert.EqualValues(t, 2*2, servers.made.Load())
	assert.DirExists(t, second.FirstRun.Evidence)
	assert.DirExists(t, second.Evidence)

	_, err = Run(t.Context(), c, []Scenario{{Name: "a/b", Run: func(*T) {}}})
	require.NoError(t, err)
	assert.NoDirExists(t, second.FirstRun.Evidence)
	assert.NoDirExists(t, second.Evidence)
}

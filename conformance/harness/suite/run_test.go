package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/driver"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A fake is a runtime whose servers only say that every broker has registered.
type fake struct {
	Processes
	made, open atomic.Int64
	startErr   error
	addrs      sync.Map
}

type fakeHost struct {
	Host
	fake   *fake
	server *remoting.Server
	config string
}

func (f *fake) NewHost(ctx context.Context, role report.Role, dir string) (Host, error) {
	f.made.Add(1)
	f.open.Add(1)
	host, err := f.Processes.NewHost(ctx, role, dir)
	return &fakeHost{Host: host, fake: f}, err
}

func (h *fakeHost) Start(_ context.Context, c oracle.Command) error {
	h.config = c.Files["conf/broker.conf"]
	if h.fake.startErr != nil {
		return h.fake.startErr
	}
	l, err := net.Listen("tcp", h.Node().Addr())
	if err != nil {
		return err
	}
	h.fake.addrs.Store(h.Node().Addr(), nil)
	h.server = remoting.NewServer(remoting.Config{}, remoting.Answer(func(*remoting.Conn, *protocol.Frame) *protocol.Frame {
		var everyone []byte
		h.fake.addrs.Range(func(addr, _ any) bool {
			everyone = fmt.Appendf(everyone, "%q", addr)
			return true
		})
		return protocol.NewResponse(protocol.Success, nil, everyone)
	}))
	h.server.Serve(l)
	return nil
}

func (h *fakeHost) CopyLog(_ context.Context, w io.Writer) error {
	_, err := io.WriteString(w, h.config)
	return err
}

func (h *fakeHost) Close(ctx context.Context) error {
	h.fake.open.Add(-1)
	if h.server != nil {
		h.server.Shutdown(ctx)
	}
	return h.Host.Close(ctx)
}

// play runs one scenario that needs no server, beside Java 4 and then Java 5.
func play(t *testing.T, steps func(*T)) (on4, on5 report.Result) {
	run, err := Run(t.Context(), references(), []Scenario{{Name: "a/b", On: OwnCluster, Run: steps}})
	require.NoError(t, err)
	return run.Results[0], run.Results[1]
}

func TestEveryWayOfFailingFails(t *testing.T) {
	for want, steps := range map[string]func(*T){
		"Not equal":             func(t *T) { require.Equal(t, 1, 2) },
		"panic: no":             func(*T) { panic("no") },
		"on another goroutine":  func(t *T) { t.Go(func() { t.Fatalf("on another goroutine") }) },
		"in a clean-up":         func(t *T) { t.Cleanup(func() { t.Fatalf("in a clean-up") }) },
		"waiting for rain: dry": func(t *T) { t.Eventually("rain", func() error { return errors.New("dry") }) },
		"ran out of time":       func(t *T) { <-t.Context().Done(); time.Sleep(time.Second) },
		"has a pair":            func(t *T) { t.Pair() },
	} {
		synctest.Test(t, func(t *testing.T) {
			result, _ := play(t, steps)
			assert.Contains(t, strings.Join(result.Failures, "\n"), want)
			assert.Equal(t, "suite -run '^a/b/goddard-with-java-4.9.7$'", result.Repeat)
		})
	}
}

// slowStart is a runtime whose servers take an hour to start.
type slowStart struct{ Host }

func (slowStart) Name() string                                                      { return "" }
func (slowStart) NewHost(context.Context, report.Role, string) (Host, error)        { return slowStart{}, nil }
func (slowStart) Node() oracle.Node                                                 { return oracle.Node{} }
func (slowStart) Close(context.Context) error                                       { return nil }
func (slowStart) Install(_ context.Context, s oracle.Server) (oracle.Server, error) { return s, nil }

func (slowStart) Start(ctx context.Context, _ oracle.Command) error {
	time.Sleep(time.Hour)
	return ctx.Err()
}

func TestStartingAServerTakesNoneOfAScenariosTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := references()
		c.Runtime = slowStart{}
		run, err := Run(t.Context(), c, []Scenario{{Name: "a/b", On: OwnCluster, Timeout: time.Minute, Run: func(t *T) {
			time.Sleep(time.Second)
			t.AddNameServer(t.Goddard(), nil)
			<-t.Context().Done()
			time.Sleep(time.Second)
		}}})
		require.NoError(t, err)
		assert.Equal(t, []string{"the scenario ran out of time (1m0s)"}, run.Results[0].Failures)
		assert.InDelta(t, 3600+60+1, run.Results[0].Seconds, 0)
	})
}

func TestAMarkMustStillDiffer(t *testing.T) {
	mark := Difference{Name: "name", Reason: "reason", Java: Versions{Before: "5"}}
	on4, on5 := play(t, func(t *T) { t.Differs(mark, func(t *T) { require.Equal(t, oracle.Reference5, t.Version()) }) })
	assert.True(t, on4.Passed() && on5.Passed())
	assert.Equal(t, []report.Difference{{Name: "name", Reason: "reason", Java: oracle.Reference4}}, on4.Differences)
	assert.Empty(t, on5.Differences)

	on4, on5 = play(t, func(t *T) { t.Differs(mark, func(t *T) { require.Equal(t, oracle.Reference4, t.Version()) }) })
	assert.Contains(t, on4.Failures[0], "no longer differs")
	assert.Contains(t, on5.Failures[0], "Not equal", "a version outside the mark gets no allowance")
}

func TestClustersAreSharedAndStopped(t *testing.T) {
	c, servers := references(), &fake{}
	c.Java, c.Shared = nil, servers
	var running atomic.Int64
	steps := func(alone bool) func(*T) {
		return func(t *T) {
			defer running.Add(-1)
			if running.Add(1) > 1 && alone {
				t.Errorf("not alone")
			}
			t.Topic(1)
		}
	}
	run, err := Run(t.Context(), c, []Scenario{
		{Name: "a/one", Run: steps(false)},
		{Name: "a/two", Alone: true, Run: steps(true)},
		{Name: "a/three", Run: steps(false)},
		{Name: "a/settings", Broker: oracle.Settings{"k": "v"}, Run: func(*T) {}},
		{Name: "a/pool", Pool: "p", Run: func(*T) {}},
	})
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(run.Summary(), "\n5 passed, 0 failed\n"), run.Summary())
	assert.EqualValues(t, 3*2, servers.made.Load())
	assert.Zero(t, servers.open.Load())
}

func TestAFailureKeepsEvidenceUntilItPasses(t *testing.T) {
	c := references()
	c.Java, c.Shared, c.Out = nil, &fake{}, t.TempDir()
	scenarios := []Scenario{{Name: "a/b", Broker: oracle.Settings{"k": "v"}, Run: func(t *T) {
		t.Topic(1)
		t.Cluster().Broker().Kill(t)
	}}}
	run, err := Run(t.Context(), c, scenarios)
	require.NoError(t, err)
	result := run.Results[0]
	assert.Contains(t, result.Failures[0], "only an OwnCluster scenario")
	for file, want := range map[string]string{
		"frames.txt": "-> broker-a UPDATE_AND_CREATE_TOPIC", "frames.pcap": `"code":17`, "goddard-broker-2.log": "k=v",
	} {
		text, err := os.ReadFile(filepath.Join(result.Evidence, file))
		require.NoError(t, err)
		assert.Contains(t, string(text), want)
	}

	scenarios[0].Run = func(*T) {}
	_, err = Run(t.Context(), c, scenarios)
	require.NoError(t, err)
	assert.NoDirExists(t, result.Evidence)
}

func TestAClusterThatDoesNotStartFailsItsScenarios(t *testing.T) {
	c, servers := references(), &fake{startErr: errors.New("no boot line")}
	c.Shared = servers
	run, err := Run(t.Context(), c, []Scenario{{Name: "a/b", On: SideBySide, Run: func(*T) { t.Error("it ran") }}})
	require.NoError(t, err)
	assert.Contains(t, run.Results[0].Failures[0], "no boot line")
	assert.Zero(t, servers.open.Load())
}

func TestAnInterruptStopsEverything(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	c, servers := references(), &fake{}
	c.Shared, c.Runtime = servers, servers
	run, err := Run(ctx, c, []Scenario{
		{Name: "a/shared", Run: func(t *T) { <-t.Context().Done() }},
		{Name: "a/own", On: OwnCluster, Run: func(t *T) {
			t.AddNameServer(t.Java(), nil)
			interrupt()
		}},
	}, Check{Name: "a/check", Run: func(*report.Run, bool) error { return errors.New("it ran") }})
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, run.Results)
	assert.Equal(t, []string{"Interrupted: 5 scenarios did not finish."}, run.Notes)
	assert.Zero(t, servers.open.Load())
}

func TestChecksNeedWholeGroups(t *testing.T) {
	c := references()
	c.Match, c.Update = regexp.MustCompile("^a/"), true
	steps := func(t *T) { t.Compared(report.Broker, protocol.SendMessage, true) }
	scenarios := []Scenario{{Name: "a/x", On: OwnCluster, Run: steps}, {Name: "b/x", On: OwnCluster, Run: steps}}
	judge := func(run *report.Run, update bool) error { return fmt.Errorf("%v %v", run.Results[1].Codes, update) }
	checks := []Check{{Name: "check/a", Groups: []string{"a"}, Run: judge}, {Name: "check/all", Run: judge}}

	run, err := Run(t.Context(), c, scenarios, checks...)
	require.NoError(t, err)
	require.Len(t, run.Results, 3)
	assert.Equal(t, []string{"[{broker 10 5.5.0 true}] true"}, run.Results[2].Failures)
	assert.Contains(t, run.Notes[0], "check/all was left out")

	c.Java = c.Java[:1]
	run, err = Run(t.Context(), c, scenarios, checks...)
	require.NoError(t, err)
	assert.Len(t, run.Notes, 2)
}

func TestSameCatchesEachWrongDelivery(t *testing.T) {
	right := func() driver.Received {
		return driver.Received{
			Message: driver.Message{Topic: "t", Tag: "g", Keys: []string{"k"}, Properties: map[string]string{"p": "v"}, Body: []byte("b")},
			Receipt: driver.Receipt{ID: "i", OffsetID: "o", Queue: driver.Queue{Topic: "t", Broker: "a"}, Offset: 1},
		}
	}
	sent := []Sent{{right().Message, right().Receipt}}
	require.NoError(t, same(sent, []driver.Received{right()}))
	require.ErrorContains(t, same(sent, []driver.Received{right(), right()}), "came twice")
	for want, spoil := range map[string]func(*driver.Received){
		"missing":          func(r *driver.Received) { r.Body = nil },
		"its topic":        func(r *driver.Received) { r.Topic = "" },
		"its tag":          func(r *driver.Received) { r.Tag = "" },
		"its list of keys": func(r *driver.Received) { r.Keys = nil },
		"its property p":   func(r *driver.Received) { r.Properties = nil },
		"its id":           func(r *driver.Received) { r.ID = "" },
		"its offset id":    func(r *driver.Received) { r.OffsetID = "" },
		"its queue":        func(r *driver.Received) { r.Queue.Broker = "b" },
		"its offset is 2":  func(r *driver.Received) { r.Offset++ },
	} {
		wrong := right()
		spoil(&wrong)
		assert.ErrorContains(t, same(sent, []driver.Received{wrong}), want)
	}
}

func TestOwnClustersTakeTheRoomThatSharedOnesLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := references()
		c.Parallel = 4
		wait := func(*T) { time.Sleep(time.Minute) }
		run, err := Run(t.Context(), c, []Scenario{
			{Name: "a/x", On: OwnCluster, Run: wait}, {Name: "a/y", On: OwnCluster, Run: wait}, {Name: "a/z", On: OwnCluster, Run: wait},
		})
		require.NoError(t, err)
		assert.InDelta(t, 2*60, run.Seconds, 0, "six jobs, four at a time")
	})
}

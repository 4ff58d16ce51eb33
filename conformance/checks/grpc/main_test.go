//go:build conformance

package grpc

import (
	"context"
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	_ "github.com/goddard-mq/goddard/broker/standalone" // a change to the servers ends a cached pass
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
)

var full = flag.Bool("full", false, "add Rust's SDK, and run every SDK on Java's proxy in cluster mode")

// patience bounds every wait for something that must happen.
const patience = 90 * time.Second

// ours is set once, before any test.
var ours oracle.Goddard

func TestMain(m *testing.M) {
	oracletest.Main(m, func(ctx context.Context, bin string) (err error) {
		ours, err = oracle.BuildGoddard(ctx, bin)
		return err
	})
}

// TestProxies is one test so that its parts share their servers, and wait at the same time.
func TestProxies(t *testing.T) {
	r := newRig(t)
	all := together{t: t}
	defer all.Wait()
	all.run("sdk", r.sdkScenarios)
	all.run("raw", r.rawCases)
	all.run("beside", r.besideJava)
	all.run("reports", r.reportedScenarios)
	all.run("restart", r.restarts)
}

// together runs subtests at once. t.Parallel would allow only one for each CPU, and these
// spend nearly all their time waiting.
type together struct {
	sync.WaitGroup
	t *testing.T
}

func (g *together) run(name string, test func(*testing.T)) {
	g.Go(func() { g.t.Run(name, test) })
}

// eventually repeats attempt until it returns no error.
func eventually(t *testing.T, what string, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := attempt(); err != nil; err = attempt() {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s: %v", what, err)
		time.Sleep(250 * time.Millisecond)
	}
}

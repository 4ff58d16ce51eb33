//go:build conformance

package networks

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	_ "github.com/goddard-mq/goddard/broker/standalone" // a change to the servers ends a cached pass
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
)

// patience only keeps a hung program from hanging the test.
const patience = 5 * time.Minute

// ours is set once, before any test.
var ours oracle.Goddard

func TestMain(m *testing.M) {
	oracletest.Main(m, func(ctx context.Context, bin string) (err error) {
		ours, err = oracle.BuildGoddard(ctx, bin)
		return err
	})
}

func jvm(release oracle.Release) oracle.Java {
	return oracle.Java{Release: release, Options: append(oracle.QuickStart(), oracle.IPv4Only)}
}

func reference(t *testing.T, version string) oracle.Java {
	release, err := oracle.Resolve(t.Context(), version)
	require.NoError(t, err)
	return jvm(release)
}

func newBrokerNode(t *testing.T, nameServer oracle.Node) oracle.Node {
	n := oracletest.NewNode(t, nameServer.Addr())
	n.Settings = oracle.Settings{
		"mappedFileSizeCommitLog": "16777216", "maxHashSlotNum": "1000", "maxIndexNum": "10000", "diskFreeBytesFloor": "67108864",
		"brokerFastFailureEnable": "false", "osPageCacheBusyTimeOutMills": "60000",
	}
	return n
}

// start may be called from any goroutine.
func start(t *testing.T, c oracle.Command) error {
	p, err := oracle.Start(t.Context(), c)
	if err == nil {
		t.Cleanup(p.Kill)
	}
	return err
}

// runJava runs a program in testdata, and returns what it printed.
func runJava(t *testing.T, java oracle.Java, source string, args ...string) (string, error) {
	path, err := filepath.Abs(filepath.Join("testdata", source))
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return oracle.Output(ctx, java.Main(oracle.Node{Dir: t.TempDir()}, path, args...))
}

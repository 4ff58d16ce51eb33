//go:build unix

package programs_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"net"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/internal/tools/load"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// smallFiles make a little load cross the ends of many files.
func smallFiles() oracle.Settings {
	return oracle.Settings{
		"mappedFileSizeCommitLog": "1048576", "mappedFileSizeConsumeQueue": "4000", "maxHashSlotNum": "1000", "maxIndexNum": "10000",
	}
}

// interruptLoad signals the broker in mid-stream, and returns what it had promised by its end.
func interruptLoad(t *testing.T, n oracle.Node, broker *oracle.Process, after int64, how syscall.Signal) *load.Result {
	t.Helper()
	send := sync.OnceFunc(func() { assert.NoError(t, syscall.Kill(broker.PID(), how)) })
	o := loadOn(n, 1_000_000)
	o.Progress = func(acknowledged int64) {
		if acknowledged >= after {
			send()
		}
	}
	result, err := load.Run(t.Context(), o)
	require.NotNil(t, result, err)
	require.GreaterOrEqual(t, result.Acknowledged, after, err)
	require.Error(t, err, "the load outlived the broker")
	<-broker.Done()
	return result
}

var killRounds = flag.Int("kills", 3, "rounds of kill -9 in each flush mode")

func TestKillUnderLoadLosesNothingAcknowledged(t *testing.T) {
	for _, mode := range []string{"ASYNC_FLUSH", "SYNC_FLUSH"} {
		t.Run(mode, func(t *testing.T) {
			n := oracletest.NewNode(t)
			n.Settings = smallFiles()
			n.Settings["flushDiskType"] = mode
			broker := oracletest.Start(t, ours.Broker(n))
			var results []*load.Result
			random := rand.New(rand.NewPCG(1, 0))
			for round := range *killRounds {
				after := 1 + random.Int64N(5000)
				if round%10 == 0 {
					after = 1 // with the recovery only just over
				}
				results = append(results, interruptLoad(t, n, broker, after, syscall.SIGKILL))
				require.FileExists(t, filepath.Join(n.Dir, "store", "abort"))
				broker = oracletest.Start(t, ours.Broker(n))
				require.NoError(t, results[round].ReadBack(t.Context()), "round %d", round)
			}
			var total int64
			for round, result := range results {
				require.NoError(t, result.ReadBack(t.Context()), "round %d, at the end", round)
				total += result.Acknowledged
			}
			t.Logf("%d acknowledged messages outlived %d kills", total, len(results))
		})
	}
}

func TestSIGTERMUnderLoadUnregistersAndStopsCleanly(t *testing.T) {
	// A real name server also drops a broker whose connection closes, which would prove nothing.
	var mu sync.Mutex
	var heard []protocol.Code
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	nameServer := remoting.NewServer(remoting.Config{}, remoting.Answer(func(_ *remoting.Conn, req *protocol.Frame) *protocol.Frame {
		mu.Lock()
		defer mu.Unlock()
		heard = append(heard, req.Code)
		return protocol.NewResponse(protocol.Success, nil, nil)
	}))
	nameServer.Serve(listener)
	defer nameServer.Shutdown(context.Background())

	n := oracletest.NewNode(t, listener.Addr().String())
	n.Settings = smallFiles()
	broker := oracletest.Start(t, ours.Broker(n))
	result := interruptLoad(t, n, broker, 3000, syscall.SIGTERM)
	assert.Equal(t, 143, exitCode(t, broker.Wait()), output(t, broker))
	assert.NoFileExists(t, filepath.Join(n.Dir, "store", "abort"))
	mu.Lock()
	assert.Equal(t, []protocol.Code{protocol.RegisterBroker, protocol.UnregisterBroker}, []protocol.Code{heard[0], heard[len(heard)-1]})
	mu.Unlock()

	oracletest.Start(t, ours.Broker(n))
	assert.NoError(t, result.ReadBack(t.Context()))
}

func TestHangUpStopsAServerUnlessItIsIgnored(t *testing.T) {
	for trap, want := range map[string]int{"": 129, "trap '' HUP;": 143} {
		if want == 129 && signal.Ignored(syscall.SIGHUP) {
			continue // the tests themselves run under nohup, which a shell cannot undo
		}
		c := ours.NameServer(oracletest.NewNode(t))
		c.Program, c.Args = "sh", append([]string{"-c", trap + `exec "$0" "$@"`, c.Program}, c.Args...)
		p := oracletest.Start(t, c)
		require.NoError(t, syscall.Kill(p.PID(), syscall.SIGHUP))
		if want == 143 {
			require.NoError(t, p.Stop(t.Context()))
		}
		assert.Equal(t, want, exitCode(t, p.Wait()))
	}
}

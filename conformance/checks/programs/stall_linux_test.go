package programs_test

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/internal/tools/load"
)

// peakMemory is the most that a process has had resident, mapped files included.
func peakMemory(t *testing.T, pid int) (kib int64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &kib)
	require.NoError(t, err)
	return kib
}

func TestStalledFramesHoldNeitherMemoryNorSends(t *testing.T) {
	for name, sent := range map[string]int{"after the length": 8, "after 512 KiB": 512 << 10} {
		t.Run(name, func(t *testing.T) {
			n := oracletest.NewNode(t)
			broker := oracletest.Start(t, ours.Broker(n))
			before := peakMemory(t, broker.PID())

			beginning := make([]byte, sent)
			binary.BigEndian.PutUint32(beginning, 15<<20)
			binary.BigEndian.PutUint32(beginning[4:], 100)
			var writers sync.WaitGroup
			for range 500 {
				conn, err := net.Dial("tcp", n.Addr())
				require.NoError(t, err)
				t.Cleanup(func() { _ = conn.Close() })
				// The broker may stop reading this connection, or close it.
				writers.Go(func() {
					_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
					_, _ = conn.Write(beginning)
				})
			}
			writers.Wait()

			o := loadOn(n, 1)
			o.Size, o.Connections = 3<<20, 1
			result, err := load.Run(t.Context(), o)
			require.NoError(t, err)
			require.NoError(t, result.ReadBack(t.Context()))
			grown := (peakMemory(t, broker.PID()) - before) >> 10
			t.Logf("memory grew by %d MiB, and the send took %.3f s", grown, result.Seconds)
			assert.Less(t, grown, int64(128))
		})
	}
}

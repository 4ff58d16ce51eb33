package capture_test

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
)

var update = flag.Bool("update", false, "rewrite the DLedger bodies that package dledger's tests read")

// Package dledger lies below the tools, so its tests cannot read a capture. They get the first body of each kind as text.
func TestJavasDLedgerBodiesAreReadAndKept(t *testing.T) {
	const path = "../../../../protocol/dledger/testdata/java.txt"
	var kept []byte
	for _, name := range []string{"dledger", "dledger-failover", "dledger-controllers"} {
		r, err := capture.Open(nil, "../testdata/"+name+".pcap.gz")
		require.NoError(t, err)
		seen := map[string]bool{}
		for e, err := range r.All() {
			require.NoError(t, err)
			d := e.DLedger
			if d == nil {
				assert.False(t, e.Frame != nil && e.Frame.Code.IsDLedger(), "frame %d", e.Number)
				continue
			}
			require.NoError(t, d.Err, "frame %d of %s", e.Number, name)
			asked, side := e, "request"
			if e.Request != nil {
				asked, side = e.Request, "reply"
			}
			if !e.Frame.IsResponse() && d.From == "" {
				continue // which the recording's own client wrote
			}
			kind := fmt.Sprint(asked.Frame.Code, side, d.Code, d.Result, d.Leader == "")
			if push := asked.DLedger.Push; push != nil {
				kind += fmt.Sprint(push.Type, min(push.Entries.Count(), 2))
			}
			if !seen[kind] {
				seen[kind] = true
				kept = fmt.Appendf(kept, "%s %d %s %s\n", name, int(asked.Frame.Code), side, e.Frame.Body)
			}
		}
		r.Close()
	}
	if *update {
		require.NoError(t, os.WriteFile(path, kept, 0o644))
	}
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(kept), string(text), "run this test with -update")
}

package replays

import (
	"bytes"
	"compress/gzip"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/protocol"
)

// captured writes a capture of one exchange, or of nothing if there is no reply.
func captured(t *testing.T, name string, reply *protocol.Frame) report.Result {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	file, now := record.NewFile(packer), time.Now()
	if reply != nil {
		stream := file.Open(now, netip.MustParseAddrPort("127.0.0.1:40000"), netip.MustParseAddrPort("127.0.0.1:1"))
		stream.Send(now, record.Client, protocol.NewRequest(protocol.CheckClientConfig, nil, []byte("{}")).AppendTo(nil))
		stream.Send(now, record.Server, reply.AppendTo(nil))
	}
	require.NoError(t, packer.Close())
	base := filepath.Join(t.TempDir(), name)
	for suffix, content := range map[string][]byte{report.CaptureSuffix: packed.Bytes(), report.BrokerConfigSuffix: nil, report.NamesrvConfigSuffix: nil} {
		require.NoError(t, os.WriteFile(base+suffix, content, 0o644))
	}
	return report.Result{Scenario: "a/" + name, Capture: base + report.CaptureSuffix}
}

func answer(code protocol.Code) *protocol.Frame { return protocol.NewResponse(code, nil, nil) }

func TestEveryCaptureIsAccountedFor(t *testing.T) {
	run := &report.Run{Results: []report.Result{captured(t, "same", answer(protocol.Success)), captured(t, "empty", nil), {Scenario: "a/on-java"}}}
	require.NoError(t, Check(t.Context(), true).Run(run, false))
	require.Len(t, run.Notes, 2)
	assert.Contains(t, run.Notes[0], "2 captures of Goddard were replayed: 1 same, 0 explained, 0 different")
	assert.Equal(t, "These captures had no reply to compare: a/empty.", run.Notes[1])
}

func TestTheCapturesThatAreLeftOutAreCounted(t *testing.T) {
	own := captured(t, "differs", answer(protocol.NoPermission))
	own.OwnCluster = true
	run := &report.Run{Results: []report.Result{own}}
	require.NoError(t, Check(t.Context(), false).Run(run, false))
	assert.Contains(t, run.Notes[0], "1 captures of scenarios with their own clusters were not replayed")
	assert.Error(t, Check(t.Context(), true).Run(run, false))
}

func TestADifferenceOrALostCaptureFailsTheCheck(t *testing.T) {
	differs, lost := captured(t, "differs", answer(protocol.NoPermission)), captured(t, "lost", nil)
	require.NoError(t, os.Remove(lost.Capture))
	err := Check(t.Context(), true).Run(&report.Run{Results: []report.Result{differs, lost}}, false)
	assert.ErrorContains(t, err, "a/differs: 1 different, listed in ")
	assert.ErrorContains(t, err, "code: want 16, got 0")
	assert.ErrorContains(t, err, "a/lost: ")
	assert.FileExists(t, filepath.Join(filepath.Dir(differs.Capture), "differs.replay.txt"))
}

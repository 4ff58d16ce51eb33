//go:build conformance

package record

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/netns"
)

// tshark returns the packets that pass a display filter.
func tshark(t *testing.T, pcap []byte, filter string) string {
	cmd := exec.CommandContext(t.Context(), "tshark", "-n", "-r", "-", "-o", "tcp.check_checksum:TRUE", "-o", "ip.check_checksum:TRUE", "-Y", filter)
	cmd.Stdin = bytes.NewReader(pcap)
	out, err := cmd.Output()
	require.NoError(t, err, "apt-get install tshark")
	return string(out)
}

func TestTsharkFindsNoFault(t *testing.T) {
	pcap := twoStreams(t)
	assert.Equal(t, 2, strings.Count(tshark(t, pcap, `tcp contains "\"code\":10"`), "\n"))
	assert.Empty(t, tshark(t, pcap, `_ws.malformed or tcp.analysis.flags or _ws.expert.severity >= "Warning"`))
}

func TestLiveCapture(t *testing.T) {
	if !netns.Inside() {
		inside, err := netns.Command(t.Context(), "-test.run=^"+t.Name()+"$")
		require.NoError(t, err)
		out, err := inside.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return
	}
	require.NoError(t, netns.SetUp())
	cluster, err := standalone.Start(standalone.Options{NamesrvPort: 9876, BrokerPort: 10911})
	require.NoError(t, err)
	defer func() { _ = cluster.Close() }()
	for _, device := range []string{"any", "lo"} {
		var pcap bytes.Buffer
		stop, err := Live(NewFile(&pcap), device, []uint16{10909, 10911})
		require.NoError(t, err)
		talk(t, cluster.NamesrvAddr(), 1<<20)
		dropped, err := stop()
		require.NoError(t, err)
		assert.Zero(t, dropped)

		handshakes := tshark(t, pcap.Bytes(), "tcp.flags == 2 or tcp.port == 9876")
		assert.Equal(t, 2, strings.Count(handshakes, "\n"), "each handshake once, and no other port")
		all := frames(t, pcap.Bytes())
		require.Len(t, all, 4)
		assert.Len(t, all[2].Frame.Body, 1<<20)
	}
	_, err = Live(NewFile(new(bytes.Buffer)), "no-such", nil)
	assert.ErrorContains(t, err, `interface "no-such"`)
}

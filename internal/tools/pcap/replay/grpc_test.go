package replay_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol/messaging"
)

func TestAReplaySaysThatItLeavesGRPCOut(t *testing.T) {
	t.Parallel()
	c := synth.New()
	c.Dial("10.0.0.2:40000", "10.0.0.1:8081").GRPC().Invoke("SendMessage", synth.Send(synth.Order("a", "")), synth.Sent(messaging.Code_OK, ""))
	_, err := replay.Run(t.Context(), read(t, synth.Ethernet().File(c.Packets, 0)), replay.Options{})
	assert.ErrorContains(t, err, "the capture has only gRPC calls")

	pcap, err := os.ReadFile("../testdata/grpc.pcap.gz")
	require.NoError(t, err)
	result, err := replay.Run(t.Context(), read(t, pcap), replay.Options{})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(result.Notes, "\n"), "frames of gRPC are left out")
	assert.Zero(t, result.Count(replay.Different), text(result, false))
}

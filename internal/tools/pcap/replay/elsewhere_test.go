package replay_test

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
)

// TestCapturesMadeElsewhere replays the RocketMQ captures of deepflowio/deepflow, from its
// folder agent/resources/test/flow_generator/rocketmq. They are of 4.x servers.
func TestCapturesMadeElsewhere(t *testing.T) {
	t.Parallel()
	dir := cmp.Or(os.Getenv("GODDARD_CAPTURES"), "../../../../../shared/captures")
	if _, err := os.Stat(dir); err != nil {
		t.Skip("deepflow's captures are neither beside the checkout nor named by GODDARD_CAPTURES")
	}
	for name, explained := range map[string]int{"get-routeinfo-by-topic": 3, "heartbeat": 1, "send-message-v2": 2, "producer-otel": 3, "consumer-otel": 0} {
		pcap, err := os.ReadFile(filepath.Join(dir, "rocketmq-"+name+".pcap"))
		require.NoError(t, err)
		result, err := replay.Run(t.Context(), read(t, pcap), replay.Options{})
		if explained == 0 { // It has only pulls of messages from before it began.
			require.ErrorIs(t, err, replay.ErrNothingComparable)
		} else {
			require.NoError(t, err)
		}
		assert.Equal(t, explained, result.Count(replay.Explained), "%s: %s", name, text(result, true))
		assert.Zero(t, result.Count(replay.Different), "%s: %s", name, text(result, true))
	}
}

package suite

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
)

func TestEachClusterOfAPairGetsItsOwnCapture(t *testing.T) {
	config := references()
	config.Shared, config.Captures = &fake{}, t.TempDir()
	run, err := Run(t.Context(), config, []Scenario{{
		Name: "a/b", On: SideBySide, Java: Versions{From: "5"}, Broker: oracle.Settings{"traceOn": "false"},
		Run: func(t *T) {
			java, goddard := t.Pair()
			for side, cluster := range map[string]*Cluster{"java": java, "goddard": goddard} {
				_, err := t.Call(cluster.Broker(), protocol.NewRequest(protocol.GetMaxOffset, protocol.Fields{}.With("topic", side), nil))
				require.NoError(t, err)
			}
		},
	}})
	require.NoError(t, err)
	require.Empty(t, run.Results[0].Failures)
	name := filepath.FromSlash(run.Results[0].Name())
	assert.Equal(t, filepath.Join(config.Captures, "goddard", name+report.CaptureSuffix), run.Results[0].Capture)
	for _, side := range []string{"java", "goddard"} {
		base := filepath.Join(config.Captures, side, name)
		reader, err := capture.Open(nil, base+report.CaptureSuffix)
		require.NoError(t, err)
		var asked []string
		for e, err := range reader.All() {
			require.NoError(t, err)
			if e.Frame != nil && e.FromClient {
				asked = append(asked, e.Frame.Fields.Get("topic"))
			}
		}
		reader.Close()
		assert.Equal(t, []string{side}, asked)
		settings, err := os.ReadFile(base + report.BrokerConfigSuffix)
		require.NoError(t, err)
		assert.Regexp(t, `(?s)^# broker-a at \S+ ran `+side+`.*\ntraceOn=false\n`, string(settings))
	}
}

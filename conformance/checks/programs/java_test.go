//go:build unix && conformance

package programs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
)

func reference(t *testing.T, version string) oracle.Java {
	release, err := oracle.Resolve(t.Context(), version)
	require.NoError(t, err)
	return oracle.Java{Release: release, Options: oracle.QuickStart()}
}

// These run side by side because 5.x spends half a minute asleep as it stops.
func TestExitCodesAreJavas(t *testing.T) {
	t.Parallel()
	for major, version := range map[int]string{4: oracle.Reference4, 5: oracle.Reference5} {
		for _, e := range exits() {
			if e.since > major {
				continue
			}
			t.Run(version+"/"+e.name, func(t *testing.T) {
				t.Parallel()
				code, out := finish(t, e.command(t, reference(t, version)))
				assert.Equal(t, e.code, code, out[max(0, len(out)-2000):])
			})
		}
	}
}

func TestBootAndStopAreJavas(t *testing.T) {
	t.Parallel()
	checkBootAndStop(t, reference(t, oracle.Reference5))
}

func TestTakeoverKnowsWhichJavaWroteTheStore(t *testing.T) {
	t.Parallel()
	for _, version := range oracle.References() {
		t.Run(version, func(t *testing.T) {
			n := oracletest.NewNode(t, nowhere(t))
			n.Settings["brokerClusterName"] = "east " // which only 5.x trims
			require.NoError(t, oracletest.Start(t, reference(t, version).Broker(n)).Stop(t.Context()))
			if version == oracle.Reference5 {
				oracletest.Start(t, ours.Broker(n))
				return
			}
			code, out := finish(t, ours.Broker(n))
			assert.Equal(t, 255, code)
			assert.Contains(t, out, `Goddard reads brokerClusterName=east, but Java ran on "east "`)
		})
	}
}

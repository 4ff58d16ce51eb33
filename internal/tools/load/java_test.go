//go:build conformance

package load

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/oracle/oracletest"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

func TestJavaTakesTheLoadAndGivesItBack(t *testing.T) {
	for _, version := range oracle.References() {
		t.Run(version, func(t *testing.T) {
			release, err := oracle.Resolve(t.Context(), version)
			require.NoError(t, err)
			java := oracle.Java{Release: release, Options: oracle.QuickStart()}
			start := func(command func(oracle.Node) oracle.Command, n oracle.Node) string {
				n, _ = oracletest.Launch(t, command, n)
				return n.Addr()
			}
			nameServer := start(java.NameServer, oracle.Node{})
			broker := start(java.Broker, oracle.Node{NameServers: []string{nameServer}, Settings: oracle.Settings{
				"autoCreateTopicEnable": "false", "autoCreateSubscriptionGroup": "false", "brokerFastFailureEnable": "false",
			}})
			base := BaseCase()
			base.NameServer, base.Duration, base.Count = nameServer, 0, 600
			// 5.x may print its boot line before it has registered.
			require.Eventually(t, func() bool { _, err := prepare(t.Context(), base); return err == nil }, time.Minute, 200*time.Millisecond)
			for name, change := range variants() {
				o := base
				change(&o)
				result, err := Run(t.Context(), o)
				require.NoError(t, err, name)
				assert.Equal(t, o.Count, result.Acknowledged, name)
				assert.NoError(t, result.ReadBack(t.Context()), name)
			}

			base.Broker, base.Queues = broker, 20
			result, err := Run(t.Context(), base)
			require.NoError(t, err, "our own topic grows")
			assert.NoError(t, result.ReadBack(t.Context()))
			base.Topic = bornBlank
			_, err = Run(t.Context(), base)
			assert.ErrorContains(t, err, "it has 16 queues, not 20")
		})
	}
}

func TestASendHasTheShapeOfTheJavaProducers(t *testing.T) {
	shape := func(f *protocol.Frame) (names []string) {
		for key := range f.Fields.All() {
			names = append(names, key)
		}
		for name := range message.Properties(f.Fields.Get("i")).All() {
			if name[0] < 'a' { // the rest are the recorded program's own
				names = append(names, string(name))
			}
		}
		slices.Sort(names)
		return append(names, f.Name(), f.Language.String(), f.Fields.Get("c"), f.Fields.Get("d"), f.Fields.Get("k"))
	}
	tape, err := os.ReadFile("../../../protocol/testdata/" + oracle.Reference5 + "-json-born4-store4.frames")
	require.NoError(t, err)
	var f protocol.Frame
	var recorded [][]string
	for len(tape) > 0 {
		size, err := protocol.Size(tape, len(tape))
		require.NoError(t, err)
		require.NoError(t, f.Decode(tape[:size]))
		if tape = tape[size:]; f.Code == protocol.SendMessageV2 {
			recorded = append(recorded, shape(&f))
		}
	}
	require.NoError(t, f.Decode(baseFrames().appendTo(nil, 0, firstOpaque, []byte(bornBlank), 0)))
	assert.Contains(t, recorded, shape(&f))
}

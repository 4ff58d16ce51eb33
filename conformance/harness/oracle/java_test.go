//go:build conformance

package oracle

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachReleaseRuns(t *testing.T) {
	for _, version := range References() {
		t.Run(version, func(t *testing.T) {
			release, err := Resolve(t.Context(), version)
			require.NoError(t, err)
			java := Java{Release: release, Options: QuickStart()}
			start := func(command func(Node) Command, nameServers ...string) string {
				port, err := ReservePort()
				require.NoError(t, err)
				t.Cleanup(port.Release)
				node := Node{Dir: t.TempDir(), Port: port.Number, NameServers: nameServers}
				p, err := Start(t.Context(), command(node))
				require.NoError(t, err)
				t.Cleanup(p.Kill)
				return node.Addr()
			}
			nameServer := start(java.NameServer)
			broker := start(java.Broker, nameServer)
			out := ""
			for try := 0; try < 10 && !strings.Contains(out, broker); try++ { // 5.x is not listed at once
				out, err = Output(t.Context(), java.Admin(Node{Dir: t.TempDir(), NameServers: []string{nameServer}}, "clusterList"))
				require.NoError(t, err)
			}
			assert.Contains(t, out, broker)
		})
	}
}

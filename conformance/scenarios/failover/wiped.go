package failover

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
)

// The controller keeps a short broker of Java's from leading, and under Java's controller
// a short broker of ours passes the term on.
func wipedScenarios() []suite.Scenario {
	return []suite.Scenario{
		{Name: "failover/wiped-java-master", Run: func(t *suite.T) {
			masterWiped(t, t.AddNameServersWithControllers(t.Goddard(), 1, nil), t.Java())
		}},
		{Name: "failover/wiped-master-under-java", Run: func(t *suite.T) {
			t.AddNameServer(t.Goddard(), nil)
			masterWiped(t, t.AddControllers(t.Java(), 1, nil), t.Goddard())
		}},
	}
}

// masterWiped brings back, with nothing but its id, a master that was alone in sync.
func masterWiped(t *suite.T, controllers []*suite.Node, server oracle.Server) {
	g := startGroup(t, controllers, server, server)
	master, slave := g.nodes[0], g.nodes[1]
	before := g.traffic.Stop()
	t.Eventually("the replicas to be equal", func() error {
		_, err := g.Verify(t.Context(), before, []string{master.StoreDir(), slave.StoreDir()})
		return err
	})
	slave.Stop(t)
	g.awaitInSync(1)
	master.Kill(t)
	entries, err := os.ReadDir(master.StoreDir())
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.Name() != "brokerIdentity" {
			require.NoError(t, os.RemoveAll(filepath.Join(master.StoreDir(), entry.Name())))
		}
	}

	slave.Start(t, server)
	master.Start(t, server)
	require.Equal(t, slave.Addr(), g.awaitInSync(2).MasterAddr)
	t.Within(healing, "both replicas to have all that clients saw", func() error {
		_, err := g.Verify(t.Context(), before, []string{master.StoreDir(), slave.StoreDir()})
		return err
	})
}

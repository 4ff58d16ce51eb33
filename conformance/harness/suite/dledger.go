package suite

import (
	"maps"
	"path/filepath"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
)

// AddDLedgerGroup adds the members of a DLedger group to the scenario's own cluster, and starts none.
func (t *T) AddDLedgerGroup(name string, count int, settings oracle.Settings) []*Node {
	t.mustOwnCluster()
	nodes, addrs := make([]*Node, count), make([]string, count)
	for i := range nodes {
		n, err := t.cluster.add(t.ctx, report.Broker, name, t.job.Broker)
		t.must(err, "add %s", name)
		t.must(n.installFiles(t.job.BrokerFiles), "write the files of %s", name)
		nodes[i], addrs[i] = n, n.DLedgerAddr()
	}
	for i, n := range nodes {
		n.Configure(oracle.DLedgerGroup(name, addrs, i))
		n.Configure(settings)
	}
	return nodes
}

// Configure changes settings of the node's config file, from its next start on.
func (n *Node) Configure(settings oracle.Settings) { maps.Copy(n.settings, settings) }

// MemberID is the node's id in its DLedger group.
func (n *Node) MemberID() string { return n.settings["dLegerSelfId"] }

// DLedgerAddr is where a member of a DLedger group listens for the others.
func (n *Node) DLedgerAddr() string {
	place := n.host.Node()
	place.Port++
	return place.Addr()
}

// LedgerDir is the folder of a member's ledger, here and on its host.
func (n *Node) LedgerDir() string { return filepath.Join(n.StoreDir(), "dledger-"+n.MemberID()) }

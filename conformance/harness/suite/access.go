package suite

import (
	"cmp"
	"path/filepath"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
)

// Signing returns the same scenario with other [Scenario.Credentials], for its
// clients, its mqadmin and [T.Call]. Without an access key they sign nothing.
func (t *T) Signing(credentials acl.Credentials) *T {
	other := *t
	other.signer = &credentials
	return &other
}

func (t *T) credentials() acl.Credentials { return *cmp.Or(t.signer, &t.job.Credentials) }

// signing returns a hook for remoting.Config, which is nil without an access key.
func signing(credentials acl.Credentials) func(*protocol.Frame) {
	if credentials.AccessKey == "" {
		return nil
	}
	return credentials.Sign
}

// StoreDir is a broker's storePathRootDir, here and on its host.
func (n *Node) StoreDir() string { return filepath.Join(n.dir, "store") }

// installFiles gives a broker its [Scenario.BrokerFiles], which it may then change.
func (n *Node) installFiles(files map[string]string) error {
	if n.Role != report.Broker {
		return nil
	}
	return oracle.Command{Files: files}.WriteFiles(n.dir)
}

// WriteFile writes a file of the node's, at a path under its ROCKETMQ_HOME.
func (n *Node) WriteFile(t *T, name, text string) {
	t.must(oracle.Command{Files: map[string]string{name: text}}.WriteFiles(n.dir), "write %s", name)
}

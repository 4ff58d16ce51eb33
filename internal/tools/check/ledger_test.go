package check

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/store"
)

func TestADLedgerMemberIsChecked(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close() //nolint:errcheck // it accepts nothing
	self := "dLegerPeers=n0-" + listener.Addr().String()
	for name, c := range map[string]struct {
		java, killed bool
		line         string
		want, text   string
	}{
		"Java's":               {java: true, line: "brokerRole=SYNC_MASTER", text: "member n0; term 5, voted for n1; entries 0 to 0, the last of term 5; committed index 0"},
		"a port that is taken": {text: "something on this machine listens on port"},
		"Java killed":          {java: true, killed: true, text: "start Goddard on this store next"},
		"Goddard killed":       {killed: true, text: "stop it with SIGTERM before you go back to Java"},
		"another id":           {line: "dLegerSelfId=n1\ndLegerPeers=n1-" + listener.Addr().String(), want: "store", text: `the ledger of member "n0"`},
		"another peer list":    {line: self + ";n2-127.0.0.1:2;n3-127.0.0.1:3", text: `voted for "n1", which is not in dLegerPeers`},
		"loopback among hosts": {line: self + ";n1-one.invalid:2;n2-two.invalid:3", text: "members on other machines cannot reach"},
		"large messages":       {line: "maxMessageSize=8388608", text: "larger sends are refused"},
		"no DLedger settings":  {line: "enableDLegerCommitLog=false", want: "store", text: "set enableDLegerCommitLog=true"},
	} {
		t.Run(name, func(t *testing.T) {
			s := fixture{T: t, root: t.TempDir()}
			opened, err := store.Open(store.Config{Root: s.root, SegmentSize: 1 << 16, Ledger: &store.LedgerConfig{Member: "n0"}})
			require.NoError(t, err)
			require.NoError(t, opened.Ledger().SaveBallot(dledger.Ballot{Term: 5, Vote: "n1"}))
			last, err := opened.Ledger().Mark(5)
			require.NoError(t, err)
			opened.Confirm(last.End)
			require.NoError(t, opened.Close())
			if c.java {
				require.NoError(t, os.RemoveAll(filepath.Join(s.root, "goddard")))
				s.write("lock", "lock")
				s.write("compaction/none", "")
			}
			if c.killed {
				s.write("abort", "")
			}
			_, kinds, text := s.check("enableDLegerCommitLog=true", "dLegerGroup=g", "dLegerSelfId=n0", self+";n1-127.0.0.1:2;n2-127.0.0.1:3", c.line)
			assert.Equal(t, c.want, strings.Join(kinds, " "), text)
			assert.Contains(t, text, c.text)
		})
	}
}

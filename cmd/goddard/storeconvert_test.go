package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/launch"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
)

// stoppedMember makes the store and the config file of a member that voted for n0 in term 2.
func stoppedMember(t *testing.T, id string, messages int) (root, file string) {
	root, file = t.TempDir(), filepath.Join(t.TempDir(), "broker.conf")
	s, err := store.Open(store.Config{Root: root, SegmentSize: 1 << 16, QueueFileSize: 200, Ledger: &store.LedgerConfig{Member: id}})
	require.NoError(t, err)
	s.Cap(false)
	require.NoError(t, s.Ledger().SaveBallot(dledger.Ballot{Term: 2, Vote: "n0"}))
	_, err = s.Ledger().Mark(2)
	require.NoError(t, err)
	host := netip.MustParseAddrPort("127.0.0.1:10911")
	for i := range messages {
		var batch store.Batch
		batch.Add(&message.Record{Topic: "t", BornHost: host, StoreHost: host, Body: fmt.Append(nil, "m", i)})
		require.NoError(t, s.Append(&batch))
	}
	require.NoError(t, s.Close())
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "storePathRootDir=%s\nmappedFileSizeCommitLog=65536\nmappedFileSizeConsumeQueue=200\nbrokerIP1=127.0.0.1\n"+
		"enableDLegerCommitLog=true\ndLegerGroup=g\ndLegerSelfId=%s\ndLegerPeers=n0-127.0.0.1:1;n1-127.0.0.1:2;n2-127.0.0.1:3\n", filepath.ToSlash(root), id), 0o600))
	return root, file
}

func TestTheStoreCommandsWorkOnADLedgerMember(t *testing.T) {
	requireRun := func(status int, want string, args ...string) {
		t.Helper()
		var out bytes.Buffer
		command := storeCommand(launch.Process{Stdout: &out, Stderr: &out, Getenv: func(string) string { return "" }})
		command.SilenceUsage, command.SilenceErrors = true, true
		command.SetArgs(args)
		got := 0
		if exit, failed := errors.AsType[*exitError](command.ExecuteContext(t.Context())); failed {
			got = exit.status
			fmt.Fprintln(&out, exit)
		}
		require.Equal(t, status, got, out.String())
		assert.Contains(t, out.String(), want)
	}
	leader, file := stoppedMember(t, "n0", 12)
	follower, followerFile := stoppedMember(t, "n1", 11)
	const state = "DLedger: member n0; term 2, voted for n0; entries 0 to 12, the last of term 2; committed index 12"
	for _, where := range [][]string{{leader}, {"-c", file}} {
		requireRun(0, state+"\nposition: n0=2:12", append([]string{"info"}, where...)...)
		requireRun(0, state+"\nNo damage", append([]string{"verify"}, where...)...)
		requireRun(0, state, append([]string{"repair"}, where...)...)
		requireRun(0, "t queue=0 offset=11 bytes=3 entry=12 term=2", append([]string{"dump"}, where...)...)
		requireRun(0, `"entry":{"index":1,"term":2,"committed":true}`, append([]string{"dump", "--json"}, where...)...)
		requireRun(0, "maxOffset=12", append([]string{"dump", "--queues"}, where...)...)
		requireRun(0, "Nothing was changed.", append([]string{"convert", "--from", "dledger", "--dry-run"}, where...)...)
	}
	requireRun(0, "offset=11", "dump", filepath.Join(leader, "dledger-n0", "data", "00000000000000000000"))

	converting := func(args ...string) []string { return append([]string{"convert", "--from", "dledger"}, args...) }
	requireRun(2, "give --from dledger", "convert", "-c", file)
	requireRun(2, "needs -c", converting(leader)...)
	requireRun(2, "is not ID=TERM:INDEX", converting("-c", file, "--peer", "n1")...)
	requireRun(2, "has not been converted", converting("-c", file, "--remove-original")...)
	requireRun(1, "may be behind", converting("-c", followerFile)...)
	requireRun(1, "member n0 has entry 12 of term 2", converting("-c", followerFile, "--peer", "n0=2:12")...)
	requireRun(0, "Every offset message id changes", converting("-c", file, "--peer", follower)...)
	requireRun(0, "converted already", converting("-c", file)...)
	requireRun(0, "maxOffset=12", "dump", "--queues", leader)
	requireRun(0, state, "verify", filepath.Join(leader, "before-convert"))
	requireRun(0, "The original is deleted", converting(leader, "--remove-original")...)
	requireRun(0, "No damage", "verify", leader)
}

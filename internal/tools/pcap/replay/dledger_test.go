package replay_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/replay"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
)

func TestADLedgerGroupIsReplayedAsOneBroker(t *testing.T) {
	t.Parallel()
	// A broker that joined this group would have no majority, and refuse every send.
	dir := t.TempDir()
	config, data := filepath.Join(dir, "broker.conf"), filepath.Join(dir, "data")
	require.NoError(t, os.WriteFile(config, []byte("enableDLegerCommitLog=true\ndLegerGroup=broker-a\ndLegerSelfId=n0\n"+
		"dLegerPeers=n0-127.0.0.1:1;n1-127.0.0.1:2;n2-127.0.0.1:3\nstorePathDLedgerCommitLog="+filepath.ToSlash(data)+"\n"), 0o600))
	for _, name := range []string{"dledger", "dledger-failover"} {
		pcap, err := os.ReadFile("../testdata/" + name + ".pcap.gz")
		require.NoError(t, err)
		result, err := replay.Run(t.Context(), read(t, pcap), replay.Options{BrokerConfig: config})
		require.NoError(t, err)
		assert.Zero(t, result.Count(replay.Different), text(result, false))
		compared := 0
		for _, o := range result.Outcomes {
			assert.NotContains(t, o.Name(), "DLEDGER")
			if strings.HasPrefix(o.Name(), "SEND_") && (o.Verdict == replay.Same || o.Verdict == replay.Explained) {
				compared++
			}
		}
		assert.Equal(t, 5, compared, text(result, true))
		notes := strings.Join(result.Notes, "\n")
		assert.Contains(t, notes, "frames of the DLedger protocol are left out")
		assert.NotContains(t, notes, "broker-b")
	}
	assert.NoDirExists(t, data)
}

func TestASendWithoutAMajorityIsMadeIfItWasKept(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	doubted := sendRequest("t", "2")
	doubted.Fields = doubted.Fields.With("i", "UNIQ_KEY\x01ABCD") // by which the pull shows that it was kept
	missing, first, second, all := l.route("t"), l.send("t", "1"), l.call(l.BrokerAddr(), doubted), l.pull("t", "0")
	for _, reply := range []*protocol.Frame{
		refusal(protocol.SystemError, "in-sync replicas not enough"),
		refusal(protocol.SystemError, "[PC_SYNCHRONIZED]broker busy, start flow control for a while"),
		refusal(protocol.ServiceNotAvailable, "the message may be lost: no majority of the DLedger group had it within 2.5s"),
	} {
		s := l.fixture()
		nameServer, b := l.lines(s)
		nameServer.says(missing)
		b.says(first)
		late := pair{second.request, reply}
		b.ask(late)
		s.now = s.now.Add(2500 * time.Millisecond)
		b.answer(late)
		b.says(all)
		verdicts, out := s.verdicts(quick)
		assert.Equal(t, []string{"same", "same", string(replay.Layout), "same"}, verdicts, "%s: %s", reply.Remark, out)
	}
}

func TestWhatOnlyAMemberReportsIsSetAside(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	altered := func(code protocol.Code, old, replacement string) pair {
		p := l.broker(code, "", "")
		require.Contains(t, string(p.reply.Body), old)
		p.reply.Body = bytes.Replace(p.reply.Body, []byte(old), []byte(replacement), 1)
		return p
	}
	figures := altered(protocol.GetBrokerRuntimeInfo, `"table":{`, `"table":{"dLedgerLagBytes_n1":"0",`)
	status := altered(protocol.GetBrokerHAStatus, `"masterCommitLogMaxOffset":0`, `"masterCommitLogMaxOffset":165`)
	s := l.fixture()
	nameServer, b := l.lines(s)
	nameServer.says(l.route("TBW102"))
	s.connect("10.0.1.1:50000", "10.0.1.2:40911").says(pair{dledger.Request(dledger.SendHeartbeat, &dledger.Head{}), dledger.Reply(&dledger.Head{})})
	b.says(figures, status)
	verdicts, out := s.verdicts(quick)
	assert.Equal(t, []string{"same", string(replay.Layout), string(replay.Layout)}, verdicts, out)
}

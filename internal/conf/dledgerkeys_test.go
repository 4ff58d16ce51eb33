package conf

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store"
)

const aMember = "enableDLegerCommitLog=true\ndLegerGroup=g\ndLegerSelfId=n1\nstorePathRootDir=/store\ndLegerPeers=n0-a:1;n1-b:2;n2-c:3\n"

func TestADLedgerMemberAsPeopleWriteIt(t *testing.T) {
	b, report, err := LoadBroker(Sources{File: configFile(t, aMember+"brokerRole=SLAVE\nbrokerId=-1\npreferredLeaderId=n1; n9\nenableBatchPush=true\n"+
		"storePathDLedgerCommitLog=/a, /b\ndLegerPeers= n30-rmq-broker-0.svc:40911 ; n1-[::1]:40912;D2-10.0.0.3:40913;\n")})
	require.NoError(t, err)
	assert.Equal(t, []QuorumMember{{"n30", "rmq-broker-0.svc:40911"}, {"n1", "[::1]:40912"}, {"D2", "10.0.0.3:40913"}}, b.DLedger.Members)
	assert.Equal(t, []string{"n1", "D2", "n30"}, b.DLedger.IDs())
	assert.EqualValues(t, 2, b.BrokerID)
	assert.Equal(t, 40912, b.DLedger.Port())
	assert.Equal(t, &store.LedgerConfig{Member: "n1", DataDirs: []string{"/a", "/b"}}, b.StoreConfig().Ledger)
	assert.Contains(t, fmt.Sprint(report), `preferredLeaderId has n9`)
}

func TestDLedgerKeysMeanNothingOutsideThatMode(t *testing.T) {
	b, _, err := LoadBroker(Sources{File: configFile(t, "dLegerPeers=anything\ndLegerSelfId=x\n")})
	require.NoError(t, err)
	assert.Nil(t, b.StoreConfig().Ledger)
}

func TestABadPeerListStopsTheStart(t *testing.T) {
	for line, want := range map[string]string{
		"dLegerPeers=":                               "needs dLegerPeers",
		"dLegerSelfId=":                              "needs dLegerSelfId",
		"dLegerSelfId=n3":                            `dLegerSelfId=n3 is not in dLegerPeers, which has n0, n1, n2`,
		"dLegerPeers=n0-a:1,n1-b:2":                  "with ';' between members",
		"dLegerPeers=n0-a:1;n1-b":                    `n1-b is not id-host:port`,
		"dLegerPeers=n0-a:1;n1-b:0":                  `n1-b:0 is not id-host:port`,
		"dLegerPeers=10.0.0.1:40911":                 "is not id-host:port",
		"dLegerPeers=node0-a:1;n1-b:2":               `the id node0 is not one character and a number`,
		"dLegerPeers=/0-a:1;n1-b:2":                  "is not one character and a number",
		"dLegerPeers=n1-a:1;m1-b:2":                  "repeats the number or the address of n1",
		"dLegerPeers=n0-a:1;n1-a:1":                  "repeats the number or the address of n0",
		"dLegerPeers=n0-a:1;n1-b:10911":              "which listenPort=10911 takes",
		"storePathDLedgerCommitLog=/store/commitlog": "give the ledger its own",
	} {
		_, _, err := LoadBroker(Sources{File: configFile(t, aMember+line)})
		assert.ErrorContains(t, err, want, line)
	}
}

func FuzzDLedgerPeers(f *testing.F) {
	f.Add("n0-a:1;n1-b-c.d:2; n2-[::1]:3;", "n1")
	f.Fuzz(func(t *testing.T, peers, self string) {
		b, err := NewBroker(map[string]string{"enableDLegerCommitLog": "true", "dLegerGroup": "g", "dLegerPeers": peers, "dLegerSelfId": self})
		if err != nil {
			return
		}
		assert.Positive(t, b.BrokerID)
		assert.Positive(t, b.DLedger.Port())
		assert.Len(t, b.DLedger.Others(), len(b.DLedger.Members)-1)
		assert.NotContains(t, b.DLedger.Self, "/")
	})
}

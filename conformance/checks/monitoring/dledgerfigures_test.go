package monitoring

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/standalone"
)

// A dledgerMember has an id, an address for clients and an HTTP port.
type dledgerMember struct{ id, addr, port string }

// A dledgerGroup has three members, of which n2 never starts.
type dledgerGroup struct{ leader, follower dledgerMember }

func startDLedgerGroup(t *testing.T) (g dledgerGroup) {
	servers, err := standalone.Start(standalone.Options{Dir: t.TempDir(), NoBroker: true})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, servers.Close()) })
	peers := fmt.Sprintf("n0-%s;n1-%s;n2-%s", local(freePort(t)), local(freePort(t)), local(freePort(t)))
	members := []dledgerMember{{id: "n0", port: freePort(t)}, {id: "n1", port: freePort(t)}}
	for i, m := range members {
		settings := exporting(m.port)
		settings["enableDLegerCommitLog"], settings["dLegerGroup"] = "true", "broker-a"
		settings["dLegerPeers"], settings["dLegerSelfId"] = peers, m.id
		members[i].addr, err = servers.AddBroker("broker-a", settings)
		require.NoError(t, err)
	}
	eventually(t, "a leader with a follower", func() bool {
		slices.Reverse(members)
		return scrape(t, members[0].port)["goddard_dledger_follower_lag_entries"] != nil
	})
	return dledgerGroup{members[0], members[1]}
}

// dledgerSeries returns a member's DLedger metrics by their names' ends and their own labels.
func dledgerSeries(t *testing.T, m dledgerMember) map[string]float64 {
	all := map[string]float64{}
	for name, family := range scrape(t, m.port) {
		short, isDLedger := strings.CutPrefix(name, "goddard_dledger_")
		if !isDLedger {
			continue
		}
		for _, series := range family.GetMetric() {
			key := short
			for _, label := range series.GetLabel() {
				if slices.Contains([]string{"follower", "leader", "role"}, label.GetName()) {
					key += " " + label.GetValue()
				}
			}
			all[key] = series.GetGauge().GetValue()
		}
	}
	return all
}

func TestDLedgerMembersShowTheirTermLeaderAndLag(t *testing.T) {
	t.Parallel()
	g := startDLedgerGroup(t)
	eventually(t, "the leader to open", func() bool {
		return strings.Contains(scrape(t, g.leader.port)["goddard_broker_role"].String(), "master")
	})
	var leader, follower map[string]float64
	eventually(t, "the follower to have the whole log", func() bool {
		follower, leader = dledgerSeries(t, g.follower), dledgerSeries(t, g.leader)
		return follower["committed_index"] == leader["last_index"] && follower["refilling"] == 0
	})
	term, last, id := leader["term"], leader["last_index"], g.follower.id
	assert.Positive(t, term)
	assert.Equal(t, map[string]float64{
		"role leader " + g.leader.id: 1, "term": term, "has_leader": 1, "refilling": 0, "last_index": last, "committed_index": last,
		"follower_replicating " + id: 1, "follower_lag_entries " + id: 0, "follower_lag_bytes " + id: 0, "follower_replicating n2": 0,
	}, leader)
	assert.Equal(t, map[string]float64{
		"role follower " + g.leader.id: 1, "term": term, "has_leader": 1, "refilling": 0, "last_index": last, "committed_index": last,
	}, follower)
}

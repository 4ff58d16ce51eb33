package broker

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestADLedgerMembersFiguresFollowItsGroup(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		g.produce(10, 100)
		time.Sleep(2 * time.Second)
		leader := g.master()
		slow, other := g.others(leader)[0], g.others(leader)[1]
		before := leader.runtimeFigures()
		assert.Subset(t, before, map[string]string{
			body.DLedgerSelfID: leader.id, body.DLedgerRole: "leader", body.DLedgerLeaderID: leader.id, body.DLedgerRefilling: "false",
			body.DLedgerReplicating + slow.id: "true", body.DLedgerLagEntries + slow.id: "0", body.DLedgerLagBytes + slow.id: "0",
		})
		assert.Subset(t, slow.runtimeFigures(), map[string]string{
			body.DLedgerSelfID: slow.id, body.DLedgerRole: "follower", body.DLedgerLeaderID: leader.id, body.DLedgerTerm: before[body.DLedgerTerm],
			body.DLedgerEndIndex: before[body.DLedgerEndIndex], body.DLedgerCommittedIndex: before[body.DLedgerEndIndex],
		})
		assert.NotContains(t, slow.runtimeFigures(), body.DLedgerReplicating+other.id)

		end := leader.store.End()
		resume := slow.stall(crashfs.OpWrite, "data")
		g.produce(5, 100)
		behind := leader.runtimeFigures()
		resume()
		assert.Subset(t, behind, map[string]string{
			body.DLedgerLagEntries + slow.id: "5", body.DLedgerLagBytes + slow.id: strconv.FormatInt(leader.store.End()-end, 10),
			body.DLedgerLagEntries + other.id: "0",
		})

		slow.kill()
		time.Sleep(3 * time.Second)
		require.Equal(t, "false", leader.runtimeFigures()[body.DLedgerReplicating+slow.id])
		assert.NotContains(t, leader.runtimeFigures(), body.DLedgerLagEntries+slow.id)
		assert.EqualValues(t, 1, leader.group.Status().InSyncSlaves)

		leader.kill()
		time.Sleep(3 * time.Second)
		assert.Subset(t, other.runtimeFigures(), map[string]string{body.DLedgerRole: "candidate", body.DLedgerLeaderID: ""})
	})
}

package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestADLedgerGroupFailsOverAtOnceWhenItsLeaderIsKilled(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		for range 4 {
			g.produce(300, 2000)
			old, began := g.master(), time.Now()
			old.kill()
			g.produce(1, 10)
			assert.Less(t, time.Since(began), 500*time.Millisecond)
			old.boot()
			g.awaitAllSent()
		}
	})
}

func TestADLedgerLeaderThatIsCutOffAcknowledgesNothingAndLosesItsTail(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		g.produce(10, 100)
		old := g.master()
		heal := old.isolate()
		require.ErrorContains(t, old.do(sending("T", "alone", "WAIT", "false")).Err(), "no majority")
		time.Sleep(time.Second)
		require.NotSame(t, old, g.master())
		g.produce(10, 100)
		heal()
		g.awaitAllSent()
	})
}

func TestADLedgerLeaderHandsOverWhenItIsStopped(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		g.produce(10, 100)
		time.Sleep(time.Second)
		old := g.master()
		old.stop()
		assert.Contains(t, g.log.String(), "this broker has handed over")
		g.produce(10, 100)
		old.boot()
		g.awaitAllSent()
	})
}

func TestAWipedDLedgerFollowerIsRefilledWithoutANewMessage(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		g.produce(1000, 3000)
		wiped := g.others(g.master())[0]
		wiped.powerOff()
		wiped.disk = crashfs.New(9)
		wiped.boot()
		g.awaitAllSent()
		_, hasTopic := wiped.topics.Get("T")
		assert.True(t, hasTopic)
	})
}

func TestADLedgerGroupOfOneLeadsItself(t *testing.T) {
	withLedgerGroup(t, 1, nil, func(t *testing.T, g *ledgerGroup) {
		only := g.members[0]
		only.boot()
		require.NoError(t, only.createTopic("T").Err())
		g.produce(5, 10)
		only.powerOff()
		only.boot()
		g.produce(5, 10)
		g.awaitAllSent()
	})
}

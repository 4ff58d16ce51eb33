package broker

// What a DLedger member must know besides its log before it can lead.

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/changes"
	"github.com/goddard-mq/goddard/broker/internal/mirror"
	"github.com/goddard-mq/goddard/broker/internal/role"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

// expireIdleQueues has all the records of topic Idle and of the timer topic expire on the members that run.
func (g *ledgerGroup) expireIdleQueues(idle int) {
	leader := g.master()
	require.NoError(g.t, leader.createTopic("Idle").Err())
	for range idle {
		leader.send("Idle", "old")
	}
	for range 3 {
		leader.send("Due", "old", message.PropTimerDelaySec, "1")
	}
	time.Sleep(3 * time.Second)
	g.produce(20, 1000)
	time.Sleep(6 * time.Second)
	for _, m := range g.members {
		if m.running {
			require.NoError(g.t, m.store.Expire(m.store.End()))
		}
	}
}

func TestARefilledDLedgerMemberGoesOnWithQueuesThatHaveWhollyExpired(t *testing.T) {
	for _, idle := range []int{3, 10, 13} { // a queue's file has 10 entries
		t.Run(fmt.Sprint(idle), func(t *testing.T) {
			withThreeMembers(t, expiring(nil), func(t *testing.T, g *ledgerGroup) {
				leader := g.master()
				require.NoError(t, leader.createTopic("Due").Err())
				late := g.others(leader)[0]
				late.stop()
				g.expireIdleQueues(idle)
				late.boot()
				g.await(5*time.Second, "it has caught up", func() bool { return late.store.Marks().Visible == leader.store.End() })
				late.powerOff()
				late.boot()
				time.Sleep(4 * time.Second) // until it has compared logs and copied the offsets
				first, end := late.store.Bounds(store.QueueID{Topic: "Idle"})
				assert.EqualValues(t, []int64{int64(idle), int64(idle)}, []int64{first, end})

				require.Equal(t, dledger.OK, g.transfer(leader, late))
				g.master().send("Due", "new", message.PropTimerDelaySec, "8")
				time.Sleep(4 * time.Second)
				require.Equal(t, dledger.OK, g.transfer(late, leader))
				time.Sleep(10 * time.Second)
				_, end = leader.store.Bounds(store.QueueID{Topic: "Due"})
				assert.EqualValues(t, 4, end, "the timer that the refilled member took has come")
			})
		})
	}
}

func TestExpiredQueuesAreFoundByJavasRequestsAlone(t *testing.T) {
	withThreeMembers(t, expiring(nil), func(t *testing.T, g *ledgerGroup) {
		require.NoError(t, g.master().createTopic("Due").Err())
		g.expireIdleQueues(7)
		asker := mirror.Metadata{Client: remoting.NewClient(remoting.Config{Dial: g.clients.Dial}, nil), Log: g.logger("asker")}
		defer func() { _ = asker.Client.Close() }()
		ends, err := asker.ExpiredQueues(t.Context(), g.master().Addr())
		require.NoError(t, err)
		assert.ElementsMatch(t, []store.QueueEnd{
			{QueueID: store.QueueID{Topic: "Idle"}, End: 7}, {QueueID: store.QueueID{Topic: "Due"}, End: 3},
			{QueueID: store.QueueID{Topic: message.TimerTopic}, End: 3},
		}, ends)
	})
}

// A master reads its tables' versions before their values, so a change can come under the old
// version. With its saved mark left behind, the slave would undo a shrinking after a crash.
func TestASlaveSavesItsTableMarkWithAChangeThatHasNoNewVersion(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		g.produce(3, 100)
		leader := g.master()
		end := leader.store.End()
		leader.changes.Record(topics.Key("T"))
		time.Sleep(100 * time.Millisecond)
		for _, m := range g.others(leader) {
			text, err := vfs.ReadFile(m.disk.Crash(), "/store/goddard/tablemark.json")
			require.NoError(t, err)
			var mark struct{ Offset int64 }
			require.NoError(t, json.Unmarshal(text, &mark))
			assert.Equal(t, end, mark.Offset, m.id)
		}
	})
}

// A leader can be elected again before its broker has ended the last term. A follower whose
// greeting went to that term would then get entries without the metadata that they need.
func TestADLedgerLeaderTakesNoGreetingForATermThatHasEnded(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		leader := g.master()
		silent, third := g.others(leader)[0], g.others(leader)[1]
		time.Sleep(time.Second)
		greet := func() error {
			return leader.ask(mirror.GetChanges, nil, &mirror.Poll{Report: changes.Report{Slave: changes.Slave{ID: 9}}, Announce: true}).Err()
		}
		require.NoError(t, greet())

		// The broker stays in its role for as long as it waits for this successor.
		defer silent.process.Pause()()
		port, before := g.dialLedger(leader), leader.group.DLedger()
		transfer := dledger.Transfer{Head: port.head(leader, before.Term), Old: leader.id, Successor: silent.id}
		_, err := port.conn.Start(dledger.Request(dledger.TransferLeadership, &transfer))
		require.NoError(t, err)
		time.Sleep(100 * time.Millisecond)
		last := before.Log.Last
		port.do(dledger.Request(dledger.RequestVote, &dledger.Vote{Head: port.head(third, before.Term+1), LastIndex: last.Index, LastTerm: last.Term}))
		require.Equal(t, role.HandingOver, leader.role.State())
		assert.ErrorContains(t, greet(), "not the master")
	})
}

// An empty member copies the tables first, and its log is then cut to start at the leader's oldest entry.
func TestARefilledDLedgerMemberThatLeadsAtOnceKeepsATopicShrunk(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		leader := g.master()
		require.NoError(t, leader.do(with(sending("T", "in queue 1"), "e", "1")).Err())
		shrink := &header.CreateTopic{Topic: "T", ReadQueues: 1, WriteQueues: 1, Perm: 6, FilterType: "SINGLE_TAG"}
		require.NoError(t, leader.ask(protocol.UpdateAndCreateTopic, shrink, nil).Err())
		require.EqualValues(t, 1, leader.store.Stored(store.QueueID{Topic: "T", Queue: 1}))
		empty := g.others(leader)[0]
		empty.kill()
		time.Sleep(3 * time.Second) // so that the leader pauses before it compares the logs
		empty.disk = crashfs.New(9)
		empty.boot()
		g.await(5*time.Second, "it takes the lead", func() bool { return g.transfer(leader, empty) == dledger.OK })
		topic, _ := g.master().topics.Get("T")
		assert.EqualValues(t, 1, topic.ReadQueues)
	})
}

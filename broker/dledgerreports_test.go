package broker

// The failures that users have reported of Java's DLedger mode, each with its right result.

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/raft"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/dledger"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/store"
	"github.com/goddard-mq/goddard/store/vfs"
	"github.com/goddard-mq/goddard/store/vfs/crashfs"
)

func TestADLedgerMembersQueuesAreWholeAfterACrash(t *testing.T) {
	for name, crash := range map[string]func(*ledgerMember){
		"kill -9":     (*ledgerMember).kill,
		"a power cut": (*ledgerMember).powerOff,
		"a lost queue file": func(m *ledgerMember) {
			m.stop()
			files, err := m.disk.List("/store/consumequeue/T/0")
			require.NoError(m.t, err)
			require.NoError(m.t, m.disk.Remove("/store/consumequeue/T/0/"+files[len(files)-1].Name))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
				for _, m := range g.members {
					g.produce(200, 2000)
					time.Sleep(6 * time.Second)
					g.produce(10, 2000)
					crash(m)
					m.boot()
				}
				g.awaitAllSent()
				for _, m := range g.members {
					assert.Equal(t, g.master().stored("T"), m.stored("T"), "with the same offsets")
				}
			})
		})
	}
}

func TestMessagesAreFoundAfterAWholeDLedgerGroupHasRestarted(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		g.produce(50, 30_000)
		g.members[0].stop()
		g.members[1].kill()
		g.members[2].powerOff()
		g.bootAll()
		g.awaitAllSent()
		for _, m := range g.members {
			for _, i := range []int{0, 34, 49} {
				h := header.QueryMessage{Topic: "T", Key: fmt.Sprint("key", i), MaxCount: 32, EndTime: math.MaxInt64}
				byKey, err := message.DecodeAll(m.ask(protocol.QueryMessage, &h, nil).Body)
				require.NoError(t, err)
				require.Equal(t, g.sent[i:i+1], texts(byKey))
				byID, err := message.DecodeAll(m.ask(protocol.ViewMessageByID, &header.Offset{Offset: byKey[0].LogOffset}, nil).Body)
				require.NoError(t, err)
				assert.Equal(t, byKey, byID)
			}
		}
	})
}

func TestADLedgerFollowerThatIsCatchingUpCannotWin(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		lagging := g.others(g.master())[0]
		lagging.kill()
		g.produce(100, 50_000)
		old := g.master()
		old.kill()
		old.boot() // so the term is newer than the entries that are being copied
		leader := g.master()
		g.network.SetDelay(leader.host, lagging.host, 50*time.Millisecond)
		lagging.boot()
		g.await(5*time.Second, "it has begun to copy", func() bool { return lagging.store.End() > 100_000 })
		leader.kill()
		require.Less(t, lagging.store.End(), int64(100*50_000))
		assert.NotSame(t, lagging, g.master())
		g.awaitAllSent()
	})
}

func TestADLedgerMemberThatWasTruncatedCanLead(t *testing.T) {
	withThreeMembers(t, keys{"preferredLeaderId": "n0"}, func(t *testing.T, g *ledgerGroup) {
		g.produce(5, 100)
		old := g.master()
		heal := old.isolate()
		require.Error(t, old.do(sending("T", strings.Repeat("lost", 1000))).Err())
		time.Sleep(time.Second)
		g.produce(1, 100)
		heal()
		g.await(10*time.Second, "it has the lead back", func() bool { return old.store.CutRecords() > 0 && g.master() == old })
		report := old.group.DLedger()
		assert.Equal(t, report.Log.Last.Index, report.Committed)
		g.produce(5, 100)
		g.awaitAllSent()
	})
}

func TestADLedgerMemberWhoseTermRanAheadRejoins(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		ahead := g.others(g.master())[1]
		ahead.stop()
		g.produce(5, 100)
		require.NoError(t, vfs.WriteFile(ahead.disk, "/store/dledger-"+ahead.id+"/currterm", []byte("currTerm=40\nvoteLeader="+ahead.id+"\n")))
		ahead.boot()
		g.awaitAllSent()
		g.produce(5, 100)
		g.awaitAllSent()
		assert.Equal(t, ahead.Addr(), g.listed()[ahead.cfg.BrokerID])
		assert.Len(t, g.listed(), 3)
	})
}

func TestADLedgerCandidateThatIsPushedToStillVotes(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		g.produce(5, 100)
		leader := g.master()
		candidate, term := g.others(leader)[0], leader.group.DLedger().Term
		leader.kill()
		g.others(leader)[1].kill()
		time.Sleep(time.Second)
		port := g.dialLedger(candidate)
		push := dledger.Push{Head: port.head(leader, term), Type: dledger.Commit}
		for range 3000 {
			require.Equal(t, dledger.NotFollower, port.push(&push).Code)
			time.Sleep(100 * time.Millisecond)
		}
		leader.boot()
		g.produce(1, 100)
		g.awaitAllSent()
	})
}

func TestADLedgerFollowerWhoseLinkDropsCatchesUp(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		leader := g.master()
		follower := g.others(leader)[0]
		g.network.SetDelay(leader.host, follower.host, 20*time.Millisecond)
		for range 10 {
			g.produce(20, 5000)
			time.Sleep(30 * time.Millisecond)
			g.network.Reset(leader.host, follower.host)
			time.Sleep(400 * time.Millisecond)
		}
		g.awaitAllSent()
		assert.Same(t, leader, g.master())
	})
}

func TestAWipedDLedgerFollowerIsRefilledWithoutANewMessage(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		g.produce(100, 30_000)
		wiped := g.others(g.master())[0]
		wiped.wipe()
		g.awaitAllSent()
		_, hasTopic := wiped.topics.Get("T")
		assert.True(t, hasTopic)
		assert.False(t, wiped.group.DLedger().Refilling)
	})
}

func TestADLedgerFollowerThatMissedRetentionStartsAtTheOldestEntry(t *testing.T) {
	for _, isEmpty := range []bool{false, true} {
		withThreeMembers(t, expiring(nil), func(t *testing.T, g *ledgerGroup) {
			g.produce(10, 1000)
			leader := g.master()
			late := g.others(leader)[0]
			g.awaitAllSent()
			late.stop()
			g.produce(20, 1000)
			time.Sleep(6 * time.Second)
			require.NoError(t, leader.store.Expire(leader.store.End()))
			g.produce(5, 1000)
			if isEmpty {
				late.disk = crashfs.New(9)
			}
			late.boot()
			g.await(5*time.Second, "it has caught up", func() bool { return late.store.Marks().Visible == leader.store.End() })
			assert.Equal(t, leader.group.DLedger().Log, late.group.DLedger().Log)
			assert.Equal(t, leader.left("T"), late.left("T"))
			assert.Zero(t, late.store.CutRecords(), "what had expired is not a loss")

			late.powerOff()
			late.boot()
			time.Sleep(time.Second)
			require.Equal(t, dledger.OK, g.transfer(leader, late))
			g.produce(1, 10)
			_, end := late.store.Bounds(store.QueueID{Topic: "T"})
			assert.EqualValues(t, len(g.sent), end)
		})
	}
}

func TestAPreferredLeaderWithABrokenDiskNeitherKeepsNorTakesTheLead(t *testing.T) {
	for name, fault := range map[string]func(*crashfs.FS) (mend func()){
		"read-only": func(disk *crashfs.FS) func() {
			disk.Inject(func(op crashfs.Op, _ string) error {
				if op == crashfs.OpRead || op == crashfs.OpSync {
					return nil
				}
				return syscall.EROFS
			})
			return func() { disk.Inject(nil) }
		},
		"full": func(disk *crashfs.FS) func() {
			disk.SetSpace(func(string) vfs.Space { return vfs.Space{Used: 99 << 20, Free: 1 << 20} })
			return func() { disk.SetSpace(func(string) vfs.Space { return vfs.Space{Used: 1 << 30, Free: 99 << 30} }) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			withThreeMembers(t, keys{"preferredLeaderId": "n0"}, func(t *testing.T, g *ledgerGroup) {
				g.produce(5, 100)
				preferred := g.members[0]
				require.Same(t, preferred, g.master())
				mend := fault(preferred.disk)
				g.await(90*time.Second, "it steps down", func() bool { return !preferred.role.IsMaster() })
				term := g.master().group.DLedger().Term
				for range 60 {
					g.produce(1, 100)
					time.Sleep(time.Second)
				}
				assert.Equal(t, term, g.master().group.DLedger().Term)
				mend()
				g.await(time.Minute, "it leads again", preferred.role.IsMaster)
				g.awaitAllSent()
			})
		})
	}
}

// consumeTo has group g read T one message at a time, from its offset to another, and commit that.
func (m *ledgerMember) consumeTo(end int64) {
	offset, _ := m.offsets.Get(offsets.Key{Topic: "T", Group: "g"}, 0)
	for offset = max(0, offset); offset < end; offset++ {
		h := pulling("T", offset, "*")
		h.MaxCount = 1
		require.NoError(m.t, m.ask(protocol.PullMessage, h, nil).Err())
	}
	m.commitAt("g", "T", end)
}

func TestOffsetsDoNotGoBackWhenThePreferredLeaderReturns(t *testing.T) {
	withThreeMembers(t, keys{"preferredLeaderId": "n0"}, func(t *testing.T, g *ledgerGroup) {
		g.produce(10, 100)
		preferred := g.master()
		preferred.consumeTo(3)
		preferred.stop()
		g.produce(100, 100)
		g.master().consumeTo(109)
		preferred.boot()
		g.await(5*time.Second, "it leads again", preferred.role.IsMaster)
		resp := preferred.ask(protocol.QueryConsumerOffset, &header.QueryConsumerOffset{Group: "g", Queue: header.Queue{Topic: "T"}}, nil)
		assert.Equal(t, "109", resp.Fields.Get("offset"))
	})
}

func TestDelayedMessagesOutlastADLedgerFailover(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		old := g.master()
		old.send("T", "delivered long before", "DELAY", "1")
		time.Sleep(10 * time.Second)
		old.send("T", "at a level", "DELAY", "3")
		old.send("T", "on a timer", "TIMER_DELAY_SEC", "20")
		old.powerOff()
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"delivered long before", "at a level", "on a timer"}, texts(g.master().stored("T")))
	})
}

func TestADLedgerFollowerThatRestartsNeverTakesTheMastersRoute(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		leader := g.master()
		follower := g.others(leader)[0]
		var restarted atomic.Bool
		go func() {
			defer restarted.Store(true)
			follower.kill()
			follower.boot()
			time.Sleep(time.Second)
			follower.stop()
			follower.boot()
		}()
		for ; !restarted.Load(); time.Sleep(time.Millisecond) {
			assert.Equal(t, leader.Addr(), g.listed()[body.MasterID])
		}
		assert.Len(t, g.listed(), 3)
	})
}

func TestReadingABacklogFromDiskCausesNoElection(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		leader := g.master()
		late, term := g.others(leader)[0], leader.group.DLedger().Term
		late.stop()
		g.produce(20, 50_000)
		time.Sleep(10 * time.Second)
		var slowReads atomic.Int32
		leader.disk.SetCold(true)
		leader.disk.Inject(func(op crashfs.Op, path string) error {
			if op == crashfs.OpRead && strings.Contains(path, "/data/") && slowReads.Add(1) <= 4 {
				time.Sleep(10 * time.Second)
			}
			return nil
		})
		late.boot()
		time.Sleep(time.Minute)
		require.Greater(t, slowReads.Load(), int32(4))
		assert.Equal(t, raft.Status{Role: raft.Leader, Term: term, Leader: leader.id}, leader.group.DLedger().Status)
		g.awaitAllSent()
	})
}

func TestStoppingADLedgerLeaderFailsNoSendAndKeepsTheirOrder(t *testing.T) {
	withThreeMembers(t, nil, func(t *testing.T, g *ledgerGroup) {
		old := g.master()
		time.Sleep(time.Second)
		stopped := make(chan error, 1)
		for i := range 1000 {
			if i == 100 {
				old.running = false
				go func() { stopped <- old.Close() }()
			}
			began := time.Now()
			old.send("T", fmt.Sprint(i))
			assert.Less(t, time.Since(began), 500*time.Millisecond)
			assert.NotEmpty(t, g.listed()[body.MasterID])
			g.sent = append(g.sent, fmt.Sprint(i))
			time.Sleep(3 * time.Millisecond)
		}
		require.NoError(t, <-stopped)
		g.awaitAllSent()
	})
}

func TestADLedgerPeerIsFoundAgainAfterItsPodHasMoved(t *testing.T) {
	peers := "n0-broker-0.rmq-svc:40911;n1-broker-1.rmq-svc:40911;n2-broker-2.rmq-svc:40911"
	withLedgerGroup(t, 3, keys{"dLegerPeers": peers}, func(t *testing.T, g *ledgerGroup) {
		for i, m := range g.members {
			g.names.Store(fmt.Sprintf("broker-%d.rmq-svc", i), m.host.String())
		}
		g.bootAll()
		require.NoError(t, g.master().createTopic("T").Err())
		moved := g.members[2]
		moved.powerOff()
		g.produce(5, 100)
		moved.host, moved.settings["brokerIP1"] = netip.MustParseAddr("10.0.0.77"), "10.0.0.77"
		g.names.Store("broker-2.rmq-svc", "10.0.0.77")
		moved.boot()
		g.awaitAllSent()
	})
}

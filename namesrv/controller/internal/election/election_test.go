package election

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func named() header.BrokerGroup { return header.BrokerGroup{ClusterName: "C", BrokerName: "a"} }

func beat(id int64) *header.BrokerHeartbeat {
	return &header.BrokerHeartbeat{ClusterName: "C", BrokerName: "a", BrokerID: header.Some(id)}
}

func trio() *Group {
	members := []Member{{ID: 1, Addr: "h:1"}, {ID: 2, Addr: "h:2"}, {ID: 3, Addr: "h:3"}}
	return &Group{Cluster: "C", Name: "a", NextID: 4, Members: members, Master: 1, Epoch: 1, InSync: []int64{1, 2, 3}, SetEpoch: 2}
}

func TestAnySequenceOfRequestsKeepsThePromises(t *testing.T) {
	elections := 0
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var g *Group
		var live Liveness
		now := time.Unix(1e9, 0)
		for range 300 {
			now = now.Add(time.Duration(random.IntN(1000)) * time.Millisecond)
			id, view, next := random.Int64N(6)-1, live.At(now), g
			var before Group
			if g != nil {
				before = *g.clone()
			}
			switch random.IntN(12) {
			case 0:
				next, _ = Claim(g, &header.ApplyBrokerID{BrokerGroup: named(), BrokerID: id, CheckCode: fmt.Sprint("h:", id, ";", random.IntN(2))})
			case 1:
				next, _ = Register(g, &header.RegisterReplica{BrokerGroup: named(), BrokerID: id, BrokerAddr: "moved:1"})
			case 2, 3:
				next, _ = Elect(g, &header.ElectMaster{BrokerID: id, Designate: random.IntN(2) == 0}, view, false)
			case 4, 5:
				h := &header.AlterSyncStateSet{MasterBrokerID: before.Master, MasterEpoch: before.Epoch - random.Int32N(4)/3}
				next, _ = Alter(g, h, body.SyncStateSet{Members: []int64{before.Master, id, random.Int64N(4)}, Epoch: before.SetEpoch}, view)
				require.True(t, next == g || h.MasterEpoch == g.Epoch, "a deposed master changed the set")
			case 6:
				if random.IntN(8) == 0 {
					next, _ = Clean(g, &header.CleanBrokerData{BrokerIDs: fmt.Sprint(id), CleanLiving: random.IntN(2) == 0}, view)
				}
			case 7:
				live.Close(id, now)
			default:
				require.NoError(t, live.Beat(beat(id), g, id, now))
			}
			if next != nil {
				require.NoError(t, next.Check(), "seed %d", seed)
				require.False(t, next.Has(NextID(next)))
			}
			if g != nil && next != nil {
				require.Equal(t, before, *g, "a shared group changed")
				require.Equal(t, next.Master != g.Master, next.Epoch > g.Epoch, "seed %d", seed)
				require.True(t, slices.Equal(next.InSync, g.InSync) || next.SetEpoch > g.SetEpoch)
				if next.Master != g.Master && next.Master != 0 && g.Epoch > 0 {
					elections++
					require.True(t, slices.Contains(g.InSync, next.Master) || len(g.InSync) == 0, "seed %d", seed)
					require.True(t, view.Alive(g, next.Master))
				}
			}
			g = next
		}
	}
	assert.Greater(t, elections, 200)
}

func TestTheLatestLongestLogWinsAndThenThePriority(t *testing.T) {
	for want, reports := range map[int64][][2]Report{
		2: {{{2, 5, 9}, {1, 1 << 40, 0}}, {{1, 1 << 32, 9}, {1, 0, 0}}, {{1, 5, 1}, {1, 5, 1}}},
		3: {{{1, 5, 2}, {1, 5, 1}}, {{1, 5, 0}, {1, 6, 9}}},
	} {
		for _, pair := range reports {
			var live Liveness
			now := time.Now()
			for i, r := range pair {
				h := beat(int64(i) + 2)
				h.Epoch, h.MaxOffset, h.ElectionPriority = header.Some(r.Epoch), header.Some(r.MaxOffset), header.Some(r.Priority)
				require.NoError(t, live.Beat(h, nil, i, now))
			}
			next, err := Elect(trio(), &header.ElectMaster{BrokerID: header.AnyBroker}, live.At(now), false)
			require.NoError(t, err)
			assert.Equal(t, want, next.Master, "%v", pair)
		}
	}
}

func TestWhenAMasterCountsAsGone(t *testing.T) {
	at := func(second float64) time.Time { return time.Unix(1e9, int64(second*1e9)) }
	for name, c := range map[string]struct {
		events func(*Liveness)
		gone   float64
	}{
		"silent":                {func(*Liveness) {}, 11},
		"hung up":               {func(l *Liveness) { l.Close("first", at(2)) }, 2},
		"dialled again":         {func(l *Liveness) { _ = l.Beat(beat(1), nil, "second", at(2)); l.Close("first", at(3)) }, 12},
		"silent to a follower":  {func(l *Liveness) { l.RestartTimeouts(at(30)) }, 40},
		"hung up on a follower": {func(l *Liveness) { l.Close("first", at(2)); l.RestartTimeouts(at(30)) }, 35},
		"elected unheard":       {func(l *Liveness) { l.Expect(trio(), at(20)) }, 30},
	} {
		var live Liveness
		live.RestartTimeouts(at(0))
		require.NoError(t, live.Beat(beat(1), nil, "first", at(1)))
		c.events(&live)
		assert.True(t, Orphaned(trio(), live.At(at(c.gone+0.01))), name)
		assert.Equal(t, name == "hung up", Orphaned(trio(), live.At(at(c.gone-0.01))), name)
	}
	assert.False(t, Orphaned(trio(), new(Liveness).At(at(100))), "a group of which nothing was heard")
}

func TestStrangersCannotCrowdOutMembers(t *testing.T) {
	var live Liveness
	now := time.Now()
	for id := range int64(maxStrangers) {
		if err := live.Beat(beat(100+id), trio(), 0, now); err != nil {
			t.Fatal(err)
		}
	}
	assert.ErrorContains(t, live.Beat(beat(99), trio(), 0, now), "limit")
	assert.NoError(t, live.Beat(beat(1), trio(), 0, now))
	live.Forget(now.Add(2 * memory))
	assert.Empty(t, live.heartbeats)
}

func TestAChangeDecidedOnAnOlderTableIsDropped(t *testing.T) {
	var table Table
	assert.True(t, table.Apply(Change{Name: "a", Group: trio()}))
	assert.False(t, table.Apply(Change{Name: "a"}))
	assert.Equal(t, trio(), table.Groups["a"])
}

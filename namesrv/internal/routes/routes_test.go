package routes

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
)

var start = time.Unix(1_700_000_000, 0)

// report is a 5.x broker's registration in cluster "c", on a connection named as its address.
func report(name string, id int64, addr string, counter int64, topics ...string) Registration {
	r := Registration{Registration: new(body.Registration), Conn: addr}
	r.BrokerIdentity = header.BrokerIdentity{ClusterName: "c", BrokerName: name, BrokerID: id, BrokerAddr: addr}
	r.HAServerAddr, r.EnableActingMaster = "ha-"+addr, header.Some(false)
	r.Table.DataVersion.Counter, r.Table.Topics = counter, map[string]body.TopicConfig{}
	for _, topic := range topics {
		r.Table.Topics[topic] = body.NewTopicConfig(topic, 4, body.PermReadWrite)
	}
	return r
}

func acting(r Registration) Registration {
	r.EnableActingMaster = header.Some(true)
	return r
}

type fixture struct {
	*testing.T
	*Table
}

func newFixture(t *testing.T) fixture { return fixture{t, New(DefaultLimits())} }

func (f fixture) add(r Registration) Outcome {
	f.Helper()
	out, err := f.Register(r, start)
	require.NoError(f, err)
	return out
}

// show prints a route as "group perm map[id:addr]; ...".
func (f fixture) show(topic string, view View) string {
	route, _ := f.Route(topic, view)
	var parts []string
	for i, q := range route.Queues {
		parts = append(parts, fmt.Sprint(q.BrokerName, " ", q.Perm, " ", route.Brokers[i].Addrs))
	}
	return strings.Join(parts, "; ")
}

func TestMasterAndSlave(t *testing.T) {
	f := newFixture(t)
	assert.Zero(t, f.add(report("a", 0, "m", 1, "t", "u")).Reply)
	out := f.add(report("a", 1, "s", 1, "t", "slaves"))
	assert.Equal(t, header.RegisterBrokerReply{MasterAddr: "m", HAServerAddr: "ha-m"}, out.Reply)
	assert.Equal(t, "a RW- map[0:m 1:s]", f.show("t", View{}))
	assert.False(t, f.HasTopic("slaves"))

	assert.Len(t, f.Disconnect("m"), 1)
	assert.Equal(t, "a RW- map[1:s]", f.show("t", View{ActingMaster: true}))
	old := report("a", 1, "s", 1, "t", "slaves")
	old.EnableActingMaster = header.Optional[bool]{}
	f.add(old)
	assert.False(t, f.HasTopic("slaves"), "a 4.x slave supplies no topics")
	f.add(report("a", 1, "s", 1, "t", "slaves"))
	assert.True(t, f.HasTopic("slaves"))

	f.add(report("a", 0, "s", 1, "t", "u"))
	assert.Equal(t, "a RW- map[0:s]", f.show("t", View{}), "a promoted slave gives up its old id")
	f.Unregister("a", "s")
	assert.Empty(t, f.Topics(0, 0).Topics)
	assert.Empty(t, f.ClusterInfo("").Clusters)
}

func TestWipedPermissionLastsUntilTopicsChange(t *testing.T) {
	f := newFixture(t)
	f.add(report("a", 0, "m", 1, "t", "u"))
	assert.Equal(t, 2, f.WipeWritePerm("a"))
	before := f.Revision()
	f.add(report("a", 0, "m", 1, "t", "u"))
	assert.Equal(t, before, f.Revision())
	assert.Equal(t, "a R-- map[0:m]", f.show("t", View{}))
	f.add(report("a", 0, "m", 2, "t", "u"))
	assert.Equal(t, "a RW- map[0:m]", f.show("t", View{}))
}

func TestOneTopicFromAStrangerIsTakenAndTheRestAskedFor(t *testing.T) {
	f := newFixture(t)
	f.add(acting(report("a", 1, "s", 1, "t", "u")))
	f.add(acting(report("a", 0, "m", 2, "new")))
	assert.Equal(t, "a RW- map[0:m 1:s]", f.show("new", View{}))
	_, known, complete := f.Touch("c", "m", start)
	assert.Equal(t, []bool{true, false}, []bool{known, complete})

	f.add(acting(report("a", 0, "m", 2, "t", "u", "new")))
	assert.Equal(t, "a RW- map[0:m 1:s]", f.show("t", View{}), "the full table replaces the slave's")
	f.add(acting(report("a", 0, "m", 3, "newer")))
	_, _, complete = f.Touch("c", "m", start)
	assert.True(t, complete)
}

func TestPruningSparesTopicsOnASingleReport(t *testing.T) {
	f := newFixture(t)
	for _, step := range []struct{ listed, want []string }{
		{[]string{"t", "u", "v"}, []string{"t", "u", "v"}},
		{[]string{"w"}, []string{"t", "u", "v", "w"}},
		{[]string{"u", "w"}, []string{"u", "w"}},
	} {
		r := report("a", 0, "m", 1, step.listed...)
		r.Prune = true
		f.add(r)
		assert.Equal(t, step.want, f.Topics(0, 0).Topics)
	}
}

func TestRivalsForOneID(t *testing.T) {
	f := newFixture(t)
	at := func(addr string, state int64) Registration {
		r := report("a", 0, addr, 1, "t", "u")
		r.Table.DataVersion.StateVersion = state
		return r
	}
	f.add(at("first", 2))
	assert.Equal(t, "first", f.add(at("stale", 1)).OutrankedBy)
	assert.Equal(t, "a RW- map[0:first]", f.show("t", View{}))
	assert.Equal(t, "first", f.add(at("second", 2)).Displaced)
	assert.Empty(t, f.Disconnect("first"))
	assert.Equal(t, "a RW- map[0:second]", f.show("t", View{}))
}

func TestAFailoverMovesTheMasterAndADeposedOneCannotTakeItBack(t *testing.T) {
	f := newFixture(t)
	in := func(epoch, id int64, addr string) Registration {
		r := report("a", id, addr, 1, "t", "u")
		r.Table.DataVersion.StateVersion = epoch
		return r
	}
	f.add(in(1, 0, "one"))
	f.add(in(1, 2, "two"))
	f.add(in(2, 0, "two"))
	assert.Equal(t, "a RW- map[0:two]", f.show("t", View{}), "it gave up its id as a slave")
	assert.Equal(t, "two", f.add(in(1, 0, "one")).OutrankedBy)
	assert.Equal(t, "ha-two", f.add(in(2, 1, "one")).Reply.HAServerAddr)
	assert.Equal(t, "a RW- map[0:two 1:one]", f.show("t", View{}))
}

func TestActingMaster(t *testing.T) {
	f := newFixture(t)
	members := memberTopicPrefix + "a"
	for id, addr := range []string{"m", "s1", "s2"} {
		assert.Nil(t, f.add(acting(report("a", int64(id), addr, 1, "t", members))).Notice)
	}
	assert.Equal(t, &Notice{header.MinBrokerIDChange{MinBrokerID: 1, MinBrokerAddr: "s1", OfflineBrokerAddr: "m"}, []string{"s1", "s2"}}, f.Disconnect("m")[0].Notice)
	assert.Equal(t, "a R-- map[1:s1 2:s2]", f.show("t", View{}))
	assert.Equal(t, "a R-- map[0:s1 2:s2]", f.show("t", View{ActingMaster: true}))
	assert.Equal(t, "a R-- map[1:s1 2:s2]", f.show(members, View{ActingMaster: true}))
	assert.Equal(t, &Notice{header.MinBrokerIDChange{MinBrokerAddr: "m", HABrokerAddr: "ha-m"}, []string{"s1", "s2"}}, f.add(acting(report("a", 0, "m", 1, "t", members))).Notice)
	assert.Equal(t, "a RW- map[0:m 1:s1 2:s2]", f.show("t", View{ActingMaster: true}))
}

func TestZones(t *testing.T) {
	f := newFixture(t)
	for i, zone := range []string{"East", "west", "west"} {
		r := report("abc"[i:i+1], int64(i/2), fmt.Sprint("h", i), 1, "t", "u")
		r.Zone, r.FilterServers = zone, []string{"f"}
		f.add(r)
	}
	assert.Equal(t, "a RW- map[0:h0]; c RW- map[1:h2]", f.show("t", View{Zone: "east"}))
	route, _ := f.Route("t", View{Zone: "east"})
	assert.Equal(t, map[string][]string{"h0": {"f"}, "h2": {"f"}}, route.FilterServers)
}

func TestOneNameInTwoClustersStillLeaves(t *testing.T) {
	f := newFixture(t)
	f.add(report("a", 0, "m", 1, "t", "u"))
	other := report("a", 1, "s", 1)
	other.ClusterName = "d"
	assert.Equal(t, Outcome{Joined: true, OtherCluster: "c"}, f.add(other))
	assert.Equal(t, map[string][]string{"c": {"a"}, "d": {"a"}}, f.ClusterInfo("").Clusters)
	assert.Len(t, f.Disconnect("s"), 1)
	assert.Equal(t, map[string][]string{"c": {"a"}}, f.ClusterInfo("").Clusters)
}

func TestRefusalsNameTheCause(t *testing.T) {
	mapped := map[string]body.Mapping{"t": {BrokerName: "b", QueueIDs: map[int32]int32{0: 0, 1: 1}}}
	for want, spoil := range map[string]func(*Registration){
		"brokerName is empty":    func(r *Registration) { r.BrokerName = "" },
		"clusterName is \"@type": func(r *Registration) { r.ClusterName = "@type" },
		"not a host and a port":  func(r *Registration) { r.BrokerAddr = `h:1,0:"evil:1` },
		"control character":      func(r *Registration) { r.Zone = "a\nb" },
		"brokerId -1":            func(r *Registration) { r.BrokerID = -1 },
		"heartbeatTimeoutMillis": func(r *Registration) { r.HeartbeatTimeoutMillis = header.Some[int64](0) },
		"filterServerList":       func(r *Registration) { r.FilterServers = make([]string, maxFilterServers+1) },
		"longer than":            func(r *Registration) { r.Table.Topics[strings.Repeat("x", maxName+1)] = body.TopicConfig{} },
		"limit of 3 topics":      func(r *Registration) { r.Table.Topics = report("", 0, "", 0, "v", "w").Table.Topics },
		"limit of 4 pairs":       func(r *Registration) { r.Table.Topics = report("", 0, "", 0, "t", "u", "v").Table.Topics },
		"limit of 2 static":      func(r *Registration) { r.Table.Mappings = mapped },
	} {
		f := fixture{t, New(Limits{Brokers: 2, Topics: 3, Queues: 4, Mapped: 2})}
		f.add(report("a", 0, "m", 1, "t", "u"))
		r := report("b", 0, "n", 1, "t", "u")
		spoil(&r)
		_, err := f.Register(r, start)
		require.ErrorContains(t, err, want)
		assert.Equal(t, 1, f.Brokers())

		f.add(report("b", 0, "n", 1, "t", "u"))
		_, err = f.Register(report("b", 1, "o", 1), start)
		require.ErrorContains(t, err, "limit of 2 brokers")
		f.add(report("b", 0, "n", 2, "t", "u")) // a full table still renews
	}
}

// everything prints all that a client can see.
func everything(table *Table) string {
	text := fastjson.Marshal(table.ClusterInfo(""))
	for _, name := range table.Topics(0, 0).Topics {
		route, _ := table.Route(name, View{ActingMaster: true})
		text = append(append(text, name...), fastjson.Marshal(route)...)
	}
	return string(text)
}

// TestModel makes random changes to a small table, and compares who is in it with a
// plain list of the registrations that should still stand.
func TestModel(t *testing.T) {
	type standing struct {
		Registration
		heard time.Time
	}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(letters string) string { return string(letters[random.IntN(len(letters))]) }
		table, now := New(Limits{Brokers: 5, Topics: 4, Queues: 8, Mapped: 5}), start
		var model []standing
		forget := func(match func(standing) bool) { model = slices.DeleteFunc(model, match) }
		for step := range 200 {
			seen, revision := everything(table), table.Revision()
			name, addr, topic, cluster := pick("abc"), pick("1234"), pick("stuvw"), pick("cccd")
			var err error
			switch random.IntN(12) {
			default:
				r := report(name, random.Int64N(3), addr, random.Int64N(2), topic, pick("stuvw"))
				r.ClusterName, r.Conn, r.Zone, r.Prune = cluster, pick("xyz"), pick("ee"+"w"), random.IntN(4) == 0
				r.EnableActingMaster = header.Optional[bool]{Value: random.IntN(2) == 0, Set: random.IntN(4) > 0}
				if random.IntN(4) == 0 {
					r.Table.Mappings = map[string]body.Mapping{topic: {BrokerName: name, QueueIDs: map[int32]int32{0: int32(step)}}}
				}
				if _, err = table.Register(r, now); err == nil {
					forget(func(s standing) bool {
						return s.BrokerName == name && (s.BrokerAddr == addr || s.BrokerID == r.BrokerID)
					})
					model = append(model, standing{r, now})
				}
			case 0:
				table.Unregister(name, addr)
				forget(func(s standing) bool { return s.BrokerName == name && s.BrokerAddr == addr })
			case 1:
				conn := pick("xyz")
				table.Disconnect(conn)
				forget(func(s standing) bool { return s.Conn == conn })
			case 2:
				now = now.Add(time.Minute)
				table.Expire(now)
				forget(func(s standing) bool { return now.Sub(s.heard) > 2*time.Minute })
			case 3:
				table.Touch(cluster, addr, now)
				for i, s := range model {
					if s.ClusterName == cluster && s.BrokerAddr == addr {
						model[i].heard = now
					}
				}
			case 4:
				table.DeleteTopic(topic, []string{"", cluster}[random.IntN(2)])
			case 5:
				err = table.RegisterTopic(topic, []body.QueueData{{BrokerName: name}, {BrokerName: pick("abc"), Perm: 6}})
			case 6:
				[]func(string) int{table.WipeWritePerm, table.AddWritePerm}[random.IntN(2)](name)
			}

			where := fmt.Sprint("seed ", seed, " step ", step)
			if err != nil || table.Revision() == revision {
				require.Equal(t, seen, everything(table), where)
			}
			want, got := map[string]bool{}, map[string]bool{}
			for _, s := range model {
				want[fmt.Sprint(s.BrokerName, s.BrokerID, s.BrokerAddr)] = true
			}
			for name, group := range table.ClusterInfo("").Brokers {
				for id, addr := range group.Addrs {
					got[fmt.Sprint(name, id, addr)] = true
				}
			}
			require.True(t, maps.Equal(want, got), "%s: want %v, got %v", where, want, got)
			checkCounts(t, table, len(model), where)
		}
	}
}

func checkCounts(t *testing.T, table *Table, brokers int, where string) {
	var indexed, queues, mapped int
	for _, list := range table.at {
		indexed += len(list)
	}
	for _, tp := range table.topics {
		queues += len(tp.queues)
		for _, m := range tp.mappings {
			mapped += weight(m)
		}
	}
	require.Equal(t, []int{brokers, brokers, queues, mapped}, []int{table.brokers, indexed, table.queues, table.mapped}, where)
	require.NoError(t, table.fits(growth{}), where)
}

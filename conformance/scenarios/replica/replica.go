// Package replica holds the scenarios of a master and its slaves without a
// controller, with Java on either end.
package replica

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// Scenarios returns the group "replica".
func Scenarios() (scenarios []suite.Scenario) {
	java := func(t *suite.T) oracle.Server { return t.Java() }
	// In the default set each version is a master and a slave, and is in each mode.
	parts := map[string]suite.Part{
		"java-master-async": suite.OldestJava, "java-slave-sync": suite.OldestJava, "java-pair-acting-pops": suite.FullOnly,
	}
	add := func(name, from string, run func(*suite.T)) {
		scenarios = append(scenarios, suite.Scenario{
			Name: "replica/" + name, On: suite.OwnCluster, Java: suite.Versions{From: from}, Default: parts[name],
			Timeout: 7 * time.Minute, Run: run,
		})
	}
	for _, ends := range []struct {
		name, from    string
		master, slave func(*suite.T) oracle.Server
	}{
		{"java-master", "", java, (*suite.T).Goddard},
		{"java-slave", "", (*suite.T).Goddard, java},
		{"goddard-alone", "5", (*suite.T).Goddard, (*suite.T).Goddard}, // once is enough
	} {
		add(ends.name+"-async", ends.from, func(t *suite.T) { pairing(t, ends.master(t), ends.slave(t), false) })
		add(ends.name+"-sync", ends.from, func(t *suite.T) { pairing(t, ends.master(t), ends.slave(t), true) })
		add(ends.name+"-acting", "5", func(t *suite.T) { acting(t, ends.master(t), ends.slave(t)) })
	}
	for _, ends := range []struct {
		name          string
		master, slave func(*suite.T) oracle.Server
	}{{"java-master", java, (*suite.T).Goddard}, {"java-slave", (*suite.T).Goddard, java}, {"java-pair", java, java}} {
		add(ends.name+"-acting-pops", "5", func(t *suite.T) { actingPops(t, ends.master(t), ends.slave(t)) })
	}
	add("java-master-deletes", "", func(t *suite.T) { deletion(t, t.Java()) })
	return scenarios
}

const (
	pace    = 150 * time.Millisecond
	segment = 16 << 10
	// housekeeping is how long either end bears a silent link.
	housekeeping = 5 * time.Second
	// healing allows for several of Java's periods of 5 and 10 s in turn.
	healing = 2 * suite.Patience
)

// A pair is broker-a's master and slave.
type pair struct {
	history.Group
	t             *suite.T
	settings      oracle.Settings
	master, slave *suite.Node
}

// startPair returns once both have the topic, and a consumer's offset of 2.
func startPair(t *suite.T, master, slave oracle.Server, more oracle.Settings) *pair {
	p := &pair{t: t, Group: history.Group{
		Name: "broker-a", Topic: t.Unique("topic"), NameServer: t.Cluster().NameServer().Addr(), Client: remoting.NewClient(remoting.Config{}, nil),
	}}
	t.Cleanup(func() { _ = p.Client.Close() })
	p.settings = oracle.Settings{
		"mappedFileSizeCommitLog": fmt.Sprint(segment), "maxHashSlotNum": "1000", "maxIndexNum": "100000", "reviveQueueNum": "1",
		"haTransferBatchSize": "1000", "haSendHeartbeatInterval": "1000", "haHousekeepingInterval": fmt.Sprint(housekeeping.Milliseconds()),
		"slaveReadEnable": "true", "registerNameServerPeriod": "10000", "flushConsumerOffsetInterval": "500",
	}
	maps.Copy(p.settings, more)
	p.master = t.AddBroker(master, p.Name, p.settings)
	t.Eventually("the topic to be made", func() error { return p.CreateTopic(t.Context(), p.master.Addr()) })
	t.AwaitRoute(&suite.Topic{Name: p.Topic})
	for range 5 {
		p.send(suite.ClusterName, "to consume", nil)
	}
	p.consumeTo(p.master, 2)
	p.slave = p.addSlave(slave, 1)
	p.Brokers = []string{p.master.Addr(), p.slave.Addr()}
	t.Within(healing, "the slave to have the topic", func() error {
		_, err := p.Read(t.Context())
		return err
	})
	p.awaitCommitted(p.slave, 2)
	p.awaitEqualLogs()
	return p
}

func (p *pair) addSlave(server oracle.Server, id int) *suite.Node {
	settings := maps.Clone(p.settings)
	settings["brokerId"], settings["brokerRole"] = fmt.Sprint(id), "SLAVE"
	return p.t.AddBroker(server, p.Name, settings)
}

// send returns the code that the master gives.
func (p *pair) send(topic, text string, properties []byte) protocol.Code {
	h := header.Send{ProducerGroup: []byte("replica"), Topic: []byte(topic), DefaultTopic: []byte("TBW102"), DefaultQueues: 1, Properties: properties}
	reply, err := p.t.Call(p.master, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte(text)))
	require.NotNil(p.t, reply, "a send to the master: %v", err)
	return reply.Code
}

// fill sends beside the traffic, to a topic that the history does not cover.
func (p *pair) fill() protocol.Code {
	return p.send(suite.ClusterName, strings.Repeat("x", segment/3), nil)
}

// copies waits until the master takes sends, and a slave has what it then has, in a new segment.
func (p *pair) copies(slave *suite.Node) {
	for range 3 {
		p.t.Within(healing, "a send to be acknowledged", func() error {
			if code := p.fill(); code != protocol.Success {
				return fmt.Errorf("it got code %d", code)
			}
			return nil
		})
	}
	var want int64
	p.t.Eventually("the master to say where its log ends", func() (err error) {
		want, err = p.LogEnd(p.t.Context(), p.master.Addr())
		return err
	})
	p.t.Within(healing, "the slave to catch up", func() error {
		got, err := p.LogEnd(p.t.Context(), slave.Addr())
		if err == nil && got < want {
			err = fmt.Errorf("it is at %d of %d", got, want)
		}
		return err
	})
}

// consumeTo pulls the message before an offset, and commits that offset.
func (p *pair) consumeTo(n *suite.Node, offset int64) {
	pull := header.Pull{
		Group: history.Consumers, Topic: suite.ClusterName, QueueOffset: offset - 1, MaxCount: 1,
		SysFlag: header.PullSubscribes, Subscription: "*", ExpressionType: "TAG",
	}
	p.t.Eventually("a pull from "+n.Server().Name(), func() error {
		_, err := p.t.Call(n, protocol.NewRequest(protocol.PullMessage, header.Encode(&pull), nil))
		return err
	})
	h := header.UpdateConsumerOffset{Group: history.Consumers, Topic: suite.ClusterName, Queue: header.Some[int32](0), Offset: header.Some(offset)}
	_, err := p.t.Call(n, protocol.NewRequest(protocol.UpdateConsumerOffset, header.Encode(&h), nil))
	require.NoError(p.t, err)
}

func (p *pair) awaitEqualLogs() {
	p.t.Within(healing, "the logs to be equal", func() error {
		_, err := p.EqualLogs(p.t.Context(), p.stores())
		return err
	})
}

func (p *pair) awaitCommitted(n *suite.Node, want int64) {
	fields := protocol.Fields{}.With("consumerGroup", history.Consumers).With("topic", suite.ClusterName).With("queueId", "0")
	p.t.Within(healing, fmt.Sprintf("%s to have the offset %d", n.Server().Name(), want), func() error {
		reply, err := p.t.Call(n, protocol.NewRequest(protocol.QueryConsumerOffset, fields, nil))
		if err == nil && reply.Fields.Get("offset") != fmt.Sprint(want) {
			err = fmt.Errorf("it has %s", reply.Fields.Get("offset"))
		}
		return err
	})
}

// pairing takes a pair under traffic through a cut link, and the death of each end.
func pairing(t *suite.T, master, slave oracle.Server, synchronous bool) {
	var mode oracle.Settings
	if synchronous {
		mode = oracle.Settings{"brokerRole": "SYNC_MASTER", "totalReplicas": "2", "inSyncReplicas": "2"}
	}
	t.AddNameServer(t.Goddard(), nil)
	p := startPair(t, master, slave, mode)
	sendsAlone := func() {
		code := p.fill()
		if synchronous {
			assert.Contains(t, []protocol.Code{protocol.SlaveNotAvailable, protocol.FlushSlaveTimeout}, code, "a send with no slave")
		} else {
			assert.Equal(t, protocol.Success, code, "a send with no slave")
		}
	}
	traffic := p.Start(t.Context(), pace)
	defer traffic.Stop()
	p.copies(p.slave)

	p.slave.CutOff(t)
	for since := time.Now(); time.Since(since) < housekeeping+2*time.Second; time.Sleep(time.Second) {
		sendsAlone()
	}
	p.slave.Reconnect(t)
	p.copies(p.slave)

	p.slave.Kill(t)
	sendsAlone()
	p.slave.Start(t, slave)
	p.copies(p.slave)

	p.master.Kill(t)
	if synchronous {
		p.slaveHolds(traffic.Acked())
	}
	// Consumers go on at the slave, and must not be sent back when the master returns.
	p.consumeTo(p.slave, 4)
	p.master.Start(t, master)
	p.copies(p.slave)
	p.awaitCommitted(p.master, 4)
	p.awaitCommitted(p.slave, 4)

	seen := traffic.Stop()
	end := p.endsWith(seen)
	t.Logf("%d sends were acknowledged; the logs are equal over %d segments", len(seen.Acked), end/segment+1)
	if !synchronous {
		// A slave that starts empty now begins at the master's last segment.
		p.slave.Kill(t)
		late := p.addSlave(slave, 2)
		p.slave, p.Brokers[1] = late, late.Addr()
		p.copies(late)
		p.awaitEqualLogs()
	}
}

func (p *pair) stores() []string { return []string{p.master.StoreDir(), p.slave.StoreDir()} }

// slaveHolds reads from the slave alone.
func (p *pair) slaveHolds(acked []history.Event) {
	require.NotEmpty(p.t, acked)
	alone := p.Group
	alone.Brokers = []string{p.slave.Addr()}
	p.t.Eventually("the slave to show all that was acknowledged", func() error {
		replicas, err := alone.Read(p.t.Context())
		if lost := (history.History{Acked: acked}).Check(replicas)[history.Lost]; err == nil && len(lost) > 0 {
			err = fmt.Errorf("%d are lost, such as %s", len(lost), lost[0])
		}
		return err
	})
}

func (p *pair) endsWith(seen history.History) (end int64) {
	require.NotEmpty(p.t, seen.Consumed)
	p.t.Eventually("the replicas to be equal, with all that clients saw", func() (err error) {
		end, err = p.Verify(p.t.Context(), seen, p.stores())
		return err
	})
	return end
}

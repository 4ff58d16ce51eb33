package replica

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	popGroup = "popping"
	// Java puts every checkpoint on the timer wheel. Goddard, as it stops, puts those there
	// that have over a minute to go.
	shortPop, longPop = 40 * time.Second, 75 * time.Second
)

// actingPops stops a master whose popped messages fall due while its slave acts for it. Once
// it is back, each must have been revived, in its own group or in the other, which is Goddard.
func actingPops(t *suite.T, master, slave oracle.Server) {
	t.AddNameServer(t.Goddard(), oracle.Settings{"supportActingMaster": "true"})
	p := &pair{t: t, Group: history.Group{
		Name: "broker-a", Topic: t.Unique("topic"), NameServer: t.Cluster().NameServer().Addr(), Client: remoting.NewClient(remoting.Config{}, nil),
	}}
	t.Cleanup(func() { _ = p.Client.Close() })
	p.settings = oracle.Settings{
		"enableSlaveActingMaster": "true", "enableRemoteEscape": "true", "totalReplicas": "2", "slaveReadEnable": "true",
		"reviveQueueNum": "1", "flushConsumerOffsetInterval": "500", "mappedFileSizeCommitLog": fmt.Sprint(segment),
	}
	p.master = t.AddBroker(master, p.Name, p.settings)
	other := t.AddBroker(t.Goddard(), "broker-b", nil)
	for _, n := range []*suite.Node{p.master, other} {
		t.Eventually("the topic to be made", func() error { return p.CreateTopic(t.Context(), n.Addr()) })
	}
	for _, text := range []string{"short", "long"} {
		require.Equal(t, protocol.Success, p.send(p.Topic, text, message.AppendProperty(nil, message.PropTags, "tag")))
	}
	p.slave = p.addSlave(slave, 1)
	p.Brokers = []string{p.master.Addr(), p.slave.Addr()}
	t.Within(healing, "the slave to have the topic", func() error {
		_, err := p.Read(t.Context())
		return err
	})

	p.pop(shortPop)
	p.pop(longPop)
	due := time.Now().Add(longPop)
	p.awaitEqualLogs()
	p.master.Stop(t)
	p.awaitRoute(p.slave)
	time.Sleep(time.Until(due) + 10*time.Second) // for the slave to pass their slot, and to save that
	// A Java master of 5.5 does not come back to a Java slave that has served a pull, as it
	// cannot read that slave's offsets. The other group alone has to revive the messages then.
	returns := master.Name() != slave.Name()
	if returns {
		p.master.Start(t, master)
		p.awaitRoute(p.master)
	}

	t.Within(healing, "both messages to be revived", func() error {
		var own []string
		if returns {
			own = p.revived(p.master)
		}
		others := p.revived(other)
		if all := slices.Concat(own, others); !slices.Contains(all, "short") || !slices.Contains(all, "long") {
			return fmt.Errorf("only %q are", all)
		}
		t.Logf("the master has revived %q, and the other group %q", own, others)
		return nil
	})
}

func (p *pair) pop(invisible time.Duration) {
	h := header.Pop{MaxCount: 1, InvisibleMillis: invisible.Milliseconds()}
	h.PopQueue = header.PopQueue{Group: popGroup, Topic: p.Topic}
	h.BornTime = time.Now().UnixMilli()
	_, err := p.t.Call(p.master, protocol.NewRequest(protocol.PopMessage, header.Encode(&h), nil))
	require.NoError(p.t, err)
}

// revived returns what a broker has in the popping group's retry topic.
func (p *pair) revived(n *suite.Node) (texts []string) {
	pull := header.Pull{
		Group: history.Consumers, Topic: message.RetryPrefix + popGroup + "_" + p.Topic, MaxCount: 32,
		SysFlag: header.PullSubscribes, Subscription: "*", ExpressionType: "TAG",
	}
	reply, err := p.t.Call(n, protocol.NewRequest(protocol.PullMessage, header.Encode(&pull), nil))
	if err != nil { // the topic is made with its first message
		return nil
	}
	records, err := message.DecodeAll(reply.Body)
	require.NoError(p.t, err)
	for _, record := range records {
		texts = append(texts, string(record.Body))
	}
	return texts
}

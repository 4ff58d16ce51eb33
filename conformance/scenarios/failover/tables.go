package failover

// Failovers in which the log and the tables of a group with Java in it disagree.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/conformance/harness/history"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

// javaMasterAheadOfItsTables kills a Java master as soon as it has taken sends to new queues.
func javaMasterAheadOfItsTables(t *suite.T) {
	g := startGroup(t, t.AddNameServersWithControllers(t.Goddard(), 1, nil), t.Java(), t.Goddard())
	master, slave := queueClient{t, g.nodes[0]}, queueClient{t, g.nodes[1]}
	shrunk := t.Unique("shrunk")
	master.setQueues(shrunk, 8)
	require.NoError(t, master.send(shrunk, 7, "stranded"))
	master.setQueues(shrunk, 2)
	slave.awaitQueues(shrunk, 2)

	var widened, delayed, timed string
	var sent []string
	t.Within(healing, "the sends to fall between two of the slave's copies", func() error {
		widened, delayed, timed = t.Unique("widened"), t.Unique("delayed"), t.Unique("timed")
		for _, topic := range []string{delayed, timed, widened} {
			master.setQueues(topic, 2)
		}
		slave.awaitQueues(widened, 2)
		for _, topic := range []string{widened, delayed, timed} {
			master.setQueues(topic, 8)
		}
		sent = master.sendTen(widened, 7)
		require.NoError(t, master.send(delayed, 7, "delayed", message.PropDelayLevel, "3"))
		require.NoError(t, master.send(timed, 7, "timed", message.PropTimerDelaySec, "10"))
		count, err := slave.queues(widened)
		if err == nil && count != 2 {
			err = fmt.Errorf("the slave has copied the %d queues", count)
		}
		return err
	})
	master.node.Kill(t)

	g.flowsThrough(slave.node)
	slave.awaitMessages(widened, 7, sent...)
	slave.awaitMessages(delayed, 7, "delayed")
	slave.awaitMessages(timed, 7, "timed")
	slave.awaitQueues(shrunk, 2)
}

// cutUnderJava has Java elected in the place of a master that went on alone, stored messages
// and deleted a topic. Then Java takes over that broker's store.
func cutUnderJava(t *suite.T) {
	t.AddNameServer(t.Goddard(), nil)
	controllers := t.AddControllers(t.Goddard(), 1, nil)
	g := startGroup(t, controllers, t.Goddard(), t.Java())
	former, java := queueClient{t, g.nodes[0]}, queueClient{t, g.nodes[1]}
	topic := t.Unique("deleted")
	former.setQueues(topic, 2)
	sent := former.sendTen(topic, 1)
	java.awaitMessages(topic, 1, sent...)
	g.traffic.Stop()

	controllers[0].Kill(t)
	java.node.CutOff(t)
	require.Error(t, former.send(g.Topic, 0, "never copied"))
	_, _ = former.ask(protocol.DeleteTopicInBroker, &header.TopicName{Topic: topic}) // no slave confirms it
	require.NoDirExists(t, filepath.Join(former.node.StoreDir(), "consumequeue", topic))
	former.node.Kill(t)
	java.node.Kill(t)
	controllers[0].Start(t, t.Goddard())
	java.node.Start(t, t.Java())
	t.Within(healing, "Java to take sends", func() error { return java.send(g.Topic, 0, "after") })

	former.node.Start(t, t.Goddard())
	g.awaitInSync(2)
	former.awaitMessages(topic, 1, sent...)
	files, err := filepath.Glob(filepath.Join(former.node.StoreDir(), "goddard", "cut-*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	kept, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.Contains(t, string(kept), "never copied")

	former.node.Stop(t)
	former.node.Start(t, t.Java())
	former.awaitMessages(topic, 1, sent...)
}

// A queueClient makes requests of one broker, whatever the routes say.
type queueClient struct {
	t    *suite.T
	node *suite.Node
}

func (c queueClient) ask(code protocol.Code, h header.Header) (*protocol.Frame, error) {
	return c.t.Call(c.node, protocol.NewRequest(code, header.Encode(h), nil))
}

func (c queueClient) setQueues(topic string, count int32) {
	_, err := c.ask(protocol.UpdateAndCreateTopic, &header.CreateTopic{
		Topic: topic, DefaultTopic: "TBW102", ReadQueues: count, WriteQueues: count, Perm: 6, FilterType: "SINGLE_TAG",
	})
	require.NoError(c.t, err)
}

func (c queueClient) queues(topic string) (int, error) {
	reply, err := c.ask(protocol.GetTopicStatsInfo, &header.TopicName{Topic: topic})
	if err != nil {
		return 0, err
	}
	var stats body.TopicStats
	err = fastjson.Unmarshal(reply.Body, &stats)
	return len(stats.Queues), err
}

func (c queueClient) awaitQueues(topic string, want int) {
	c.t.Within(healing, fmt.Sprint(topic, " to have ", want, " queues"), func() error {
		count, err := c.queues(topic)
		if err == nil && count != want {
			err = fmt.Errorf("it has %d", count)
		}
		return err
	})
}

// send takes pairs of properties.
func (c queueClient) send(topic string, queue int32, text string, properties ...string) error {
	h := header.Send{ProducerGroup: []byte("failover"), Topic: []byte(topic), DefaultTopic: []byte("TBW102"), Queue: queue}
	for pair := range slices.Chunk(properties, 2) {
		h.Properties = message.AppendProperty(h.Properties, pair[0], pair[1])
	}
	_, err := c.t.Call(c.node, protocol.NewRequest(protocol.SendMessageV2, h.Fields(protocol.SendMessageV2), []byte(text)))
	return err
}

func (c queueClient) sendTen(topic string, queue int32) (sent []string) {
	for i := range 10 {
		sent = append(sent, fmt.Sprint("message ", i))
		require.NoError(c.t, c.send(topic, queue, sent[i]))
	}
	return sent
}

// awaitMessages waits until a queue serves just these, though perhaps some of them twice.
func (c queueClient) awaitMessages(topic string, queue int32, want ...string) {
	c.t.Within(healing, fmt.Sprint("the messages of ", topic), func() error {
		reply, err := c.ask(protocol.PullMessage, &header.Pull{
			Group: history.Consumers, Topic: topic, Queue: queue, MaxCount: 32, SysFlag: header.PullSubscribes, Subscription: "*", ExpressionType: "TAG",
		})
		if err != nil {
			return err
		}
		records, err := message.DecodeAll(reply.Body)
		var got []string
		for _, r := range records {
			got = append(got, string(r.Body))
		}
		if err == nil && !slices.Equal(slices.Compact(got), want) {
			err = fmt.Errorf("the queue has %q", got)
		}
		return err
	})
}

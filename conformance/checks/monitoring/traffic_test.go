package monitoring

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// patience only keeps a broken server from hanging a test.
const patience = 90 * time.Second

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// peer speaks raw frames to one broker.
type peer struct {
	t    *testing.T
	conn *remoting.Conn
}

func dial(t *testing.T, addr string) peer {
	conn, err := remoting.Dial(t.Context(), addr, remoting.Config{}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Abort(remoting.ErrClosed) })
	return peer{t, conn}
}

// request takes its fields as words of the form key=value.
func request(code protocol.Code, body, format string, args ...any) *protocol.Frame {
	req := protocol.NewRequest(code, nil, []byte(body))
	for word := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		key, value, _ := strings.Cut(word, "=")
		req.Fields = req.Fields.With(key, strings.ReplaceAll(value, "+", " "))
	}
	return req
}

func (p peer) try(req *protocol.Frame) *protocol.Frame {
	p.t.Helper()
	resp, err := p.conn.Call(p.t.Context(), req)
	require.NoError(p.t, err)
	return resp
}

func (p peer) do(req *protocol.Frame) *protocol.Frame {
	p.t.Helper()
	resp := p.try(req)
	require.NoError(p.t, resp.Err(), req.Name())
	return resp
}

func (p peer) createTopic(name string) {
	p.do(request(protocol.UpdateAndCreateTopic, "", "topic=%s defaultTopic=TBW102 readQueueNums=2 writeQueueNums=2 perm=6 topicFilterType=SINGLE_TAG order=false", name))
}

// send stores a message, and returns its offsets in the queue and in the log.
func (p peer) send(topic string, queue int, properties ...string) (queueOffset string, logOffset int64) {
	p.t.Helper()
	all := message.Properties{}.With(message.PropUniqKey, fmt.Sprintf("%032X", time.Now().UnixNano()))
	sysFlag := 0
	for _, property := range properties {
		name, value, _ := strings.Cut(property, "=")
		if all = all.With(name, value); name == message.PropTransaction {
			sysFlag = 4
		}
	}
	req := request(protocol.SendMessage, "hello", "producerGroup=P topic=%s defaultTopic=TBW102 defaultTopicQueueNums=2 queueId=%d sysFlag=%d bornTimestamp=%d flag=0",
		topic, queue, sysFlag, time.Now().UnixMilli())
	req.Fields = req.Fields.With("properties", string(all))
	resp := p.do(req)
	id, err := message.ParseOffsetID(resp.Fields.Get("msgId"))
	require.NoError(p.t, err)
	return resp.Fields.Get("queueOffset"), id.LogOffset
}

func (p peer) awaitEnd(topic string, queue, end int) {
	eventually(p.t, "the messages of "+topic, func() bool {
		return p.do(request(protocol.GetMaxOffset, "", "topic=%s queueId=%d", topic, queue)).Fields.Get("offset") == strconv.Itoa(end)
	})
}

func (p peer) join(client, group, topic, expression string) {
	p.do(request(protocol.Heartbeat, fmt.Sprintf(`{"clientID":%q,"producerDataSet":[{"groupName":"P"}],"consumerDataSet":[{"groupName":%q,`+
		`"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET",`+
		`"subscriptionDataSet":[{"topic":%q,"subString":%q,"subVersion":1}]}]}`, client, group, topic, expression), ""))
}

func (p peer) pull(group, topic string, queue, offset, count int) {
	p.do(request(protocol.PullMessage, "", "consumerGroup=%s topic=%s queueId=%d queueOffset=%d maxMsgNums=%d sysFlag=4 commitOffset=0 "+
		"suspendTimeoutMillis=0 subscription=* subVersion=1 expressionType=TAG", group, topic, queue, offset, count))
}

func (p peer) commit(group, topic string, queue, offset int) {
	p.do(request(protocol.UpdateConsumerOffset, "", "consumerGroup=%s topic=%s queueId=%d commitOffset=%d", group, topic, queue, offset))
}

// pop returns the handle of messages from the start of queue 0.
func (p peer) pop(group, topic string, count, invisibleMillis int) string {
	f := p.do(request(protocol.PopMessage, "", "consumerGroup=%s topic=%s queueId=0 maxMsgNums=%d invisibleTime=%d pollTime=0 bornTime=%d initMode=0 exp=* expType=TAG",
		group, topic, count, invisibleMillis, time.Now().UnixMilli()+patience.Milliseconds())).Fields
	return fmt.Sprintf("0+%s+%d+%s+0+broker-a+0+0", f.Get("popTime"), invisibleMillis, f.Get("reviveQid"))
}

// useEveryFeature leaves a broker in a state that every metric has something to say about.
func (p peer) useEveryFeature() {
	for _, topic := range []string{"Orders", "Later", "Timed", "Paid", "Popped", "Dropped"} {
		p.createTopic(topic)
	}
	p.do(request(protocol.UpdateAndCreateSubscriptionGroup, `{"groupName":"G"}`, ""))

	// G has 11 messages to read, has pulled 5 and has committed 2.
	p.join("one", "G", "Orders", "*")
	_, first := p.send("Orders", 0)
	for range 7 {
		p.send("Orders", 0)
	}
	for range 3 {
		p.send("Orders", 1, "__SHARDINGKEY=k")
	}
	p.awaitEnd("Orders", 1, 3)
	p.pull("G", "Orders", 0, 0, 5)
	p.commit("G", "Orders", 0, 2)
	p.commit("G", "Orders", 1, 0)
	p.do(request(protocol.ConsumerSendMsgBack, "", "group=G offset=%d delayLevel=-1 originTopic=Orders", first))

	p.send("Later", 0, "DELAY=1")
	p.send("Timed", 0, "TIMER_DELAY_SEC=3000")
	p.send("Timed", 0, "TIMER_DELAY_SEC=2")

	for _, outcome := range []int{8, 12, 0} {
		queueOffset, logOffset := p.send("Paid", 0, "TRAN_MSG=true", "PGROUP=P")
		if outcome != 0 {
			p.do(request(protocol.EndTransaction, "", "producerGroup=P tranStateTableOffset=%s commitLogOffset=%d commitOrRollback=%d msgId=x", queueOffset, logOffset, outcome))
		}
	}

	// H has 5 messages to read, has popped 3 and has acknowledged 1. Of I's, one comes back.
	for range 5 {
		p.send("Popped", 0)
	}
	p.send("Dropped", 0)
	p.awaitEnd("Dropped", 0, 1)
	p.do(request(protocol.AckMessage, "", "consumerGroup=H topic=Popped queueId=0 offset=0 extraInfo=%s", p.pop("H", "Popped", 3, 100_000)))
	p.pop("I", "Dropped", 1, 1000)

	p.awaitEnd("Later", 0, 1)
	p.awaitEnd("Timed", 0, 1)
	p.awaitEnd("%RETRY%I_Dropped", 0, 1)
}

// skipAndStrand has group G pass over one message, and leaves another out of its reach.
func (p peer) skipAndStrand() {
	p.createTopic("Shrunk")
	p.commit("G", "Shrunk", 0, 0)
	p.send("Shrunk", 0)
	p.send("Shrunk", 1)
	p.do(request(protocol.InvokeBrokerToResetOffset, "", "topic=Shrunk group=G timestamp=-1 isForce=true queueId=0"))
	p.do(request(protocol.UpdateAndCreateTopic, "", "topic=Shrunk defaultTopic=TBW102 readQueueNums=1 writeQueueNums=1 perm=6 topicFilterType=SINGLE_TAG order=false"))
}

package inspect

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goddard-mq/goddard/internal/tools/pcap/synth"
	"github.com/goddard-mq/goddard/protocol"
)

func beat(id, group, tags string) *protocol.Frame {
	return synth.Request(protocol.Heartbeat, `{"clientID":"`+id+`","consumerDataSet":[{"groupName":"`+group+
		`","consumeType":"CONSUME_PASSIVELY","subscriptionDataSet":[{"topic":"orders","subString":"`+tags+`"}]}]}`)
}

func TestCauses(t *testing.T) {
	route := func(topic string) *protocol.Frame {
		return synth.Request(protocol.GetRouteInfoByTopic, "", "topic", topic)
	}
	missing := func() *protocol.Frame { return synth.Reply(protocol.TopicNotExist, "") }
	poll := func() *protocol.Frame {
		return synth.Request(protocol.PullMessage, "", "sysFlag", "2", "suspendTimeoutMillis", "15000")
	}
	for name, test := range map[string]struct {
		talk func(c *synth.Capture, a, b *synth.Conn)
		want string
	}{
		"no route": {func(_ *synth.Capture, a, _ *synth.Conn) {
			a.Call(route("ordres"), missing())
			a.Call(route("TBW102"), missing())
		}, "No route for topic ordres"},
		"a topic made by its first send": {func(_ *synth.Capture, a, b *synth.Conn) {
			a.Call(route("new"), missing())
			b.Call(synth.Request(protocol.SendMessageV2, "x", "b", "new"), ok())
			a.Call(route("new"), missing())
		}, ""},
		"different tags": {func(_ *synth.Capture, a, b *synth.Conn) {
			a.Call(beat("a", "g", "x"), ok())
			b.Call(beat("b", "g", "y"), ok())
		}, "Members of group g have different subscriptions"},
		"the same tags in another order": {func(_ *synth.Capture, a, b *synth.Conn) {
			a.Call(beat("a", "g", "x||y"), ok())
			b.Call(beat("b", "g", "y || x"), ok())
		}, ""},
		"new tags after the old member left": {func(_ *synth.Capture, a, b *synth.Conn) {
			a.Call(beat("a", "g", "x"), ok())
			a.Close(synth.Client)
			b.Call(beat("b", "g", "y"), ok())
		}, ""},
		"one id twice": {func(_ *synth.Capture, a, b *synth.Conn) {
			for _, conn := range []*synth.Conn{a, b, a} {
				conn.Call(beat("same", "g", "*"), ok())
			}
		}, "Two clients have the id same"},
		"one id twice in a list": {func(_ *synth.Capture, a, _ *synth.Conn) {
			a.Call(synth.Request(protocol.GetConsumerListByGroup, ""), synth.Reply(0, `{"consumerIdList":["same","x","same"]}`))
		}, "Two clients have the id same"},
		"a client that reconnects": {func(_ *synth.Capture, a, b *synth.Conn) {
			for _, conn := range []*synth.Conn{a, a, b, b} {
				conn.Call(beat("same", "g", "*"), ok())
			}
		}, ""},
		"no reply": {func(c *synth.Capture, a, b *synth.Conn) {
			a.Ask(route("t"))
			b.Ask(poll())
			c.Wait(10 * time.Second)
			b.Ask(route("t"))
		}, broker + " did not answer GET_ROUTEINFO_BY_TOPIC"},
		"a long poll that never ends": {func(c *synth.Capture, a, _ *synth.Conn) {
			a.Ask(poll())
			c.Wait(30 * time.Second)
			a.Close(synth.Client)
		}, broker + " did not answer PULL_MESSAGE"},
	} {
		c := synth.New()
		test.talk(c, c.Dial(client, broker), c.Dial("10.0.0.3:40000", broker))
		var got string
		for _, cause := range madeUp(c).summary(t).Causes {
			got += cause.Title
		}
		assert.Equal(t, test.want, got, name)
	}
}

func TestTheCaseInTheManual(t *testing.T) {
	causes := recorded("tags").summary(t).Causes
	require.Len(t, causes, 1)
	assert.Contains(t, causes[0].Text, "127.0.0.1@invoices asks for orders:paid, and 127.0.0.1@refunds for orders:refunded")
	assert.Equal(t, []string{"sent", "stored", "passed over"}, steps(recorded("tags").objects(t, Criteria{Messages: []string{"order-4"}})))
}

func TestPercentiles(t *testing.T) {
	c := synth.New()
	c.Step = 0
	conn := c.Dial(client, namesrv)
	for i := range 200 {
		request := conn.Ask(synth.Request(protocol.GetMaxOffset, ""))
		c.Wait(time.Duration(1+i*77%200) * time.Millisecond)
		conn.Answer(request, ok())
	}
	row := madeUp(c).summary(t).Rows[0]
	assert.InEpsilonSlice(t, []float64{.1, .18, .198, .2}, []float64{row.P50.Seconds(), row.P90.Seconds(), row.P99.Seconds(), row.Max.Seconds()}, .01)
}

func TestSummaryTablesHaveLimits(t *testing.T) {
	c := synth.New()
	conn := c.Dial(client, namesrv)
	for i := range 2 * maxCodes {
		conn.Ask(&protocol.Frame{Code: protocol.Code(10_000 + i), Flag: protocol.FlagOneWay})
		conn.Call(synth.Request(protocol.GetRouteInfoByTopic, "", "topic", fmt.Sprint("t", i)), synth.Reply(protocol.TopicNotExist, ""))
	}
	summary := madeUp(c).summary(t)
	assert.Len(t, summary.Rows, maxCodes+1)
	assert.Len(t, summary.Causes, maxCauses)
}

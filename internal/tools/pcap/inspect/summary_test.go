package inspect

import (
	"fmt"
	"strings"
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

func TestTheCaseInTheManual(t *testing.T) {
	causes := recorded("tags").summary(t).Causes
	require.Len(t, causes, 1)
	assert.Contains(t, causes[0].Evidence, "127.0.0.1@invoices asks for orders:paid, and 127.0.0.1@refunds for orders:refunded")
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
	assert.Len(t, summary.Causes, 50)
	assert.Contains(t, summary.Notes, "only the first 50 likely causes of each kind are listed")
}

// The timeline, --errors and the summary must agree on what is unanswered.
func TestOnlyLostRequestsAreUnanswered(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(*synth.Capture, *synth.Conn)
		line string
	}{
		"a client's shutdown": {func(_ *synth.Capture, conn *synth.Conn) { conn.Close(synth.Client) },
			"still open PULL_MESSAGE #1 after 2.00ms: the client closed the connection"},
		"a client's reset": {func(_ *synth.Capture, conn *synth.Conn) { conn.Segment(synth.Client, synth.RST, nil) },
			"still open PULL_MESSAGE #1 after 1.00ms: the client reset the connection"},
		"the capture's end": {func(*synth.Capture, *synth.Conn) {}, "still open PULL_MESSAGE #1 after 0µs: the capture ended"},
		"a broker's crash": {func(_ *synth.Capture, conn *synth.Conn) { conn.Close(synth.Server) },
			"unanswered PULL_MESSAGE #1 after 2.00ms: the server closed the connection"},
		"a broker's reset": {func(_ *synth.Capture, conn *synth.Conn) { conn.Segment(synth.Server, synth.RST, nil) },
			"unanswered PULL_MESSAGE #1 after 1.00ms: the server reset the connection"},
		"a poll that never ends": {func(c *synth.Capture, conn *synth.Conn) { c.Wait(time.Minute); conn.Close(synth.Client) },
			"unanswered PULL_MESSAGE #1 after 60.0s: the client closed the connection"},
	} {
		c := synth.New()
		conn := c.Dial(client, broker)
		conn.Ask(synth.Request(protocol.PullMessage, "", "sysFlag", "2", "suspendTimeoutMillis", "15000"))
		test.end(c, conn)
		text, summary := madeUp(c).print(t, Criteria{}, &Printer{}, Lines)
		errors, _ := madeUp(c).print(t, Criteria{Errors: true}, &Printer{}, Lines)
		assert.Contains(t, text, test.line, name)
		lost := strings.Count(text, "unanswered")
		assert.Equal(t, []int{lost, lost, 1 - lost}, []int{strings.Count(errors, "unanswered"), int(summary.Rows[0].Unanswered), int(summary.Rows[0].Open)}, name)
	}
}

func TestFailedDialsAndStallsAreInTheTimeline(t *testing.T) {
	c := synth.New()
	conn := c.Dial(client, namesrv)
	conn.Call(synth.Request(protocol.GetMaxOffset, ""), ok())
	c.Refuse("10.0.0.2:40001", broker)
	c.Join("10.0.0.2:40002", broker).Segment(synth.Client, synth.SYN, nil)
	conn.Full[synth.Client] = true
	conn.Segment(synth.Client, synth.ACK, nil)
	c.Wait(5 * time.Second)
	conn.Full[synth.Client] = false
	conn.Segment(synth.Client, synth.ACK, nil)
	text, summary := madeUp(c).print(t, Criteria{Errors: true}, &Printer{}, Lines)
	assert.Equal(t, `12:00:00.006000        c2   < refused 10.0.0.2:40001 -> 10.0.0.1:10911 after 1.00ms: nothing listens there, or a firewall rejects it
12:00:03.007000        c3   > timed out 10.0.0.2:40002 -> 10.0.0.1:10911 after 3.00s: nothing answered
`, text)
	assert.Equal(t, 2, summary.FailedDials)
	assert.Contains(t, madeUp(c).everything(t, &Printer{}), "c1   > stalled 10.0.0.2:40000 read nothing for 5.00s, with its TCP window closed")
}

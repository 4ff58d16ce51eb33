package replay_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/goddard-mq/goddard/internal/tools/pcap/record"
	"github.com/goddard-mq/goddard/protocol"
)

// Two clients are in a group, and the second leaves. Each case is what the capture shows then.
func TestAClientLeavesWhenItClosesItsEnd(t *testing.T) {
	t.Parallel()
	l := newLive(t)
	missing, sent := l.route("%RETRY%g"), l.send("t", "m")
	beat := l.broker(protocol.Heartbeat, "", `{"clientID":"one","consumerDataSet":[{"groupName":"g","consumeType":"CONSUME_PASSIVELY",`+
		`"messageModel":"CLUSTERING","subscriptionDataSet":[{"topic":"t","subString":"*"}]}]}`)
	one := l.broker(protocol.GetConsumerListByGroup, "consumerGroup=g", "")
	waking, poll := l.send("t", "m"), l.pull("t", "1")
	poll.request.Fields = poll.request.Fields.With("sysFlag", "6").With("suspendTimeoutMillis", "20000")
	unregister := l.broker(protocol.UnregisterClient, "clientID=one,consumerGroup=g", "")
	secondBeat, both := pair{beat.request.Clone(), beat.reply}, pair{one.request, one.reply.Clone()}
	secondBeat.request.Body = []byte(strings.Replace(string(beat.request.Body), "one", "two", 1))
	both.reply.Body = []byte(strings.Replace(string(one.reply.Body), `"one"`, `"one","two"`, 1))
	notice := request(protocol.NotifyConsumerIDsChanged, "consumerGroup=g", "")
	notice.Flag |= protocol.FlagOneWay

	for events, want := range map[string]string{
		"leaves closes notice one":                           "same same",
		"leaves notice closes one":                           "same same",
		"leaves notice one closes":                           "same same",
		"leaves notice one unregisters closes":               "same same same",
		"leaves notice one":                                  "same same", // The capture ends before the server closes.
		"both leaves notice one closes":                      "same same same",
		"leaves both notice closes one":                      "race same same",
		"unregisters leaves is-told closes":                  "same same",
		"polls leaves notice one sends poll-ends closes one": "same race race same same race",
		"leaves closes one":                                  "same different",
		"leaves one closes":                                  "same different",
		"one leaves notice closes":                           "different same",
		"leaves notice closes waits both":                    "same different",
	} {
		s := l.fixture()
		nameServer, first := l.lines(s)
		second := s.connect("127.0.0.1:40002", l.BrokerAddr())
		wait := func() { s.now = s.now.Add(3 * time.Second) } // for longer than any race
		closeBy := func(side record.Side) {
			s.now = s.now.Add(time.Millisecond)
			second.stream.Close(s.now, side)
		}
		nameServer.says(missing)
		first.says(sent, beat)
		first.put(record.Server, notice)
		second.says(secondBeat)
		first.put(record.Server, notice)
		second.put(record.Server, notice)
		const before = 7
		wait()
		for event := range strings.FieldsSeq(events) {
			map[string]func(){
				"leaves":      func() { closeBy(record.Client) },
				"closes":      func() { closeBy(record.Server) },
				"notice":      func() { first.put(record.Server, notice) },
				"one":         func() { first.says(one) },
				"both":        func() { first.says(both) },
				"unregisters": func() { first.says(unregister) },
				"is-told":     func() { second.put(record.Server, notice) },
				"sends":       func() { first.says(waking) },
				"polls":       func() { second.ask(poll) },
				"poll-ends":   func() { second.answer(poll) },
				"waits":       wait,
			}[event]()
		}
		wait()
		nameServer.endedBy(record.Client)
		verdicts, out := s.verdicts(quick)
		assert.Equal(t, append(same(before), strings.Fields(want)...), verdicts, "%s\n%s", events, out)
	}
}

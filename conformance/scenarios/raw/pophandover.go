package raw

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Both invisibilities outlast the start of a JVM on a busy machine. Goddard leaves
// the shorter in the revive topic, and the longer in the timer wheel.
const shortHandover, handoverMillis = 58_000, 70_000

// popHandover passes a store from Goddard to Java and back, with pops in flight.
func popHandover() suite.Scenario {
	return from("5.0.0", suite.Scenario{Name: group + "/pop/handover", On: suite.OwnCluster, Timeout: 10 * time.Minute, Run: func(t *suite.T) {
		t.AddNameServer(t.Goddard(), nil)
		broker := t.AddBroker(t.Goddard(), "broker-a", nil)
		for _, heir := range []oracle.Server{t.Java(), t.Goddard()} {
			h := handover{t, broker, t.Unique("")}
			h.across(func() {
				broker.Stop(t)
				broker.Start(t, heir)
			})
		}
	}})
}

type handover struct {
	t      *suite.T
	broker *suite.Node
	suffix string
}

func (h handover) ok(r request) *protocol.Frame {
	reply, err := h.t.Call(h.broker, r.frame(h.suffix))
	if err != nil {
		h.t.Fatalf("%v: %v", r, err)
	}
	return reply
}

// takes pops, and checks the bodies that it gets.
func (h handover) takes(start int, r request, want ...string) popped {
	reply, err := h.t.Call(h.broker, r.frame(h.suffix))
	if reply == nil || (err != nil && reply.Code != protocol.PollingTimeout) {
		h.t.Fatalf("%v: %v", r, err)
	}
	records, err := message.DecodeAll(reply.Body)
	var got []string
	for _, record := range records {
		got = append(got, string(record.Body))
	}
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		h.t.Fatalf("%v on %s: want %q, got %q, %v", r, h.broker.Server().Name(), want, got, err)
	}
	return popped{Frame: reply, start: start}
}

func (h handover) awaitEnd(topic string, end int64, limit time.Duration) {
	h.t.Within(limit, "messages in "+topic, func() error {
		if got := number(h.ok(ask(protocol.GetMaxOffset, "queueId=0 topic="+topic)), "offset"); got < end {
			return fmt.Errorf("it has %d of %d", got, end)
		}
		return nil
	})
}

func (h handover) across(swap func()) {
	h.ok(createTopic("T~", 1))
	for i := range 7 {
		h.ok(send().body(fmt.Sprint(i)))
	}
	h.awaitEnd("T~", 7, suite.Patience)
	h.ok(ask(protocol.SetMessageRequestMode).body(`{"consumerGroup":"G~","mode":"POP","topic":"T~"}`))
	taken := h.takes(0, pop("maxMsgNums=6").set("invisibleTime", shortHandover), "0", "1", "2", "3", "4", "5")
	h.ok(taken.ack(0))
	h.ok(taken.batch(0b10000))
	changed := popped{Frame: h.ok(taken.change(1, handoverMillis)), start: 1}
	h.ok(taken.change(5, handoverMillis))
	inOrder := pop("consumerGroup=O~ order=true maxMsgNums=2 attemptId=one")
	ordered := h.takes(0, inOrder, "0", "1")
	h.ok(ordered.ack(1, "consumerGroup=O~"))
	h.ok(ordered.change(0, 600_000, "consumerGroup=O~"))
	// Java commits a pop's offset in the background.
	time.Sleep(time.Second)

	swap()
	h.ok(taken.ack(2))
	h.ok(changed.ack(1))
	h.ok(h.takes(6, pop(), "6").ack(6))
	h.takes(0, inOrder.with("-attemptId"))
	h.ok(ordered.ack(0, "consumerGroup=O~"))
	h.takes(2, inOrder.with("-attemptId"), "2", "3")
	if modes := h.ok(ask(protocol.GetAllMessageRequestMode)); !bytes.Contains(modes.Body, []byte("G"+h.suffix)) {
		h.t.Errorf("the request mode was lost: %q", modes.Body)
	}
	h.awaitEnd("%RETRY%G~_T~", 2, 2*handoverMillis*time.Millisecond)
	time.Sleep(4 * time.Second) // for any that should not come
	h.takes(0, pop(), "3", "5")
}

package raw

import (
	"time"

	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
)

var (
	ownRetriesOnly = suite.Difference{
		Name:   "Groups that share a retry topic get only their own retries",
		Reason: "Group a popping b_c and group a_b popping c both use %RETRY%a_b_c, and Java gives each the other's messages.",
		Java:   suite.Versions{From: "5"},
	}
	popsAreLag = suite.Difference{
		Name:   "Unacknowledged pops and their retries are lag",
		Reason: "In a group's progress (208) Java counts a message as consumed once it is popped, and leaves out a connected group's POP retry topics.",
		Java:   suite.Versions{From: "5"},
	}
)

func lags(want int64) func(*protocol.Frame) bool {
	return func(f *protocol.Frame) bool {
		var stats body.ConsumeStats
		if fastjson.Unmarshal(f.Body, &stats) != nil {
			return false
		}
		var lag int64
		for _, at := range stats.Queues {
			lag += at.BrokerOffset - at.ConsumerOffset
		}
		return lag == want
	}
}

func popSharedRetries(s *session) {
	b := s.dialBroker()
	b.ok(createTopic("T~", 1), createTopic("x_T~", 1))
	b.store(send(), send("topic=x_T~"))
	b.pops(0, pop("consumerGroup=Slow~"))
	b.until(consumerOffset("consumerGroup=Slow~"), func(f *protocol.Frame) bool { return number(f, "offset") == 1 })
	s.differs(popsAreLag, b, consumeStats("consumerGroup=Slow~"), lags(1))

	b.pops(0, pop("topic=x_T~ invisibleTime=2000"))
	time.Sleep(5 * time.Second) // Java looks only every few seconds
	b.until(ask(protocol.GetMaxOffset, "topic=%RETRY%G~_x_T~ queueId=0"), func(f *protocol.Frame) bool { return number(f, "offset") == 1 })
	b.ok(createTopic("T~", 2))
	s.differs(ownRetriesOnly, b, peek("consumerGroup=G~_x queueId=1"), answers(protocol.PullNotFound))
}

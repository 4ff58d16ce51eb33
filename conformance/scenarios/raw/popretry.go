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
		Name: "Groups that share a retry topic get only their own retries",
		Reason: "If group `a` pops topic `b_c` and group `a_b` pops topic `c`, both use the retry topic `%RETRY%a_b_c`. " +
			"Java gives each group the other's messages, and Goddard keeps them apart.",
		Java: suite.Versions{From: "5"},
	}
	popsAreLag = suite.Difference{
		Name: "Unacknowledged pops and their retries are lag",
		Reason: "In the reply to `GET_CONSUME_STATS` (208), Java counts a message as consumed as soon as it is popped, " +
			"and leaves out the POP retry topics of a connected group. Goddard counts both as lag.",
		Java: suite.Versions{From: "5"},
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

package raw

import (
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

func runtimeStatsScenarios() []suite.Scenario {
	return []suite.Scenario{cases("figures/runtime", runtimeStats), cases("figures/statistics", namedStatistics)}
}

func runtimeStats(s *session) {
	b := s.dialBroker()
	b.ok(ask(protocol.GetBrokerRuntimeInfo), createTopic("T~", 1))
	b.store(send())
	b.ok(pull(), ask(protocol.GetBrokerRuntimeInfo))
	s.dialVIP().ok(ask(protocol.GetBrokerRuntimeInfo))
}

func namedStatistics(s *session) {
	b := s.dialBroker()
	statistic := func(name, key string) request {
		return ask(protocol.ViewBrokerStatsData, "statsName="+name, "statsKey="+key)
	}
	puts, gets := statistic("TOPIC_PUT_NUMS", "T~"), statistic("GROUP_GET_NUMS", "T~@G~")
	b.ok(createTopic("T~", 1))
	b.gets(protocol.SystemError, puts)
	b.store(send())
	b.soon(protocol.Success, statistic("BROKER_PUT_NUMS", "DefaultCluster"))
	b.soon(protocol.Success, puts.with("statsName=TOPIC_PUT_SIZE"))
	b.ok(puts)
	b.gets(protocol.SystemError, gets)
	b.ok(pull(), gets, gets.with("statsName=GROUP_GET_SIZE"), statistic("BROKER_GET_NUMS", "DefaultCluster"))
	b.each(protocol.SystemError, gets, "statsName=SNDBCK_PUT_NUMS", "statsName=COLOUR", "statsName=TOPIC_PUT_NUMS", "statsKey=T~",
		"statsName=BROKER_PUT_NUMS statsKey=Elsewhere", "-statsName", "-statsKey")
	if s.since("5") { // 4.x keeps a deleted topic's statistics.
		b.ok(deleteTopic("T~"))
		b.gets(protocol.SystemError, puts)
		b.gets(protocol.SystemError, gets)
	}
}

package raw

import (
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/protocol"
)

// peerRequests are what a slave asks of a master that has stored nothing.
func (c *conn) peerRequests() {
	c.ok(ask(protocol.GetAllDelayOffset))
	if !c.since("5") {
		return
	}
	exchange, lowest := ask(protocol.ExchangeBrokerHAInfo), ask(protocol.NotifyMinBrokerIDChange, "minBrokerId=0")
	c.ok(ask(protocol.GetTimerCheckPoint), ask(protocol.GetTimerMetrics), ask(protocol.GetBrokerHAStatus), exchange, lowest)
	c.gets(protocol.SystemError, exchange.with("masterFlushOffset=soon"))
	c.gets(protocol.SystemError, lowest.with("-minBrokerId"))
	c.gets(protocol.SystemError, ask(protocol.GetBrokerEpochCache))
	c.gets(protocol.RequestCodeNotSupported, ask(protocol.ResetMasterFlushOffset, "masterFlushOffset=0"))
}

// members starts a broker under each controller, which makes it master.
func (s *controllerSession) members() {
	var nodes [2]oracle.Node
	for side, controller := range s.nodes {
		nodes[side] = oracle.Node{NameServers: []string{newRegistry(s.t, "registry").addr}, Settings: oracle.Settings{
			"enableControllerMode": "true", "controllerAddr": controller.Addr(), "mappedFileSizeCommitLog": "67108864",
		}}
	}
	nodes, _ = launch(s.t, report.Broker, nodes)
	b, epochs := s.dial(report.Broker, addresses(nodes)), ask(protocol.GetBrokerEpochCache)
	b.until(epochs, s.mentions(`"brokerId":0`))
	notice := ask(protocol.NotifyBrokerRoleChanged, "masterBrokerId=1 masterEpoch=1 syncStateSetEpoch=1 masterAddress=unused:1").
		json(`{"syncStateSet":[1],"syncStateSetEpoch":1}`)
	b.ok(epochs, ask(protocol.GetBrokerHAStatus), notice, epochs)
	b.gets(protocol.SystemError, notice.with("masterEpoch=next"))
}

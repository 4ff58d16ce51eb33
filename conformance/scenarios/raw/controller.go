package raw

import (
	"fmt"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/broker/standalone"
	"github.com/goddard-mq/goddard/conformance/harness/oracle"
	"github.com/goddard-mq/goddard/conformance/harness/report"
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

// The controllers run on loopback, where they can reach the brokers that we play.
func controllerScenarios() []suite.Scenario {
	return []suite.Scenario{from("5.5", suite.Scenario{Name: group + "/fresh/controller", On: suite.OwnCluster, Run: freshController})}
}

// A controllerSession plays brokers to a controller of each side.
type controllerSession struct {
	*session
	nodes [2]oracle.Node
	c     *conn
	// broker is the address of every broker whose notices don't matter.
	broker string
}

func freshController(t *suite.T) {
	var nodes [2]oracle.Node
	for side, server := range []oracle.Server{t.Java(), t.Goddard()} {
		nodes[side] = launchController(on(t, side), server.(oracle.ControllerServer))
	}
	broker := newRegistry(t, "broker").addr
	for _, codec := range []protocol.Codec{protocol.JSON, protocol.Binary} {
		s := &controllerSession{session: newSession(t, servers{goddard: isGoddard(t)}, codec), nodes: nodes, broker: broker}
		s.comparer.Declare(nodes[java].Dir, nodes[ours].Dir)
		for _, form := range []string{"%s", "n0-%s", "n0:%s;"} {
			s.comparer.Declare(fmt.Sprintf(form, nodes[java].Addr()), fmt.Sprintf(form, nodes[ours].Addr()))
		}
		s.play(func(*session) {
			s.c = s.connect()
			s.c.soon(protocol.Success, ask(protocol.ControllerGetNextBrokerID, "clusterName=C brokerName=none"))
			s.c.ok(ask(protocol.ControllerGetMetadataInfo))
			s.ids()
			s.elections()
			s.cleaning()
			s.unclean()
			if codec == protocol.Binary {
				s.notices()
				s.departures()
				s.mqadmin()
				s.members()
				s.c.checkServedCodes(standalone.ControllerCodes())
			}
		})
	}
}

func launchController(t *suite.T, server oracle.ControllerServer) oracle.Node {
	dir, port := reserve(t)
	node := oracle.Node{Dir: dir, Port: port}
	node.Settings = oracle.Quorum([]string{node.Addr()}, 0)
	// Each of Java's tries at an election that nobody can win takes an epoch, and its
	// scans would come between a case's steps.
	node.Settings["electMasterMaxRetryCount"], node.Settings["scanInactiveMasterInterval"] = "1", "3600000"
	process, err := oracle.Start(t.Context(), server.Controller(node))
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(process.Kill)
	t.Launched(server, report.Controller, node)
	return node
}

func (s *controllerSession) connect() *conn { return s.dial(report.Controller, addresses(s.nodes)) }

func ofGroup(code protocol.Code, name string, fields ...string) request {
	return ask(code, "clusterName=C brokerName="+name+"~").with(fields...)
}

func claim(name string, id int, addr string) request {
	return ofGroup(protocol.ControllerApplyBrokerID, name, fmt.Sprintf("appliedBrokerId=%d registerCheckCode=%s;%[1]d", id, addr))
}

func brokerHeartbeat(name string, id int) request {
	return ofGroup(protocol.BrokerHeartbeat, name, fmt.Sprint("brokerId=", id), "brokerAddr=unused:1 epoch=1 maxOffset=0 heartbeatTimeoutMills=3600000")
}

func elect(name string, id int) request {
	return ofGroup(protocol.ControllerElectMaster, name, fmt.Sprint("brokerId=", id), "designateElect=false")
}

func alter(name string, master, epoch int, set string, setEpoch int) request {
	return ofGroup(protocol.ControllerAlterSyncStateSet, name, fmt.Sprintf("-clusterName masterBrokerId=%d masterEpoch=%d", master, epoch)).
		json(`{"syncStateSet":[%s],"syncStateSetEpoch":%d}`, set, setEpoch)
}

func replicaInfo(name string) request {
	return ofGroup(protocol.ControllerGetReplicaInfo, name, "-clusterName")
}

func syncState(name string) request {
	return ask(protocol.ControllerGetSyncStateData).json(`["%s~","unknown"]`, name)
}

// form gives live brokers to a group, each on its own connection, and elects the first.
func (s *controllerSession) form(name, addr string, count int) map[int]*conn {
	brokers := map[int]*conn{}
	for id := 1; id <= count; id++ {
		brokers[id] = s.connect()
		brokers[id].ok(claim(name, id, addr), brokerHeartbeat(name, id))
	}
	s.c.ok(elect(name, 1))
	return brokers
}

// kill hangs up for a broker, and compares the state once it has the epoch that follows.
func (s *controllerSession) kill(broker *conn, name string, epoch int64) {
	broker.close()
	since := time.Now()
	s.c.untilOn(java, replicaInfo(name), func(f *protocol.Frame) bool {
		// Java's election can overtake its own note of the close. Its scans, which are off, would try again.
		if number(f, "masterEpoch") < epoch && time.Since(since) > suite.Patience/6 {
			s.c.aside(java, elect(name, -1))
			since = time.Now()
		}
		return number(f, "masterEpoch") >= epoch
	})
	s.c.untilOn(ours, replicaInfo(name), func(f *protocol.Frame) bool { return number(f, "masterEpoch") >= epoch })
	s.c.ok(replicaInfo(name), syncState(name))
}

func (s *controllerSession) ids() {
	c, next := s.c, ofGroup(protocol.ControllerGetNextBrokerID, "ids")
	register := ofGroup(protocol.ControllerRegisterBroker, "ids", "brokerId=1 brokerAddress="+s.broker)
	c.gets(protocol.ControllerBrokerMetadataNotExist, replicaInfo("ids"))
	c.gets(protocol.ControllerBrokerNeedToBeRegistered, register)
	c.gets(protocol.ControllerBrokerNeedToBeRegistered, elect("ids", 1))
	c.gets(protocol.ControllerBrokerIDInvalid, claim("ids", 2, s.broker))
	c.ok(next, syncState("ids"), claim("ids", 1, "old:1"), claim("ids", 1, "old:1"), next, replicaInfo("ids"), syncState("ids"))
	c.gets(protocol.ControllerBrokerIDInvalid, claim("ids", 1, "other:1"))
	c.gets(protocol.ControllerBrokerNeedToBeRegistered, register.with("brokerId=2"))
	c.ok(register, claim("ids", 2, s.broker), claim("ids", 7, s.broker), next, syncState("ids"))

	// Registration names the master only while it is alive.
	c.ok(elect("ids", 1), register.with("brokerId=2"), brokerHeartbeat("ids", 1), register.with("brokerId=2"), register)
	c.oneWay(brokerHeartbeat("ids", 2))
	c.until(syncState("ids"), func(f *protocol.Frame) bool { return strings.Count(string(f.Body), "true") == 2 })
	c.ok(syncState("ids"))

	c.gets(protocol.ControllerInvalidRequest, brokerHeartbeat("ids", 1).with("-brokerId"))
	for _, r := range []request{next, register, replicaInfo("ids"), claim("ids", 3, s.broker)} {
		c.gets(protocol.SystemError, r.with("-brokerName"))
	}
	c.gets(protocol.SystemError, syncState("ids").body("[1,"))
	c.gets(protocol.SystemError, syncState("ids").body("[]"))
}

func (s *controllerSession) elections() {
	c, brokers := s.c, s.form("e", s.broker, 3)
	c.ok(claim("e", 4, s.broker)) // which is never alive
	c.gets(protocol.ControllerMasterStillExist, elect("e", 2))
	c.gets(protocol.ControllerMasterStillExist, elect("e", -1))
	c.gets(protocol.ControllerElectMasterFailed, elect("e", 2).with("designateElect=true"))

	c.gets(protocol.ControllerAlterSyncStateSetFailed, alter("none", 1, 1, "1,2", 1))
	c.gets(protocol.ControllerAlterSyncStateSetFailed, alter("e", 2, 9, "1", 9))
	c.gets(protocol.ControllerInvalidMaster, alter("e", 2, 9, "1,2", 9))
	c.gets(protocol.ControllerFencedMasterEpoch, alter("e", 1, 9, "1,2", 9))
	c.gets(protocol.ControllerFencedSyncStateSetEpoch, alter("e", 1, 1, "1,2", 9))
	c.gets(protocol.ControllerInvalidReplicas, alter("e", 1, 1, "1,5", 1))
	c.gets(protocol.ControllerBrokerNotAlive, alter("e", 1, 1, "1,4", 1))
	c.gets(protocol.ControllerAlterSyncStateSetFailed, alter("e", 1, 1, "2,3", 1))
	c.gets(protocol.ControllerAlterSyncStateSetFailed, alter("e", 1, 1, "", 1))
	c.gets(protocol.SystemError, alter("e", 1, 1, "", 1).body("{"))
	c.ok(alter("e", 1, 1, "3,1,2,2", 1), replicaInfo("e"), syncState("e"))

	c.gets(protocol.ControllerMasterStillExist, elect("e", 1).with("designateElect=true"))
	c.ok(elect("e", 2).with("designateElect=true"), alter("e", 2, 2, "1,2,3", 3))
	brokers[3].ok(brokerHeartbeat("e", 3).with("maxOffset=100"))
	s.kill(brokers[2], "e", 3) // the longest log wins
	s.kill(brokers[3], "e", 4) // and was alone in sync
	c.gets(protocol.ControllerElectMasterFailed, elect("e", 1))
	c.gets(protocol.ControllerInvalidMaster, alter("e", 3, 4, "1,3", 5))
	back := s.connect()
	back.ok(brokerHeartbeat("e", 3), elect("e", 1), claim("e", 2, s.broker))

	second := s.connect()
	second.ok(brokerHeartbeat("e", 2).with("electionPriority=1"), alter("e", 3, 5, "1,2,3", 6))
	s.kill(back, "e", 6) // between equal logs, the priority
}

func (s *controllerSession) cleaning() {
	c, clean := s.c, ofGroup(protocol.CleanBrokerData, "c", "isCleanLivingBroker=false")
	const refused = protocol.ControllerInvalidCleanBrokerMetadata
	c.gets(refused, clean)
	brokers := s.form("c", s.broker, 2)
	c.ok(claim("c", 3, s.broker), claim("c", 4, s.broker))
	c.gets(refused, clean)
	c.each(refused, clean, "brokerControllerIdsToClean=2", "brokerControllerIdsToClean=3;1", "brokerControllerIdsToClean=x", "brokerControllerIdsToClean=3,4")
	c.ok(clean.with("brokerControllerIdsToClean=3;4;9"), syncState("c"), ofGroup(protocol.ControllerGetNextBrokerID, "c"))
	s.kill(brokers[1], "c", 2)
	c.ok(clean, syncState("c"), ofGroup(protocol.ControllerGetNextBrokerID, "c"))
	s.form("c", s.broker, 1)
	c.ok(clean.with("isCleanLivingBroker=true -clusterName"))
	c.gets(protocol.ControllerBrokerMetadataNotExist, replicaInfo("c"))
}

func (s *controllerSession) unclean() {
	c, settings, update := s.c, ask(protocol.GetControllerConfig), ask(protocol.UpdateControllerConfig)
	c.ok(settings, update, update.body("enableElectUncleanMaster=true\n"), settings)
	brokers := s.form("u", s.broker, 3)
	c.ok(elect("u", 3).with("designateElect=true"))
	s.kill(brokers[3], "u", 3)
	c.ok(update.body("enableElectUncleanMaster=false\n"))
	for _, key := range []string{"configStorePath", "configBlackList", "rocketmqHome"} {
		c.gets(protocol.NoPermission, update.body(key+"=elsewhere\n"))
	}
}

// notices goes to one side at a time, since a notice does not say who sent it.
func (s *controllerSession) notices() {
	var heard [2]*protocol.Frame
	for side := range heard {
		broker := newRegistry(s.t, "broker")
		for _, r := range []request{claim("n", 1, broker.addr), brokerHeartbeat("n", 1), elect("n", 1)} {
			s.c.aside(side, r)
		}
		heard[side] = broker.first(s.t, protocol.NotifyBrokerRoleChanged, "")
		if heard[side].Fields.Get("masterAddress") == broker.addr {
			heard[side].Fields = heard[side].Fields.With("masterAddress", "its own")
		}
	}
	s.judge(label("the notice of a new master"), protocol.NotifyBrokerRoleChanged, heard, s.comparer.Requests(heard[java], heard[ours]))
}

// departures are the cases after which the two sides' states differ.
func (s *controllerSession) departures() {
	if !s.goddard {
		return
	}
	c := s.c
	c.ok(claim("d", 1, s.broker))
	c.gets(protocol.ControllerBrokerNeedToBeRegistered, elect("d", 5))
	c.gets(protocol.ControllerBrokerIDInvalid, claim("d", 0, s.broker))
	c.gets(protocol.ControllerInvalidRequest, claim("d", 2, s.broker).with("clusterName=Other"))
	c.gets(protocol.NoPermission, ask(protocol.UpdateControllerConfig).body("noSuchKey=1\n"))

	c.ok(claim("early", 1, s.broker))
	c.gets(protocol.ControllerMasterNotAvailable, elect("early", -1))
	s.differs(suite.Difference{
		Name: "An election that changes nothing takes no epoch",
		Reason: "Java raises the master epoch even when an election fails, and Goddard does not. " +
			"On Java, a failed election before a group's first master leaves an empty in-sync set, from which no broker can ever be elected.",
	}, c, replicaInfo("early"), func(f *protocol.Frame) bool { return number(f, "masterEpoch") == 0 })

	s.form("l", s.broker, 2)
	c.ok(ofGroup(protocol.CleanBrokerData, "l", "isCleanLivingBroker=true brokerControllerIdsToClean=2"))
	s.differs(suite.Difference{
		Name: "Cleaning a living broker spares its group",
		Reason: "With `mqadmin cleanBrokerMetadata -l -b ID`, Goddard removes only the broker with that id. " +
			"Java ignores the id, and removes the whole broker group with its epochs.",
	}, c, replicaInfo("l"), func(f *protocol.Frame) bool { return f.Code == protocol.Success })
}

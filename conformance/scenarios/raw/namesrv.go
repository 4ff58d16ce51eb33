package raw

import (
	"github.com/goddard-mq/goddard/conformance/harness/suite"
	"github.com/goddard-mq/goddard/protocol"
)

func route(topic string) request { return ask(protocol.GetRouteInfoByTopic, "topic="+topic) }

func clusterInfo() request { return ask(protocol.GetBrokerClusterInfo) }

func kv(code protocol.Code, fields ...string) request {
	return ask(code, "namespace=N~ key=k").with(fields...)
}

func registerTopic(topic, brokers string) request {
	return ask(protocol.RegisterTopicInNamesrv, "topic="+topic).json(`{"queueDatas":[%s]}`, list(brokers, func(name string) string {
		return `{"brokerName":"` + name + `","perm":6,"readQueueNums":3,"writeQueueNums":2,"topicSysFlag":0}`
	}))
}

func nameServerScenarios() []suite.Scenario {
	return []suite.Scenario{
		cases("namesrv/kv", keyValues),
		cases("namesrv/routes", routes),
		cases("namesrv/lists", topicLists),
		cases("namesrv/write-permission", writePermission),
		cases("namesrv/delete-topic", deleteRoutes),
		cases("namesrv/newer-codes", newerCodes),
		from("5", cases("namesrv/zones", zones)),
		strict(cases("namesrv/order-topics", orderTopics)),
		from("5", strict(cases("namesrv/acting-master", actingMaster))),
	}
}

func keyValues(s *session) {
	n := s.dialNameServer()
	put, get, all := kv(protocol.PutKVConfig, "value=v"), kv(protocol.GetKVConfig), kv(protocol.GetKVListByNamespace, "-key")
	n.gets(protocol.QueryNotFound, get)
	n.gets(protocol.QueryNotFound, all)
	n.ok(kv(protocol.DeleteKVConfig), put, get, put.set("value", awkward), get, put.set("key", awkward), all)
	n.gets(protocol.QueryNotFound, get.with("key=other"))
	n.ok(kv(protocol.DeleteKVConfig), kv(protocol.DeleteKVConfig).set("key", awkward), all)
	n.gets(protocol.QueryNotFound, get)
	n.oneWay(put)
	n.soon(protocol.Success, get)
	if s.since("5") { // 4.x stores a null, and can then no longer write its file.
		n.each(protocol.SystemError, put, "-namespace", "-key")
	}
	n.each(protocol.SystemError, put.with("key=absent"), "-value")
	n.each(protocol.SystemError, get, "-namespace", "-key")
	n.each(protocol.SystemError, kv(protocol.DeleteKVConfig), "-namespace", "-key")
	n.each(protocol.SystemError, all, "-namespace")
	n.gets(protocol.SystemError, put.with("namespace=Odd~ key=@type"))
}

func routes(s *session) {
	n := s.dialNameServer()
	n.gets(protocol.TopicNotExist, route("T~"))
	n.gets(protocol.SystemError, route("T~").with("-topic"))
	s.join(member("a", 0).topics("T~:4:6 U~:2:4"))
	s.join(member("a", 1).topics("T~:8:6 U~:2:4"))
	s.join(member("b", 0).topics("T~:1:2 V~:1:7").filterServers(`"127.0.0.1:7001","127.0.0.1:7002"`))
	for _, version := range []protocol.Version{0, goClient, protocol.V4_9_4 - 1, protocol.V4_9_4, protocol.Current} {
		n.ok(route("U~").by(version), clusterInfo().by(version))
	}
	n.each(protocol.Success, route("U~").by(goClient), "acceptStandardJsonOnly=true", "acceptStandardJsonOnly=false", "unknown=1")
	n.gets(protocol.SystemError, route("U~").with("acceptStandardJsonOnly=maybe"))
	n.ok(route("T~"), route("T~").by(goClient), route("V~"), route("TBW102"))
	n.gets(protocol.TopicNotExist, route("t~"))
	n.gets(protocol.TopicNotExist, route("").set("topic", awkward))
}

func topicLists(s *session) {
	n := s.dialNameServer()
	s.join(member("a", 0).topics("Plain~:1:6 Unit~:1:6:1 Sub~:1:6:2 Both~:1:6:3"))
	s.join(member("b", 0).in("D~").topics("Plain~:1:6 Other~:1:6"))
	for _, code := range []protocol.Code{
		protocol.GetAllTopicListFromNameServer, protocol.GetSystemTopicListFromNS,
		protocol.GetUnitTopicList, protocol.GetHasUnitSubTopicList, protocol.GetHasUnitSubUnunitTopicList,
	} {
		n.ok(ask(code))
	}
	n.each(protocol.Success, ask(protocol.GetTopicsByCluster), "cluster=C~", "cluster=D~", "cluster=Missing~", "cluster=DefaultCluster")
	n.gets(protocol.SystemError, ask(protocol.GetTopicsByCluster))
}

func writePermission(s *session) {
	n := s.dialNameServer()
	a := member("a", 0).topics("T~:4:7 U~:1:2")
	broker := s.join(a)
	s.join(member("b", 0).topics("T~:4:6 V~:1:6"))
	wipe, add := ask(protocol.WipeWritePermOfBroker, "brokerName=a~"), ask(protocol.AddWritePermOfBroker, "brokerName=a~")
	n.ok(wipe, route("T~"), route("U~"))
	broker.ok(a.register(), route("T~")) // The same data version does not undo it.
	n.ok(add, route("T~"), route("U~"), wipe)
	broker.ok(a.counter(2).register(), route("T~"))
	n.ok(wipe.with("brokerName=missing~"), add.with("brokerName=missing~"))
	n.gets(protocol.SystemError, wipe.with("-brokerName"))
	n.gets(protocol.SystemError, add.with("-brokerName"))
}

func deleteRoutes(s *session) {
	n := s.dialNameServer()
	a := member("a", 0).topics("T~:4:6 U~:1:6")
	broker := s.join(a)
	s.join(member("b", 0).in("D~").topics("T~:4:6 U~:1:6"))
	remove := ask(protocol.DeleteTopicInNamesrv, "topic=T~")
	n.ok(remove.with("clusterName=Missing~"), route("T~"), remove.with("clusterName=D~"), route("T~"), remove.with("clusterName=C~"))
	n.gets(protocol.TopicNotExist, route("T~"))
	n.ok(remove, remove.with("topic=U~ clusterName="))
	n.gets(protocol.TopicNotExist, route("U~"))
	n.gets(protocol.SystemError, remove.with("-topic"))
	broker.ok(a.register())
	if s.since("5") { // 4.x waits for a new data version.
		n.ok(route("T~"))
	}
	broker.ok(a.counter(2).register(), route("T~"))
}

// newerCodes are those that 4.x lacks.
func newerCodes(s *session) {
	n := s.dialNameServer()
	members := ask(protocol.GetBrokerMemberGroup, "clusterName=C~ brokerName=a~")
	n.ok(members)
	a := member("a", 0).topics("T~:4:6 U~:1:6")
	s.join(a)
	s.join(member("a", 2))
	n.each(protocol.Success, members, "", "clusterName=Other~", "-clusterName")
	n.gets(protocol.SystemError, members.with("-brokerName"))
	beat := a.header(protocol.BrokerHeartbeat)
	n.each(protocol.Success, beat, "", "brokerAddr=127.0.0.1:1", "-brokerName -brokerId")
	n.each(protocol.SystemError, beat, "-clusterName", "-brokerAddr")
	n.ok(registerTopic("New~", "a~"))
	if !s.since("5") {
		return
	}
	n.ok(route("New~"), registerTopic("T~", "a~"), route("T~"), registerTopic("Lost~", ""))
	n.gets(protocol.SystemError, registerTopic("Lost~", "a~ missing~"))
	n.gets(protocol.TopicNotExist, route("Lost~"))
	n.ok(registerTopic("Lost~", "").body(""))
	n.gets(protocol.SystemError, registerTopic("Lost~", "").body("{"))
	n.gets(protocol.SystemError, registerTopic("Lost~", "a~").with("-topic"))
}

func zones(s *session) {
	n := s.dialNameServer()
	s.join(member("a", 0).with("__ZONE_NAME=East").topics("T~:1:6 U~:1:6"))
	s.join(member("b", 0).with("__ZONE_NAME=West").topics("T~:2:6 U~:1:6").filterServers(`"127.0.0.1:7001"`))
	s.join(member("c", 0).topics("T~:3:6 U~:1:6"))
	s.join(member("d", 1).with("__ZONE_NAME=North enableActingMaster=false").topics("T~:4:6 U~:1:6"))
	for _, version := range []protocol.Version{goClient, protocol.Current} {
		n.each(protocol.Success, route("T~").by(version).with("__ZONE_MODE=true"),
			"__ZONE_NAME=East", "__ZONE_NAME=wEST", "__ZONE_NAME=Nowhere", "__ZONE_NAME=", "", "__ZONE_MODE=false __ZONE_NAME=East", "__ZONE_MODE=TRUE __ZONE_NAME=East")
	}
	n.ok(clusterInfo(), route("T~").by(goClient).with("__ZONE_MODE=true __ZONE_NAME=East acceptStandardJsonOnly=true"))
	n.gets(protocol.TopicNotExist, route("Missing~").with("__ZONE_MODE=true __ZONE_NAME=East"))
}

func orderTopics(s *session) {
	n := s.dialNameServer()
	order := ask(protocol.PutKVConfig, "namespace=ORDER_TOPIC_CONFIG key=T~ value=a~:4;b~:2")
	n.ok(order)
	s.join(member("a", 0).topics("T~:4:6 U~:1:6"))
	n.ok(route("T~"), route("T~").by(goClient), route("U~"), order.as(protocol.DeleteKVConfig), route("T~"))
	s.join(member("b", 0).topics("T~:4:6 U~:1:6"))
}

func actingMaster(s *session) {
	n := s.dialNameServer()
	acting := func(id int) broker { return member("a", id).with("enableActingMaster=true").topics("T~:4:6 U~:1:6") }
	s.join(acting(2))
	n.ok(route("T~"), clusterInfo())
	s.join(acting(1))
	n.ok(route("T~"))
	master := s.join(acting(0))
	n.ok(route("T~"))
	master.leave(acting(0).unregister())
	n.ok(route("T~"), route("T~").by(goClient), clusterInfo(), ask(protocol.GetBrokerMemberGroup, "clusterName=C~ brokerName=a~"))
	n.ok(ask(protocol.AddWritePermOfBroker, "brokerName=a~"), route("T~"))
	n.leave(acting(0).unregister()) // It has left already.
	n.ok(route("T~"))
	s.join(member("b", 1).with("enableActingMaster=false").topics("T~:4:6 U~:1:6"))
	n.ok(route("T~"))
}

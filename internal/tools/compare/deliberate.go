package compare

import "github.com/goddard-mq/goddard/protocol"

func refusal(name, reason, remark string, requests ...protocol.Code) Known {
	return Known{Name: name, Reason: reason, signs: []sign{answers(`\d+`, "3", requests...).weSay(remark)}}
}

var topicChanges = codes{protocol.UpdateAndCreateTopic, protocol.UpdateAndCreateTopicList}

var refusals = []Known{
	refusal("Priorities", "A send with `_SYS_MSG_PRIORITY_`", "priority messages", sends...),
	refusal("Lite topics", "A send with `__LITE_TOPIC`, or a read that names a lite topic", "lite topics"),
	refusal("LMQ", "A send with `INNER_MULTI_DISPATCH`", "LMQ", sends...),
	refusal("Batch queues", "A topic with `queue.type=BatchCQ`", `queue\.type`, topicChanges...),
	refusal("Compaction", "A topic with `cleanup.policy=COMPACTION`", `cleanup\.policy`, topicChanges...),
}

// missing is the sign of requests that Goddard refuses for want of one of some fields.
func missing(fields string, requests ...protocol.Code) sign {
	return answers(`\d+`, "1", requests...).weSay(`field (` + fields + `) is missing`)
}

// exception matches the remark that Java gives for a handler that threw.
const exception = `^(java|org|com)\.[\w.]+(Exception|Error)`

var deliberate = []Known{{
	Name: "A missing field is named",
	Reason: "When a request lacks a field or a body without which it means nothing, Goddard answers code 1, names what is missing " +
		"and changes nothing. Java goes on with a null, and often reports success for doing nothing.",
	signs: []sign{
		missing("namespace|key|value", protocol.PutKVConfig, protocol.GetKVConfig, protocol.DeleteKVConfig, protocol.GetKVListByNamespace),
		missing("topic", protocol.GetRouteInfoByTopic, protocol.DeleteTopicInNamesrv, protocol.RegisterTopicInNamesrv, protocol.DeleteTopicInBroker),
		missing("cluster", protocol.GetTopicsByCluster),
		missing("brokerName", protocol.WipeWritePermOfBroker, protocol.AddWritePermOfBroker, protocol.GetBrokerMemberGroup, protocol.UnregisterBroker),
		missing("clusterName|brokerName|brokerAddr", protocol.RegisterBroker),
		missing("brokerAddr", protocol.UnregisterBroker, protocol.QueryDataVersion),
		missing("consumerGroup", protocol.UpdateConsumerOffset, protocol.QueryConsumerOffset),
		missing("topic|key", protocol.QueryMessage),
		answers("0", "1", protocol.CheckClientConfig, protocol.UpdateAndCreateSubscriptionGroup).weSay("needs a body"),
	},
}, {
	Name:   "An ill-typed field is named",
	Reason: "Goddard answers code 1 and names the field. Java reads a bad number as absent and a bad boolean as false. `1` and `0` are good booleans here.",
	signs:  []sign{answers(`\d+`, "1").weSay(`which is not (a \d+-bit whole number|true or false)`)},
}, {
	Name: "No reply is a Java exception",
	Reason: "Where Java throws, which gives code 1 and a class name, Goddard gives the proper code and the cause: 13 for a send without a body, " +
		"29 for an empty topic name. A send or pull without `sysFlag`, `flag` or `bornTimestamp` is taken with 0.",
	signs: []sign{
		answers("1", "13", sends...).javaSays(exception).weSay("no body"),
		answers("1", "29", protocol.UpdateAndCreateTopic).javaSays(exception).weSay("empty"),
		answers("1", `\d+`).javaSays(`NullPointerException.*(get(SysFlag|Flag|BornTimestamp)\(\)|"(sysFlag|flag|bornTimestamp)")`),
		shows(`fields/(MSG_REGION|TRACE_ON)|\(empty fields\)`, `.*`, `.*`, sends...).javaSays(exception).weSay("malformed batch"),
	},
}, {
	Name:   "A success has no stray remark",
	Reason: "Java leaves a placeholder, a greeting or an empty remark in some successful replies. No client reads it.",
	signs:  []sign{shows("remark", "|not set any response code|Heart beat success", absent)},
}, {
	Name:   "A deeply nested header closes the connection",
	Reason: "Goddard reads a JSON header to a depth of 16. Real headers have 2.",
	signs:  []sign{answers(`\d+`, "closed").asked("deep nesting$")},
}, {
	Name:   "Settings are listed only if they act",
	Reason: "A server lists the keys that it honours or checks, and not those that tune Java's threads and buffers. [Configuration](configuration.md) has both.",
	signs:  []sign{adds(`body/[^/]+`, configs...), lacks(`body/[^/]+`, configs...)},
}, {
	Name:   "A name server refuses a setting that it cannot apply",
	Reason: "An unknown key gets code 16 and a bad value code 1. Java reports success, and ignores the one and reads the other as false.",
	signs:  []sign{answers("0", "1|16", protocol.UpdateNamesrvConfig).weSay("cannot be changed remotely|: expected ")},
}, {
	Name:   "A name server refuses what would spoil its replies",
	Reason: "A negative broker id is refused, and so are the names `@type` and `$ref`, which Java's JSON reader takes for instructions.",
	signs: []sign{
		answers("0", "1", protocol.PutKVConfig, protocol.RegisterBroker).weSay(`@type|\$ref`),
		answers("0", "1", protocol.RegisterBroker).asked(" brokerId=-"),
	},
}, {
	Name: "A broker with one topic may register", From: protocol.V5_0_0,
	Reason: "5.x refuses a first registration that holds exactly one topic, and the broker stays out of the routes. " +
		"Goddard takes it, and asks for the whole table at the next check of the data version.",
	signs: []sign{answers("1", "0", protocol.RegisterBroker).javaSays("^register broker failed")},
}, {
	Name:   "A compressed registration is known by its bytes",
	Reason: "A 5.x broker with `compressedRegister` sends `compressed=false`, so Java's name servers cannot read it. Goddard can.",
	signs:  []sign{answers("1", "0", protocol.RegisterBroker).asked(` compressed=false [^{]* x`).javaSays(exception)},
}, {
	Name: "A displaced broker is told to register again",
	Reason: "When another address takes a broker's id, Java goes on telling the first that nothing has changed, " +
		"although it is in no route. Goddard forgets it, so it hears that its data has changed, and its topics count when it returns.",
	signs: []sign{
		adds("body", protocol.QueryDataVersion).when((*Comparer).displaced),
		shows("fields/changed", "false", "true", protocol.QueryDataVersion).when((*Comparer).displaced),
	},
}, {
	Name: "A topic cannot be registered on an unknown broker", From: protocol.V5_0_0,
	Reason: "Goddard answers code 1 and changes nothing. Java reports success after applying none or a part of the request.",
	signs:  []sign{answers("0", "1", protocol.RegisterTopicInNamesrv).weSay("no broker named")},
}, {
	Name: "A zone's route honours `acceptStandardJsonOnly`", From: protocol.V5_0_0,
	Reason: "Java writes bare keys in a route that it has filtered by zone, even to a client that said it cannot read them.",
	signs:  []sign{adds(`body/.*/\(bare keys\)`, protocol.GetRouteInfoByTopic).asked(`(?i) __ZONE_MODE=true .* acceptStandardJsonOnly=true `)},
}, {
	Name: "A broker always registers its whole table",
	Reason: "After a topic is made Java sends that topic alone, with the new data version. " +
		"A name server that missed an earlier change then takes itself to be up to date.",
	signs: []sign{lacks(`body/topicConfigSerializeWrapper/topicConfigTable/[^/]+`, protocol.RegisterBroker)},
}, {
	Name:   "A message that no consumer could see is refused",
	Reason: "Java acknowledges a send whose `sysFlag` marks it as prepared or rolled back, and puts it in no queue. Goddard answers code 13.",
	signs:  []sign{answers("0", "13", sends...).weSay("prepared or rolled-back")},
}, {
	Name:   "A topic cannot be made unusable",
	Reason: "Goddard refuses a negative number of queues, and auto-creates no topic with none. Java keeps such a topic, and every send to it fails.",
	signs: []sign{
		answers("0", "29", topicChanges...).weSay("each must be from 0"),
		answers("1|29", "17|29", sends...).asked(` (d|defaultTopicQueueNums)=(0|-\d+) `),
	},
}, {
	Name:   "An illegal topic name cannot be deleted",
	Reason: "Unless the broker has such a topic, Goddard answers code 29 before the name comes near a path. Java reports success.",
	signs:  []sign{answers("0", "29", protocol.DeleteTopicInBroker).weSay("^the topic name")},
}, {
	Name:   "An empty filter type means tags",
	Reason: "Given an empty `expressionType` in a JSON header, Java matches no message and moves the consumer past them all.",
	signs:  []sign{answers("20", "0", pulls...).asked(" expressionType= ")},
}, {
	Name: "A deleted group stays deleted", From: protocol.V5_5_0,
	Reason: "With auto-creation on, Java makes the group again, with default settings, in the request that deletes it.",
	signs:  []sign{adds(`body/subscriptionGroupTable/[^/]+`, protocol.GetAllSubscriptionGroupConfig).after(protocol.DeleteSubscriptionGroup)},
}, {
	Name: "A deleted topic leaves no pull offsets", From: protocol.V5_0_0,
	Reason: "Java keeps those of a group that never committed, and reports them for a new topic of the same name.",
	signs:  []sign{adds(`body/pullOffsetTable/[^/]+`, protocol.GetAllConsumerOffset).after(protocol.DeleteTopicInBroker)},
}, {
	Name: "A group's name may have 255 characters", From: protocol.V5_0_0,
	Reason: "4.x allows 255 and 5.5 only 120. Goddard takes the larger, so that no group is lost in a move.",
	signs:  []sign{answers("26|29", "0").javaSays(`longer than group max length|[\w%|-]{121}`).asked(`[="][\w%|-]{121,255}[ "]`)},
}, {
	Name: "A list of topics is applied in full", From: protocol.V5_0_0,
	Reason: "If one topic in the list is unchanged, Java applies none of them and reports success.",
	signs:  []sign{answers("17", "0", protocol.GetTopicConfig).after(protocol.UpdateAndCreateTopicList)},
}}

// noteHolder follows which id each address last registered, and which address each id.
func (c *Comparer) noteHolder(request *protocol.Frame) {
	if request.Code == protocol.RegisterBroker {
		id, addr := request.Fields.Get("brokerName")+" "+request.Fields.Get("brokerId"), request.Fields.Get("brokerAddr")
		c.mapping("holder").set(0, addr, id)
		c.mapping("holder").set(1, id, addr)
	}
}

// displaced reports whether a broker's id has since been registered from another address.
func (c *Comparer) displaced(request *protocol.Frame) bool {
	addr := request.Fields.Get("brokerAddr")
	id, registered := c.mapping("holder").lookup(0, addr)
	holder, _ := c.mapping("holder").lookup(1, id)
	return registered && holder != addr
}

package compare

import "github.com/goddard-mq/goddard/protocol"

func refusal(name, reason, remark string, requests ...protocol.Code) Known {
	return Known{Name: name, Reason: reason, signs: []sign{answers(`\d+`, "3", requests...).weSay(remark)}}
}

var topicChanges = codes{protocol.UpdateAndCreateTopic, protocol.UpdateAndCreateTopicList}

var refusals = []Known{
	refusal("Priorities", "A send with the property `_SYS_MSG_PRIORITY_`", "priority messages", sends...),
	refusal("Lite topics", "A send with the property `__LITE_TOPIC`, or a read that names a lite topic", "lite topics"),
	refusal("LMQ", "A send with the property `INNER_MULTI_DISPATCH`, which addresses light message queues", "LMQ", sends...),
	refusal("Batch queues", "Creating or updating a topic with the attribute `queue.type=BatchCQ`", `queue\.type`, topicChanges...),
	refusal("Compaction", "Creating or updating a topic with the attribute `cleanup.policy=COMPACTION`", `cleanup\.policy`, topicChanges...),
}

// missing is the sign of requests that Goddard refuses for want of one of some fields.
func missing(fields string, requests ...protocol.Code) sign {
	return answers(`\d+`, "1", requests...).weSay(`field (` + fields + `) is missing`)
}

// exception matches the remark that Java gives for a handler that threw.
const exception = `^(java|org|com)\.[\w.]+(Exception|Error)`

var deliberate = []Known{{
	Name: "A missing field is named",
	Reason: "If a request lacks an essential field or body, Goddard answers `SYSTEM_ERROR` (1), names what is missing and changes nothing. " +
		"Java carries on with a null value, and often reports success without doing anything.",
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
	Name: "An ill-typed field is named",
	Reason: "If a header field has a value of the wrong type, Goddard answers `SYSTEM_ERROR` (1) and names the field. " +
		"Java treats a bad number as absent, and a bad boolean as false. Goddard accepts `1` and `0` as booleans.",
	signs: []sign{answers(`\d+`, "1").weSay(`which is not (a \d+-bit whole number|true or false)`)},
}, {
	Name: "No reply is a Java exception",
	Reason: "Where Java throws an exception and answers `SYSTEM_ERROR` (1) with a class name, Goddard gives a specific code and the cause. " +
		"A send without a body gets `MESSAGE_ILLEGAL` (13), and an empty topic name gets `INVALID_PARAMETER` (29). " +
		"If a send or pull lacks `sysFlag`, `flag` or `bornTimestamp`, Goddard uses 0.",
	signs: []sign{
		answers("1", "13", sends...).javaSays(exception).weSay("no body"),
		answers("1", "29", protocol.UpdateAndCreateTopic).javaSays(exception).weSay("empty"),
		answers("1", `\d+`).javaSays(`NullPointerException.*(get(SysFlag|Flag|BornTimestamp)\(\)|"(sysFlag|flag|bornTimestamp)")`),
		shows(`fields/(MSG_REGION|TRACE_ON)|\(empty fields\)`, `.*`, `.*`, sends...).javaSays(exception).weSay("malformed batch"),
	},
}, {
	Name:   "A success has no stray remark",
	Reason: "Some of Java's successful replies carry a remark that is a placeholder, a greeting or empty. No client reads it, and Goddard leaves it out.",
	signs:  []sign{shows("remark", "|not set any response code|Heart beat success", absent)},
}, {
	Name:   "A deeply nested header closes the connection",
	Reason: "Goddard reads a JSON header that is nested up to 16 levels deep, and closes the connection if it is deeper. Real headers have 2 levels.",
	signs:  []sign{answers(`\d+`, "closed").asked("deep nesting$")},
}, {
	Name: "Settings are listed only if they act",
	Reason: "When a Goddard server is asked for its settings, it lists the keys that it applies or checks. " +
		"It leaves out the keys that only tune Java's threads and buffers. [Configuration](configuration.md) lists both kinds.",
	signs: []sign{adds(`body/[^/]+`, configs...), lacks(`body/[^/]+`, configs...)},
}, {
	Name: "A name server refuses a setting that it cannot apply",
	Reason: "Goddard refuses an unknown key with `NO_PERMISSION` (16), and a bad value with `SYSTEM_ERROR` (1). " +
		"Java reports success, but ignores the unknown key and reads the bad value as false.",
	signs: []sign{answers("0", "1|16", protocol.UpdateNamesrvConfig).weSay("cannot be changed remotely|: expected ")},
}, {
	Name:   "A name server refuses what would spoil its replies",
	Reason: "Goddard's name server refuses a negative broker id. It also refuses the names `@type` and `$ref`, which Java's JSON parser treats as instructions.",
	signs: []sign{
		answers("0", "1", protocol.PutKVConfig, protocol.RegisterBroker).weSay(`@type|\$ref`),
		answers("0", "1", protocol.RegisterBroker).asked(" brokerId=-"),
	},
}, {
	Name: "A broker with one topic may register", From: protocol.V5_0_0,
	Reason: "A 5.x name server refuses a broker's first registration if it has exactly one topic, so the broker stays out of the routes. " +
		"Goddard accepts the registration, and asks for the whole topic table when the broker next checks its data version.",
	signs: []sign{answers("1", "0", protocol.RegisterBroker).javaSays("^register broker failed")},
}, {
	Name: "A compressed registration is known by its bytes",
	Reason: "A 5.x broker with `compressedRegister` compresses its registration but sends `compressed=false`, so Java's name servers cannot read it. " +
		"Goddard detects the compression from the body.",
	signs: []sign{answers("1", "0", protocol.RegisterBroker).asked(` compressed=false [^{]* x`).javaSays(exception)},
}, {
	Name: "A displaced broker is told to register again",
	Reason: "When a broker at another address registers with the same id, the first broker drops out of the routes, " +
		"but Java keeps telling it that nothing has changed. " +
		"Goddard forgets the first broker and tells it that its data has changed, so its topics are routed again when it re-registers.",
	signs: []sign{
		adds("body", protocol.QueryDataVersion).when((*Comparer).displaced),
		shows("fields/changed", "false", "true", protocol.QueryDataVersion).when((*Comparer).displaced),
	},
}, {
	Name: "A topic cannot be registered on an unknown broker", From: protocol.V5_0_0,
	Reason: "If `REGISTER_TOPIC_IN_NAMESRV` (217) names an unknown broker, Goddard answers `SYSTEM_ERROR` (1) and changes nothing. " +
		"Java applies part of the request or none of it, and reports success.",
	signs: []sign{answers("0", "1", protocol.RegisterTopicInNamesrv).weSay("no broker named")},
}, {
	Name: "A zone's route honours `acceptStandardJsonOnly`", From: protocol.V5_0_0,
	Reason: "When Java filters a route by zone, it writes JSON keys without quotes, even to a client that asked for standard JSON. " +
		"Goddard sends that client standard JSON.",
	signs: []sign{adds(`body/.*/\(bare keys\)`, protocol.GetRouteInfoByTopic).asked(`(?i) __ZONE_MODE=true .* acceptStandardJsonOnly=true `)},
}, {
	Name: "A broker registers only a change when that is safe",
	Reason: "After a topic is created, Java registers only that topic, but with the new data version. " +
		"A name server that missed an earlier change then believes that it is up to date. " +
		"Goddard first asks the name server for its settings and its data version. It registers the whole table " +
		"if the name server has missed a change, has `deleteTopicWithBrokerRegistration`, or does not say.",
	signs: []sign{lacks(`body/topicConfigSerializeWrapper/topicConfigTable/[^/]+`, protocol.RegisterBroker)},
}, {
	Name: "A message that no consumer could see is refused",
	Reason: "Java acknowledges a send whose `sysFlag` marks it as prepared or rolled back, but puts the message in no queue. " +
		"Goddard refuses it with `MESSAGE_ILLEGAL` (13).",
	signs: []sign{answers("0", "13", sends...).weSay("prepared or rolled-back")},
}, {
	Name: "A topic cannot be made unusable",
	Reason: "Goddard refuses a negative number of queues, and does not automatically create a topic that has no queues. " +
		"Java creates such a topic, and every send to it then fails.",
	signs: []sign{
		answers("0", "29", topicChanges...).weSay("each must be from 0"),
		answers("1|29", "17|29", sends...).asked(` (d|defaultTopicQueueNums)=(0|-\d+) `),
	},
}, {
	Name: "An illegal topic name cannot be deleted",
	Reason: "Goddard refuses to delete a topic with an illegal name, unless the broker has such a topic. " +
		"It answers `INVALID_PARAMETER` (29) before the name is used in any file path. Java reports success.",
	signs: []sign{answers("0", "29", protocol.DeleteTopicInBroker).weSay("^the topic name")},
}, {
	Name:   "An empty filter type means tags",
	Reason: "If a pull's JSON header has an empty `expressionType`, Goddard filters by tag. Java matches no message, and moves the consumer past all of them.",
	signs:  []sign{answers("20", "0", pulls...).asked(" expressionType= ")},
}, {
	Name: "A deleted group stays deleted", From: protocol.V5_5_0,
	Reason: "With `autoCreateSubscriptionGroup` on, Java creates the group again, with default settings, while it handles the request that deletes it. " +
		"Goddard does not.",
	signs: []sign{adds(`body/subscriptionGroupTable/[^/]+`, protocol.GetAllSubscriptionGroupConfig).after(protocol.DeleteSubscriptionGroup)},
}, {
	Name: "A deleted topic leaves no pull offsets", From: protocol.V5_0_0,
	Reason: "When a topic is deleted, Java keeps the pull offsets of any group that never committed, and later reports them for a new topic of the same name. " +
		"Goddard deletes them.",
	signs: []sign{adds(`body/pullOffsetTable/[^/]+`, protocol.GetAllConsumerOffset).after(protocol.DeleteTopicInBroker)},
}, {
	Name: "A group's name may have 255 characters", From: protocol.V5_0_0,
	Reason: "4.x allows 255 characters in a group's name, and 5.5 allows only 120. Goddard allows 255, so that no group is lost in a migration.",
	signs:  []sign{answers("26|29", "0").javaSays(`longer than group max length|[\w%|-]{121}`).asked(`[="][\w%|-]{121,255}[ "]`)},
}, {
	Name: "A list of topics is applied in full", From: protocol.V5_0_0,
	Reason: "If one topic in `UPDATE_AND_CREATE_TOPIC_LIST` (18) is unchanged, Java applies none of the topics and reports success. Goddard applies them all.",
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

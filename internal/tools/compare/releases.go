package compare

import (
	"slices"

	"github.com/goddard-mq/goddard/protocol"
)

// A range ends at the first release that is known to agree with 5.5.0.
const (
	v5                      = protocol.V5_0_0
	v5_3_3 protocol.Version = 479
	v5_5                    = protocol.V5_5_0
)

// releaseChanges say what an older release does. Goddard does as 5.5.0 does,
// and is held to that, so these signs can be wider than deliberate ones.
var releaseChanges = []Known{{
	Name: "The codec of a reply", Before: v5,
	Reason: "Most replies use the request's header codec. Later releases use their own setting.",
	signs:  []sign{shows("codec", "ROCKETMQ", "JSON"), lacks(`\(empty fields\)`)},
}, {
	Name: "Unknown codes at a name server", Before: v5,
	Reason: "A name server does not answer a code that it lacks.",
	signs:  []sign{answers("silence", "[013]").when(notNameServer4)},
}, {
	Name: "Newer requests", Before: v5,
	Reason: "The broker answers code 3 to the requests that the table above gives only to 5.5.0.",
	signs:  []sign{answers("3", `\d+`, protocol.LitePullMessage, protocol.GetTopicConfig, protocol.GetSubscriptionGroupConfig)},
}, {
	Name: "Lists of topics and groups", Before: v5_3_3,
	Reason: "The broker answers code 3 to 18 and 225.",
	signs:  []sign{answers("3", `\d+`, protocol.UpdateAndCreateTopicList, protocol.UpdateAndCreateSubscriptionGroupList)},
}, {
	Name: "Reading an unknown group", From: v5, Before: v5_3_3,
	Reason: "The broker answers code 1, and does not auto-create it.",
	signs:  []sign{answers("1", "0|26", protocol.GetSubscriptionGroupConfig)},
}, {
	Name: "Topics from a slave", From: v5, Before: v5_3_3,
	Reason: "They lose their write permission even without `enableActingMaster=true`.",
	signs:  []sign{shows(`body/queueDatas/[^/]+/perm`, "[0145]", "[2367]", protocol.GetRouteInfoByTopic)},
}, {
	Name: "Entries that a filtered pull scans", From: v5, Before: v5_3_3,
	Reason: "It gives up after 801, not 800.",
	signs:  []sign{shows("fields/nextBeginOffset", `\d*801`, `\d*800`, pulls...)},
}, {
	Name: "`POP_CK` and `topicPutTps`", Before: v5_3_3,
	Reason: "The broker stores a sender's `POP_CK`, and a topic's statistics have no rate.",
	signs:  []sign{adds(`body/\d+/properties/POP_CK`, reads...), lacks("body/topicPutTps", stats...)},
}, {
	Name: "Code 29", Before: v5_3_3,
	Reason: "A bad name or queue id gets code 1, not 29.",
	signs:  []sign{answers("1", "29"), shows(`\(empty fields\)`, `.*`, `.*`, protocol.UpdateConsumerOffset).javaSays("is null")},
}, {
	Name: "Members that 5.x added", Before: v5,
	Reason: "Bodies lack attributes, state versions, queue mappings, retry policies, pull offsets and `enableActingMaster`.",
	signs: []sign{lacks(`body/(.*/)?(enableActingMaster|attributes|stateVersion|mappingDataVersion|topicQueueMapping\w+|forbiddenTable|` +
		`consumeMessageOrderly|consumeTimeoutMinute|groupRetryPolicy|groupSysFlag|retryMaxTimes|pullOffset|groupTopicMap)`),
		lacks("body/dataVersion", protocol.GetAllConsumerOffset), lacks("fields/version/stateVersion", protocol.GetBrokerConfig)},
}, {
	Name: "Fields that 5.x added", Before: v5,
	Reason: "Replies lack `transactionId`, `topicSysFlag`, `groupSysFlag`, `forbiddenType` and the fields of heartbeat V2.",
	signs: []sign{lacks(`fields/(transactionId|topicSysFlag|groupSysFlag|forbiddenType|IS_SUB_CHANGE|IS_SUPPORT_HEART_BEAT_V2|enableActingMaster)`),
		shows(`\(empty fields\)`, `.*`, `.*`)},
}, {
	Name: "A record's properties", Before: v5,
	Reason: "The broker adds no `UNIQ_KEY`, `MSG_REGION` or `TRACE_ON`, drops `WAIT` and writes no last separator.",
	signs: []sign{
		shows(`body/\d+/properties/(UNIQ_KEY|MSG_REGION|TRACE_ON|WAIT|CLUSTER)`, `.*`, `.*`, reads...),
		shows(`body/\d+/\(last separator\)`, `.*`, `.*`, reads...),
	},
}, {
	Name: "System topics and groups", Before: v5_5,
	Reason: "The broker lacks those of later features, and makes those of transactions only on first use.",
	signs: []sign{
		lacks(`body/(topicList|(.*/)?topicConfigTable)/(RMQ_SYS_|rmq_sys_)[^/]+`),
		lacks(`body/subscriptionGroupTable/CID_RMQ_SYS_\w+`),
	},
}, {
	Name: "Checks on a send", Before: v5,
	Reason: "The broker stores an empty body, a batch for a retry topic and a record marked as an inner batch.",
	signs: []sign{
		answers("0", "13", sends...).weSay("no body|no batches|inner batch"),
		adds(`fields/(MSG_REGION|TRACE_ON)`, sends...).weSay("is missing"),
	},
}, {
	Name: "Group names", Before: v5_5,
	Reason: "An operator can make a group of any name. In 4.x a pull can too.",
	signs: []sign{
		answers("0|19", "26", pulls...).asked(` consumerGroup=(\S*[^\w%|\s-]|\S{121})`),
		answers("0|1", "29", protocol.UpdateAndCreateSubscriptionGroup, protocol.UpdateAndCreateSubscriptionGroupList),
	},
}, {
	Name: "Members of an unknown group", Before: v5,
	Reason: "With auto-creation off, a heartbeat still joins a group that does not exist.",
	signs:  []sign{answers("0", "1", protocol.GetConsumerListByGroup)},
}, {
	Name: "Notices to broadcast groups", Before: v5_3_3,
	Reason: "Members of a broadcast group are told of each change too.",
	signs:  []sign{answers("40", "silence", protocol.NotifyConsumerIDsChanged)},
}, {
	Name: "A group without an offset", Before: v5,
	Reason: "`setZeroIfNotFound` is ignored.",
	signs:  []sign{answers("0", "22", protocol.QueryConsumerOffset)},
}, {
	Name: "Commits", Before: v5_3_3,
	Reason: "The broker takes an offset for an unknown group, and 4.x for an unknown topic too.",
	signs:  []sign{answers("0", "17|26", protocol.UpdateConsumerOffset)},
}, {
	Name: "Offsets after a deletion", Before: v5,
	Reason: "Offsets outlive their topic and their group.",
	signs: []sign{
		adds(`body/offsetTable/[^/]+`, protocol.GetAllConsumerOffset),
		shows("fields/offset", `\d+`, "0", protocol.QueryConsumerOffset).after(protocol.DeleteTopicInBroker),
	},
}, {
	Name: "The offset for a time", Before: v5,
	Reason: "The answer is the message nearest in time, never the end of the queue, and `boundaryType` is ignored.",
	signs:  []sign{shows("fields/offset", `\d+`, `\d+`, protocol.SearchOffsetByTimestamp)},
}, {
	Name: "Lag of a topic that is only pulled", Before: v5,
	Reason: "A live group's statistics leave out a topic that its heartbeats do not name.",
	signs:  []sign{lacks(`body/offsetTable/[^/]+`, protocol.GetConsumeStats)},
}, {
	Name: "The properties of a batch", Before: v5_5,
	Reason: "The broker adds a batch's properties, and its own, to each message in it. A batch's `UNIQ_KEY` then hides those of its messages.",
	signs: []sign{
		shows(`body/\d+/properties/(UNIQ_KEY|MSG_REGION|TRACE_ON|WAIT|CLUSTER)`, `.*`, `.*`, reads...),
		shows(`body/\d+/\(last separator\)`, `.*`, `.*`, reads...),
		answers("22", "0", protocol.QueryMessage).asked(" _UNIQUE_KEY_QUERY=true "),
	},
}, {
	Name: "Tables in pages", Before: v5_5,
	Reason: "Topics and groups come whole, with no total.",
	signs: []sign{
		lacks("fields/total(Topic|Group)Num", tables...),
		shows(`\(empty fields\)`, `.*`, `.*`, protocol.GetAllTopicConfig, protocol.GetAllSubscriptionGroupConfig),
	},
}, {
	Name: "Pull offsets", Before: v5_5,
	Reason: "The table of all offsets lacks `pullOffsetTable`.",
	signs:  []sign{lacks("body/pullOffsetTable", protocol.GetAllConsumerOffset)},
}, {
	Name: "Order topics", Before: v5,
	Reason: "The broker ignores `order` when a topic is made.",
	signs:  []sign{shows(`body/(.*/)?topicConfigTable/[^/]+/order`, "false", "true")},
}, {
	Name: "Exceptions", Before: v5_3_3,
	Reason: "A name server answers code 1 to 217 or 322 without a body, and a 4.x broker to a pull with a negative `maxMsgNums`.",
	signs: []sign{
		answers("1", `\d+`, pulls...).javaSays(exception).asked(" maxMsgNums=-"),
		answers("1", "0", protocol.QueryDataVersion, protocol.RegisterTopicInNamesrv).javaSays(exception),
	},
}, {
	Name: "Default settings", Before: v5,
	Reason: "`registerBrokerTimeoutMills` is 6000.",
	signs:  []sign{shows("body/registerBrokerTimeoutMills", "6000", `\d+`, configs...)},
}}

func notNameServer4(_ *Comparer, request *protocol.Frame) bool {
	switch code := request.Code; {
	case code >= 100 && code <= 106, code >= 311 && code <= 313:
		return false
	default:
		return !slices.Contains(codes{205, 206, 216, 219, 224, 304, 318, 319, 322, 327}, code)
	}
}

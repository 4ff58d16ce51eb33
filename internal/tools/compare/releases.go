package compare

import (
	"slices"

	"github.com/goddard-mq/goddard/protocol"
)

// A range ends at the first release that is known to agree with 5.5.0.
const (
	v4_9_7 protocol.Version = 407
	v5                      = protocol.V5_0_0
	v5_3_3 protocol.Version = 479
	v5_5                    = protocol.V5_5_0
)

// releaseChanges say what an older release does. Goddard does as 5.5.0 does,
// and is held to that, so these signs can be wider than deliberate ones.
var releaseChanges = []Known{{
	Name: "The codec of a reply", Before: v5,
	Reason: "Most replies use the same header serialization (`JSON` or `ROCKETMQ`) as their request. Later releases use the server's own setting.",
	signs:  []sign{shows("codec", "ROCKETMQ", "JSON"), lacks(`\(empty fields\)`)},
}, {
	Name: "Unknown codes at a name server", Before: v5,
	Reason: "A name server sends no reply to a request code that it does not know.",
	signs:  []sign{answers("silence", "[013]").when(notNameServer4)},
}, {
	Name: "Newer requests", Before: v5,
	Reason: "The broker answers `REQUEST_CODE_NOT_SUPPORTED` (3) to the requests that [Request codes](#request-codes) lists only for 5.5.0.",
	signs:  []sign{answers("3", `\d+`, protocol.LitePullMessage, protocol.GetTopicConfig, protocol.GetSubscriptionGroupConfig)},
}, {
	Name: "Lists of topics and groups", Before: v5_3_3,
	Reason: "The broker does not support `UPDATE_AND_CREATE_TOPIC_LIST` (18) or `UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST` (225).",
	signs:  []sign{answers("3", `\d+`, protocol.UpdateAndCreateTopicList, protocol.UpdateAndCreateSubscriptionGroupList)},
}, {
	Name: "Reading an unknown group", From: v5, Before: v5_3_3,
	Reason: "A request for the settings of an unknown group gets `SYSTEM_ERROR` (1), and does not create the group automatically.",
	signs:  []sign{answers("1", "0|26", protocol.GetSubscriptionGroupConfig)},
}, {
	Name: "Topics from a slave", From: v5, Before: v5_3_3,
	Reason: "Topics that a slave registers lose their write permission in routes, even without `enableActingMaster=true`.",
	signs:  []sign{shows(`body/queueDatas/[^/]+/perm`, "[0145]", "[2367]", protocol.GetRouteInfoByTopic)},
}, {
	Name: "Entries that a filtered pull scans", From: v5, Before: v5_3_3,
	Reason: "A pull whose filter matches nothing stops after 801 queue entries instead of 800.",
	signs:  []sign{shows("fields/nextBeginOffset", `\d*801`, `\d*800`, pulls...)},
}, {
	Name: "`POP_CK` and `topicPutTps`", Before: v5_3_3,
	Reason: "The broker stores a `POP_CK` property that a producer sends. A topic's statistics have no `topicPutTps` rate.",
	signs:  []sign{adds(`body/\d+/properties/POP_CK`, reads...), lacks("body/topicPutTps", stats...)},
}, {
	Name: "Code 29", Before: v5_3_3,
	Reason: "A bad name or queue id gets `SYSTEM_ERROR` (1) instead of `INVALID_PARAMETER` (29).",
	signs:  []sign{answers("1", "29"), shows(`\(empty fields\)`, `.*`, `.*`, protocol.UpdateConsumerOffset).javaSays("is null")},
}, {
	Name: "Members that 5.x added", Before: v5,
	Reason: "JSON bodies lack attributes, state versions, queue mappings, retry policies, pull offsets and `enableActingMaster`.",
	signs: []sign{lacks(`body/(.*/)?(enableActingMaster|attributes|stateVersion|mappingDataVersion|topicQueueMapping\w+|forbiddenTable|` +
		`consumeMessageOrderly|consumeTimeoutMinute|groupRetryPolicy|groupSysFlag|retryMaxTimes|pullOffset|groupTopicMap)`),
		lacks("body/dataVersion", protocol.GetAllConsumerOffset), lacks("fields/version/stateVersion", protocol.GetBrokerConfig)},
}, {
	Name: "`topicSynFlag`", Before: v4_9_7,
	Reason: "Routes spell `topicSysFlag` as `topicSynFlag`.",
	signs:  []sign{adds(`body/queueDatas/[^/]+/\(topicSysFlag's name\)`, protocol.GetRouteInfoByTopic)},
}, {
	Name: "Fields that 5.x added", Before: v5,
	Reason: "Reply headers lack `transactionId`, `topicSysFlag`, `groupSysFlag`, `forbiddenType` and the fields of heartbeat V2.",
	signs: []sign{lacks(`fields/(transactionId|topicSysFlag|groupSysFlag|forbiddenType|IS_SUB_CHANGE|IS_SUPPORT_HEART_BEAT_V2|enableActingMaster)`),
		shows(`\(empty fields\)`, `.*`, `.*`)},
}, {
	Name: "A record's properties", Before: v5,
	Reason: "The broker does not add `UNIQ_KEY`, `MSG_REGION` or `TRACE_ON` to a message. It removes `WAIT`, and writes no separator after the last property.",
	signs: []sign{
		shows(`body/\d+/properties/(UNIQ_KEY|MSG_REGION|TRACE_ON|WAIT|CLUSTER)`, `.*`, `.*`, reads...),
		shows(`body/\d+/\(last separator\)`, `.*`, `.*`, reads...),
	},
}, {
	Name: "System topics and groups", Before: v5_5,
	Reason: "The broker lacks the system topics and groups of later features, and creates those for transactions only when they are first used.",
	signs: []sign{
		lacks(`body/(topicList|(.*/)?topicConfigTable)/(RMQ_SYS_|rmq_sys_)[^/]+`),
		lacks(`body/subscriptionGroupTable/CID_RMQ_SYS_\w+`),
	},
}, {
	Name: "Checks on a send", Before: v5,
	Reason: "The broker accepts a message with an empty body, a batch for a retry topic, and a message that is marked as an inner batch.",
	signs: []sign{
		answers("0", "13", sends...).weSay("no body|no batches|inner batch"),
		adds(`fields/(MSG_REGION|TRACE_ON)`, sends...).weSay("is missing"),
	},
}, {
	Name: "Group names", Before: v5_5,
	Reason: "An operator can create a group with any name, even an illegal one. In 4.x, a pull can create such a group too.",
	signs: []sign{
		answers("0|19", "26", pulls...).asked(` consumerGroup=(\S*[^\w%|\s-]|\S{121})`),
		answers("0|1", "29", protocol.UpdateAndCreateSubscriptionGroup, protocol.UpdateAndCreateSubscriptionGroupList),
	},
}, {
	Name: "Members of an unknown group", Before: v5,
	Reason: "With `autoCreateSubscriptionGroup` off, a heartbeat still adds the consumer to a group that does not exist.",
	signs:  []sign{answers("0", "1", protocol.GetConsumerListByGroup)},
}, {
	Name: "Notices to broadcast groups", Before: v5_3_3,
	Reason: "The consumers of a broadcasting group are also notified whenever a consumer joins or leaves.",
	signs:  []sign{answers("40", "silence", protocol.NotifyConsumerIDsChanged)},
}, {
	Name: "A group without an offset", Before: v5,
	Reason: "The broker ignores `setZeroIfNotFound` in `QUERY_CONSUMER_OFFSET` (14).",
	signs:  []sign{answers("0", "22", protocol.QueryConsumerOffset)},
}, {
	Name: "Commits", Before: v5_3_3,
	Reason: "The broker accepts an offset commit for an unknown group. 4.x accepts one for an unknown topic too.",
	signs:  []sign{answers("0", "17|26", protocol.UpdateConsumerOffset)},
}, {
	Name: "Offsets after a deletion", Before: v5,
	Reason: "Consumer offsets remain after their topic or their group is deleted.",
	signs: []sign{
		adds(`body/offsetTable/[^/]+`, protocol.GetAllConsumerOffset),
		shows("fields/offset", `\d+`, "0", protocol.QueryConsumerOffset).after(protocol.DeleteTopicInBroker),
	},
}, {
	Name: "The offset for a time", Before: v5,
	Reason: "A search by time returns the nearest message, and never the end of the queue. It ignores `boundaryType`.",
	signs:  []sign{shows("fields/offset", `\d+`, `\d+`, protocol.SearchOffsetByTimestamp)},
}, {
	Name: "Lag of a topic that is only pulled", Before: v5,
	Reason: "The statistics of a connected group leave out any topic that the group's heartbeats do not name.",
	signs:  []sign{lacks(`body/offsetTable/[^/]+`, protocol.GetConsumeStats)},
}, {
	Name: "The properties of a batch", Before: v5_5,
	Reason: "The broker adds the batch's properties, and its own, to each message in the batch. The batch's `UNIQ_KEY` then hides the unique keys of its messages.",
	signs: []sign{
		shows(`body/\d+/properties/(UNIQ_KEY|MSG_REGION|TRACE_ON|WAIT|CLUSTER)`, `.*`, `.*`, reads...),
		shows(`body/\d+/\(last separator\)`, `.*`, `.*`, reads...),
		answers("22", "0", protocol.QueryMessage).asked(" _UNIQUE_KEY_QUERY=true "),
	},
}, {
	Name: "Tables in pages", Before: v5_5,
	Reason: "The tables of topics and groups are returned whole instead of in pages, and the reply has no total count.",
	signs: []sign{
		lacks("fields/total(Topic|Group)Num", tables...),
		shows(`\(empty fields\)`, `.*`, `.*`, protocol.GetAllTopicConfig, protocol.GetAllSubscriptionGroupConfig),
	},
}, {
	Name: "Pull offsets", Before: v5_5,
	Reason: "The reply to `GET_ALL_CONSUMER_OFFSET` (43) lacks `pullOffsetTable`.",
	signs:  []sign{lacks("body/pullOffsetTable", protocol.GetAllConsumerOffset)},
}, {
	Name: "Order topics", Before: v5,
	Reason: "The broker ignores `order` when it creates a topic.",
	signs:  []sign{shows(`body/(.*/)?topicConfigTable/[^/]+/order`, "false", "true")},
}, {
	Name: "Exceptions", Before: v5_3_3,
	Reason: "A name server answers `SYSTEM_ERROR` (1) if `REGISTER_TOPIC_IN_NAMESRV` (217) or `QUERY_DATA_VERSION` (322) has no body. " +
		"A 4.x broker gives the same answer to a pull with a negative `maxMsgNums`.",
	signs: []sign{
		answers("1", `\d+`, pulls...).javaSays(exception).asked(" maxMsgNums=-"),
		answers("1", "0", protocol.QueryDataVersion, protocol.RegisterTopicInNamesrv).javaSays(exception),
	},
}, {
	Name: "Default settings", Before: v5,
	Reason: "The default of `registerBrokerTimeoutMills` is 6000.",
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

package compare

// What operators' tools ask of a broker, and what it asks of consumers for them.

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

var adminRules = []Rule{{
	Name:  "Time in an administrative query",
	Where: "A queue's time span, a producer's last heartbeat, and the reply to `GET_BROKER_CONSUME_STATS` (317)",
	Holds: "The rule for a time applies.",
	places: []place{
		at(`body/consumeTimeSpanSet/\d+/\w+TimeStamp`, protocol.QueryConsumeTimeSpan),
		at(`body/data/.*/lastUpdateTimestamp`, protocol.GetAllProducerInfo),
		at(`body/consumeStatsList/.*/lastTimestamp`, protocol.GetBrokerConsumeStats),
	},
	check: sameTime,
}, {
	Name:   "Time as text",
	Where:  "The formatted copies of the times in a queue's time span, which are in each server's time zone",
	Holds:  "Each value has the form `2006-01-02#15:04:05:000`.",
	places: []place{at(`body/consumeTimeSpanSet/\d+/\w+TimeStampStr`, protocol.QueryConsumeTimeSpan)},
	check:  both(whole(`"\d{4}-\d\d-\d\d#\d\d:\d\d:\d\d:\d{3}"`), "not a time"),
}, {
	Name:   "Age",
	Where:  "`delayTime` in a queue's time span",
	Holds:  "Both values are 0, or both are at least 1 ms and less than 1,000 s.",
	places: []place{at(`body/consumeTimeSpanSet/\d+/delayTime`, protocol.QueryConsumeTimeSpan)},
	check:  both(whole(`[1-9]\d{0,5}`), "not both ages"),
}, {
	Name:   "Rate of each group",
	Where:  "The reply to `GET_BROKER_CONSUME_STATS` (317)",
	Holds:  "The rule for a rate applies.",
	places: []place{at(`body/consumeStatsList/.*/consumeTps`, protocol.GetBrokerConsumeStats)},
	check:  both(whole(`\d+\.\d+(E-?\d+)?`), "not a rate"),
}, {
	Name:  "Address in an administrative query",
	Where: "The broker's own address, and a producer's address",
	Holds: "The rule for an address applies.",
	places: []place{
		at(`body/brokerAddr`, protocol.QueryTopicsByConsumer, protocol.GetBrokerConsumeStats),
		at(`body/data/.*/remoteIP`, protocol.GetAllProducerInfo),
	},
	check: func(w *walk, _, want, got string) error {
		if strings.HasPrefix(want, `"/`) && strings.HasPrefix(got, `"/`) {
			want, got = `"`+want[2:], `"`+got[2:]
		}
		return w.sameAddress(want, got)
	},
}, {
	Name:   "Consume queue entry",
	Where:  "`physicOffset` in the reply to `QUERY_CONSUME_QUEUE` (321)",
	Holds:  "The rule for a commit log offset applies.",
	places: []place{at(`body/queueData/\d+/physicOffset`, protocol.QueryConsumeQueue)},
	check:  sameLogOffset,
}, {
	Name:   "Id of a message to consume",
	Where:  "`msgId` in the `CONSUME_MESSAGE_DIRECTLY` (309) that a broker forwards to a consumer",
	Holds:  "The rule for an offset message id applies.",
	places: []place{at(`fields/msgId`, protocol.ConsumeMessageDirectly)},
	check:  sameIDs,
}}

var adminRefusals = []Known{
	refusal("Static topics", "`UPDATE_AND_CREATE_STATIC_TOPIC` (513)", "static topics"),
	refusal("RocksDB", "`CHECK_ROCKSDB_CQ_WRITE_PROGRESS` (354), `EXPORT_ROCKSDB_CONFIG_TO_JSON` (355), "+
		"`SWITCH_TIMER_ENGINE` (5001) and `POP_ROLLBACK` (200056)", "RocksDB storage"),
	refusal("Cold-data control", "`UPDATE_COLD_DATA_FLOW_CTR_CONFIG` (2001), `REMOVE_COLD_DATA_FLOW_CTR_CONFIG` (2002), "+
		"`GET_COLD_DATA_FLOW_CTR_INFO` (2003) and `SET_COMMITLOG_READ_MODE` (2004)", "cold-data control"),
}

var adminDifferences = []Known{{
	Name: "A broker refuses a setting that it cannot apply",
	Reason: "Goddard refuses a key that is not on the [list of changeable keys](admin.md#changing-settings) with `NO_PERMISSION` (16), " +
		"and a bad value with `SYSTEM_ERROR` (1). It then applies no part of the request. " +
		"Java accepts almost any key, ignores the keys that it does not know, and applies the rest.",
	signs: []sign{answers("0", "1|16", protocol.UpdateBrokerConfig).weSay("cannot be changed remotely|: expected ")},
}, {
	Name: "A group without an offset has a real delay",
	Reason: "For a group that has no offset, Goddard's reply to `QUERY_CONSUME_TIME_SPAN` (303) gives the age of the queue's first message as the delay, " +
		"or 0 if the queue is empty. Java gives the time since 1970.",
	signs: []sign{shows(`body/consumeTimeSpanSet/\d+/delayTime`, `\d{13}`, `\d{1,6}`, protocol.QueryConsumeTimeSpan)},
}, {
	Name: "The progress of all groups has real pull offsets", From: v5,
	Reason: "In the reply to `GET_BROKER_CONSUME_STATS` (317), Java gives 0 for every pull offset, which makes the number of messages in flight negative. " +
		"Goddard gives the real offsets.",
	signs: []sign{shows(`body/consumeStatsList/.*/pullOffset`, "0", `\d+`, protocol.GetBrokerConsumeStats)},
}, {
	Name: "A queue entry that does not exist is an error",
	Reason: "If `QUERY_CONSUME_QUEUE` (321) asks for an entry outside the queue, Goddard answers `SYSTEM_ERROR` (1) and gives the queue's range. " +
		"Java reports success with no body, which makes mqadmin throw an exception.",
	signs: []sign{answers("0", "1", protocol.QueryConsumeQueue).weSay("has no entry")},
}, {
	Name: "Offsets and bans need a legal name",
	Reason: "Goddard answers `INVALID_PARAMETER` (29) to a request that copies offsets to an illegal group name, " +
		"or that uses an illegal name to forbid a group to read a topic. Java writes the name to its files.",
	signs: []sign{answers("0", "29", protocol.CloneGroupOffset, protocol.UpdateAndGetGroupForbidden).weSay(`^the \w+ name`)},
}, {
	Name: "An operator's request names what it lacks",
	Reason: "If an administrative query or a request to copy offsets lacks its topic or group, Goddard answers `SYSTEM_ERROR` (1). " +
		"Java carries on with a null value.",
	signs: []sign{missing("topic|group|srcGroup|destGroup|compareGroup", protocol.QueryTopicConsumeByWho, protocol.QueryTopicsByConsumer,
		protocol.QuerySubscriptionByConsumer, protocol.CloneGroupOffset, protocol.QueryCorrectionOffset, protocol.UpdateAndGetGroupForbidden)},
}}

var adminChanges = []Known{{
	Name: "Newer surveys", Before: v5,
	Reason: "The broker does not support `QUERY_TOPICS_BY_CONSUMER` (343), `QUERY_SUBSCRIPTION_BY_CONSUMER` (345) or `UPDATE_AND_GET_GROUP_FORBIDDEN` (353). " +
		"Its reply to `GET_BROKER_CONSUME_STATS` (317) has no total of messages in flight. " +
		"It does not pass the topic's and group's system flags on to a consumer.",
	signs: []sign{
		answers("3", `\d+`, protocol.QueryTopicsByConsumer, protocol.QuerySubscriptionByConsumer, protocol.UpdateAndGetGroupForbidden),
		lacks(`body/(totalInflightDiff|consumeStatsList/CID_RMQ_SYS_\w+)`, protocol.GetBrokerConsumeStats),
	},
}, {
	Name: "Names of the system's topics", Before: v5_5,
	Reason: "The reply to `GET_SYSTEM_TOPIC_LIST_FROM_BROKER` (305) lacks the system topics of later features.",
	signs:  []sign{lacks(`body/topicList/CHECKPOINT_TOPIC`, protocol.GetSystemTopicListFromBroker)},
}, {
	Name: "The size of a record", Before: v5,
	Reason: "Consume queue entries show different record sizes, because the broker adds different properties to a message.",
	signs:  []sign{shows(`body/queueData/\d+/physicSize`, `\d+`, `\d+`, protocol.QueryConsumeQueue)},
}}

const progressList = "consumeStatsList"

// firstKey identifies an item of the progress of all groups, whose lists Java
// fills from hash tables: a group by its name, and its progress by its topic.
func firstKey(item fastjson.Value) (string, bool) {
	if table, isProgress := item.Get("offsetTable"); isProgress && len(table.Members) > 0 {
		topic, ok := table.Members[0].Key.Get("topic")
		return topic.Text, ok
	}
	if len(item.Members) == 1 {
		return keyText(item.Members[0].Key), true
	}
	return "", false
}

// relateTotals restates a total as what is left of it after the reply's own
// queues, some of which belong to other conversations.
func relateTotals(body *node) {
	var sum func(n *node, member string) int64
	sum = func(n *node, member string) (total int64) {
		for name, kid := range n.kids {
			if name == member {
				value, _ := strconv.ParseInt(kid.text, 10, 64)
				total += value
			}
			total += sum(kid, member)
		}
		return total
	}
	for total, member := range map[string]string{"totalDiff": "brokerOffset", "totalInflightDiff": "pullOffset"} {
		if body != nil && body.kids[total] != nil {
			stated, _ := strconv.ParseInt(body.kids[total].text, 10, 64)
			body.kids[total] = leaf(fmt.Sprintf("that of the queues and %d", stated-sum(body, member)+sum(body, "consumerOffset")))
		}
	}
}

func (c *Comparer) rewriteMessageID(request *protocol.Frame) {
	id, err := message.ParseOffsetID(request.Fields.Get("msgId"))
	got, known := c.Lookup(LogOffset, fmt.Sprint(id.LogOffset))
	if err != nil || !known {
		return
	}
	id.LogOffset, _ = strconv.ParseInt(got, 10, 64)
	for p := range c.declared {
		if host, err := netip.ParseAddrPort(p.got); err == nil && p.want == id.Host.String() {
			id.Host = host
			break
		}
	}
	request.Fields = request.Fields.With("msgId", id.String())
}

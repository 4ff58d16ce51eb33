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

var surveyRules = []Rule{{
	Name: "Times of a survey", Where: "A queue's time span, a producer's last heartbeat, and the progress of all groups", Holds: "As for a time",
	places: []place{
		at(`body/consumeTimeSpanSet/\d+/\w+TimeStamp`, protocol.QueryConsumeTimeSpan),
		at(`body/data/.*/lastUpdateTimestamp`, protocol.GetAllProducerInfo),
		at(`body/consumeStatsList/.*/lastTimestamp`, protocol.GetBrokerConsumeStats),
	},
	check: sameTime,
}, {
	Name: "Time as text", Where: "The copies of a time span's times, in each server's zone", Holds: "Each has the form `2006-01-02#15:04:05:000`",
	places: []place{at(`body/consumeTimeSpanSet/\d+/\w+TimeStampStr`, protocol.QueryConsumeTimeSpan)},
	check:  both(whole(`"\d{4}-\d\d-\d\d#\d\d:\d\d:\d\d:\d{3}"`), "not a time"),
}, {
	Name: "Age", Where: "`delayTime` in a time span", Holds: "Both 0, or both from 1 ms to under 1,000 s",
	places: []place{at(`body/consumeTimeSpanSet/\d+/delayTime`, protocol.QueryConsumeTimeSpan)},
	check:  both(whole(`[1-9]\d{0,5}`), "not both ages"),
}, {
	Name: "Rate of each group", Where: "The progress of all groups", Holds: "As for a rate",
	places: []place{at(`body/consumeStatsList/.*/consumeTps`, protocol.GetBrokerConsumeStats)},
	check:  both(whole(`\d+\.\d+(E-?\d+)?`), "not a rate"),
}, {
	Name: "Address in a survey", Where: "The broker's own, and a producer's", Holds: "As for an address",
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
	Name: "Queue entry", Where: "`physicOffset` in a listing of a queue", Holds: "As for a log offset",
	places: []place{at(`body/queueData/\d+/physicOffset`, protocol.QueryConsumeQueue)},
	check:  sameLogOffset,
}, {
	Name: "Message to consume", Where: "`msgId` as a broker passes it on to a consumer", Holds: "As for an offset message id",
	places: []place{at(`fields/msgId`, protocol.ConsumeMessageDirectly)},
	check:  sameIDs,
}}

var surveyRefusals = []Known{
	refusal("Static topics", "Request 513", "static topics"),
	refusal("RocksDB", "Requests 354, 355, 5001 and 200056", "RocksDB storage"),
	refusal("Cold-data control", "Requests 2001 to 2004", "cold-data control"),
}

var surveyDifferences = []Known{{
	Name: "A broker refuses a setting that it cannot apply",
	Reason: "A key outside the [allow-list](admin.md#changing-settings) gets code 16 and a bad value code 1, and nothing changes. " +
		"Java takes almost any key, ignores one that it does not know, and applies the rest.",
	signs: []sign{answers("0", "1|16", protocol.UpdateBrokerConfig).weSay("cannot be changed remotely|: expected ")},
}, {
	Name:   "A group without an offset has a real delay",
	Reason: "In a queue's time span it is the age of the first message, or 0 if there is none. Java gives the time since 1970.",
	signs:  []sign{shows(`body/consumeTimeSpanSet/\d+/delayTime`, `\d{13}`, `\d{1,6}`, protocol.QueryConsumeTimeSpan)},
}, {
	Name: "The progress of all groups has real pull offsets", From: v5,
	Reason: "Java gives 0 for each, and so a negative number of messages in flight.",
	signs:  []sign{shows(`body/consumeStatsList/.*/pullOffset`, "0", `\d+`, protocol.GetBrokerConsumeStats)},
}, {
	Name:   "A queue entry that does not exist is an error",
	Reason: "Goddard answers code 1 and gives the queue's bounds. Java reports success with no body, on which mqadmin throws.",
	signs:  []sign{answers("0", "1", protocol.QueryConsumeQueue).weSay("has no entry")},
}, {
	Name:   "Offsets and bans need a legal name",
	Reason: "A copy of offsets to an illegal group name, or a ban that has one, gets code 29. Java writes the name to its files.",
	signs:  []sign{answers("0", "29", protocol.CloneGroupOffset, protocol.UpdateAndGetGroupForbidden).weSay(`^the \w+ name`)},
}, {
	Name:   "An operator's request names what it lacks",
	Reason: "Without a topic or a group, a survey or a copy of offsets gets code 1. Java goes on with a null.",
	signs: []sign{missing("topic|group|srcGroup|destGroup|compareGroup", protocol.QueryTopicConsumeByWho, protocol.QueryTopicsByConsumer,
		protocol.QuerySubscriptionByConsumer, protocol.CloneGroupOffset, protocol.QueryCorrectionOffset, protocol.UpdateAndGetGroupForbidden)},
}}

var surveyChanges = []Known{{
	Name: "Newer surveys", Before: v5,
	Reason: "The broker answers code 3 to 343, 345 and 353. Its progress of all groups has no total in flight, and it passes no flags on to a consumer.",
	signs: []sign{
		answers("3", `\d+`, protocol.QueryTopicsByConsumer, protocol.QuerySubscriptionByConsumer, protocol.UpdateAndGetGroupForbidden),
		lacks(`body/(totalInflightDiff|consumeStatsList/CID_RMQ_SYS_\w+)`, protocol.GetBrokerConsumeStats),
	},
}, {
	Name: "Names of the system's topics", Before: v5_5,
	Reason: "The list lacks those of later features.",
	signs:  []sign{lacks(`body/topicList/CHECKPOINT_TOPIC`, protocol.GetSystemTopicListFromBroker)},
}, {
	Name: "The size of a record", Before: v5,
	Reason: "Queue entries have other sizes, since the broker adds other properties.",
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

package compare

import (
	"encoding/binary"

	"github.com/goddard-mq/goddard/protocol"
)

var replicaRules = []Rule{{
	Name:   "Master's address",
	Where:  "The addresses that a master gives a slave in `EXCHANGE_BROKER_HA_INFO` (906)",
	Holds:  "The rule for an address applies.",
	places: []place{at(`fields/master(Ha)?Address`, protocol.ExchangeBrokerHAInfo)},
	check:  func(w *walk, _, want, got string) error { return w.sameAddress(want, got) },
}, {
	Name:   "Progress of timers",
	Where:  "The next slot to deliver, in a timer checkpoint",
	Holds:  "Each value is a valid timestamp.",
	places: []place{at(`body/lastReadTimeMs`, protocol.GetTimerCheckPoint)},
	check:  both(whole(`[1-9]\d{12}`), "not a time"),
}, {
	Name:   "Version of delay and timer progress",
	Where:  "The progress of delayed and timer messages, whose version Java renews after a number of updates",
	Holds:  "Each value is a counter and a timestamp, or 0 before the first save.",
	places: []place{at(`body/dataVersion/counter@timestamp`, protocol.GetAllDelayOffset, protocol.GetTimerCheckPoint, protocol.GetTimerMetrics)},
	check:  both(whole(`\d+@(0|[1-9]\d{12})`), "not a data version"),
}}

var replicaRefusals = []Known{refusal("A master's flush offset on a slave", "`RESET_MASTER_FLUSH_OFFSET` (908)", "syncMasterFlushOffsetWhenStartup")}

var replicaDifferences = []Known{{
	Name: "A 5.5 slave can read its master's consumer offsets", From: v5,
	Reason: "Goddard puts quotes around the queue ids in `pullOffsetTable`. " +
		"Java writes them without quotes, and a 5.5 slave then fails to copy any consumer offsets.",
	signs: []sign{adds(`body/pullOffsetTable/[^/]+/\(bare keys\)`, protocol.GetAllConsumerOffset)},
}}

var replicaChanges = []Known{{
	Name: "Progress of delays", Before: v5, Reason: "The reply to `GET_ALL_DELAY_OFFSET` (45) has no data version.",
	signs: []sign{lacks(`body/dataVersion`, protocol.GetAllDelayOffset)},
}}

func checkpointTree(body []byte) *node {
	if len(body) != 7*8 {
		return bytesLeaf(body)
	}
	field := func(i int) *node { return leaf(int64(binary.BigEndian.Uint64(body[8*i:]))) }
	return &node{text: "{}", kids: map[string]*node{
		"lastReadTimeMs": field(0), "lastTimerLogFlushPos": field(1), "lastTimerQueueOffset": field(2), "masterTimerQueueOffset": field(3),
		"dataVersion": {text: "{}", kids: map[string]*node{"stateVersion": field(4), "counter@timestamp": leaf(field(6).text + "@" + field(5).text)}},
	}}
}

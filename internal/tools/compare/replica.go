package compare

import (
	"encoding/binary"

	"github.com/goddard-mq/goddard/protocol"
)

var replicaRules = []Rule{{
	Name: "Master's address", Where: "What a master tells a slave of itself", Holds: "As for an address",
	places: []place{at(`fields/master(Ha)?Address`, protocol.ExchangeBrokerHAInfo)},
	check:  func(w *walk, _, want, got string) error { return w.sameAddress(want, got) },
}, {
	Name: "Progress of timers", Where: "The first slot to deliver, in a timer checkpoint", Holds: "Each is a real time",
	places: []place{at(`body/lastReadTimeMs`, protocol.GetTimerCheckPoint)},
	check:  both(whole(`[1-9]\d{12}`), "not a time"),
}, {
	Name: "Version of progress", Where: "The progress of delays and timers, which Java renews on a count", Holds: "A counter and a time, or 0 before the first save",
	places: []place{at(`body/dataVersion/counter@timestamp`, protocol.GetAllDelayOffset, protocol.GetTimerCheckPoint, protocol.GetTimerMetrics)},
	check:  both(whole(`\d+@(0|[1-9]\d{12})`), "not a data version"),
}}

var replicaRefusals = []Known{refusal("A master's flush offset on a slave", "Request 908", "syncMasterFlushOffsetWhenStartup")}

var replicaDifferences = []Known{{
	Name: "A 5.5 slave can read its master's consumer offsets", From: v5,
	Reason: "Goddard quotes the queues in `pullOffsetTable`. Java leaves them bare, and 5.5's slave then copies no offsets at all.",
	signs:  []sign{adds(`body/pullOffsetTable/[^/]+/\(bare keys\)`, protocol.GetAllConsumerOffset)},
}}

var replicaChanges = []Known{{
	Name: "Progress of delays", Before: v5, Reason: "It has no data version.",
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

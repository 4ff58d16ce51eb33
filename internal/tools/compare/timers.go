package compare

import (
	"encoding/base64"
	"errors"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// RecallHandle is what the reply to a timer message's send gives for recalling it.
const RecallHandle Kind = "recall handle"

var timerRules = []Rule{{
	Name:   "Timer slot",
	Where:  "`TIMER_OUT_MS` and `TIMER_ENQUEUE_MS` in a record",
	Holds:  "Each value is a valid timestamp that is a multiple of 100 ms. Java gives the largest 64-bit integer for a message that it enqueued late.",
	places: []place{at(`body/\d+/properties/TIMER_(OUT|ENQUEUE)_MS`, reads...)},
	check:  both(whole(`[1-9]\d{10}00|9223372036854775807`), "not the time of a slot"),
}, {
	Name:   "Timer time",
	Where:  "`TIMER_DEQUEUE_MS`, and the `BORN_TIMESTAMP` that a broker gives to the record of a recall",
	Holds:  "Each value is a valid timestamp.",
	places: []place{at(`body/\d+/properties/(TIMER_DEQUEUE_MS|BORN_TIMESTAMP)`, reads...)},
	check:  both(whole(`[1-9]\d{12}`), "not a time"),
}, {
	Name:  "Recall handle",
	Where: "`recallHandle` in the reply to a send",
	Holds: "The handles have the same version, topic and broker. " +
		"Each has a time just after the start of a slot, and their unique keys pass the rule for a unique key.",
	places: []place{at(`fields/recallHandle`, sends...)},
	check:  unlessEqual(sameHandle), // a replay has put its own in the captured reply
}}

// bornTime restates the born time of a recall's marker, which is from the broker's clock.
func bornTime(r *message.Record) *node {
	noted, ok := protocol.ParseInt(r.Properties.Get("BORN_TIMESTAMP"))
	return agreement(ok && noted <= r.BornTime && r.BornTime <= r.StoreTime, "from BORN_TIMESTAMP to the store time", r.BornTime)
}

var handleTime = both(whole(`[1-9]\d{10}01`), "not the time of a handle")

func sameHandle(w *walk, path, want, got string) error {
	var words [2][]string
	for side, text := range []string{want, got} {
		plain, err := base64.URLEncoding.DecodeString(text)
		if words[side] = strings.SplitN(string(plain), " ", 5); err != nil || len(words[side]) < 5 {
			return errors.New("not a recall handle")
		}
	}
	if [3]string(words[0]) != [3]string(words[1]) {
		return errors.New("for another topic or broker")
	}
	return errors.Join(
		handleTime(w, path, words[0][3], words[1][3]),
		sameUniqueKey(w, path, words[0][4], words[1][4]),
		w.mapping(string(RecallHandle)).bind(want, got))
}

var timerDifferences = []Known{{
	Name: "A timer's delay overflows",
	Reason: "A very large `TIMER_DELAY_SEC` overflows on Java into a time in the past, so the message is delivered at once. " +
		"Goddard refuses the message, as it refuses any delay longer than `timerMaxDelaySec`.",
	signs: []sign{answers("0", "13", sends...).asked(`TIMER_DELAY_(SEC|MS)\x01\d{16}`).weSay("timerMaxDelaySec")},
}, {
	Name: "A send to the timer topic",
	Reason: "Goddard refuses a client's send to `rmq_sys_wheel_timer` with `NO_PERMISSION` (16). " +
		"Java stores the message and delivers it to whichever topic it names. " +
		"On Java, such a message without `TIMER_OUT_MS` blocks every later timer message.",
	signs: []sign{answers("0", "16", sends...).weSay("rmq_sys_wheel_timer")},
}}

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
	Name: "Timer slot", Where: "`TIMER_OUT_MS` and `TIMER_ENQUEUE_MS` in a record",
	Holds:  "Each is a real time, and a whole tenth of a second. Java gives the largest number for a message that it took in late",
	places: []place{at(`body/\d+/properties/TIMER_(OUT|ENQUEUE)_MS`, reads...)},
	check:  both(whole(`[1-9]\d{10}00|9223372036854775807`), "not the time of a slot"),
}, {
	Name: "Timer time", Where: "`TIMER_DEQUEUE_MS`, and the `BORN_TIMESTAMP` that a broker gives a recall's marker",
	Holds:  "Each is a real time",
	places: []place{at(`body/\d+/properties/(TIMER_DEQUEUE_MS|BORN_TIMESTAMP)`, reads...)},
	check:  both(whole(`[1-9]\d{12}`), "not a time"),
}, {
	Name: "Recall handle", Where: "`recallHandle` in the reply to a send",
	Holds:  "The same version, topic and broker, a time just after the start of a slot, and unique keys that pass their rule",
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
	Name:   "A timer's delay overflows",
	Reason: "Java multiplies `TIMER_DELAY_SEC` into a time in the past, and delivers the message at once. Goddard refuses it, as it does any wait beyond `timerMaxDelaySec`.",
	signs:  []sign{answers("0", "13", sends...).asked(`TIMER_DELAY_(SEC|MS)\x01\d{16}`).weSay("timerMaxDelaySec")},
}, {
	Name:   "A send to the timer topic",
	Reason: "Java stores it, and delivers it to whatever topic it names; one without `TIMER_OUT_MS` holds up every later timer. Goddard refuses it.",
	signs:  []sign{answers("0", "16", sends...).weSay("rmq_sys_wheel_timer")},
}}

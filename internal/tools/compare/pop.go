package compare

// A pop's handle holds a time and a revive queue that each server chose.

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
)

const orderedQueue = "999"

var (
	pops       = codes{protocol.PopMessage, protocol.ChangeMessageInvisibleTime}
	batchPopID = regexp.MustCompile(`"pt":(\d+),"q":(\d+),"r":"(\d)","rq":(\d+)`)
)

var popRules = []Rule{{
	Name:   "Pop time",
	Where:  "`popTime`, and `1ST_POP_TIME` in a redelivered message",
	Holds:  "The rule for a time applies.",
	places: []place{at(`fields/popTime`, pops...), at(`body/\d+/properties/1ST_POP_TIME`, reads...)},
	check:  unlessEqual(sameTime), // a replay has put its own in the captured reply
}, {
	Name:   "Revive queue",
	Where:  "`reviveQid`, which each server chooses in rotation",
	Holds:  "The values are equal, or each is one of the eight revive queues.",
	places: []place{at(`fields/reviveQid`, pops...)},
	check:  both(whole(`[0-7]`), "not a revive queue"),
}, {
	Name:   "Pop handle",
	Where:  "`POP_CK` in a redelivered message",
	Holds:  "The values are equal, except that each has the pop time and the revive queue from its own server's reply.",
	places: []place{at(`body/\d+/properties/POP_CK`, protocol.PopMessage)},
	check: func(w *walk, _, want, got string) error {
		if w.ourHandle(want) != got {
			return errors.New("not the corresponding handle")
		}
		return nil
	},
}, {
	Name:   "Invisible time of an ordered pop",
	Where:  "`invisibleTime` in the reply to a change of an ordered pop's invisible time, where it is counted from the pop",
	Holds:  "The values are equal, or neither is less than the time that the client asked for.",
	places: []place{at(`fields/invisibleTime`, protocol.ChangeMessageInvisibleTime)},
	check: func(w *walk, _, want, got string) error {
		number := func(text string) int64 {
			n, _ := protocol.ParseInt([]byte(text))
			return n
		}
		ordered := strings.Contains(w.request.Fields.Get("extraInfo"), " "+orderedQueue+" ")
		if want != got && (!ordered || min(number(want), number(got)) < number(w.request.Fields.Get("invisibleTime"))) {
			return errors.New("not the time that was asked for")
		}
		return nil
	},
}}

// learnPop pairs the pop times and revive queues of two replies. Two pops may share a millisecond on
// one side only, so unlike other values these are not one to one.
func (c *Comparer) learnPop(want, got *protocol.Frame) {
	if want == nil || got == nil || want.Code != protocol.Success || want.Fields.Get("reviveQid") == "" {
		return
	}
	popID := func(f *protocol.Frame) string { return f.Fields.Get("popTime") + " " + f.Fields.Get("reviveQid") }
	c.mapping("pop").put(popID(want), popID(got))
}

func (c *Comparer) ourPopID(popTime, reviveQueue string) (string, string) {
	if got, ok := c.mapping("pop").lookup(0, popTime+" "+reviveQueue); ok {
		popTime, reviveQueue, _ = strings.Cut(got, " ")
	}
	return popTime, reviveQueue
}

func (c *Comparer) ourHandle(want string) string {
	words := strings.Split(want, " ")
	if len(words) > 3 {
		words[1], words[3] = c.ourPopID(words[1], words[3])
	}
	return strings.Join(words, " ")
}

// rewritePop puts the handles of the server on trial into a request.
func (c *Comparer) rewritePop(request *protocol.Frame) {
	if handle := request.Fields.Get("extraInfo"); handle != "" {
		request.Fields = request.Fields.With("extraInfo", c.ourHandle(handle))
	}
	if request.Code == protocol.BatchAckMessage {
		request.Body = batchPopID.ReplaceAllFunc(request.Body, func(members []byte) []byte {
			m := batchPopID.FindStringSubmatch(string(members))
			popTime, reviveQueue := c.ourPopID(m[1], m[4])
			return []byte(`"pt":` + popTime + `,"q":` + m[2] + `,"r":"` + m[3] + `","rq":` + reviveQueue)
		})
	}
}

var popDifferences = []Known{{
	Name: "A pop of no messages",
	Reason: "If a pop has `maxMsgNums` below 1, Java waits until the poll times out, or fails with an exception. " +
		"Goddard refuses the pop with `INVALID_PARAMETER` (29), and names the field.",
	signs: []sign{answers(`1|210`, `29`, protocol.PopMessage).weSay(`maxMsgNums`)},
}, {
	Name: "Invisibility beyond the timers' reach",
	Reason: "If a pop asks for an invisible time longer than `timerMaxDelaySec`, Java delivers the messages but cannot store their checkpoint, " +
		"so they are never redelivered. Goddard refuses the pop.",
	signs: []sign{answers(`0|210`, `1`, protocol.PopMessage).weSay(`timerMaxDelaySec`)},
}, {
	Name: "An ordered ack with no pop",
	Reason: "If an ordered POP consumer acknowledges a message for which the broker has no pop on record, Java moves the group past the message. " +
		"That skips the earlier messages, and undoes an offset reset. Goddard leaves the offset unchanged, and the message is delivered again.",
	signs: []sign{shows(`fields/offset`, `\d+`, `\d+`, protocol.QueryConsumerOffset).asked(`consumerGroup=Unpopped`)},
}}

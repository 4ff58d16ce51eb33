package compare

// Retries, transactions and replies carry offsets, ids and times of their server.

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

const halfOffset Kind = "half offset"

var replySends = codes{protocol.SendReplyMessage, protocol.SendReplyMessageV2}

var featureRules = []Rule{{
	Name:  "Id of another record",
	Where: "`ORIGIN_MESSAGE_ID`, `offsetMsgId` in a transaction check, and `msgId` for a reply message",
	Holds: "The values are equal, or the rule for an offset message id applies.",
	places: []place{
		at(`body/\d+/properties/ORIGIN_MESSAGE_ID`, reads...),
		at(`fields/offsetMsgId`, protocol.CheckTransactionState), at(`fields/msgId`, replySends...),
	},
	check: unlessEqual(sameIDs),
}, {
	Name:   "Commit log offset of a half message",
	Where:  "`preparedTransactionOffset` in a committed record, and `commitLogOffset` in a transaction check",
	Holds:  "Both values are 0, or the rule for a commit log offset applies.",
	places: []place{at(`body/\d+/preparedTransactionOffset`, reads...), at(`fields/commitLogOffset`, protocol.CheckTransactionState)},
	check: func(w *walk, path, want, got string) error {
		if want == "0" && got == "0" {
			return nil
		}
		return sameLogOffset(w, path, want, got)
	},
}, {
	Name:  "Queue offset of a half message",
	Where: "The queue offset of an open or abandoned half message, which depends on how many copies the periodic checks have made",
	Holds: "The offsets of an open half message are paired one to one. The offsets of other messages must be equal.",
	places: []place{
		at(`fields/queueOffset`, sends...), at(`fields/tranStateTableOffset|body/0/queueOffset`, protocol.CheckTransactionState),
		at(`body/0/queueOffset`, protocol.ViewMessageByID),
	},
	check: sameHalfOffset,
}, {
	Name:   "Store time after a wait",
	Where:  "The store time of a message that has waited for a delay level, a timer, a transaction check, its commit or a POP redelivery",
	Holds:  "Each value is a valid timestamp. It is set by the broker's timer or by a one-way request, so it cannot be matched to a request and its reply.",
	places: []place{at(`body/\d+/releaseTimestamp`, reads...)},
	check:  both(whole(`[1-9]\d{12}`), "not a time"),
}, {
	Name:   "Pushed reply",
	Where:  "The hosts and times in a reply message that a broker pushes to the requester",
	Holds:  "The rules for an address and for a time apply.",
	places: []place{at(`fields/((born|store)Host|storeTimestamp|properties/PUSH_REPLY_TIME)`, protocol.PushReplyMessageToClient)},
	check: func(w *walk, path, want, got string) error {
		if strings.HasSuffix(path, "Host") {
			return w.sameAddress(want, got)
		}
		return sameTime(w, "", want, got)
	},
}}

// storeTimeName sets the store time of a record that has waited apart from others.
func storeTimeName(r *message.Record) string {
	p := r.Properties
	waited := p.Get(message.PropRealTopic) != nil && (p.Get(message.PropDelayLevel) != nil || p.Get("TIMER_OUT_MS") != nil)
	if waited || p.Get("1ST_POP_TIME") != nil || r.SysFlag.Transaction() == message.Committed {
		return "releaseTimestamp"
	}
	return "storeTimestamp"
}

func unlessEqual(check func(*walk, string, string, string) error) func(*walk, string, string, string) error {
	return func(w *walk, path, want, got string) error {
		if want == got {
			return nil
		}
		return check(w, path, want, got)
	}
}

func sameHalfOffset(w *walk, path, want, got string) error {
	fields := w.request.Fields
	properties := message.Properties(cmp.Or(fields.Get("i"), fields.Get("properties")))
	switch {
	case w.request.Code == protocol.CheckTransactionState, string(properties.Get(message.PropTransaction)) == "true":
		return w.mapping(string(halfOffset)).bind(want, got)
	case fields.Get("topic") == "TRANS_CHECK_MAX_TIME_TOPIC":
		return both(whole(`\d+`), "not an offset")(w, path, want, got)
	case want != got:
		return errors.New("") // a plain difference, which needs no note
	}
	return nil
}

// openPush opens the properties of a pushed reply, whose order is a hash table's.
func openPush(fields map[string]*node, f *protocol.Frame) {
	properties := branch("{}")
	for name, value := range message.Properties(f.Fields.Get("properties")).All() {
		properties.add(string(name), leaf(string(value)))
	}
	fields["properties"] = properties
}

// rewriteHalf names the half message of the server on trial in a request.
func (c *Comparer) rewriteHalf(request *protocol.Frame) {
	if got, ok := c.Lookup(halfOffset, request.Fields.Get("tranStateTableOffset")); ok {
		request.Fields = request.Fields.With("tranStateTableOffset", got)
	}
	// A broker reads only the log offset in this id.
	if id, err := message.ParseOffsetID(request.Fields.Get("msgId")); err == nil && request.Code == protocol.ResumeCheckHalfMessage {
		if got, ok := c.Lookup(LogOffset, fmt.Sprint(id.LogOffset)); ok {
			id.LogOffset, _ = protocol.ParseInt([]byte(got))
			request.Fields = request.Fields.With("msgId", id.String())
		}
	}
}

var featureDifferences = []Known{{
	Name: "A transaction has one outcome",
	Reason: "Goddard refuses a second commit or rollback with `ILLEGAL_OPERATION` (604), and the first outcome stands. " +
		"Java delivers the message once for every commit, even after a rollback.",
	signs: []sign{answers("0", "604", protocol.EndTransaction).weSay("ended already")},
}, {
	Name: "A transaction that could not work is refused",
	Reason: "On Java, a half message without `PGROUP` can never be committed or rolled back, and one with a delay level is committed late or lost. " +
		"Goddard refuses both with `MESSAGE_ILLEGAL` (13).",
	signs: []sign{answers("0", "13", sends...).weSay("transactional message (needs|cannot be delayed)")},
}, {
	Name: "Only an unfinished transaction is checked again",
	Reason: "If `RESUME_CHECK_HALF_MESSAGE` (323) names a message that is not an unfinished transaction, Goddard answers `SYSTEM_ERROR` (1). " +
		"Java copies the message to the half topic, and a commit then delivers it again.",
	signs: []sign{answers("0", "1", protocol.ResumeCheckHalfMessage).weSay("neither an open half")},
}, {
	Name: "A batch cannot be delayed",
	Reason: "If a message in a batch has a delay level, Java ignores the delay and delivers the batch at once. " +
		"Goddard refuses the batch with `MESSAGE_ILLEGAL` (13).",
	signs: []sign{answers("0", "13", sends...).weSay("neither delayed nor")},
}, {
	Name: "A reset names a queue that exists", From: protocol.V5_0_0,
	Reason: "Goddard refuses to reset an offset in a queue that the topic does not have. Java stores an offset for any queue id, and reports success.",
	signs:  []sign{answers("0", "1", protocol.InvokeBrokerToResetOffset).weSay("has no queue")},
}, {
	Name: "A reset needs its time and its group",
	Reason: "If an offset reset lacks `timestamp` or `group`, Goddard answers `SYSTEM_ERROR` (1) and names the field. " +
		"Without `timestamp`, Java rewinds the group to the first message.",
	signs: []sign{answers("0|26", "1", protocol.InvokeBrokerToResetOffset).weSay("field (timestamp|group) is missing")},
}, {
	Name:   "A checked transaction keeps its flag",
	Reason: "Java sets a message's `flag` to 0 when it checks the transaction. Goddard delivers the flag that the producer sent.",
	signs: []sign{
		shows("body/0/flag", "0", `-?\d+`, protocol.CheckTransactionState),
		shows("body/0/flag", "0", `-?\d+`, reads...).asked(` topic=(Checked|TRANS_CHECK_MAX_TIME_TOPIC )`),
	},
}, {
	Name: "A pull with a bad SQL92 filter is refused",
	Reason: "If the filter in a pull cannot be parsed, Java delivers every message. " +
		"Goddard answers `SUBSCRIPTION_PARSE_FAILED` (23), with the position of the mistake.",
	signs: []sign{answers("0|19", "23", pulls...).asked(" expressionType=SQL92 ")},
}}

var featureChanges = []Known{{
	Name: "Transactions", Before: protocol.V5_0_0,
	Reason: "A half message has no `__transactionId__` property, and a committed message keeps `REAL_TOPIC` and `REAL_QID`. " +
		"A transaction check names no topic or broker. A producer may still commit after the check immunity time.",
	signs: []sign{
		lacks(`body/\d+/properties/__transactionId__`, reads...), adds(`body/\d+/properties/REAL_(TOPIC|QID)`, reads...),
		lacks("fields/(bname|topic)", protocol.CheckTransactionState), answers("0", "604", protocol.EndTransaction).weSay("immunity"),
	},
}, {
	Name: "The interval between checks", Before: protocol.V5_0_0,
	Reason: "The default of `transactionCheckInterval` is 60000.",
	signs:  []sign{shows("body/transactionCheckInterval", "60000", "30000", configs...)},
}, {
	Name: "Pushed replies", Before: protocol.V5_0_0,
	Reason: "In request-reply messaging, the reply that is pushed to the requester lacks the properties `MSG_REGION` and `TRACE_ON`.",
	signs:  []sign{lacks("fields/properties/(MSG_REGION|TRACE_ON)", protocol.PushReplyMessageToClient)},
}, {
	Name: "Resets", Before: protocol.V5_0_0,
	Reason: "The offset reset that the broker sends to a consumer has no `queueId`. A reset of an unknown topic gets `SYSTEM_ERROR` (1).",
	signs:  []sign{lacks("fields/queueId", protocol.ResetConsumerClientOffset), answers("1", "17", protocol.InvokeBrokerToResetOffset)},
}}

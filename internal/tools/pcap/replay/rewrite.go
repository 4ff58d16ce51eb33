package replay

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/message"
)

// A rewriter puts one server's captured frames in the terms of the replay.
type rewriter struct {
	comparer *compare.Comparer
	clocks   map[string]*clock // by topic
	// clientTimes holds the times that clients stated, as they were sent again.
	clientTimes map[int64]int64
	// values holds what the replay's server gave in place of a captured handle.
	values map[handle]string
	// popped says that something has been. nextTimer is past the last timer send's queue offset.
	popped    bool
	nextTimer int64
}

// A handle is a value that a server chose and a client hands back.
type handle struct{ field, value string }

func newRewriter(comparer *compare.Comparer, clocks map[string]*clock) rewriter {
	return rewriter{comparer: comparer, clocks: clocks, clientTimes: map[int64]int64{}, values: map[handle]string{}}
}

// timeProperties are those in which a producer states when to deliver.
var timeProperties = [...]string{message.PropTimerDeliverMs, "__STARTDELIVERTIME"}

// bornTimeAt is where a stored record has its born time.
const bornTimeAt = 40

// logOffsetField returns the field by which a request names a stored message.
func logOffsetField(code protocol.Code) string {
	switch code {
	case protocol.ViewMessageByID, protocol.ConsumerSendMsgBack:
		return "offset"
	case protocol.EndTransaction:
		return "commitLogOffset"
	}
	return ""
}

// An editor changes the fields that a copy of a frame has.
type editor struct{ *protocol.Frame }

func edit(f *protocol.Frame) editor {
	copied := *f
	copied.Fields = f.Fields.Clone()
	return editor{&copied}
}

func (e editor) text(key string, change func(string) string) {
	if value, ok := e.Fields.Lookup(key); ok {
		e.Fields = e.Fields.With(key, change(string(value)))
	}
}

func (e editor) number(key string, change func(int64) int64) {
	if n, ok := number(e.Frame, key); ok && change(n) != n {
		e.Fields = e.Fields.With(key, strconv.FormatInt(change(n), 10))
	}
}

func (r *rewriter) lookup(field, value string) string {
	if got, ok := r.values[handle{field, value}]; ok {
		return got
	}
	return value
}

func (r *rewriter) handleOf(field string) func(string) string {
	return func(value string) string { return r.lookup(field, value) }
}

func (r *rewriter) learned(kind compare.Kind) func(string) string {
	return func(value string) string {
		if got, ok := r.comparer.Lookup(kind, value); ok {
			return got
		}
		return value
	}
}

// request returns the request that means to the replay's server what the captured one meant.
func (r *rewriter) request(x *exchange) *protocol.Frame {
	e, code := edit(x.request.Frame), x.code()
	// A client's own time keeps its distance from the moment of sending.
	stated := func(at int64) int64 {
		if _, known := r.clientTimes[at]; !known && isTime(at) {
			r.clientTimes[at] = at + time.Since(x.began).Milliseconds()
		}
		return r.clientTime(at)
	}
	if clock := r.clocks[x.topic]; clock != nil {
		for _, key := range timeFields {
			ends := key == "endTimestamp" || strings.EqualFold(x.field("boundaryType"), "UPPER")
			e.number(key, func(at int64) int64 {
				shifted := clock.shift(at, ends, x.began.Add(x.conn.server.ahead))
				// The key index rounds times down by up to a second. Clients allow for
				// that when they look an id up, and a faster replay must not take it away.
				if key == "beginTimestamp" && isTime(at) && x.field("_UNIQUE_KEY_QUERY") == "true" {
					shifted -= time.Second.Milliseconds()
				}
				return shifted
			})
		}
	}
	if key := logOffsetField(code); key != "" {
		e.text("tranStateTableOffset", func(string) string { return r.halfOffset(x) })
		e.text(key, r.learned(compare.LogOffset))
	}
	if code == protocol.ResumeCheckHalfMessage {
		e.text("msgId", r.offsetID)
	}
	for _, key := range []string{"msgId", "originMsgId", "offsetMsgId", "transactionId", "key"} {
		if x.conn.server.isBroker {
			e.text(key, r.messageID)
		}
	}
	e.text("recallHandle", r.handleOf("recallHandle"))
	if x.queue != nil {
		for _, key := range []string{"queueOffset", "commitOffset"} {
			e.number(key, x.queue.translate)
		}
	}
	switch {
	case isSend(code):
		e.number(sendField(code, "bornTimestamp", "g"), stated)
		e.text(sendField(code, "properties", "i"), func(p string) string { return string(shiftProperties([]byte(p), stated)) })
		// A broker would choose another queue.
		e.number(sendField(code, "queueId", "e"), func(id int64) int64 {
			if id < 0 && x.succeeded() {
				id, _ = number(x.reply.Frame, "queueId")
			}
			return id
		})
	case code == protocol.PopMessage || code == protocol.Notification:
		e.number("bornTime", func(at int64) int64 {
			if !isTime(at) {
				return at
			}
			return at + time.Since(x.began).Milliseconds()
		})
	default:
		r.receipts(e, x.queue)
	}
	return e.Frame
}

func (r *rewriter) clientTime(at int64) int64 {
	if shifted, ok := r.clientTimes[at]; ok {
		return shifted
	}
	return at
}

func (r *rewriter) messageID(id string) string {
	return r.learned(compare.UniqueKey)(r.lookup("msgId", id))
}

// offsetID translates the id of a record that only a read has shown. A broker uses only the log offset in it.
func (r *rewriter) offsetID(text string) string {
	id, err := message.ParseOffsetID(text)
	got, known := r.comparer.Lookup(compare.LogOffset, formatInt(id.LogOffset))
	if _, paired := r.values[handle{"msgId", text}]; err != nil || !known || paired {
		return text
	}
	id.LogOffset, _ = protocol.ParseInt([]byte(got))
	return id.String()
}

// halfHandle names a half message by both its offsets, so that a wrong pair stays wrong.
func halfHandle(logOffset, queueOffset string) handle {
	return handle{"half", logOffset + " " + queueOffset}
}

func (r *rewriter) halfOffset(x *exchange) string {
	if got, ok := r.values[halfHandle(x.field("commitLogOffset"), x.field("tranStateTableOffset"))]; ok {
		return got
	}
	return x.field("tranStateTableOffset")
}

// shiftProperties edits in place, which it can since all times have 13 digits.
func shiftProperties(p message.Properties, shift func(int64) int64) message.Properties {
	for _, name := range timeProperties {
		value := p.Get(name)
		if at, ok := protocol.ParseInt(value); ok && isTime(at) {
			if text := strconv.FormatInt(shift(at), 10); len(text) == len(value) {
				copy(value, text)
			}
		}
	}
	return p
}

// learn notes what the replay's server chose in place of the captured values.
func (r *rewriter) learn(x *exchange, got compare.Half) {
	if got.Reply == nil {
		return
	}
	// A pop that found nothing has its stamps too.
	if compare.IsError(got.Reply) && (!isEmptyPoll(got.Reply) || !x.answered(got.Reply.Code)) {
		return
	}
	if clock := r.clocks[x.topic]; clock != nil && x.stored != nil {
		clock.learnSend(x, got)
	}
	if !x.succeeded() && !x.answered(got.Reply.Code) {
		return
	}
	want := x.reply.Frame
	pair := func(field, captured, replayed string) {
		if captured != "" && replayed != "" {
			r.values[handle{field, captured}] = replayed
		}
	}
	pair("recallHandle", want.Fields.Get("recallHandle"), got.Reply.Fields.Get("recallHandle"))
	pair("popTime", want.Fields.Get("popTime"), got.Reply.Fields.Get("popTime"))
	if popped := want.Fields.Get("popTime"); popped != "" {
		pair("reviveQid", popped+" "+want.Fields.Get("reviveQid"), got.Reply.Fields.Get("reviveQid"))
		pair("popTime", popped+" "+x.group+" "+x.topic, got.Reply.Fields.Get("popTime"))
		for _, view := range x.delivered() {
			pair("popTime", popped+" "+checksum(view.Body()), got.Reply.Fields.Get("popTime"))
		}
	}
	if x.stored == nil {
		return
	}
	replayed := strings.Split(got.Reply.Fields.Get("msgId"), ",")
	for i, id := range strings.Split(want.Fields.Get("msgId"), ",") {
		if i < len(replayed) {
			pair("msgId", id, replayed[i])
		}
	}
	if x.stored.deferred {
		r.values[halfHandle(formatInt(x.stored.logOffset), want.Fields.Get("queueOffset"))] = got.Reply.Fields.Get("queueOffset")
	}
}

// reply returns the captured reply with the offsets and times that the replay
// should give. What the comparer pairs by itself is left alone.
func (r *rewriter) reply(x *exchange, got *protocol.Frame) *protocol.Frame {
	e, code := edit(x.reply.Frame), x.code()
	if x.takesFromQueues() {
		e.Frame = byQueue(code, e.Frame)
	}
	e.text("recallHandle", r.handleOf("recallHandle"))
	popped := e.Fields.Get("popTime")
	e.text("reviveQid", func(id string) string { return r.reviveQueue(popped, id) })
	e.text("popTime", r.handleOf("popTime"))
	e.Body = bytes.Clone(e.Body)
	for _, view := range records(code, e.Frame) {
		r.record(view)
		// A message that has returned to a pop lies in a retry topic.
		if x.queue != nil && view.Properties().Get(message.PropPopHandle) == nil {
			view.SetStoreFields(x.queue.translate(view.QueueOffset()), view.LogOffset(), view.StoreTime())
		}
	}
	q := x.queue
	switch {
	case q == nil:
	case x.isTimer():
		e.number("queueOffset", func(offset int64) int64 { return r.timerOffset(offset, got) })
	case x.stored != nil:
		if s := x.stored; s.done && !s.deferred && !q.whole {
			e.number("queueOffset", func(offset int64) int64 { return s.replayed + offset - s.offset + q.arrivedBefore(s.offset) })
		} else if !s.deferred {
			e.number("queueOffset", q.translate)
		}
	case code == protocol.GetMinOffset:
	default:
		for _, key := range []string{"nextBeginOffset", "maxOffset", "offset"} {
			e.number(key, q.translate)
		}
		// Each side's queue begins wherever its own history has left it.
		if got != nil && (!q.whole || q.start > 0) {
			e.text("minOffset", func(string) string { return got.Fields.Get("minOffset") })
		}
	}
	return e.Frame
}

func (r *rewriter) record(view message.View) {
	born := view[bornTimeAt:]
	binary.BigEndian.PutUint64(born, uint64(r.clientTime(int64(binary.BigEndian.Uint64(born)))))
	shiftProperties(view.Properties(), r.clientTime)
	r.rewritePopTimes(view)
}

// call returns a captured server's request as the replay's server should make it.
func (r *rewriter) call(f *protocol.Frame) *protocol.Frame {
	e := edit(f)
	e.text("offsetMsgId", r.messageID)
	if f.Code == protocol.CheckTransactionState || f.Code == protocol.ConsumeMessageDirectly {
		e.Body = bytes.Clone(e.Body)
		if view, err := message.Parse(e.Body); err == nil {
			r.record(view)
		}
	}
	e.number("bornTimestamp", r.clientTime)
	return e.Frame
}

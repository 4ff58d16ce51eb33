package replay

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/message"
)

// The words of a POP receipt that a server chose. A client builds it from the
// reply to its pop.
const (
	receiptStart = iota
	receiptPopTime
	_
	receiptReviveQueue
	_
	_
	_
	receiptOffset
)

// firstPopTime is a property of a message that has returned.
const firstPopTime = "1ST_POP_TIME"

// popRetryTopics returns the two names of the topic to which a pop's messages return.
func (x *exchange) popRetryTopics() []string {
	return []string{message.RetryPrefix + x.group + "_" + x.topic, message.RetryPrefix + x.group + "+" + x.topic}
}

func (r *rewriter) reviveQueue(popTime, id string) string {
	if got, ok := r.values[handle{"reviveQid", popTime + " " + id}]; ok {
		return got
	}
	return id
}

// popTime translates the time of a pop. Several may share a millisecond in the capture and
// not in the replay, so of says which is meant: by a group and a topic, or by a message's checksum.
func (r *rewriter) popTime(captured, of string) string {
	if got, ok := r.values[handle{"popTime", captured + " " + of}]; ok {
		return got
	}
	return r.lookup("popTime", captured)
}

// receipts rewrites the receipts in an acknowledgement or a change of invisibility.
func (r *rewriter) receipts(e editor, q *queue) {
	switch e.Code {
	case protocol.AckMessage, protocol.ChangeMessageInvisibleTime:
		if q == nil {
			return
		}
		e.number("offset", q.translate)
		e.text("extraInfo", func(receipt string) string {
			words := strings.Split(receipt, " ")
			if len(words) <= receiptReviveQueue {
				return receipt
			}
			words[receiptReviveQueue] = r.reviveQueue(words[receiptPopTime], words[receiptReviveQueue])
			words[receiptPopTime] = r.popTime(words[receiptPopTime], e.Fields.Get("consumerGroup")+" "+e.Fields.Get("topic"))
			for _, i := range []int{receiptStart, receiptOffset} {
				if i >= len(words) {
					break
				}
				if offset, err := strconv.ParseInt(words[i], 10, 64); err == nil {
					words[i] = strconv.FormatInt(q.translate(offset), 10)
				}
			}
			return strings.Join(words, " ")
		})
	case protocol.BatchAckMessage:
		batch, err := fastjson.Parse(e.Body)
		if err != nil {
			return
		}
		acks, _ := batch.Get("acks")
		for _, ack := range acks.Items {
			popTime, _ := ack.Get("pt")
			for i := range ack.Members {
				switch m := &ack.Members[i]; m.Key.Text {
				case "pt":
					m.Value.Text = r.lookup("popTime", popTime.Text)
				case "rq":
					m.Value.Text = r.reviveQueue(popTime.Text, m.Value.Text)
				}
			}
		}
		e.Body = []byte(batch.String())
	}
}

func formatInt(n int64) string { return strconv.FormatInt(n, 10) }

// rewritePopTimes puts the replay's pop times in a message that has returned. It edits in
// place, which it can since each value keeps its length.
func (r *rewriter) rewritePopTimes(v message.View) {
	p := v.Properties()
	replace := func(old []byte, text string) {
		if len(text) == len(old) {
			copy(old, text)
		}
	}
	first := p.Get(firstPopTime)
	replace(first, r.popTime(string(first), checksum(v.Body())))
	receipt := p.Get(message.PropPopHandle)
	if words := strings.Split(string(receipt), " "); len(words) > receiptReviveQueue {
		words[receiptReviveQueue] = r.reviveQueue(words[receiptPopTime], words[receiptReviveQueue])
		words[receiptPopTime] = r.lookup("popTime", words[receiptPopTime])
		replace(receipt, strings.Join(words, " "))
	}
}

// takesFromQueues reports whether a request reads several queues, from one that the
// broker picks at random.
func (x *exchange) takesFromQueues() bool {
	return x.code() == protocol.PopMessage || x.code() == protocol.PeekMessage
}

// byQueue returns such a reply with its queues in order. That of each queue's messages stays.
func byQueue(code protocol.Code, reply *protocol.Frame) *protocol.Frame {
	e, views := edit(reply), records(code, reply)
	for _, key := range []string{"startOffsetInfo", "msgOffsetInfo", "orderCountInfo"} {
		e.text(key, func(list string) string { return strings.Join(slices.Sorted(strings.SplitSeq(list, ";")), ";") })
	}
	// A message that has returned names the topic that it first had, and carries its receipt.
	source := func(v message.View) string {
		return fmt.Sprint(v.Properties().Get(message.PropPopHandle) != nil, " ", string(v.Topic()), " ", v.Queue())
	}
	slices.SortStableFunc(views, func(a, b message.View) int { return strings.Compare(source(a), source(b)) })
	var body []byte
	for _, v := range views {
		body = append(body, v...)
	}
	if len(body) == len(reply.Body) {
		e.Body = body
	}
	return e.Frame
}

// pickedQueues finds a pop that had more to take than it could, so that the broker's pick decided what it got.
func (d mismatch) pickedQueues() string {
	most, _ := number(d.request.Frame, "maxMsgNums")
	want, got := records(d.code(), d.want), records(d.code(), d.got)
	if !d.takesFromQueues() || int64(len(want)) != most || len(got) != len(want) {
		return ""
	}
	for i := range want {
		returned := func(v message.View) bool { return v.Properties().Get(message.PropPopHandle) != nil }
		if returned(want[i]) != returned(got[i]) || (d.queue == nil && want[i].Queue() != got[i].Queue()) {
			return "a broker picks at random which queue a pop begins with"
		}
	}
	return ""
}

// hasAllOf reports whether the replay's broker has every message of a pop's topic.
func (p *player) hasAllOf(x *exchange) bool {
	b := x.conn.server
	return (b.isNew(b.topics[x.topic]) || (x.queue != nil && x.queue.whole)) && !p.hasDiverged(x)
}

// popAgain repeats a pop that found nothing where the captured one found something, for
// as long as a message may need to become visible. An empty pop changes nothing.
func (p *player) popAgain(x *exchange, got compare.Half) (compare.Half, error) {
	if x.code() != protocol.PopMessage || !x.answered(protocol.Success) || x.answeredEarly(got) != nil {
		return got, nil
	}
	deadline := time.Now()
	if p.hasAllOf(x) {
		deadline = got.Began.Add(p.relayTime(x))
	}
	for pause := time.Duration(0); isEmptyPoll(got.Reply) && p.ctx.Err() == nil && (pause == 0 || time.Now().Before(deadline)); {
		p.sleep(pause)
		if err := p.send(x, false, false); err != nil {
			return got, err
		}
		got, pause = p.await(x), min(2*pause+time.Millisecond, 50*time.Millisecond)
	}
	return got, nil
}

// heldPops explains another count of the pops that wait.
func (p *player) heldPops(d mismatch) (Cause, string) {
	want, _ := strconv.Atoi(d.Want)
	got, _ := strconv.Atoi(d.Got)
	if d.code() != protocol.PollingInfo || d.Path != "fields/pollingNum" {
		return "", ""
	}
	for _, x := range p.exchanges {
		if x.conn.server != d.conn.server || !x.mayWait() || x.topic != d.topic || x.group != d.group || x.first > d.last || (x.reply != nil && x.last < d.first) {
			continue
		}
		if want < got && d.began.Sub(x.began) < lag {
			return Race, "it raced with " + x.String()
		}
		if want > got && !p.holds(x) {
			return Pace, "a pop that runs out is held only at the captured pace"
		}
	}
	return "", ""
}

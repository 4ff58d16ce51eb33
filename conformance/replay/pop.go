package replay

import (
	"strconv"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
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

func (r *rewriter) reviveQueue(popTime, id string) string {
	if got, ok := r.values[handle{"reviveQid", popTime + " " + id}]; ok {
		return got
	}
	return id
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
			words[receiptPopTime] = r.lookup("popTime", words[receiptPopTime])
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

package remotingapi

// SEND_REPLY_MESSAGE and SEND_REPLY_MESSAGE_V2, by which a responder answers a request.

import (
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (a *API) sendReply(r *request) (*protocol.Frame, error) {
	var h header.Send
	r.reject(h.Scan(r.frame.Code, r.frame.Fields))
	m, answer := messageOf(r.frame, &h), r.later()
	m.StaleRoute = r.OffMaster && r.hasStaleRoute()
	err := a.core.Producer.Reply(&r.Caller, h.ProducerGroup, &m, func(receipt core.ReplyReceipt) { answer(a.replyToResponder(receipt), nil) })
	if err != nil {
		return r.refuseWith(regionFields(a.cfg.Settings.Get()), err)
	}
	return nil, nil
}

// replyToResponder has the fields of a send's reply even if the push failed.
func (a *API) replyToResponder(receipt core.ReplyReceipt) *protocol.Frame {
	cfg := a.cfg.Settings.Get()
	h := header.SendReply{MessageID: "0", Queue: receipt.Queue, Region: cfg.RegionID, TraceOn: cfg.TraceOn}
	if receipt.Stored {
		h.MessageID, h.QueueOffset = receipt.ID.String(), receipt.QueueOffset
	}
	if receipt.Err != nil {
		return refusal(header.Encode(&h), receipt.Err)
	}
	return protocol.NewResponse(protocol.Success, header.Encode(&h), nil)
}

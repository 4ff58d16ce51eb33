package remotingapi

// RECALL_MESSAGE, which cancels a timer message.

import (
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

func (a *API) recall(r *request, h *header.Recall) (*protocol.Frame, error) {
	id, err := a.core.Producer.Recall(&r.Caller, h.Topic, h.ProducerGroup, h.Handle)
	region := a.cfg.Settings.Get().RegionID
	if err != nil {
		return r.refuseWith(protocol.Fields{}.With(message.PropRegion, region), err)
	}
	return protocol.NewResponse(protocol.Success, protocol.Fields{}.With("msgId", id).With(message.PropRegion, region), nil), nil
}

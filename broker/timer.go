package broker

// Recalling a timer message (370). A marker joins the message's slot and cancels
// it there, so success does not say that there was such a message.

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/timer"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func (s *session) recall(h *header.Recall) (*protocol.Frame, error) {
	resp := protocol.NewResponse(protocol.Success, nil, nil)
	id, err := s.storeMarker(h)
	if err != nil {
		resp = protocol.ErrorResponse(err)
	} else {
		resp.Fields = resp.Fields.With("msgId", id)
	}
	resp.Fields = resp.Fields.With(regionKey, s.live().RegionID)
	return resp, nil
}

// storeMarker returns the unique key of the message that is recalled.
func (s *session) storeMarker(h *header.Recall) (string, error) {
	cfg := s.live()
	switch _, exists := s.topics.Get(h.Topic); {
	case !cfg.RecallMessageEnable:
		return "", protocol.Errorf(protocol.NoPermission, "this broker recalls no messages: recallMessageEnable is false")
	case s.wall.Now().UnixMilli() < cfg.StartAcceptSendRequestTimeStamp:
		return "", protocol.Errorf(protocol.ServiceNotAvailable, "this broker takes no recalls until %v", time.UnixMilli(cfg.StartAcceptSendRequestTimeStamp))
	case !body.Perm(cfg.BrokerPermission).Has(body.PermWrite) && !cfg.AllowRecallWhenBrokerNotWriteable:
		return "", protocol.Errorf(protocol.ServiceNotAvailable, "brokerPermission closes this broker to recalls")
	case !exists:
		return "", topics.NotFound(h.Topic)
	}
	handle, err := timer.ParseHandle(h.Handle)
	switch {
	case err != nil:
		return "", err
	case handle.Topic != h.Topic || handle.Broker != cfg.BrokerName:
		return "", protocol.Errorf(protocol.IllegalOperation, "the recall handle is for topic %.255q on broker %.255q", handle.Topic, handle.Broker)
	case !cfg.TimerWheelEnable:
		return "", errNoTimers()
	}
	marker, err := s.timers.Marker(handle, h.ProducerGroup)
	if err != nil {
		return "", err
	}
	marker.BornHost, marker.StoreHost = s.conn.RemoteAddr(), s.live().storeHost
	if err := s.storable(&marker, asks{}); err != nil {
		return "", err
	}
	if err := s.appender.Append(append(s.timers.MarkerCopies(&marker), &marker)...); err != nil {
		return "", err
	}
	return handle.UniqKey, s.appender.WaitSafe()
}

func errNoTimers() error {
	return protocol.Errorf(protocol.SystemError, "this broker takes no timer messages: timerWheelEnable is false")
}

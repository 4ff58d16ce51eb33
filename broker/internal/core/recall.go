package core

import (
	"time"

	"github.com/goddard-mq/goddard/broker/internal/acl"
	"github.com/goddard-mq/goddard/broker/internal/topics"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
)

// Recall cancels a timer message, by the handle in its receipt, and returns its unique
// key. A marker joins the message's slot and cancels it there, so success does not say
// that there was such a message.
func (p *Producer) Recall(c *Caller, topic, producerGroup, recallHandle string) (uniqKey string, err error) {
	if err := p.admitOnMaster(c, acl.Pub, acl.Rights, onTopic(topic)); err != nil {
		return "", err
	}
	cfg := p.settings.Get()
	switch _, exists := p.topics.Get(topic); {
	case !cfg.RecallMessageEnable:
		return "", protocol.Errorf(protocol.NoPermission, "this broker recalls no messages: recallMessageEnable is false")
	case p.clock.Now().UnixMilli() < cfg.StartAcceptSendRequestTimeStamp:
		return "", protocol.Errorf(protocol.ServiceNotAvailable, "this broker takes no recalls until %v", time.UnixMilli(cfg.StartAcceptSendRequestTimeStamp))
	case !cfg.Permits(body.PermWrite) && !cfg.AllowRecallWhenBrokerNotWriteable:
		return "", protocol.Errorf(protocol.ServiceNotAvailable, "brokerPermission closes this broker to recalls")
	case !exists:
		return "", topics.NotFound(topic)
	}
	handle, err := protocol.ParseRecallHandle(recallHandle)
	switch {
	case err != nil:
		return "", err
	case handle.Topic != topic || handle.Broker != cfg.BrokerName:
		return "", protocol.Errorf(protocol.IllegalOperation, "the recall handle is for topic %.255q on broker %.255q", handle.Topic, handle.Broker)
	case !cfg.TimerWheelEnable:
		return "", errNoTimers()
	}
	marker, err := p.timers.Marker(handle, producerGroup)
	if err != nil {
		return "", err
	}
	marker.BornHost, marker.StoreHost = c.Addr(), cfg.StoreHost
	if err := p.checkStorable(&marker, new(sendOptions)); err != nil {
		return "", err
	}
	if err := p.appender.Append(append(p.timers.MarkerCopies(&marker), &marker)...); err != nil {
		return "", err
	}
	return handle.UniqKey, p.appender.WaitVisible() // the timers must have seen it before its slot begins
}

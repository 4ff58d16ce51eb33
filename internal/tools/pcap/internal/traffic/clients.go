package traffic

import (
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/pcap/capture"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/message"
)

// Heartbeat returns the body of a client's heartbeat, or nil for another event.
func Heartbeat(e *capture.Event) *body.Heartbeat {
	if IsRequest(e, protocol.Heartbeat) {
		if beat := new(body.Heartbeat); Unmarshal(e.Frame, beat) {
			return beat
		}
	}
	return nil
}

// ClientID returns the id by which a frame's sender names itself, or "".
func ClientID(e *capture.Event) string {
	var named struct {
		InHeartbeat string `fastjson:"clientID"`
		Elsewhere   string `fastjson:"clientId"`
	}
	if e.Call != nil {
		return e.Call.Client
	}
	if e.Frame == nil || e.Frame.IsResponse() {
		return ""
	}
	switch e.Frame.Code {
	case protocol.UnregisterClient:
		return string(Field(e.Frame, "clientID"))
	case protocol.Heartbeat, protocol.LockBatchMQ, protocol.UnlockBatchMQ, protocol.CheckClientConfig, protocol.QueryAssignment:
		Unmarshal(e.Frame, &named)
	}
	return named.InHeartbeat + named.Elsewhere
}

// Subscriptions describes what a consumer asks for, in the same text whatever its order.
func Subscriptions(c *body.ConsumerData) string {
	var list []string
	for _, s := range c.Subscriptions {
		if s.Topic == message.RetryPrefix+c.Group {
			continue
		}
		filter := strings.TrimSpace(s.Expression)
		if s.ExpressionType != body.ExpressionSQL92 {
			tags := strings.Split(filter, "||")
			for i := range tags {
				tags[i] = strings.TrimSpace(tags[i])
			}
			slices.Sort(tags)
			if filter = strings.Join(slices.Compact(tags), "||"); filter == "" {
				filter = "*"
			}
		}
		list = append(list, s.Topic+":"+filter)
	}
	slices.Sort(list)
	return strings.Join(list, ",")
}

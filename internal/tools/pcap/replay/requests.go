package replay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/internal/tools/compare"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
)

func isSend(code protocol.Code) bool {
	return code == protocol.SendMessage || code == protocol.SendReplyMessage || isShortSend(code)
}

// isShortSend reports whether a send's fields are named by letters.
func isShortSend(code protocol.Code) bool {
	return code == protocol.SendMessageV2 || code == protocol.SendBatchMessage || code == protocol.SendReplyMessageV2
}

// sendField returns the name that a field has in a send with that code.
func sendField(code protocol.Code, long, short string) string {
	if isShortSend(code) {
		return short
	}
	return long
}

func isPull(code protocol.Code) bool {
	return code == protocol.PullMessage || code == protocol.LitePullMessage
}

// describe fills in what a request is about.
func (x *exchange) describe() {
	if x.isHangUp() {
		return
	}
	code, f := x.code(), x.request.Frame
	x.topic, x.group = x.field(sendField(code, "topic", "b")), x.field("consumerGroup")
	switch code {
	case protocol.GetProducerConnectionList, protocol.UnregisterClient:
		x.group = cmp.Or(x.group, x.field("producerGroup"))
	case protocol.GetSubscriptionGroupConfig, protocol.ConsumerSendMsgBack, protocol.InvokeBrokerToResetOffset:
		x.group = x.field("group")
	case protocol.DeleteSubscriptionGroup:
		x.group = x.field("groupName")
	case protocol.LockBatchMQ, protocol.UnlockBatchMQ:
		var lock body.LockRequest
		_ = fastjson.Unmarshal(f.Body, &lock)
		x.group = lock.Group
	case protocol.QueryAssignment, protocol.SetMessageRequestMode:
		var query struct {
			Topic string `fastjson:"topic"`
			Group string `fastjson:"consumerGroup"`
		}
		_ = fastjson.Unmarshal(f.Body, &query)
		x.topic, x.group = query.Topic, query.Group
	case protocol.Heartbeat:
		x.beat = new(body.Heartbeat)
		_ = fastjson.Unmarshal(f.Body, x.beat)
	}
}

// succeeded reports whether the captured server said that it did as asked.
func (x *exchange) succeeded() bool { return x.reply != nil && !compare.IsError(x.reply.Frame) }

// failed reports whether it said that it did not.
func (x *exchange) failed() bool { return x.reply != nil && compare.IsError(x.reply.Frame) }

// pullFlag reports whether the request is a pull with that bit in its sysFlag.
func (x *exchange) pullFlag(bit int64) bool {
	if !isPull(x.code()) {
		return false
	}
	flag, _ := number(x.request.Frame, "sysFlag")
	return flag&bit != 0
}

// records returns the stored messages in a reply to a request with that code.
func records(code protocol.Code, reply *protocol.Frame) (views []message.View) {
	switch code {
	case protocol.PullMessage, protocol.LitePullMessage, protocol.QueryMessage, protocol.ViewMessageByID, protocol.PopMessage, protocol.PeekMessage:
		for rest := reply.Body; len(rest) > 0; {
			view, err := message.Parse(rest)
			if err != nil {
				break
			}
			views, rest = append(views, view), rest[len(view):]
		}
	}
	return views
}

// delivered returns the stored messages in the captured reply.
func (x *exchange) delivered() []message.View {
	if x.reply == nil {
		return nil
	}
	return records(x.code(), x.reply.Frame)
}

// sentProperties returns those of each message in a send.
func (x *exchange) sentProperties() (all []message.Properties) {
	var h header.Send
	if h.Scan(x.code(), x.request.Frame.Fields) != nil || !h.Batch {
		return []message.Properties{message.Properties(x.field(sendField(x.code(), "properties", "i")))}
	}
	for rest := x.request.Frame.Body; len(rest) > 0; {
		item, after, err := message.NextItem(rest)
		if err != nil {
			break
		}
		all, rest = append(all, item.Properties), after
	}
	return all
}

// skipsWaiting reports whether a send may be answered before its message is safe, and so visible.
func (x *exchange) skipsWaiting() bool {
	return isSend(x.code()) && slices.ContainsFunc(x.sentProperties(), func(p message.Properties) bool {
		wait := p.Get(message.PropWait)
		return wait != nil && !strings.EqualFold(string(wait), "true")
	})
}

// isDeferred reports whether a message first waits in one of the broker's own queues.
func isDeferred(p message.Properties) bool {
	for name, value := range p.All() {
		switch string(name) {
		case message.PropDelayLevel, message.PropTransaction, message.PropTimerDelaySec, message.PropTimerDelayMs, message.PropTimerDeliverMs:
			if string(value) != "0" && string(value) != "false" {
				return true
			}
		}
	}
	return false
}

// definedTopics and definedGroups return what an administrator's request sets.
func (x *exchange) definedTopics() (names []string) {
	switch x.code() {
	case protocol.UpdateAndCreateTopic:
		return []string{x.topic}
	case protocol.UpdateAndCreateTopicList:
		var list body.CreateTopicList
		_ = fastjson.Unmarshal(x.request.Frame.Body, &list)
		for _, topic := range list.Topics {
			names = append(names, topic.Name)
		}
	}
	return names
}

func (x *exchange) definedGroups() (names []string) {
	list := body.GroupList{}
	switch x.code() {
	case protocol.UpdateAndCreateSubscriptionGroup:
		list.Groups = make([]body.GroupConfig, 1)
		_ = fastjson.Unmarshal(x.request.Frame.Body, &list.Groups[0])
	case protocol.UpdateAndCreateSubscriptionGroupList:
		_ = fastjson.Unmarshal(x.request.Frame.Body, &list)
	}
	for _, group := range list.Groups {
		names = append(names, group.Name)
	}
	return names
}

// registration returns the body of a broker's registration, or nil.
func (x *exchange) registration() *body.Registration {
	if x.code() != protocol.RegisterBroker {
		return nil
	}
	r, _ := body.DecodeRegistration(x.request.Frame.Body, 0, x.request.Frame.Version)
	return r
}

// leadsElsewhere reports whether a request could have its server dial an address
// from the capture: a peer's, a controller's, or one in a new setting.
func (x *exchange) leadsElsewhere() bool {
	switch code := x.code(); code {
	case protocol.AddBroker, protocol.NotifyMinBrokerIDChange, protocol.ExchangeBrokerHAInfo:
		return true
	case protocol.UpdateBrokerConfig, protocol.UpdateNamesrvConfig:
		settings := strings.ToLower(string(x.request.Frame.Body))
		return strings.Contains(settings, "addr") || strings.Contains(settings, "peers") || strings.Contains(settings, `\u`)
	default:
		return code >= protocol.ControllerAlterSyncStateSet && code <= protocol.RaftBrokerHeartbeatEventRequest
	}
}

package front

import (
	"net/netip"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/remoting"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// A handler sees to it that a request is answered, or returns the refusal to send.
type handler func(*request) error

// dispatchTable has the requests that Java's proxy lists.
func dispatchTable() map[protocol.Code]handler {
	const anyUse = backend.Pub | backend.Sub | backend.Get
	return map[protocol.Code]handler{
		protocol.GetRouteInfoByTopic: errand(route),

		protocol.SendMessage:      send,
		protocol.SendMessageV2:    send,
		protocol.SendBatchMessage: send,
		protocol.RecallMessage:    recall,
		protocol.EndTransaction:   endTransaction,

		protocol.PullMessage:                poll,
		protocol.LitePullMessage:            poll,
		protocol.PopMessage:                 poll,
		protocol.AckMessage:                 ack,
		protocol.ChangeMessageInvisibleTime: ack,
		protocol.ConsumerSendMsgBack:        sendBack,
		protocol.LockBatchMQ:                lock,
		protocol.UnlockBatchMQ:              lock,

		protocol.QueryConsumerOffset:     needing(backend.Sub | backend.Get),
		protocol.UpdateConsumerOffset:    needing(backend.Sub),
		protocol.GetMinOffset:            needing(anyUse),
		protocol.GetMaxOffset:            needing(anyUse),
		protocol.SearchOffsetByTimestamp: needing(anyUse),

		protocol.Heartbeat:                 errandInOrder(heartbeat),
		protocol.UnregisterClient:          errandInOrder(unregister),
		protocol.CheckClientConfig:         errand(checkClient),
		protocol.GetConsumerListByGroup:    errand(memberList),
		protocol.GetConsumerConnectionList: errand(consumerConnections),
	}
}

// A request is a client's frame, and what the proxy's own guard allows its sender.
type request struct {
	session *session
	frame   *protocol.Frame
	rights  backend.Rights // nil if nothing limits it
	caller
}

// A caller is what it takes to answer a request once its frame is gone.
type caller struct {
	ticket remoting.Ticket
	// successOnly is for a send-back whose client would take any reply for success, as the Go
	// client does. When none comes, it keeps the message and consumes it again.
	successOnly bool
}

func callerOf(frame *protocol.Frame) caller {
	readsCode := frame.Language == protocol.Java || frame.Language == protocol.CPP
	return caller{remoting.TicketOf(frame), frame.Code == protocol.ConsumerSendMsgBack && !readsCode}
}

// misreads reports whether the client is better left to time out than given a reply. Older
// clients take any refusal of an offset query to mean that their group has no offset, and
// would skip to the queue's end because a broker was away.
func (c caller) misreads(resp *protocol.Frame) bool {
	return c.successOnly && resp.Code != protocol.Success ||
		c.ticket.Code == protocol.QueryConsumerOffset && (resp.Code == protocol.ServiceNotAvailable || resp.Code == protocol.SystemBusy)
}

func (r *request) field(name string) string { return r.frame.Fields.Get(name) }

func (r *request) peer() netip.AddrPort { return r.session.conn.RemoteAddr() }

// allow returns a refusal, unless the sender has one of the actions on the topic and the group.
func (r *request) allow(actions backend.Action, topic, group string) error {
	if r.rights == nil {
		return nil
	}
	return denial(r.rights.Allow(actions, topic, group))
}

// denial gives a guard's refusal the code that Java's proxy uses, if it has none.
func denial(err error) error {
	if err == nil || protocol.ErrorResponse(err).Code != protocol.SystemError {
		return err
	}
	return &protocol.Error{Code: protocol.NoPermission, Remark: string(protocol.ErrorResponse(err).Remark)}
}

func (r *request) decodeBody(into any) error {
	if len(r.frame.Body) > errandBytes {
		return tooLarge(r.frame, len(r.frame.Body))
	}
	if err := fastjson.Unmarshal(r.frame.Body, into); err != nil {
		return protocol.Annotate(err, "the body of "+r.frame.Name())
	}
	return nil
}

func tooLarge(frame *protocol.Frame, size int) error {
	return protocol.Errorf(protocol.SystemError, "%s has %d bytes, and the proxy's limit is %d", frame.Name(), size, errandBytes)
}

func success(body []byte) *protocol.Frame { return protocol.NewResponse(protocol.Success, nil, body) }

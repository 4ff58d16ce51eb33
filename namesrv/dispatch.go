package namesrv

import (
	"maps"
	"slices"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// reply is an answer. With an error only its fields are sent: Java writes an empty map
// of them where it has prepared a reply's header before it fails.
type reply struct {
	fields protocol.Fields
	body   []byte
}

// handler answers one kind of request. An error that is not a *protocol.Error goes
// out as SystemError.
type handler func(*session, *protocol.Frame) (reply, error)

// dispatch is the table of all that the name server serves.
func dispatch() map[protocol.Code]handler {
	const unit, unitSub = body.TopicUnit, body.TopicUnitSub
	return map[protocol.Code]handler{
		protocol.RegisterBroker:       with((*session).registerBroker),
		protocol.UnregisterBroker:     with((*session).unregisterBroker),
		protocol.QueryDataVersion:     with((*session).queryDataVersion),
		protocol.BrokerHeartbeat:      with((*session).brokerHeartbeat),
		protocol.GetBrokerMemberGroup: with((*session).memberGroup),
		protocol.GetBrokerClusterInfo: (*session).clusterInfo,

		protocol.GetRouteInfoByTopic: (*session).route,

		protocol.RegisterTopicInNamesrv:        with((*session).registerTopic),
		protocol.DeleteTopicInNamesrv:          with((*session).deleteTopic),
		protocol.WipeWritePermOfBroker:         with((*session).wipeWritePerm),
		protocol.AddWritePermOfBroker:          with((*session).addWritePerm),
		protocol.GetAllTopicListFromNameServer: (*session).allTopics,
		protocol.GetTopicsByCluster:            with((*session).clusterTopics),
		protocol.GetSystemTopicListFromNS:      (*session).systemTopics,
		protocol.GetUnitTopicList:              flaggedTopics(unit, unit),
		protocol.GetHasUnitSubTopicList:        flaggedTopics(unitSub, unitSub),
		protocol.GetHasUnitSubUnunitTopicList:  flaggedTopics(unit|unitSub, unitSub),

		protocol.PutKVConfig:          with((*session).putKV),
		protocol.GetKVConfig:          with((*session).getKV),
		protocol.DeleteKVConfig:       with((*session).deleteKV),
		protocol.GetKVListByNamespace: with((*session).listKV),
		protocol.UpdateNamesrvConfig:  (*session).updateSettings,
		protocol.GetNamesrvConfig:     (*session).settings,
	}
}

// listsTopics reports whether the reply to a request grows with the number of topics.
func listsTopics(code protocol.Code) bool {
	switch code {
	case protocol.GetAllTopicListFromNameServer, protocol.GetTopicsByCluster,
		protocol.GetUnitTopicList, protocol.GetHasUnitSubTopicList, protocol.GetHasUnitSubUnunitTopicList:
		return true
	}
	return false
}

// Codes lists the requests that a name server serves, in order.
func Codes() []protocol.Code { return slices.Sorted(maps.Keys(dispatch())) }

// with makes a handler of a method that takes the request's header.
func with[H any, P interface {
	*H
	header.Header
}](answer func(*session, P, *protocol.Frame) (reply, error)) handler {
	return func(s *session, req *protocol.Frame) (reply, error) {
		h := P(new(H))
		if err := header.Decode(req.Fields, h); err != nil {
			return reply{}, err
		}
		return answer(s, h, req)
	}
}

func jsonReply(v any) (reply, error) { return reply{body: fastjson.Marshal(v)}, nil }

// session is the server as one connection sees it.
type session struct {
	*Server
	conn     *remoting.Conn
	requests map[protocol.Code]handler
	listener string // the name of the extra listener that it came through, if any
	// registered spares the table a search when a mere client hangs up.
	registered bool
	// These are reused, so that answering from the cache makes little garbage.
	routeHeader header.Route
	routeKey    []byte
}

// Request implements remoting.Handler.
func (s *session) Request(req *protocol.Frame) {
	ticket := remoting.TicketOf(req)
	answer := s.requests[req.Code]
	if answer == nil {
		s.conn.Reply(ticket, remoting.NotSupported(req))
		return
	}
	if listsTopics(req.Code) {
		if !s.conn.BeginTurn(remoting.Table) {
			return
		}
		defer s.conn.EndTurn(remoting.Table)
	} else if req.Code == protocol.GetKVListByNamespace || req.Code == protocol.GetKVConfig {
		s.conn.AwaitRoom() // a value can be as large as a frame
	}
	r, err := answer(s, req)
	if err != nil {
		refusal := protocol.ErrorResponse(err)
		refusal.Fields = r.fields
		s.conn.Reply(ticket, refusal)
		return
	}
	s.conn.Reply(ticket, protocol.NewResponse(protocol.Success, r.fields, r.body))
}

// Drained implements remoting.Handler.
func (*session) Drained() {}

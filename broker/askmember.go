package broker

// Operators' requests that a consumer answers: its offsets (223), its state (307)
// and its verdict on one message (309). They wait outside the pool, which a hung
// consumer would otherwise fill.
//
// Unlike Java, the consumer is not shown the operator's signature.

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	// maxAsking limits the requests that wait for consumers.
	maxAsking = 32
	// membersAtOnce limits the members that one request waits for together.
	membersAtOnce = 64
	// Java waits as long, though for each member's offsets in turn.
	memberPatience, offsetsPatience = 10 * time.Second, 5 * time.Second
)

// answerLater replies with what ask returns. It may outlive the store, so it must not use it.
func (s *session) answerLater(req *protocol.Frame, patience time.Duration, ask func(context.Context) (*protocol.Frame, error)) (*protocol.Frame, error) {
	if s.asking.Add(1) > maxAsking {
		s.asking.Add(-1)
		return nil, protocol.Errorf(protocol.SystemBusy, "%d requests are waiting for consumers, which is the limit", maxAsking)
	}
	ticket := remoting.TicketOf(req)
	go func() {
		defer s.asking.Add(-1)
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		resp, err := ask(ctx)
		if err != nil {
			resp = protocol.ErrorResponse(err)
		}
		s.conn.Reply(ticket, resp)
	}()
	return nil, nil
}

func (b *Broker) member(h *header.Member) (clients.Conn, error) {
	if found := b.clients.Reach(h.Group, h.ClientID); len(found) > 0 && h.ClientID != "" {
		return found[0].Conn, nil
	}
	return nil, protocol.Errorf(protocol.SystemError, "consumer %.255q of group %.255q is not online", h.ClientID, h.Group)
}

// passOn sends a request's fields and a body to a consumer, and its reply back.
func (s *session) passOn(req *protocol.Frame, to clients.Conn, fields protocol.Fields, content []byte) (*protocol.Frame, error) {
	question := protocol.NewRequest(req.Code, fields.Clone(), content)
	acl.Strip(question)
	return s.answerLater(req, memberPatience, func(ctx context.Context) (*protocol.Frame, error) {
		answer, err := to.Call(ctx, question)
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, protocol.Errorf(protocol.ConsumeMsgTimeout, "the consumer at %s did not answer within %v", to.RemoteAddr(), memberPatience)
		} else if err != nil {
			return nil, err
		}
		resp := protocol.NewResponse(answer.Code, answer.Fields, answer.Body)
		resp.Remark, resp.Language = answer.Remark, answer.Language
		return resp, nil
	})
}

func (s *session) askRunningInfo(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.Member
	if err := header.Decode(req.Fields, &h); err != nil {
		return nil, err
	}
	member, err := s.member(&h)
	if err != nil {
		return nil, err
	}
	return s.passOn(req, member, req.Fields, nil)
}

func (s *session) askToConsume(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.ConsumeDirectly
	if err := header.Decode(req.Fields, &h); err != nil {
		return nil, err
	}
	member, err := s.member(&h.Member)
	if err != nil {
		return nil, err
	}
	id, err := message.ParseOffsetID(h.OffsetID)
	if err != nil {
		return nil, protocol.Annotate(err, "header field msgId")
	}
	record, err := s.reader.Raw(id.LogOffset)
	if err != nil {
		return nil, err
	}
	fields := req.Fields.Clone().With("brokerName", s.cfg.BrokerName)
	if topic, exists := s.topics.Get(h.Topic); exists {
		fields = fields.With("topicSysFlag", strconv.Itoa(int(topic.SysFlag)))
	}
	if group, exists := s.groups.Get(h.Group); exists {
		fields = fields.With("groupSysFlag", strconv.Itoa(int(group.SysFlag)))
	}
	return s.passOn(req, member, fields, record)
}

// askOffsets leaves out a member that does not answer, as Java does.
func (s *session) askOffsets(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.ConsumerStatus
	if err := header.Decode(req.Fields, &h); err != nil {
		return nil, err
	}
	if len(s.clients.Reach(h.Group, "")) == 0 {
		return nil, protocol.Errorf(protocol.SystemError, "consumer group %.255q has no member", h.Group)
	}
	members := s.clients.Reach(h.Group, strings.TrimSpace(h.ClientID))
	question := protocol.NewRequest(protocol.GetConsumerStatusFromClient, header.Encode(&h.GroupTopic), nil)
	return s.answerLater(req, offsetsPatience, func(ctx context.Context) (*protocol.Frame, error) {
		all := body.ConsumerStatus{Members: map[string]map[body.MessageQueue]int64{}}
		var mu sync.Mutex
		var asking errgroup.Group
		asking.SetLimit(membersAtOnce)
		queues := 0
		for _, member := range members {
			asking.Go(func() error {
				var own body.ConsumerStatus
				answer, err := member.Conn.Call(ctx, question)
				if err == nil {
					err = cmp.Or(answer.Err(), fastjson.Unmarshal(answer.Body, &own))
				}
				mu.Lock()
				defer mu.Unlock()
				if err != nil {
					s.log.Warn("a consumer did not give its offsets", "group", h.Group, "client", member.ID, "error", err)
				} else if queues += len(own.Offsets); queues > maxStatQueues {
					return protocol.Errorf(protocol.SystemError, "the members report more than %d queues", maxStatQueues)
				} else {
					all.Members[member.ID] = own.Offsets
				}
				return nil
			})
		}
		if err := asking.Wait(); err != nil {
			return nil, err
		}
		return reply(nil, &all)
	})
}

package remotingapi

// Operators' requests that a consumer answers. As on Java, the consumer gets the operator's
// fields, and the operator gets its reply as it is. Unlike on Java, the consumer is not
// shown the operator's signature.

import (
	"strings"

	"github.com/goddard-mq/goddard/broker/internal/clients"
	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/protocol"
	signing "github.com/goddard-mq/goddard/protocol/acl"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
)

func question(r *request, h *header.Member) core.Question {
	unsigned := protocol.Frame{Fields: r.frame.Fields}
	signing.Strip(&unsigned)
	return core.Question{Group: h.Group, ClientID: h.ClientID, Params: paramsOf(unsigned.Fields)}
}

// passBack returns the function that gives the operator a consumer's answer.
func passBack(r *request) func(*clients.Answer, error) {
	later := r.later()
	return func(answer *clients.Answer, err error) {
		if err != nil {
			later(nil, err)
			return
		}
		resp := protocol.NewResponse(answer.Code, fieldsOf(answer.Params), answer.Body)
		resp.Remark, resp.Language = answer.Remark, answer.Language
		later(resp, nil)
	}
}

func (a *API) askRunningInfo(r *request, h *header.Member) (*protocol.Frame, error) {
	return nil, a.core.Members.AskRunningInfo(&r.Caller, question(r, h), passBack(r))
}

func (a *API) askToConsume(r *request, h *header.ConsumeDirectly) (*protocol.Frame, error) {
	ref := core.MessageRef{LogOffset: r.logOffsetOf(h.OffsetID), Topic: h.Topic}
	return nil, a.core.Members.AskToConsume(&r.Caller, question(r, &h.Member), ref, passBack(r))
}

func (a *API) askOffsets(r *request, h *header.ConsumerStatus) (*protocol.Frame, error) {
	later := r.later()
	return nil, a.core.Members.AskOffsets(&r.Caller, keyOf(&h.GroupTopic), strings.TrimSpace(h.ClientID), func(all core.MemberOffsets, err error) {
		later(replyJSON(&body.ConsumerStatus{Members: all}, err))
	})
}

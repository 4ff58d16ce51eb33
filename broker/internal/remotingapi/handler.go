package remotingapi

import (
	"cmp"
	"errors"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/fastjson"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// A request is a frame, and who sent it. Both are valid until its handler returns.
type request struct {
	core.Caller
	session *session
	frame   *protocol.Frame
}

// A handler returns a reply or an error, or neither if it will answer later.
type handler func(*request) (*protocol.Frame, error)

// reject notes a fault in the request's form, unless err is nil or one has been found
// already. The handler still calls its operation, which returns that fault once it has
// checked the caller's rights: as on Java, one who has none learns nothing else.
func (r *request) reject(err error) { r.Malformed = cmp.Or(r.Malformed, err) }

// require rejects a request whose body lacks a field.
func (r *request) require(field string, present bool) {
	if !present {
		r.reject(protocol.Errorf(protocol.SystemError, "body field %s is missing", field))
	}
}

// headed makes a handler of one that needs a typed header.
func headed[H any, P interface {
	*H
	header.Header
}](serve func(*request, P) (*protocol.Frame, error)) handler {
	return func(r *request) (*protocol.Frame, error) {
		h := P(new(H))
		r.reject(header.Decode(r.frame.Fields, h))
		return serve(r, h)
	}
}

// bodied makes a handler of one that needs a JSON body. A body that cannot be read names
// nothing to which rights could apply, so it is refused at once.
func bodied[B any](serve func(*request, *B) (*protocol.Frame, error)) handler {
	return func(r *request) (*protocol.Frame, error) {
		b := new(B)
		if err := decodeBody(r.frame, b); err != nil {
			return nil, err
		}
		return serve(r, b)
	}
}

func decodeBody(frame *protocol.Frame, into any) error {
	if len(frame.Body) == 0 {
		return protocol.Errorf(protocol.SystemError, "%s needs a body", frame.Name())
	}
	if err := fastjson.Unmarshal(frame.Body, into); err != nil {
		return protocol.Annotate(err, "the body of "+frame.Name())
	}
	return nil
}

// noOffset stands for a log offset that a request lacks, so that its caller is not judged
// by the log's first message.
const noOffset = -1

// logOffsetOf reads an offset message id, and rejects a request with a bad one.
func (r *request) logOffsetOf(offsetID string) int64 {
	id, err := message.ParseOffsetID(offsetID)
	if err != nil {
		r.reject(protocol.Annotate(err, "header field msgId"))
		return noOffset
	}
	return id.LogOffset
}

// later returns the function that answers the request after its handler has returned.
func (r *request) later() func(*protocol.Frame, error) {
	conn, ticket := r.session.conn, remoting.TicketOf(r.frame)
	return func(resp *protocol.Frame, err error) {
		if err != nil {
			resp = protocol.ErrorResponse(err)
		}
		conn.Reply(ticket, resp)
	}
}

// done answers a request that has nothing to return.
func done(err error) (*protocol.Frame, error) { return reply(nil, nil, err) }

// reply answers with a header, a JSON body or both, unless there is an error.
func reply(h header.Header, content any, err error) (*protocol.Frame, error) {
	if err != nil {
		return nil, err
	}
	resp := protocol.NewResponse(protocol.Success, nil, nil)
	if h != nil {
		resp.Fields = header.Encode(h)
	}
	if content != nil {
		resp.Body = fastjson.Marshal(content)
	}
	return resp, nil
}

// replyJSON is reply for an operation whose result is the body.
func replyJSON[B any](content *B, err error) (*protocol.Frame, error) {
	return reply(nil, content, err)
}

// replyBytes is reply for a body that is not JSON.
func replyBytes(content []byte, err error) (*protocol.Frame, error) {
	if err != nil {
		return nil, err
	}
	return protocol.NewResponse(protocol.Success, nil, content), nil
}

// refuseWith gives a refusal the fields that Java has prepared for the reply by then. It
// has prepared none when it refuses a request for its rights, its form or the broker's role.
func (r *request) refuseWith(fields protocol.Fields, err error) (*protocol.Frame, error) {
	if isDenied(err) || errors.Is(err, r.Malformed) {
		return nil, err
	}
	return refusal(fields, err), nil
}

func refusal(fields protocol.Fields, err error) *protocol.Frame {
	resp := protocol.ErrorResponse(err)
	resp.Fields = fields
	return resp
}

func isDenied(err error) bool {
	_, denied := errors.AsType[*core.Denied](err)
	return denied
}

// prepared is for a request to which Java gives every reply a map of fields, if only an empty one.
func prepared(serve handler) handler {
	return func(r *request) (*protocol.Frame, error) {
		resp, err := serve(r)
		if err != nil {
			return r.refuseWith(protocol.Fields{}, err)
		}
		return withFields(resp, nil)
	}
}

// withFields gives a reply that has no fields an empty map of them.
func withFields(resp *protocol.Frame, err error) (*protocol.Frame, error) {
	if resp != nil && resp.Fields == nil {
		resp.Fields = protocol.Fields{}
	}
	return resp, err
}

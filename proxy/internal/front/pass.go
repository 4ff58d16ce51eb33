package front

// The requests that one broker answers. Each is passed on from the connection's goroutine, so
// they reach a broker in the order in which the client sent them.

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/proxy/backend"
)

// brokerField names the broker group that a request is for, since all have one address.
const brokerField = "bname"

// linkFor returns the link to the broker group that a request names. The Go client and older
// Java clients name none, which is clear enough if one group has all of the request's topics.
func (r *request) linkFor(name string, topics ...string) (*link, error) {
	if name == "" {
		names, err := r.session.brokersOf(topics...)
		if err != nil {
			return nil, protocol.Errorf(protocol.ServiceNotAvailable, "%v", err)
		}
		if len(names) != 1 {
			return nil, protocol.Errorf(protocol.VersionNotSupported,
				"%s has no field bname, and %d broker groups could be meant; use a client that names the broker, as Java's 4.9.7 and 5.x do", r.frame.Name(), len(names))
		}
		name = names[0]
	}
	return r.session.linkTo(name)
}

// passTo passes the request down a link. half is the id of the half message that it sends, if any.
func (r *request) passTo(l *link, half string) error {
	if s := r.session; !slices.Contains(s.written, l) {
		s.written = append(s.written, l)
	}
	return l.pass(r.frame, pending{caller: r.caller, half: half})
}

// passAs passes on a request that has the usual fields, if its sender has rights on a topic and on its group.
func (r *request) passAs(actions backend.Action, topic string) error {
	if err := r.allow(actions, topic, r.field("consumerGroup")); err != nil {
		return err
	}
	l, err := r.linkFor(r.field(brokerField), topic)
	if err != nil {
		return err
	}
	return r.passTo(l, "")
}

func needing(actions backend.Action) handler {
	return func(r *request) error { return r.passAs(actions, r.field("topic")) }
}

func poll(r *request) error {
	r.ticket.Held = true
	return r.passAs(backend.Sub, r.field("topic"))
}

// ack judges a message that came back for another attempt by the topic that it was popped from.
func ack(r *request) error {
	topic := r.field("topic")
	rest, retried := strings.CutPrefix(topic, message.RetryPrefix+r.field("consumerGroup"))
	if retried && len(rest) > 1 && (rest[0] == '_' || rest[0] == '+') {
		topic = rest[1:]
	}
	return r.passAs(backend.Sub, topic)
}

func send(r *request) error {
	var h header.Send
	if err := h.Scan(r.frame.Code, r.frame.Fields); err != nil {
		return err
	}
	topic := string(h.Topic)
	if err := r.allow(backend.Pub, topic, ""); err != nil {
		return err
	}
	l, err := r.linkForSend(&h, topic)
	if err != nil {
		return err
	}
	kind, checked := typeOf(h.Properties)
	if checked {
		if err := r.checkType(l, topic, kind); err != nil {
			return err
		}
	}
	if kind != transactional {
		return r.passTo(l, "")
	}
	return r.passTo(l, string(message.Properties(h.Properties).Get(message.PropUniqKey)))
}

func (r *request) linkForSend(h *header.Send, topic string) (*link, error) {
	name := cmp.Or(string(h.BrokerName), r.field(brokerField))
	if name == "" {
		if names, err := r.session.brokersOf(topic); err == nil && len(names) == 0 {
			topic = string(h.DefaultTopic) // whose route the client is using
		}
	}
	return r.linkFor(name, topic)
}

func recall(r *request) error {
	topic := r.field("topic")
	if err := r.allow(backend.Pub, topic, ""); err != nil {
		return err
	}
	l, err := r.linkFor(r.field(brokerField), topic)
	if err != nil {
		return err
	}
	if err := r.checkType(l, topic, delayed); err != nil {
		return err
	}
	return r.passTo(l, "")
}

func sendBack(r *request) error {
	var h header.SendBack
	if err := cmp.Or(header.Decode(r.frame.Fields, &h), r.allow(backend.Sub, "", h.Group)); err != nil {
		return err
	}
	l, err := r.linkFor(r.field(brokerField), r.field("originTopic"), message.RetryPrefix+h.Group)
	if err != nil {
		return err
	}
	if err := r.allowRecord(backend.Sub, l, h.LogOffset); err != nil {
		return err
	}
	return r.passTo(l, "")
}

// allowRecord is allow for a request that names a message by its log offset, whatever topic it claims.
func (r *request) allowRecord(actions backend.Action, l *link, logOffset int64) error {
	if r.rights == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.session.life, lookupPatience)
	defer cancel()
	record, err := r.session.front.view(ctx, l, logOffset)
	switch {
	case err == nil:
		return r.allow(actions, topicOf(&record), "")
	case protocol.ErrorResponse(err).Code == protocol.NoPermission: // so the broker checks rights itself
		return nil
	}
	return protocol.Annotate(err, "the proxy cannot read the message, to check the client's right to it")
}

func (f *Front) view(ctx context.Context, l *link, logOffset int64) (record message.Record, err error) {
	if f.isLocal(l) {
		return f.cfg.Local.View(ctx, logOffset)
	}
	resp, err := f.calls.Call(ctx, l.addr, protocol.NewRequest(protocol.ViewMessageByID, header.Encode(&header.Offset{Offset: logOffset}), nil))
	if err != nil {
		return record, unavailable(l.name, err)
	}
	if err := resp.Err(); err != nil {
		return record, err
	}
	record, _, err = message.Decode(resp.Body)
	return record, err
}

// topicOf returns the topic by which a record is judged.
func topicOf(record *message.Record) string {
	if record.Topic == message.HalfTopic {
		return cmp.Or(string(record.Properties.Get(message.PropRealTopic)), record.Topic)
	}
	return record.Topic
}

// lock serves unlocks too. Their queues name the broker group.
func lock(r *request) error {
	var locks body.LockRequest
	if err := cmp.Or(r.decodeBody(&locks), r.allow(backend.Sub, "", locks.Group)); err != nil {
		return err
	}
	if len(locks.Queues) == 0 {
		r.session.answer(r.caller, success([]byte(`{"lockOKMQSet":[]}`)))
		return nil
	}
	first := locks.Queues[0]
	for _, q := range locks.Queues {
		if err := r.allow(backend.Sub, q.Topic, ""); err != nil {
			return err
		}
		if q.BrokerName != first.BrokerName {
			return protocol.Errorf(protocol.SystemError, "%s has queues of both %.255q and %.255q, and must be for one broker", r.frame.Name(), first.BrokerName, q.BrokerName)
		}
	}
	l, err := r.linkFor(first.BrokerName, first.Topic)
	if err != nil {
		return err
	}
	return r.passTo(l, "")
}

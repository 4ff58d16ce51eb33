package remotingapi

// ACK_MESSAGE, BATCH_ACK_MESSAGE and CHANGE_MESSAGE_INVISIBLETIME. The acks of one read
// are gathered, and stored together in the pool of slow requests.

import (
	"encoding/base64"
	"errors"
	"slices"

	"github.com/goddard-mq/goddard/broker/internal/core"
	"github.com/goddard-mq/goddard/broker/internal/offsets"
	"github.com/goddard-mq/goddard/broker/internal/pop"
	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/body"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

// maxGatheredAcks is how many are stored without waiting for the rest of the read.
const maxGatheredAcks = 128

// ackBatch is acks that have passed their checks, and the requests that they came from.
type ackBatch struct {
	acks    []core.Ack
	tickets []remoting.Ticket
}

func poppedOf(h *header.Ack) core.Popped {
	return core.Popped{GroupQueue: groupQueue(h.Group, h.Topic, h.Queue), Offset: h.Offset, Handle: h.Handle, OfLiteTopic: h.LiteTopic != ""}
}

func (a *API) ack(r *request, h *header.Ack) (*protocol.Frame, error) {
	ack, err := a.core.Popper.CheckAck(&r.Caller, poppedOf(h))
	if err != nil {
		return nil, err
	}
	b := &r.session.acks
	b.acks, b.tickets = append(b.acks, ack), append(b.tickets, remoting.TicketOf(r.frame))
	if len(b.acks) == maxGatheredAcks {
		r.session.storeAcks()
	}
	return nil, nil
}

func (s *session) storeAcks() {
	if len(s.acks.acks) == 0 {
		return
	}
	b := s.acks
	s.acks = ackBatch{}
	role := s.api.cfg.Role
	role.Extend()
	started := s.conn.Go(&protocol.Frame{Code: protocol.AckMessage, Flag: protocol.FlagOneWay}, func(*protocol.Frame) *protocol.Frame {
		defer role.Leave()
		s.api.core.Popper.StoreAcks(b.acks)
		success := protocol.NewResponse(protocol.Success, nil, nil)
		for i, ticket := range b.tickets {
			if err := b.acks[i].Err; err != nil {
				s.conn.Reply(ticket, protocol.ErrorResponse(err))
			} else {
				s.conn.Reply(ticket, success)
			}
		}
		return nil
	})
	if !started {
		role.Leave()
	}
}

func (a *API) batchAck(r *request) (*protocol.Frame, error) {
	var batch body.BatchAcks
	if len(r.frame.Body) > 0 {
		if err := decodeBody(r.frame, &batch); err != nil {
			return nil, err
		}
	}
	sets := make([]core.AckSet, len(batch.Acks))
	for i := range batch.Acks {
		r.reject(readAckSet(&batch.Acks[i], &sets[i]))
	}
	return done(a.core.Popper.AckSets(&r.Caller, sets))
}

// readAckSet fills in the topic and group even if it fails.
func readAckSet(ack *body.BatchAck, set *core.AckSet) (err error) {
	set.Handle = pop.Handle{
		Key: offsets.Key{Topic: ack.Topic, Group: ack.Group}, Queue: ack.Queue,
		Start: ack.Start, PopTime: ack.PopTime, Invisible: ack.InvisibleMillis, ReviveQueue: ack.ReviveQueue,
	}
	set.RetryTopic = slices.Index([]string{"0", "1", "2"}, ack.Retry)
	if set.RetryTopic < 0 {
		return protocol.Errorf(protocol.SystemError, "an ack's r is %.16q, which is not 0, 1 or 2", ack.Retry)
	}
	set.Bits, err = base64.StdEncoding.DecodeString(ack.Bits)
	if err != nil || len(set.Bits) == 0 {
		return protocol.Errorf(protocol.SystemError, "an ack's b is %.64q, which is not a bit set in base64", ack.Bits)
	}
	return nil
}

func (a *API) changeInvisibility(r *request, h *header.ChangeInvisibility) (*protocol.Frame, error) {
	handle, err := a.core.Popper.ChangeInvisibility(&r.Caller, poppedOf(&h.Ack), h.InvisibleMillis, h.Suspend)
	// On Java a bad handle is an exception, whose reply has no fields.
	if _, unreadable := errors.AsType[*core.BadHandle](err); err != nil && !unreadable {
		return r.refuseWith(header.Encode(new(header.Invisibility)), err)
	}
	return reply(&header.Invisibility{PopTime: handle.PopTime, InvisibleMillis: handle.Invisible, ReviveQueue: handle.ReviveQueue}, nil, err)
}

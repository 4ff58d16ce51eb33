package broker

// Request-reply: a responder's message (324, 325) is pushed to the client that
// asked (326), and then stored.

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/protocol/message"
	"github.com/goddard-mq/goddard/protocol/remoting"
)

const (
	pushTimeout = 10 * time.Second
	// maxPushing limits the bytes of replies on their way to clients. They wait
	// outside the pool of slow requests, which clients that hang could fill.
	maxPushing   = 32 << 20
	pushOverhead = 8 << 10
)

func (s *session) sendReply(req *protocol.Frame) (*protocol.Frame, error) {
	var h header.Send
	if err := h.Scan(req.Code, req.Fields); err != nil {
		return nil, err
	}
	record, err := s.recordOf(req, &h)
	if err != nil {
		return s.live().stamp.refusal(err), nil
	}
	// As on Java, it is stored without its sysFlag, and with nothing added but the region.
	record.Body, record.SysFlag = bytes.Clone(record.Body), 0
	record.Properties = message.Properties(h.Properties).With(regionKey, s.live().RegionID).With(traceKey, strconv.FormatBool(s.live().TraceOn))
	if err := s.storable(&record, inspect(record.Properties)); err != nil {
		return s.live().stamp.refusal(err), nil
	}
	size := min(int64(record.Size()+pushOverhead), maxPushing)
	if !s.pushing.TryAcquire(size) {
		return s.live().stamp.refusal(protocol.Errorf(protocol.SystemBusy, "%d MiB of replies are waiting for clients, which is the limit", maxPushing>>20)), nil
	}
	now := strconv.FormatInt(s.wall.Now().UnixMilli(), 10)
	h.Properties, h.MaxReconsumeTimes, h.BrokerName = record.Properties.With("PUSH_REPLY_TIME", now), header.Optional[int32]{}, nil
	fields := h.Fields(protocol.SendMessage).Clone()
	fields = slices.DeleteFunc(fields, func(f protocol.Field) bool { return string(f.Key) == "batch" }).
		With("bornHost", javaAddress(record.BornHost)).With("storeHost", javaAddress(s.shownHost())).With("storeTimestamp", now)
	ticket := remoting.TicketOf(req)
	go func() {
		defer s.pushing.Release(size)
		s.conn.Reply(ticket, s.pushAndStore(protocol.NewRequest(protocol.PushReplyMessageToClient, fields, record.Body), &record))
	}()
	return nil, nil
}

// javaAddress has no brackets, which the Go client would not take off.
func javaAddress(at netip.AddrPort) string {
	return at.Addr().String() + ":" + strconv.Itoa(int(at.Port()))
}

// pushAndStore succeeds if the client took the reply, whatever the store did.
func (s *session) pushAndStore(push *protocol.Frame, record *message.Record) *protocol.Frame {
	resp := protocol.NewResponse(protocol.Success, nil, nil)
	if err := s.push(string(record.Properties.Get("REPLY_TO_CLIENT")), push); err != nil {
		resp = protocol.ErrorResponse(protocol.Errorf(protocol.SystemError, "the reply was not delivered: %v", err))
	}
	h := header.SendReply{MessageID: "0", Queue: record.Queue, Region: s.live().RegionID, TraceOn: s.live().TraceOn}
	if s.live().StoreReplyMessageEnable {
		if err := s.appender.Append(record); err != nil {
			s.log.Error("a reply was not stored", "topic", record.Topic, "error", err)
		} else {
			h.MessageID, h.QueueOffset = message.OffsetID{Host: s.shownHost(), LogOffset: record.LogOffset}.String(), record.QueueOffset
		}
	}
	resp.Fields = header.Encode(&h)
	return resp
}

func (b *Broker) push(clientID string, req *protocol.Frame) error {
	conn := b.clients.Producer(clientID)
	if conn == nil {
		return fmt.Errorf("its REPLY_TO_CLIENT, %.255q, is no producer that is connected", clientID)
	}
	ctx, cancel := context.WithTimeout(context.Background(), pushTimeout)
	defer cancel()
	resp, err := conn.Call(ctx, req)
	if err != nil {
		return err
	}
	return resp.Err()
}

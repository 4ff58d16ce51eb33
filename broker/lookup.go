package broker

// Finding messages: by key (12) and by offset message id (33).

import (
	"context"
	"time"

	"github.com/goddard-mq/goddard/protocol"
	"github.com/goddard-mq/goddard/protocol/header"
	"github.com/goddard-mq/goddard/store"
)

// Limits on a query's bytes and its wait for the index.
const (
	maxQueryBytes = 12 << 20
	maxIndexWait  = 10 * time.Second
)

func (s *session) queryMessage(h *header.QueryMessage) (*protocol.Frame, error) {
	query := store.QueryRequest{
		Topic: h.Topic, Key: h.Key, Tag: h.IndexType == "T" && !h.Unique, Begin: h.BeginTime, End: h.EndTime,
		MaxCount: min(int(h.MaxCount), s.live().MaxMsgsNumBatch), MaxBytes: maxQueryBytes,
	}
	if h.Unique {
		query.MaxCount = min(s.live().DefaultQueryMaxNum, s.live().MaxMsgsNumBatch)
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxIndexWait)
	defer cancel()
	records, found, err := s.store.Query(ctx, nil, query)
	if err != nil {
		return nil, err
	}
	resp := protocol.NewResponse(protocol.Success, nil, s.shown(records))
	if found.Count == 0 {
		resp = protocol.ErrorResponse(protocol.Errorf(protocol.QueryNotFound, "no message has that key in that range of time"))
	}
	resp.Fields = header.Encode(&header.QueryMessageReply{IndexTime: found.IndexTime, IndexLogOffset: found.IndexOffset})
	return resp, nil
}

func (s *session) viewMessage(h *header.Offset) (*protocol.Frame, error) {
	record, err := s.reader.Raw(h.Offset)
	if err != nil {
		return nil, err
	}
	return protocol.NewResponse(protocol.Success, nil, s.shown(record)), nil
}
